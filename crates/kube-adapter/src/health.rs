//! Whether the process can still do its job, for `/healthz`.
//!
//! Only what a restart may cure counts. A server that is down or slow does not: a restart would lose the cache, and add
//! its lists to the server's load.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{runtime::Handle, time::Instant};

/// How long a fault must last.
const TOLERANCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Health(Mutex<State>);

#[derive(Default)]
struct State {
    /// When the run of requests began that all failed through a fault of this process.
    failing_since: Option<Instant>,
    /// Why they fail, once that has lasted.
    fault: Option<&'static str>,
    /// When the task was spawned that the operator's runtime has yet to run.
    pinged: Option<Instant>,
}

impl Health {
    /// The operator's own cluster has accepted its credentials.
    pub(crate) fn request_succeeded(&self) {
        let mut state = self.0.lock();
        (state.failing_since, state.fault) = (None, None);
    }

    /// A request to the operator's own cluster has failed through a fault of this process.
    pub(crate) fn request_failed(&self, cause: &'static str) {
        let mut state = self.0.lock();
        if state.failing_since.get_or_insert_with(Instant::now).elapsed() >= TOLERANCE {
            state.fault = Some(cause);
        }
    }

    /// What is wrong, if anything. Each call also gives the operator's `runtime` a task, for later calls to judge by.
    pub(crate) fn check(self: &Arc<Self>, runtime: &Handle) -> Result<(), &'static str> {
        let mut state = self.0.lock();
        let (pinged, fault) = (state.pinged, state.fault);
        state.pinged.get_or_insert_with(Instant::now);
        drop(state);
        match pinged {
            Some(at) if at.elapsed() >= TOLERANCE => return Err("every thread of the runtime is blocked"),
            Some(_) => {}
            None => {
                let this = self.clone();
                runtime.spawn(async move { this.0.lock().pinged = None });
            }
        }
        fault.map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{runtime::Builder, time::sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_an_unbroken_run_of_failures_is_unhealthy() {
        let (health, runtime) = (Arc::new(Health::default()), Handle::current());
        health.request_failed("rejected");
        sleep(TOLERANCE).await;
        assert_eq!(health.check(&runtime), Ok(()), "one failure is no run");
        health.request_failed("rejected");
        assert_eq!(health.check(&runtime), Err("rejected"));

        health.request_succeeded();
        sleep(TOLERANCE).await;
        health.request_failed("rejected");
        assert_eq!(health.check(&runtime), Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_runtime_that_runs_no_task_is_unhealthy() {
        let (health, never_driven) =
            (Arc::new(Health::default()), Builder::new_current_thread().build().unwrap());
        assert_eq!(health.check(never_driven.handle()), Ok(()));
        sleep(TOLERANCE).await;
        assert_eq!(health.check(never_driven.handle()), Err("every thread of the runtime is blocked"));
        never_driven.shutdown_background();
    }
}
