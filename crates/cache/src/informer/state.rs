use std::sync::Arc;

use event_listener::Event;
use kelson::{
    object::{Key, RawObject},
    port::{
        ApiError, Change, Holder, Indexer, Measure, Metrics, Reason, Store, WatchEvent, WatchState,
        WatchStatus,
    },
    watch_set::WatchKey,
};
use parking_lot::RwLock;

use crate::{
    signal::Signal,
    store::{Contents, Echoes, Table},
    write::{Outcome, Write},
};

pub(crate) fn not_held(key: &WatchKey) -> ApiError {
    ApiError::new(Reason::BadRequest, format!("no one holds a watch on {key}"))
}

/// An informer's store and state.
pub(crate) struct Informer {
    key: WatchKey,
    metrics: Arc<dyn Metrics>,
    inner: RwLock<Inner>,
    /// It is no longer `Starting`.
    started: Event,
    /// The end of a write has released changes.
    released: Event,
    /// Tells its task that the cluster has been restored, so that it must list again.
    pub(crate) restored: Signal<bool>,
}

struct Inner {
    state: WatchState,
    contents: Contents,
    echoes: Echoes,
    listed: bool,
    stopped: bool,
}

impl Informer {
    pub(crate) fn new(key: WatchKey, metrics: Arc<dyn Metrics>) -> Self {
        let inner = RwLock::new(Inner {
            state: WatchState::Starting,
            contents: Contents::default(),
            echoes: Echoes::new(key.clone()),
            listed: false,
            stopped: false,
        });
        Self {
            key,
            metrics,
            inner,
            started: Event::new(),
            released: Event::new(),
            restored: Signal::default(),
        }
    }

    pub(crate) fn key(&self) -> &WatchKey {
        &self.key
    }

    pub(crate) fn state(&self) -> WatchState {
        self.inner.read().state.clone()
    }

    pub(crate) fn status(&self, holders: Vec<Holder>) -> WatchStatus {
        let inner = self.inner.read();
        let mut status = WatchStatus::new(self.key.clone(), inner.state.clone(), holders);
        (status.objects, status.bytes) = (inner.contents.table().len(), inner.contents.table().bytes());
        status
    }

    pub(crate) fn try_store(self: &Arc<Self>) -> Option<Result<Arc<dyn Store>, ApiError>> {
        match self.state() {
            WatchState::Synced => Some(Ok(self.clone())),
            WatchState::Failed(error) => Some(Err(error)),
            _ => None,
        }
    }

    pub(crate) async fn store(self: Arc<Self>) -> Result<Arc<dyn Store>, ApiError> {
        let mut started = None;
        loop {
            if let Some(store) = self.try_store() {
                return store;
            }
            // Looks once more after it begins to listen, so that no notice falls in between.
            match started.take() {
                None => started = Some(self.started.listen()),
                Some(started) => started.await,
            }
        }
    }

    /// Completes once it is no longer `Starting`.
    pub(super) async fn started(&self) {
        let started = self.started.listen();
        if self.state() == WatchState::Starting {
            started.await;
        }
    }

    /// Stops serving until the next list, since the cluster has gone back to an earlier state.
    pub(crate) fn forget_versions(&self) {
        self.update(|inner| {
            inner.contents.forget_versions();
            inner.echoes.forget_expected();
            if inner.state == WatchState::Synced {
                let message = format!("the cluster was restored, and {} is being listed again", self.key);
                inner.state = WatchState::Failed(ApiError::new(Reason::Timeout, message).provisional(true));
            }
        });
    }

    pub(crate) fn index(&self, name: Arc<str>, indexer: Indexer) {
        self.update(|inner| inner.contents.index(name, indexer));
    }

    pub(crate) fn begin_write(&self, write: &Arc<Write>) {
        self.update(|inner| inner.echoes.begin_write(write, &inner.contents));
    }

