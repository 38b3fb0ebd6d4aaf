//! What passes between a shared watch and the informers that rely on it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kelson::{
    object::{Key, RawObject},
    port::ApiError,
};
use parking_lot::Mutex;

use crate::{signal::Signal, store::has_reached};

#[derive(Clone)]
pub(super) enum State {
    /// Subscribers will hear of every change from now on, though perhaps late.
    Open,
    /// It has yet to open, and keeps trying.
    Failing(ApiError),
    /// It has ended for good.
    Refused { at: Duration },
}

#[derive(Default)]
pub(super) struct Subscribers {
    /// None until the first attempt has ended or opened the watch.
    pub(super) state: Signal<Option<State>>,
    /// Asks the watch to start again from the server's present version.
    pub(super) restart: Signal<bool>,
    by_object: Mutex<BTreeMap<Key, Vec<Arc<Signal<News>>>>>,
}

/// What a subscriber has yet to act on.
#[derive(Default)]
struct News {
    /// The version of the latest change to its object.
    changed: Option<String>,
    /// Changes may have been missed, or the watch has ended.
    has_gap: bool,
}

impl Subscribers {
    pub(super) fn changed(&self, object: &RawObject) {
        for news in self.by_object.lock().get(&object.key()).into_iter().flatten() {
            news.update(|news| news.changed = Some(object.resource_version().into()));
        }
    }

    /// Enters a state in which earlier changes may have gone untold.
    pub(super) fn enter(&self, state: State) {
        let by_object = self.by_object.lock();
        self.state.set(Some(state));
        by_object.values().flatten().for_each(|news| news.update(|news| news.has_gap = true));
    }
}

pub(crate) struct Subscription {
    subscribers: Arc<Subscribers>,
    object: Key,
    news: Arc<Signal<News>>,
}

impl Subscription {
    pub(super) fn new(subscribers: &Arc<Subscribers>, object: Key) -> Self {
        let news = Arc::<Signal<News>>::default();
        subscribers.by_object.lock().entry(object.clone()).or_default().push(news.clone());
        Self { subscribers: subscribers.clone(), object, news }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.subscribers.state.read(|state| matches!(state, Some(State::Open)))
    }

    /// Waits until a list of this version may be out of date.
    pub(crate) async fn outdates(&self, listed: &str) {
        let is_newer = |changed: String| !has_reached(listed, &changed);
        let take = |news: &mut News| {
            let News { changed, has_gap } = std::mem::take(news);
            (has_gap || changed.is_some_and(is_newer)).then_some(())
        };
        self.news.until(take).await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut by_object = self.subscribers.by_object.lock();
        let Some(all) = by_object.get_mut(&self.object) else { return };
        all.retain(|news| !Arc::ptr_eq(news, &self.news));
        if all.is_empty() {
            by_object.remove(&self.object);
        }
    }
}
