//! What the clusters and processes of one simulation share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    time::{Instant, Sleep},
};

use super::{Host, pulse::Pulse};
use crate::{
    kit::{Outside, Taps},
    random::Random,
};

/// 2030-01-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// Owns the tasks. They hold the [`World`], so the world holds this only weakly.
pub(crate) struct Executor(Option<Runtime>);

impl Executor {
    pub(crate) fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.0.as_ref().expect("the runtime is taken only on drop").block_on(future)
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // A plain drop panics inside another runtime.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub(crate) struct World {
    pub(crate) executor: Weak<Executor>,
    pub(crate) pulse: Pulse,
    pub(crate) taps: Taps,
    pub(crate) outside: Outside,
    pub(super) handle: Handle,
    pub(super) this: Weak<Self>,
    start: Instant,
    seeds: Mutex<Random>,
    remotes: Mutex<BTreeMap<String, Arc<Host>>>,
}

impl World {
    pub(crate) fn new(seed: u64) -> (Arc<Executor>, Arc<Self>) {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.expect("a runtime without I/O needs nothing that can fail");
        let handle = runtime.handle().clone();
        let start = {
            let _context = handle.enter();
            Instant::now()
        };
        let executor = Arc::new(Executor(Some(runtime)));
        let (seeds, remotes) = (Mutex::new(Random::new(seed)), Mutex::default());
        let world = Arc::new_cyclic(|this| Self {
            executor: Arc::downgrade(&executor),
            pulse: Pulse::default(),
            taps: Taps::default(),
            outside: Outside::default(),
            handle,
            this: this.clone(),
            start,
            seeds,
            remotes,
        });
        (executor, world)
    }

    pub(crate) fn elapsed(&self) -> Duration {
        let _context = self.handle.enter();
        self.start.elapsed()
    }

    pub(crate) fn now(&self) -> Timestamp {
        START.saturating_add(self.elapsed()).unwrap_or(Timestamp::MAX)
    }

    pub(crate) fn sleep(&self, duration: Duration) -> Sleep {
        let _context = self.handle.enter();
        tokio::time::sleep(duration)
    }

    /// Waits until this long after the start.
    pub(crate) async fn reach(&self, time: Duration) {
        if let Some(rest) = time.checked_sub(self.elapsed()).filter(|rest| !rest.is_zero()) {
            self.sleep(rest).await;
        }
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seeds.lock().next()
    }

    pub(crate) fn remote(&self, name: &str) -> Option<Arc<Host>> {
        self.remotes.lock().get(name).cloned()
    }

    pub(crate) fn remote_or_new(&self, name: &str) -> Arc<Host> {
        self.remotes.lock().entry(name.into()).or_insert_with(|| Host::new(self, name)).clone()
    }

    pub(crate) fn remotes(&self) -> Vec<Arc<Host>> {
        self.remotes.lock().values().cloned().collect()
    }
}
