use std::sync::{Arc, Weak};

use async_lock::OnceCell;
use futures::FutureExt;

use super::{Env, Error, Lookup, Result};
use crate::{
    object::{Identity, Key, Kind, Object, RawObject, Served},
    port::{Store, WatchStatus},
    watch_set::WatchKey,
};

/// The step under which the controller holds a reader's watches.
const SLOT: &str = "reader";
const MOST_WATCHES: usize = 256;

/// A controller's cache, for use outside a pass: in an HTTP handler, say. Cheap to clone.
///
/// Its calls wait until the operator has started, and fail if it cannot or has stopped. It reads as the operator. A watch
/// that it starts runs for as long as the controller. An object that does not fit its type is left out of a list,
/// and logged.
#[derive(Clone)]
pub struct Reader(Arc<OnceCell<Weak<Env>>>);

opaque_debug!(Reader);

/// The reader of a controller that has not started. If it never does, the calls that wait for it fail.
pub(crate) struct PendingReader(Reader);

impl PendingReader {
    pub(crate) fn new() -> Self {
        Self(Reader(Arc::default()))
    }

    pub(crate) fn reader(&self) -> Reader {
        self.0.clone()
    }

    pub(crate) async fn start(&self, env: &Arc<Env>) {
        _ = self.0.0.set(Arc::downgrade(env)).await;
    }
}

impl Drop for PendingReader {
    fn drop(&mut self) {
        // No one else sets the cell, so this cannot have to wait.
        _ = self.0.0.set(Weak::new()).now_or_never();
    }
}

impl Reader {
    pub(crate) fn running(env: &Arc<Env>) -> Self {
        Self(Arc::new(OnceCell::from(Arc::downgrade(env))))
    }

    /// One object. A namespaced one needs `(namespace, name)`.
    pub async fn get<T: Object>(&self, key: impl Into<Key> + Send) -> Result<Option<T>> {
        let (key, (env, served)) = (key.into(), self.resolve::<T>().await?);
        if served.is_namespaced() != key.namespace().is_some() {
            let scope = if served.is_namespaced() { "needs a namespace" } else { "cannot have a namespace" };
            return Err(Error::terminal(format!("{} {key} {scope}", served.kind().name())));
        }
        let stores = stores(&env, &served, key.namespace(), |watch| watch.named(key.name())).await?;
        let found = stores.iter().find_map(|store| store.get(&key));
        Ok(found.map(|object| object.decode()).transpose()?)
    }

    /// Objects, sorted by key.
    pub async fn list<T: Object>(&self, lookup: impl Into<Lookup> + Send) -> Result<Vec<T>> {
        let (lookup, (env, served)) = (lookup.into(), self.resolve::<T>().await?);
        let namespace = lookup.namespace(&served, None);
        lookup.selector.query()?;
        let stores =
            stores(&env, &served, namespace, |watch| watch.matching(lookup.selector.clone())).await?;
        let all = stores.into_iter().flat_map(|store| store.list(namespace));
        Ok(decode_each(all.filter(|object| lookup.selects(object))))
    }

    /// The objects that an index of [`Controller::index`](crate::Controller::index) files under `value`.
    pub async fn indexed<T: Object>(&self, index: &str, value: &str) -> Result<Vec<T>> {
        let (env, served) = self.resolve::<T>().await?;
        let stores = stores(&env, &served, None, |watch| watch).await?;
        let found: Result<Vec<_>> = stores.iter().map(|store| env.indexed(&**store, index, value)).collect();
        Ok(decode_each(found?.into_iter().flatten()))
    }

    /// Every informer of the process: what it watches, for whom, and in what state. Empty unless the operator runs.
    pub fn watches(&self) -> Vec<WatchStatus> {
        self.0.get().and_then(Weak::upgrade).map(|env| env.ports.cache.watches()).unwrap_or_default()
    }

    async fn resolve<T: Object>(&self) -> Result<(Arc<Env>, Served)> {
        let env =
            self.0.wait().await.upgrade().ok_or_else(|| Error::transient("the operator has stopped"))?;
        let served = env.ports.cache.resolve(&Identity::Operator, &Kind::of::<T>()).await?;
        Ok((env, served))
    }
}

/// Since its watches never end, a reader that is asked for ever more names or selectors turns to whole namespaces.
async fn stores(
    env: &Env,
    served: &Served,
    namespace: Option<&str>,
    narrow: impl Fn(WatchKey) -> WatchKey,
) -> Result<Vec<Arc<dyn Store>>> {
    let (cache, mut stores) = (&env.ports.cache, Vec::new());
    for whole in env.watches_over(&Identity::Operator, served, namespace) {
        let narrow = env.narrowed(whole.clone(), &narrow);
        let is_running = |watch: &WatchKey| matches!(cache.try_store(watch), Some(Ok(_)));
        let has_room = || cache.held(&env.holder, Some(SLOT)).len() < MOST_WATCHES;
        let watch = if is_running(&narrow) || has_room() { narrow } else { whole };
        cache.add(&env.holder, SLOT, &watch);
        stores.push(cache.store(&watch).await?);
    }
    Ok(stores)
}

fn decode_each<T: Object>(objects: impl Iterator<Item = RawObject>) -> Vec<T> {
    objects.filter_map(|object| object.decode().map_err(|error| tracing::warn!("{error}")).ok()).collect()
}
