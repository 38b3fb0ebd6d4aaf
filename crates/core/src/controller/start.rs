//! From a controller that is set up to one whose caches have synced.

use std::{fmt, sync::Arc, time::Duration};

use async_lock::Semaphore;
use futures::future::join_all;

use super::{
    partitions::Partitions,
    routing::Router,
    settings::{Blueprint, Reach, Settings},
    worker::Worker,
};
use crate::{
    applier::note_owner,
    object::{Identity, Kind, RawObject, Selector, Served, marks},
    port::{ApiError, Events, Holder, Measure, Ports, Query, Reason},
    step::{Env, Fence, SetupError, Values},
    watch_set::{WatchKey, WatchSet},
};

/// Why an operator could not start.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// A tree or a setting is invalid.
    #[error("the operator is not set up correctly:\n{0}")]
    Setup(#[from] SetupError),
    /// A controller cannot watch its owners, or the namespaces that it chooses by label.
    #[error("controller {controller:?} cannot watch {kind}: {source}{}", hint(source))]
    #[non_exhaustive]
    Owners {
        /// The controller.
        controller: String,
        /// The kind.
        kind: Kind,
        /// What the cluster said.
        source: ApiError,
    },
}

fn hint(error: &ApiError) -> &'static str {
    if error.reason() == Reason::UnknownKind { " (is its CRD installed?)" } else { "" }
}

/// The same as `Display`, since this is what `main` prints.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What the controllers of one operator share.
pub(super) struct Shared {
    pub(super) ports: Ports,
    pub(super) events: Option<Arc<dyn Events>>,
    pub(super) fence: Option<Fence>,
    pub(super) shards: Option<u16>,
    pub(super) reach: Reach,
    pub(super) values: Values,
}

