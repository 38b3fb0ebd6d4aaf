//! Which informers share a watch, and how wide it is.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::{AbortHandle, FutureExt, abortable};
use kelson::{
    object::{Identity, Key},
    port::{ApiError, Query},
    watch_set::WatchKey,
};
use parking_lot::Mutex;

use super::{
    subscribers::{State, Subscribers, Subscription},
    task,
};
use crate::{pool::Pool, session::cluster_of, watcher::Watcher, weak_map::WeakMap};

/// So many informers of one identity and kind get a watch of their own, which the server filters by name.
const OWN_WATCHES: usize = 4;

/// So many namespaces get a shared watch each. Any further ones share one over the whole cluster.
const NAMESPACE_WATCHES: usize = 2;

/// How long a refusal of a shared watch is believed.
const REFUSAL_LASTS: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct SharedWatches {
    running: Mutex<WeakMap<WatchKey, SharedWatch>>,
    /// For each identity and kind, a token that is cloned for each informer with a watch of its own.
    own: Mutex<WeakMap<WatchKey, ()>>,
    may_span_cluster: AtomicBool,
}

/// It runs until it is dropped.
pub(super) struct SharedWatch {
    pub(super) subscribers: Arc<Subscribers>,
    task: AbortHandle,
}

impl Drop for SharedWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One informer's part in shared watches.
pub(crate) struct Membership {
    key: WatchKey,
    /// Present if it has one of the few watches that are not shared.
    own: Option<Arc<()>>,
    /// The shared watches that it has tried. Keeping a refused one saves the next informer from asking.
    tried: Vec<Arc<SharedWatch>>,
}

fn whole_kind(key: &WatchKey) -> WatchKey {
    WatchKey::new(key.identity().clone(), key.kind().clone())
}

impl SharedWatches {
    pub(crate) fn allow_spanning_cluster(&self) {
        self.may_span_cluster.store(true, Relaxed);
    }

    pub(crate) fn join(&self, key: &WatchKey) -> Membership {
        let own = if key.name().is_some() && key.selector().is_empty() {
            let mut tokens = self.own.lock();
            Some(tokens.get_or_insert(whole_kind(key), || ()))
                .filter(|token| Arc::strong_count(token) <= OWN_WATCHES)
        } else {
            Some(Arc::default())
        };
        Membership { key: key.clone(), own, tried: Vec::new() }
    }

    /// Has the shared watches of a cluster start again from its present version.
    pub(crate) fn restart(&self, cluster: &Identity) {
        let running = self.running.lock();
        let of_cluster = running.iter().filter(|(key, _)| cluster_of(key.identity()) == cluster);
        of_cluster.for_each(|(_, watch)| watch.subscribers.restart.set(true));
    }

    /// The scopes that could cover an object in `namespace`, the best first.
    fn scopes(
        &self,
        running: &WeakMap<WatchKey, SharedWatch>,
        key: &WatchKey,
        namespace: Option<&str>,
    ) -> Vec<WatchKey> {
        let (whole, narrow) = (whole_kind(key), whole_kind(key).within(namespace));
        // An impersonated account is expected to have rights in its own namespaces only.
        let may_widen = namespace.is_some()
            && self.may_span_cluster.load(Relaxed)
            && !matches!(key.identity(), Identity::ServiceAccount(_));
        let others = running.from(&whole).take_while(|(other, _)| whole_kind(other) == whole);
        let is_crowded =
            running.get(&whole).is_some() || others.take(NAMESPACE_WATCHES).count() == NAMESPACE_WATCHES;
        let is_refused = |state: &Option<State>| matches!(state, Some(State::Refused { .. }));
        if may_widen
            && is_crowded
            && running.get(&narrow).is_none_or(|watch| watch.subscribers.state.read(is_refused))
        {
            vec![whole, narrow]
        } else {
            vec![narrow]
        }
    }
}

impl Membership {
    /// Subscribes to a shared watch that is open. None if the informer has to watch by itself.
    pub(crate) async fn subscribe(
        &mut self,
        watcher: &Watcher,
        query: &Query,
    ) -> Result<Option<Subscription>, ApiError> {
        let (Some(name), None) = (self.key.name(), &self.own) else { return Ok(None) };
        let object = Key::new(query.namespace.as_deref(), name);
        let mut refused = Vec::new();
        while let Some((scope, watch)) = next(watcher, &self.key, object.namespace(), &refused) {
            // Only now are those of the last attempt let go, so that one which is still needed keeps running.
            self.tried.retain(|other| !Arc::ptr_eq(other, &watch));
            self.tried.push(watch.clone());
            self.tried.drain(..self.tried.len().saturating_sub(2));
            match watch.subscribers.state.until(|state| state.clone()).await {
                State::Open => return Ok(Some(Subscription::new(&watch.subscribers, object))),
                State::Failing(error) => return Err(error),
                State::Refused { .. } => refused.push(scope),
            }
        }
        Ok(None)
    }
}

/// The best shared watch that has not been refused yet. It is started if need be.
fn next(
    watcher: &Watcher,
    key: &WatchKey,
    namespace: Option<&str>,
    refused: &[WatchKey],
) -> Option<(WatchKey, Arc<SharedWatch>)> {
    let Pool { shared_watches, runtime, .. } = &*watcher.pool;
    let mut running = shared_watches.running.lock();
    let scope =
        shared_watches.scopes(&running, key, namespace).into_iter().find(|scope| !refused.contains(scope))?;
    let is_outdated = |state: &Option<State>| matches!(state, Some(State::Refused { at }) if runtime.elapsed() >= *at + REFUSAL_LASTS);
    if let Some(watch) = running.get(&scope).filter(|watch| !watch.subscribers.state.read(is_outdated)) {
        return Some((scope, watch));
    }
    let subscribers = Arc::new(Subscribers::default());
    let watcher = Watcher::new(watcher.pool.clone(), watcher.session.clone(), scope.clone());
    let (run, task) = abortable(task::run(watcher, scope.clone(), subscribers.clone()));
    let watch = running.insert(scope.clone(), SharedWatch { subscribers, task });
    drop(running);
    runtime.spawn(run.map(drop).boxed());
    Some((scope, watch))
}
