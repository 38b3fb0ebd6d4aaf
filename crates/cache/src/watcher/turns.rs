//! How many lists may be under way at once.
//!
//! The limits are for each kind, so that one whose lists hang, behind a conversion webhook say, holds up no other.

use std::sync::Arc;

use async_lock::{Semaphore, SemaphoreGuardArc};
use kelson::{
    object::{Identity, Kind},
    watch_set::WatchKey,
};
use parking_lot::Mutex;

use crate::{session::cluster_of, weak_map::WeakMap};

const PER_CLUSTER: usize = 32;
/// Less than that, so that one account cannot take every turn.
const PER_IDENTITY: usize = 8;

type Limits = Mutex<WeakMap<(Identity, Kind), Semaphore>>;

#[derive(Default)]
pub(crate) struct Turns {
    identities: Limits,
    clusters: Limits,
}

/// The right to list, until it is dropped.
pub(crate) type Turn = [SemaphoreGuardArc; 2];

impl Turns {
    pub(super) async fn wait(&self, key: &WatchKey) -> Turn {
        let limit = |limits: &Limits, identity: &Identity, count| -> Arc<Semaphore> {
            limits.lock().get_or_insert((identity.clone(), key.kind().clone()), || Semaphore::new(count))
        };
        [
            limit(&self.identities, key.identity(), PER_IDENTITY).acquire_arc().await,
            limit(&self.clusters, cluster_of(key.identity()), PER_CLUSTER).acquire_arc().await,
        ]
    }
}
