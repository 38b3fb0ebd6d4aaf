//! What all the steps of one pass share.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use async_lock::SemaphoreGuardArc;
use jiff::Timestamp;
use kube_core::ObjectMeta;
use parking_lot::Mutex;

use super::{Env, Partition, Planned, Values, context::SecretValues, tracker::Target};
use crate::{
    object::{Identity, Key, Kind, RawObject, Selector, shard},
    planner::{Inventory, Names},
    port::Holder,
    status::Reports,
    watch_set::WatchSet,
};

/// Why a pass runs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// The operator started, and found the owner.
    Startup,
    /// The owner appeared or changed.
    Owner,
    /// A managed, tracked or watched object appeared, changed or went.
    Object(Kind, Key),
    /// A watch of this kind that the owner holds failed or recovered.
    Watch(Kind),
    /// The pass before asked for it, or failed.
    Requeue,
    /// The periodic resync.
    Resync,
    /// A stream of the operator's own, or a direct call.
    External,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Startup => f.write_str("start-up"),
            Self::Owner => f.write_str("the owner"),
            Self::Object(kind, key) => write!(f, "{} {key}", kind.name()),
            Self::Watch(kind) => write!(f, "the watch of {kind}"),
            Self::Requeue => f.write_str("requeue"),
            Self::Resync => f.write_str("resync"),
            Self::External => f.write_str("external"),
        }
    }
}

/// The metadata of a working copy, if that is of the owner's type.
pub(crate) type Refresh = fn(&mut dyn Any) -> Option<&mut ObjectMeta>;

pub(crate) struct Pass {
    pub(crate) env: Arc<Env>,
    pub(crate) partition: Option<Arc<Partition>>,
    pub(crate) holder: Holder,
    pub(crate) key: Key,
    pub(crate) now: Timestamp,
    pub(crate) triggers: Vec<Trigger>,
    pub(crate) refresh: Refresh,
    /// Keeps concurrent nodes from racing each other's patches of the owner.
    pub(crate) patching: async_lock::Mutex<()>,
    pub(crate) state: Mutex<PassState>,
    pub(crate) inventory: Mutex<Inventory>,
    pub(crate) names: Mutex<Names>,
}

#[derive(Default)]
pub(crate) struct PassState {
    /// The owner's metadata as stored, after this pass's own patches.
    pub(crate) metadata: Arc<ObjectMeta>,
    /// What `metadata` was before the patches that the working copy has yet to get.
    pub(crate) unpatched: Option<Arc<ObjectMeta>>,
    pub(crate) stash: Values,
    pub(crate) reports: Reports,
    /// The path of the first step that halted.
    pub(crate) halted_at: Option<Arc<str>>,
    /// Whether a step has failed, halted or waited, whatever the steps around it made of that.
    pub(crate) is_unfinished: bool,
    /// Whether a read has failed because the cache has yet to fill. What the steps made of that is not reported.
    pub(crate) is_inconclusive: bool,
    /// Whether a write has been sent, or an external step has run.
    pub(crate) has_acted: bool,
    /// What keeps each unwanted Namespace or CRD: an entry that leads into it, or else an erased inventory.
    pub(crate) awaited: Vec<Option<crate::planner::Entry>>,
    /// Whether a step has looked for its objects for the first time since the inventory was erased.
    pub(crate) has_searched: bool,
    /// Whether the server has shown an object of the owner that the cache lacks.
    pub(crate) has_unseen_object: bool,
    /// The cached objects that a failed write may have changed or deleted.
    pub(crate) doubtful: Vec<(Identity, RawObject)>,
    /// The objects that needed no write but for their shard label.
    pub(crate) mislabelled: Vec<(Identity, RawObject)>,
    /// What the steps have tracked so far, each with the slot of its step.
    pub(super) tracked: Vec<(Arc<str>, Target, Selector)>,
    /// Whether a managed object was written after it had been tracked.
    pub(super) is_outdated: bool,
    pub(crate) worker: Option<SemaphoreGuardArc>,
    /// Present when the pass is only planned.
    pub(crate) plan: Option<Vec<Planned>>,
    /// Present for `status` and the inspector.
    pub(crate) trace: Option<Box<super::Trace>>,
    /// The values of the Secrets that a plan has sent.
    pub(super) planned_secrets: SecretValues,
    /// Whether the server has been seen to have the owner as this pass does.
    pub(crate) is_confirmed: bool,
    /// The earliest time at which a node of the running block wants a pass.
    pub(crate) wake_at: Option<Timestamp>,
    /// The annotations of the durable state by path, once they have been parsed.
    pub(super) state_by_path: Option<Arc<BTreeMap<String, Vec<String>>>>,
    /// The identities that have been found to be usable.
    pub(super) usable: BTreeSet<Identity>,
    /// The probes of the kinds that have been waited for in vain.
    pub(super) slow: WatchSet,
}

impl Pass {
    pub(crate) fn new(
        env: &Arc<Env>,
        mut metadata: ObjectMeta,
        triggers: Vec<Trigger>,
        refresh: Refresh,
    ) -> Self {
        shard::hide_labels(&mut metadata);
        let key = Key::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default());
        Self {
            holder: env.holder.for_owner(key.clone(), metadata.uid.as_deref().unwrap_or_default()),
            key,
            now: env.ports.runtime.now(),
            env: env.clone(),
            partition: None,
            triggers,
            refresh,
            patching: async_lock::Mutex::new(()),
            state: Mutex::new(PassState { metadata: Arc::new(metadata), ..PassState::default() }),
            inventory: Mutex::default(),
            names: Mutex::default(),
        }
    }

    /// When to repeat a pass that was inconclusive. A watch wakes the owner when it has synced, but discovery may not.
    pub(crate) fn retry_if_inconclusive(&self) -> Option<Duration> {
        let state = self.state.lock();
        state.is_inconclusive.then(|| Duration::from_secs(if state.slow.is_empty() { 10 } else { 1 }))
    }

    /// Awaits something slow without holding a worker that other owners need.
    pub(crate) async fn parked<F: Future>(&self, future: F) -> F::Output {
        let had_worker = self.state.lock().worker.take().is_some();
        let output = future.await;
        if had_worker {
            let worker = self.env.workers.acquire_arc().await;
            self.state.lock().worker = Some(worker);
        }
        output
    }
}
