//! Letting time pass, and processes run.

use std::{fmt, panic::resume_unwind, pin::pin, time::Duration};

use futures::future::{Either, select};
use jiff::Timestamp;

use crate::{Call, Cluster, simulation::Failure};

/// How long nothing must happen for the cluster to count as quiet.
const QUIET: Duration = Duration::from_secs(1);
/// How long past its window a cluster may take to become quiet.
const SETTLE_LIMIT: Duration = Duration::from_secs(600);
const BLOCK_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// The cluster's processes never stop calling it.
#[derive(Clone, thiserror::Error)]
#[error("the cluster never goes quiet; its last calls were:{}{}", self.lines(), crate::kit::rewriting(&self.0))]
pub struct Restless(Vec<Call>);

impl Restless {
    /// The last few calls.
    pub fn calls(&self) -> &[Call] {
        &self.0
    }

    fn lines(&self) -> String {
        self.0.iter().map(|call| format!("\n  {:?} {}: {call}", call.time(), call.process())).collect()
    }
}

impl fmt::Debug for Restless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Cluster {
    /// The virtual wall clock, which starts at 2030-01-01T00:00:00Z.
    pub fn now(&self) -> Timestamp {
        self.world.now()
    }

    /// How much virtual time has passed.
    pub fn elapsed(&self) -> Duration {
        self.world.elapsed()
    }

    /// Runs processes until the cluster has been quiet for a second: no call, no event, no reply on its way and
    /// no running pass. Renewing a watch or a Lease does not count. A longer backoff or requeue needs
    /// [`advance`](Self::advance).
    ///
    /// # Panics
    /// If it never goes quiet, showing the last calls.
    #[track_caller]
    pub fn settle(&self) {
        if let Err(restless) = self.try_settle() {
            panic!("{restless}");
        }
    }

    /// As [`settle`](Self::settle), with an error in place of the panic.
    pub fn try_settle(&self) -> Result<(), Restless> {
        self.try_settle_for(QUIET)
    }

    /// Runs processes until the cluster has been quiet for `window`.
    pub fn try_settle_for(&self, window: Duration) -> Result<(), Restless> {
        let (world, start) = (&self.world, self.elapsed());
        let limit = start.saturating_add(SETTLE_LIMIT).saturating_add(window.saturating_mul(10));
        let became_quiet = self.drive(true, async {
            loop {
                self.pass(world.pulse.busy_until().max(start).saturating_add(window)).await;
                if world.taps.any_working() {
                    world.pulse.stay_busy(world.elapsed());
                }
                let (now, busy_until) = (world.elapsed(), world.pulse.busy_until());
                if now >= busy_until.saturating_add(window) {
                    return true;
                }
                if now > limit {
                    return false;
                }
            }
        })?;
        if became_quiet { Ok(()) } else { Err(Restless(world.pulse.recent())) }
    }

    /// Runs processes for exactly this much virtual time, including what falls due at its end. Zero runs
    /// whatever can run now.
    ///
    /// # Panics
    /// If they call the cluster without end while no time passes.
    #[track_caller]
    pub fn advance(&self, duration: Duration) {
        if let Err(restless) = self.try_advance(duration) {
            panic!("{restless}");
        }
    }

    pub(crate) fn try_advance(&self, duration: Duration) -> Result<(), Restless> {
        self.drive(false, self.pass(self.elapsed().saturating_add(duration)))
    }

    /// Runs processes, and lets time pass, until `future` is done.
    ///
    /// # Panics
    /// If it is not done after a virtual day, or processes call the cluster without end while no time passes.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        match self.drive(false, async { tokio::time::timeout(BLOCK_LIMIT, future).await }) {
            Ok(Ok(output)) => output,
            Ok(Err(_)) => panic!("the future is still not done after a day of virtual time"),
            Err(restless) => panic!("{restless}"),
        }
    }

    /// Waits until `time`, and then until no task has anything left to do at that instant.
    async fn pass(&self, time: Duration) {
        self.world.reach(time).await;
        self.world.pulse.idle().await;
    }

    fn drive<F: Future>(&self, settling: bool, future: F) -> Result<F::Output, Restless> {
        let pulse = &self.world.pulse;
        pulse.start_run(settling);
        self.executor.block_on(async {
            match select(pin!(pulse.failure()), pin!(future)).await {
                Either::Left((Failure::Panic(panic), _)) => resume_unwind(panic),
                Either::Left((Failure::Restless, _)) => Err(Restless(pulse.recent())),
                Either::Right((output, _)) => Ok(output),
            }
        })
    }
}
