use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{
    object::{Key, Kind, Object},
    port::Change,
};

type Map<T> = Box<dyn Fn(&T) -> Vec<Key> + Send + Sync>;
type Filter<T> = Box<dyn Fn(&T, &T) -> bool + Send + Sync>;

/// Which owners a change to a `T` wakes. Given to [`Controller::watch`](super::Controller::watch).
///
/// Its functions run on the informer's task, so they must be quick; a panic in one wakes every owner. To follow one object that an owner names,
/// [`track_and_get`](crate::Context::track_and_get) is simpler.
#[must_use]
pub struct Watch<T> {
    map: Option<Map<T>>,
    filters: Vec<Filter<T>>,
}

opaque_debug!(Watch<T>);

/// A [`Watch`] without its type.
pub(super) struct Mapping {
    pub(super) kind: Kind,
    pub(super) owners: Box<dyn Fn(&Change) -> Woken + Send + Sync>,
}

pub(super) enum Woken {
    All,
    These(Vec<Key>),
}

impl<T: Object> Watch<T> {
    /// Wakes the owners that `map` names, for the object both before and after the change. A bare name is in the
    /// object's namespace.
    pub fn map<K: IntoIterator<Item: Into<Key>>>(map: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        Self {
            map: Some(Box::new(move |object| map(object).into_iter().map(Into::into).collect())),
            filters: Vec::new(),
        }
    }

    /// Wakes every owner.
    pub fn every_owner() -> Self {
        Self { map: None, filters: Vec::new() }
    }

    /// Ignores an update unless `filter` holds for the object before and after it. An object that appears, goes or
    /// starts to terminate always wakes.
    pub fn filter(mut self, filter: impl Fn(&T, &T) -> bool + Send + Sync + 'static) -> Self {
        self.filters.push(Box::new(filter));
        self
    }

    pub(super) fn erase(self) -> Mapping {
        let owners = move |change: &Change| {
            let decode = |object: &Option<crate::RawObject>| {
                object.as_ref()?.decode::<T>().map_err(|error| tracing::warn!("{error}")).ok()
            };
            let (old, new) = (decode(&change.old), decode(&change.new));
            let is_ignored = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
                old.meta().deletion_timestamp == new.meta().deletion_timestamp
                    && !self.filters.iter().all(|filter| filter(old, new))
            });
            match &self.map {
                _ if is_ignored => Woken::These(Vec::new()),
                Some(map) => Woken::These(old.iter().chain(&new).flat_map(map).collect()),
                None => Woken::All,
            }
        };
        // Whom the change concerns is then unknown, and a needless pass does less harm than a lost one.
        let owners = move |change: &Change| shielded("a watch", || owners(change)).unwrap_or(Woken::All);
        Mapping { kind: Kind::of::<T>(), owners: Box::new(owners) }
    }
}

/// Runs the user's code on an informer's task, which other controllers share and a panic must not end.
pub(super) fn shielded<R>(what: &str, code: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|_| tracing::error!("the function of {what} panicked")).ok()
}
