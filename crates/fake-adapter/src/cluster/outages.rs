//! What befalls a whole control plane: it is slow, it restarts, or it is restored from a backup.

use std::{fmt, time::Duration};

use kelson::port::{ApiError, Reason};

use crate::{Cluster, Fault, Injection, Match, Verb, server::Snapshot};

/// All that a cluster had stored at one moment. See [`Cluster::restore_etcd`].
#[derive(Clone)]
pub struct EtcdSnapshot(Snapshot);

impl fmt::Debug for EtcdSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtcdSnapshot").finish_non_exhaustive()
    }
}

impl Cluster {
    /// Makes each page of every list take this long, until the injection is removed. From 30 s on they time out.
    pub fn slow_lists(&self, duration: Duration) -> Injection {
        self.inject(Match::verb(Verb::List), Fault::delayed_reply(duration))
    }

    /// Restarts the API server. Its watches break and it forgets its history, so their readers have to list again.
    ///
    /// Nothing answers for the time `down`. Then, for the time `starting`, every call is `Forbidden`, as on a real
    /// server that has yet to read its roles. This returns at once: [`advance`](Self::advance) lets that time pass.
    /// The test's own calls work throughout.
    pub fn restart_api_server(&self, down: Duration, starting: Duration) {
        let up = self.elapsed().saturating_add(down);
        let ready = up.saturating_add(starting);
        self.inject(
            Match::any().when(move |call| call.time() < up),
            ApiError::new(Reason::Unavailable, "injected fault: the API server is down"),
        );
        self.inject(
            Match::any().when(move |call| (up..ready).contains(&call.time())),
            ApiError::new(Reason::Forbidden, "injected fault: the API server is starting"),
        );
        self.drop_watches(Match::any());
        self.compact();
    }

    /// Takes a backup, for [`restore_etcd`](Self::restore_etcd).
    pub fn snapshot_etcd(&self) -> EtcdSnapshot {
        EtcdSnapshot(self.host.lock().server.snapshot())
    }

    /// Puts the cluster back to a snapshot, resource versions included, under the processes that are running.
    ///
    /// Their watches break. As on a real server, one that resumes from a later version is accepted, and stays silent
    /// until the cluster has reached that version again.
    ///
    /// ```
    /// use serde_json::json;
    ///
    /// let cluster = kelson_fake::Cluster::new();
    /// let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    /// let backup = cluster.snapshot_etcd();
    /// let lost = cluster.apply_json(map("lost"));
    /// cluster.restore_etcd(&backup);
    /// let next = cluster.apply_json(map("next"));
    /// assert_eq!(next["metadata"]["resourceVersion"], lost["metadata"]["resourceVersion"]);
    /// ```
    pub fn restore_etcd(&self, snapshot: &EtcdSnapshot) {
        self.drop_watches(Match::any());
        self.host.lock().server.roll_back(&snapshot.0);
    }
}
