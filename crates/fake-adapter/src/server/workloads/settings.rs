use std::{fmt, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;

type PodTest = dyn Fn(&Pod) -> bool + Send + Sync;

/// How Pods behave under [`Cluster::run_workloads`](crate::Cluster::run_workloads).
///
/// By default a Pod takes a second to start, a second to run if it is one that ends, and a second to stop, and
/// none fails.
#[derive(Clone)]
#[must_use]
pub struct Workloads {
    pub(super) start: Duration,
    pub(super) run: Duration,
    pub(super) stop: Duration,
    failing: Option<Arc<PodTest>>,
}

impl Workloads {
    /// The defaults.
    pub fn new() -> Self {
        let second = Duration::from_secs(1);
        Self { start: second, run: second, stop: second, failing: None }
    }

    /// How long a Pod takes from being scheduled to being ready.
    pub fn start_time(mut self, time: Duration) -> Self {
        self.start = time;
        self
    }

    /// How long a Pod runs if it is not restarted for ever, as a Job's is not.
    pub fn run_time(mut self, time: Duration) -> Self {
        self.run = time;
        self
    }

    /// How long a deleted Pod lingers, at most its grace period.
    pub fn stop_time(mut self, time: Duration) -> Self {
        self.stop = time;
        self
    }

    /// Makes the Pods that pass `test` fail: one that would end does so with exit code 1, and any other never
    /// becomes ready. `test` runs inside the cluster, so it must not use the cluster.
    pub fn failing(mut self, test: impl Fn(&Pod) -> bool + Send + Sync + 'static) -> Self {
        self.failing = Some(Arc::new(test));
        self
    }

    pub(super) fn fails(&self, pod: &Value) -> bool {
        self.failing.as_ref().is_some_and(|test| Pod::deserialize(pod).is_ok_and(|pod| test(&pod)))
    }
}

impl Default for Workloads {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Workloads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, run, stop, .. } = self;
        f.debug_struct("Workloads")
            .field("start", start)
            .field("run", run)
            .field("stop", stop)
            .finish_non_exhaustive()
    }
}
