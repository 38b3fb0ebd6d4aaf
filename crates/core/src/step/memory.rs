//! What a process remembers of one owner between passes. A restart loses it, so nothing's safety rests on it alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::context::RememberedState;
use crate::{
    manage::once::Run,
    object::{Identity, Key, Kind},
    planner::{Handover, Remembered},
};

#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) inventory: Option<Remembered>,
    /// What the last pass handed over, and the owner's generation then.
    pub(crate) handover: Option<(Option<i64>, Handover)>,
    /// Whether the owner was deleted with `--cascade=orphan`, once that is known.
    pub(crate) orphaned: Option<bool>,
    /// Whether the watch has shown how the owner was deleted, so that an orphaning cannot have gone unseen.
    pub(crate) is_cascade_known: bool,
    /// Whether the watch has shown that the owner is being deleted. The reply to a write may show that first.
    pub(crate) is_deletion_watched: bool,
    /// Whether the server has said that the owner is gone, although the cache has it.
    pub(crate) is_gone: bool,
    pub(crate) vanished: BTreeSet<Vanished>,
    /// The failed writes that may have landed: each one's object, and the version that it was conditional on.
    pub(crate) unanswered: BTreeSet<(Kind, Key, String)>,
    /// Whether its spec changed while no operator watched, and it has yet to be searched for unlabelled objects.
    pub(crate) was_edited_unseen: bool,
    /// The steps that have looked for their objects since the inventory was erased.
    pub(crate) searched: BTreeSet<String>,
    /// When a status was last written that changed only the messages of conditions.
    pub(crate) reworded: Option<Duration>,
    /// The steps that have acted as another account, by the number of the policy that let them.
    pub(crate) actors: BTreeMap<usize, BTreeSet<Arc<str>>>,
    /// For each object that an apply left looking drifted, by UID: a hash of what was sent and found.
    pub(crate) settled: BTreeMap<String, String>,
    /// By the object's UID.
    pub(crate) mutations: BTreeMap<String, Mutation>,
    /// By the object's UID or, for a run of deletions, by its kind and key.
    pub(crate) conflicts: BTreeMap<String, Conflict>,
    pub(crate) refusals: Option<Refusals>,
    /// What had run when someone deleted it, and may have no record yet, by path.
    pub(crate) departed_runs: BTreeMap<String, Run>,
    /// How many passes in a row were repeated because they wrote what they had tracked.
    pub(crate) repeats: u8,
    pub(super) state: RememberedState,
}

/// A managed object that left the cache without our deleting it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Vanished {
    pub(crate) identity: Identity,
    pub(crate) kind: Kind,
    pub(crate) key: Key,
}

/// What the server made of one desired form that was merged.
pub(crate) struct Mutation {
    /// The digest of that form.
    pub(crate) desired: String,
    /// Takes the merged object to the one that the server stored.
    pub(crate) patch: json_patch::Patch,
    pub(crate) used: Duration,
}

/// A run of writes of the same content to one object, which someone keeps undoing.
#[derive(Default)]
pub(crate) struct Conflict {
    pub(crate) content: String,
    pub(crate) writes: u32,
    pub(crate) last: Duration,
    /// Set once it has been reported.
    pub(crate) report: Option<String>,
}

/// When the server first and last refused a write for one generation of the owner.
pub(crate) struct Refusals {
    pub(crate) generation: Option<i64>,
    pub(crate) first: Duration,
    pub(crate) last: Duration,
}
