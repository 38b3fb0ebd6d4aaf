//! Telling a quiet simulation from a busy one, and a busy one from one that will never stop.

use std::{
    any::Any,
    collections::{BTreeMap, VecDeque},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use kelson::object::{Key, Kind};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::yield_now};

use crate::{Call, Verb};

/// More calls than these, for one object or in all, are taken for a loop.
const CALLS_PER_OBJECT: usize = 1000;
const CALLS_IN_ALL: usize = 200_000;
const SHOWN: usize = 12;

pub(crate) enum Failure {
    Restless,
    Panic(Box<dyn Any + Send>),
}

#[derive(Default)]
pub(crate) struct Pulse {
    state: Mutex<State>,
    failed: Notify,
    polls: AtomicU64,
}

#[derive(Default)]
struct State {
    busy_until: Duration,
    /// While settling, calls are counted throughout. Otherwise only those of one instant are.
    settling: bool,
    counted_at: Duration,
    counts: BTreeMap<(Kind, Key), usize>,
    total: usize,
    recent: VecDeque<Call>,
    failure: Option<Failure>,
}

impl Pulse {
    pub(crate) fn start_run(&self, settling: bool) {
        let mut state = self.state.lock();
        (state.settling, state.counts, state.total) = (settling, BTreeMap::new(), 0);
    }

    pub(super) fn count(&self, call: &Call) {
        let mut state = self.state.lock();
        if !state.settling && state.counted_at != call.time {
            (state.counted_at, state.counts, state.total) = (call.time, BTreeMap::new(), 0);
        }
        // Watches and leases are renewed for ever.
        if call.verb != Verb::Watch
            && !call.kind().is_some_and(|kind| kind.is("coordination.k8s.io", "Lease"))
        {
            state.busy_until = state.busy_until.max(call.time);
        }
        state.recent.push_back(call.clone());
        if state.recent.len() > SHOWN {
            state.recent.pop_front();
        }
        state.total += 1;
        let named = call.kind().zip(call.key()).filter(|(_, key)| !key.name().is_empty());
        let repeats = named.map_or(0, |(kind, key)| {
            *state.counts.entry((kind.clone(), key.clone())).and_modify(|n| *n += 1).or_insert(1)
        });
        if repeats > CALLS_PER_OBJECT || state.total > CALLS_IN_ALL {
            drop(state);
            self.fail(Failure::Restless);
        }
    }

    /// Notes that something is under way until `time`.
    pub(crate) fn stay_busy(&self, time: Duration) {
        let mut state = self.state.lock();
        state.busy_until = state.busy_until.max(time);
    }

    pub(super) fn note_poll(&self) {
        self.polls.fetch_add(1, Relaxed);
    }

    /// Waits, without letting time pass, until no task of any process is ready to run.
    pub(crate) async fn idle(&self) {
        // A task that yields runs again only in the round after next.
        let mut still_rounds = 0;
        while still_rounds < 3 {
            let before = self.polls.load(Relaxed);
            yield_now().await;
            still_rounds = if self.polls.load(Relaxed) == before { still_rounds + 1 } else { 0 };
        }
    }

    pub(crate) fn busy_until(&self) -> Duration {
        self.state.lock().busy_until
    }

    pub(crate) fn recent(&self) -> Vec<Call> {
        self.state.lock().recent.iter().cloned().collect()
    }

    pub(super) fn fail(&self, failure: Failure) {
        self.state.lock().failure.get_or_insert(failure);
        self.failed.notify_one();
    }

    pub(crate) async fn failure(&self) -> Failure {
        loop {
            if let Some(failure) = self.state.lock().failure.take() {
                return failure;
            }
            self.failed.notified().await;
        }
    }
}