    pub(crate) fn end_write(&self, write: &Arc<Write>, outcome: Option<&Outcome>) {
        let released = self.update(|inner| {
            inner.echoes.end_write(write, outcome, &mut inner.contents);
            inner.echoes.has_ready()
        });
        if released {
            self.released.notify(1);
        }
    }

    /// The objects stay until the last reader lets go: one that is in a pass would take an empty store to mean that they are gone.
    pub(crate) fn stop(&self) {
        self.update(|inner| {
            inner.stopped = true;
            inner.state = WatchState::Failed(not_held(&self.key));
            self.report(inner.contents.table().bytes(), 0);
        });
        self.started.notify(usize::MAX);
    }

    /// Returns whether listeners should hear of it.
    pub(super) fn set_state(&self, state: WatchState) -> bool {
        let is_news = self.update(|inner| {
            let failure = |state: &WatchState| match state {
                WatchState::Failed(error) => Some((error.reason(), error.is_provisional())),
                _ => None,
            };
            let before = std::mem::replace(&mut inner.state, state);
            failure(&before) != failure(&inner.state)
        });
        self.started.notify(usize::MAX);
        is_news
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Contents) -> T) -> T {
        read(&self.inner.read().contents)
    }

    pub(super) fn begin_list(&self) {
        self.update(|inner| {
            inner.contents.begin_list(matches!(inner.state, WatchState::Failed(_)));
            inner.echoes.expire(&inner.contents);
        });
    }

    pub(super) fn end_list(&self, objects: Vec<RawObject>, version: String) {
        self.update(|inner| {
            let initial = !std::mem::replace(&mut inner.listed, true);
            for seen in inner.contents.replace(objects, version) {
                inner.echoes.observe(seen, initial);
            }
            inner.echoes.end_list(&inner.contents);
        });
    }

    pub(super) fn observe(&self, event: WatchEvent) {
        self.update(|Inner { contents, echoes, .. }| match event {
            WatchEvent::Added(new) | WatchEvent::Modified(new) => {
                echoes.observe(contents.observe(new, false), false);
            }
            WatchEvent::Deleted(last) => echoes.observe(contents.observe(last, true), false),
            WatchEvent::Bookmark(version) => {
                contents.advance(version);
                echoes.expire(contents);
            }
            _ => {}
        });
    }

    pub(super) fn take_changes(&self) -> Vec<Change> {
        self.update(|inner| inner.echoes.take())
    }

    pub(super) fn released(&self) -> impl Future<Output = ()> + use<> {
        self.released.listen()
    }

    /// Does nothing once the informer has stopped.
    fn update<T: Default>(&self, update: impl FnOnce(&mut Inner) -> T) -> T {
        let mut inner = self.inner.write();
        if inner.stopped {
            return T::default();
        }
        let before = inner.contents.table().bytes();
        let result = update(&mut inner);
        self.report(before, inner.contents.table().bytes());
        result
    }

    fn report(&self, before: usize, after: usize) {
        if before != after {
            self.metrics.observe(Measure::CachedBytesChanged(after.wrapping_sub(before).cast_signed()));
        }
    }
}

impl Store for Informer {
    fn get(&self, key: &Key) -> Option<RawObject> {
        self.read(|contents| contents.table().get(key).cloned())
    }

    fn list(&self, namespace: Option<&str>) -> Vec<RawObject> {
        let wanted = |object: &&RawObject| namespace.is_none() || object.namespace() == namespace;
        let mut objects: Vec<_> =
            self.read(|contents| contents.table().iter().filter(wanted).cloned().collect());
        Table::sort(&mut objects);
        objects
    }

    fn owned_by(&self, uid: &str) -> Vec<RawObject> {
        self.read(|contents| contents.table().owned_by(uid).to_vec())
    }

    fn indexed(&self, index: &str, value: &str) -> Option<Vec<RawObject>> {
        self.read(|contents| contents.table().indexed(index, value))
    }
}