impl Blueprint {
    /// Finds the controller's kinds, starts its standing watches, and waits for them.
    pub(super) async fn start(self, shared: &Shared) -> Result<Arc<Worker>, RunError> {
        let Settings {
            name,
            kind,
            reach,
            mut timing,
            mut values,
            former,
            mappings,
            streams,
            indexes,
            reader,
            description,
        } = self.settings;
        let (ports, reach) = (&shared.ports, reach.within(&shared.reach));
        let refused = |source| RunError::Owners { controller: name.clone(), kind: kind.clone(), source };
        let owners = ports.cache.resolve(&Identity::Operator, &kind).await.map_err(refused)?;
        let concurrency = reach.concurrency.unwrap_or(16);
        timing.resync = reach.resync.unwrap_or(timing.resync);
        values.inherit(&shared.values);
        let mut env = Env {
            name: name.as_str().into(),
            manager: format!("{}{name}", marks::MANAGER_PREFIX).into(),
            holder: Holder::new(name.as_str()),
            ports: ports.clone(),
            events: shared.events.clone(),
            fence: shared.fence.clone(),
            owners,
            namespaces: reach.namespaces,
            managed: Selector::default().equals(marks::CONTROLLER_LABEL, &name),
            standing: WatchSet::new(),
            description,
            former,
            values,
            workers: Arc::new(Semaphore::new(concurrency)),
            budget: Default::default(),
            tracker: Default::default(),
            memory: Default::default(),
        };
        let (identity, selector) = (&Identity::Operator, reach.selector.unwrap_or_default());
        let namespaces = reach.namespace_selector.filter(|_| env.owners.is_namespaced());
        let (is_everywhere, children) =
            (env.namespaces.is_empty() && namespaces.is_none(), children(&env).await);
        let (mut standing, mut owner_watches, mut partitions) = (whole_kinds(&env).await, Vec::new(), None);
        if shared.shards.is_some() || namespaces.is_some() {
            partitions = Some(Partitions::new(&env, shared.shards, (namespaces, selector), children));
        } else {
            let managed = std::slice::from_ref(&env.managed);
            owner_watches = env.watches_under(&[selector], identity, &env.owners, None);
            standing
                .extend(children.iter().flat_map(|kind| env.watches_under(managed, identity, kind, None)));
            standing.extend(owner_watches.iter().cloned());
        }
        env.standing = standing;
        let env = Arc::new(env);

        for (kind, index, indexer) in indexes {
            ports.cache.index(&kind, &env.index_name(&index), indexer);
        }
        if is_everywhere {
            ports.cache.allow_cluster_wide_watches();
        }
        let worker = Arc::new(Worker::new(
            env.clone(),
            self.reconciler,
            (owner_watches, partitions),
            (concurrency, timing),
            streams,
        ));
        ports.cache.subscribe(Arc::new(Router::new(&worker, mappings)));
        // The first list of a watch that an earlier controller has started was not shown to this one.
        let listed = worker.owner_watches.iter().filter_map(|watch| ports.cache.try_store(watch)?.ok());
        listed.flat_map(|store| store.list(None)).for_each(|owner| note_owner(&env, &owner, None, true));
        ports.cache.hold(&env.holder, "standing", &env.standing);
        for watch in &worker.owner_watches {
            await_server(ports, watch, || ports.cache.store(watch)).await.map_err(refused)?;
        }
        if let Some(partitions) = &worker.partitions {
            let mut watches = env.watches_over(identity, &env.owners, None);
            if let Some(watch) = &partitions.namespaces {
                ports.cache.add(&env.holder, "namespaces", watch);
                let refused = |source| RunError::Owners {
                    controller: name.clone(),
                    kind: watch.kind().clone(),
                    source,
                };
                let store = await_server(ports, watch, || ports.cache.store(watch)).await.map_err(refused)?;
                let is_allowed = |it: &&RawObject| {
                    env.namespaces.is_empty() || env.namespaces.iter().any(|name| name == it.name())
                };
                let owners = WatchKey::new(identity.clone(), env.owners.kind().clone());
                watches = store
                    .list(None)
                    .iter()
                    .filter(is_allowed)
                    .map(|it| owners.clone().within(Some(it.name())))
                    .collect();
            }
            // No partition is open yet, and it must not look ready if it could list the owners of none.
            let mut listed = Ok(());
            for watch in &watches {
                let none = Query::new(&env.owners).within(watch.namespace()).field("metadata.name", ".");
                listed =
                    await_server(ports, watch, || ports.cache.list(identity, &none, None)).await.map(drop);
                // Every namespace that is named must work, and one of those that are chosen by label.
                if listed.is_ok() == partitions.namespaces.is_some() {
                    break;
                }
            }
            listed.map_err(refused)?;
        }
        // A child's kind that cannot be watched fails only the owners that need it.
        join_all(env.standing.iter().map(|watch| ports.cache.store(watch))).await;
        reader.start(&env).await;
        ports.metrics.observe(Measure::Workers { controller: &name, count: concurrency });
        Ok(worker)
    }
}

/// The kinds of its children that are served.
async fn children(env: &Env) -> Vec<Served> {
    let mut children = Vec::new();
    for kind in &env.description.children {
        children.extend(env.ports.cache.resolve(&Identity::Operator, kind).await);
    }
    children
}

/// The watches of the kinds that it watches whole.
async fn whole_kinds(env: &Env) -> WatchSet {
    let (mut watches, identity) = (WatchSet::new(), Identity::Operator);
    for kind in &env.description.watched {
        // The informer of a kind that is not served yet waits for it, and ignores a namespace that does not apply.
        let served = env.ports.cache.resolve(&identity, kind).await;
        let served = served.unwrap_or_else(|_| Served::new(kind.clone(), "", true));
        watches.extend(env.watches_over(&identity, &served, None));
    }
    watches
}

/// Waits out a slow or busy server, but not a refusal.
async fn await_server<T, F: Future<Output = Result<T, ApiError>>>(
    ports: &Ports,
    watch: &WatchKey,
    list: impl Fn() -> F,
) -> Result<T, ApiError> {
    loop {
        let error = match list().await {
            Ok(listed) => return Ok(listed),
            Err(error) => error,
        };
        if !error.is_provisional()
            && matches!(
                error.reason(),
                Reason::Forbidden | Reason::Unauthorized | Reason::UnknownKind | Reason::BadRequest
            )
        {
            return Err(error);
        }
        tracing::warn!("still waiting to list {watch}: {error}");
        ports.runtime.sleep(Duration::from_secs(1)).await;
    }
}
