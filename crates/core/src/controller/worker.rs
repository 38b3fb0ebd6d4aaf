//! The loop of one controller: it takes owners from the queue, and runs one pass at a time for each.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_lock::SemaphoreGuardArc;
use event_listener::Event;
use futures::{
    StreamExt,
    future::{AbortHandle, Abortable, join3, select},
    stream::{BoxStream, select_all},
};
use parking_lot::Mutex;
use tracing::Instrument;

use super::{
    parent::{PANICKED, Reconciler, TIMED_OUT, contain},
    partitions::{Lingering, Partitions},
    queue::{Priority, Queue, backoff},
    settings::Timing,
    standby::{self, Standby},
};
use crate::{
    applier::is_ahead_of_the_watch,
    object::{Key, text::elide},
    port::{ApiError, Holder, Measure, PassResult},
    step::{Context, Env, Error, Outcome, Partition, Pass, Result, Trigger},
    watch_set::WatchKey,
};

const MOST_TRIGGERS: usize = 8;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

pub(super) struct Worker {
    pub(super) env: Arc<Env>,
    pub(super) reconciler: Box<dyn Reconciler>,
    /// Empty if it has partitions, which have their own.
    pub(super) owner_watches: Vec<WatchKey>,
    pub(super) partitions: Option<Partitions>,
    pub(super) standby: Standby,
    timing: Timing,
    streams: Mutex<Vec<BoxStream<'static, Key>>>,
    state: Mutex<State>,
    lingering: Mutex<Lingering>,
    /// The queue has changed, or a pass has ended.
    changed: Event,
    passes: AtomicU64,
}

struct State {
    queue: Queue<Key>,
    pending: BTreeMap<Key, Pending>,
    failures: BTreeMap<Key, Failures>,
    running: BTreeMap<Key, AbortHandle>,
    /// Owners that left a watch during their pass, to be looked at when that ends.
    departed: Vec<Holder>,
}

/// What has happened to an owner since its last pass began.
#[derive(Default)]
struct Pending {
    triggers: Vec<Trigger>,
    /// Whether a replica has seen it, or one of its objects, with the label of another shard.
    is_misplaced: bool,
}

/// An owner's failures in a row.
#[derive(Clone, Copy, Default)]
struct Failures {
    count: u32,
    /// How many passes since the last of them have asked for another at once.
    requeues: u8,
}

impl Failures {
    /// A pass that asks for another at once has not succeeded yet, since the two may take turns. Many such passes have.
    fn after(self, delay: Option<Duration>) -> Option<Self> {
        let is_open = self.count > 0 && self.requeues < 4 && delay == Some(Duration::ZERO);
        is_open.then_some(Self { requeues: self.requeues + 1, ..self })
    }
}

impl Pending {
    /// Only a change is urgent, so owners that keep requeueing cannot crowd out changes or the backlog.
    fn priority(&self) -> Priority {
        let is_routine = |trigger: &Trigger| matches!(trigger, Trigger::Startup | Trigger::Resync);
        if self.triggers.iter().all(is_routine) { Priority::Backlog } else { Priority::Fresh }
    }
}

impl Worker {
    pub(super) fn new(
        env: Arc<Env>,
        reconciler: Box<dyn Reconciler>,
        (owner_watches, partitions): (Vec<WatchKey>, Option<Partitions>),
        (concurrency, timing): (usize, Timing),
        streams: Vec<BoxStream<'static, Key>>,
    ) -> Self {
        let state = Mutex::new(State {
            queue: Queue::new(concurrency),
            pending: BTreeMap::new(),
            failures: BTreeMap::new(),
            running: BTreeMap::new(),
            departed: Vec::new(),
        });
        let (streams, passes) = (Mutex::new(streams), AtomicU64::new(0));
        Self {
            env,
            reconciler,
            owner_watches,
            partitions,
            standby: Standby::default(),
            timing,
            streams,
            state,
            lingering: Mutex::default(),
            changed: Event::new(),
            passes,
        }
    }

    fn elapsed(&self) -> Duration {
        self.env.ports.runtime.elapsed()
    }

    fn observe(&self, measure: Measure<'_>) {
        self.env.ports.metrics.observe(measure);
    }

    pub(super) fn wake(&self, key: &Key, trigger: Trigger, priority: Priority) {
        // A partition wakes all of its owners when it has synced.
        if self.partitions.as_ref().is_some_and(|partitions| partitions.active(key).is_none()) {
            return;
        }
        self.standby.note(key);
        let (now, controller, mut state) = (self.elapsed(), &*self.env.name, self.state.lock());
        let triggers = &mut state.pending.entry(key.clone()).or_default().triggers;
        if triggers.len() < MOST_TRIGGERS && !triggers.contains(&trigger) {
            triggers.reserve_exact(1);
            triggers.push(trigger);
        }
        if state.queue.add(key.clone(), priority, now) {
            self.observe(Measure::Queued { controller });
            self.observe(Measure::QueueDepth { controller, depth: state.queue.depth() });
            drop(state);
            self.changed.notify(usize::MAX);
        }
    }

    pub(super) fn wake_all(&self, trigger: &Trigger) {
        self.state.lock().queue.forget_tenants();
        self.owners().iter().for_each(|key| self.wake(key, trigger.clone(), Priority::Backlog));
    }

    /// Lets go of an owner that has gone.
    pub(super) fn forget(&self, holder: &Holder) {
        self.free(holder);
        if let Some(key) = holder.owner().filter(|key| matches!(self.owner(key), Ok(None))) {
            self.env.free(&standby::holder(&self.env, key));
            let mut state = self.state.lock();
            state.queue.remove(key);
            state.failures.remove(key);
            state.pending.remove(key);
            self.observe(Measure::QueueDepth { controller: &self.env.name, depth: state.queue.depth() });
            drop(state);
            self.look_for_deselected(key);
        }
    }

    /// An owner whose shard label is removed or changed looks deleted for a while. The same write may have erased its
    /// inventory, so what is remembered of it lingers.
    fn free(&self, holder: &Holder) {
        let partition = self.partitions.as_ref().zip(holder.owner()).and_then(|(all, key)| all.of(key));
        if partition.is_none_or(|partition| partition.shard.is_none()) {
            return self.env.free(holder);
        }
        self.env.free_watches(holder);
        let expired = self.lingering.lock().add(holder, self.elapsed());
        expired.iter().filter(|old| !self.is_current(old)).for_each(|old| self.env.free(old));
    }

    /// Lets go of an owner that may only have moved to another watch of its partition. A running pass keeps its watches.
    pub(super) fn forget_unless_current(&self, holder: &Holder) {
        let mut state = self.state.lock();
        if holder.owner().is_some_and(|key| state.running.contains_key(key)) {
            return state.departed.push(holder.clone());
        }
        drop(state);
        if !self.is_current(holder) {
            self.forget(holder);
            // The other watch may have shown it meanwhile, and that pass has just been dropped.
            if let Some(key) = holder.owner().filter(|key| matches!(self.owner(key), Ok(Some(_)))) {
                self.wake(key, Trigger::Owner, Priority::Fresh);
            }
        }
    }

    /// Takes some owners out of the queue.
    pub(super) fn unqueue(&self, is_chosen: impl Fn(&Key) -> bool) {
        let state = &mut *self.state.lock();
        let chosen: Vec<_> = state.queue.keys().filter(|key| is_chosen(key)).cloned().collect();
        chosen.iter().for_each(|key| state.queue.remove(key));
        state.pending.retain(|key, _| !is_chosen(key));
        state.failures.retain(|key, _| !is_chosen(key));
        self.observe(Measure::QueueDepth { controller: &self.env.name, depth: state.queue.depth() });
    }

    pub(super) fn mark_misplaced(&self, key: &Key) {
        self.state.lock().pending.entry(key.clone()).or_default().is_misplaced = true;
    }

    /// Feeds the queue from the resync timer and the operator's own streams, on a standby too. It never ends.
    pub(super) async fn feed(self: &Arc<Self>) {
        let mut streams = select_all(std::mem::take(&mut *self.streams.lock()));
        let external = async {
            while let Some(key) = streams.next().await {
                self.wake(&key, Trigger::External, Priority::Fresh);
            }
        };
        let resync = async {
            loop {
                self.env.ports.runtime.sleep(self.env.ports.runtime.jitter(self.timing.resync)).await;
                self.wake_all(&Trigger::Resync);
            }
        };
        join3(external, resync, self.follow_namespaces()).await;
    }

    /// Starts passes until it is dropped.
    pub(super) async fn dispatch(self: Arc<Self>) {
        loop {
            self.something_due().await;
            // Taken only now, since a pass that comes back from a wait may need the last one.
            let permit = self.env.workers.acquire_arc().await;
            let (now, mut state) = (self.elapsed(), self.state.lock());
            let Some((key, waited)) = state.queue.pop(now) else { continue };
            self.observe(Measure::QueueDepth { controller: &self.env.name, depth: state.queue.depth() });
            let (pending, (abort, registration)) = (state.pending.remove(&key), AbortHandle::new_pair());
            // Asked under the lock, so that a shard that is being drained waits for this pass or prevents it.
            let partition = self.partitions.as_ref().map(|partitions| partitions.active(&key));
            if matches!(partition, Some(None)) {
                state.queue.done(&key, now);
                state.failures.remove(&key);
                continue;
            }
            state.running.insert(key.clone(), abort);
            drop(state);

            let (worker, pending) = (self.clone(), pending.unwrap_or_default());
            let priority = pending.priority();
            self.env.ports.runtime.spawn(Box::pin(async move {
                let (id, controller) = (worker.passes.fetch_add(1, Ordering::Relaxed) + 1, &*worker.env.name);
                worker.observe(Measure::PassStarted { controller, id, waited });
                let pass = async {
                    // A backlog of passes that send nothing would keep the runtime from the sockets that bring changes.
                    if priority == Priority::Backlog {
                        worker.env.ports.runtime.yield_now().await;
                    }
                    worker.pass(id, (&key, partition.flatten()), pending, permit).await
                };
                let result = Abortable::new(pass, registration).await;
                let result = worker.finish(
                    &key,
                    priority,
                    result.unwrap_or_else(|_| Err(Error::conflict("the pass was stopped"))),
                );
                worker.observe(Measure::PassFinished {
                    controller,
                    id,
                    result,
                    took: worker.elapsed().saturating_sub(now),
                });
            }));
        }
    }

    async fn something_due(&self) {
        loop {
            let changed = self.changed.listen();
            let now = self.elapsed();
            let next = {
                let queue = &mut self.state.lock().queue;
                if queue.is_ready(now) {
                    return;
                }
                queue.next_due()
            };
            match next.map(|due| due.saturating_sub(now)) {
                Some(delay) => _ = select(pin!(changed), self.env.ports.runtime.sleep(delay)).await,
                None => changed.await,
            }
        }
    }

    async fn pass(
        &self,
        id: u64,
        (key, partition): (&Key, Option<Arc<Partition>>),
        Pending { mut triggers, is_misplaced }: Pending,
        permit: SemaphoreGuardArc,
    ) -> Result<Outcome> {
        let owner = match partition.as_ref().and_then(|partition| partition.shard.as_ref()) {
            Some(shard) => Box::pin(self.labelled_owner(shard, key, is_misplaced)).await?,
            None => self.owner(key)?.map(|owner| (owner, Outcome::done())),
        };
        let Some((owner, labelling)) = owner else { return Ok(Outcome::done()) };
        if triggers.is_empty() {
            triggers.push(Trigger::Requeue);
        }
        let span = tracing::info_span!("pass", controller = &*self.env.name, id, owner = %key, trigger = %triggers[0]);
        let pass = Pass::new(&self.env, owner.metadata()?, triggers, self.reconciler.refresh());
        pass.state.lock().worker = Some(permit);
        let cx = Context::root(Pass { partition, ..pass });
        let _freed = FreeIfGone(self, &cx.pass.holder);
        if is_ahead_of_the_watch(&cx) {
            let why = "the watch has yet to show how the owner was deleted";
            tracing::info!(parent: &span, "the teardown waits: {why}");
            return Err(Error::conflict(why));
        }
        let result = contain(self.reconciler.reconcile(&cx, &owner)).instrument(span.clone()).await;
        if let Some(delay) = cx.pass.retry_if_inconclusive() {
            tracing::debug!(parent: &span, "waiting for the cache");
            return Ok(Outcome::requeue_after(delay).and(result.unwrap_or_default()));
        }
        if self.env.fence.is_some() {
            self.env.free(&standby::holder(&self.env, key));
        }
        match &result {
            Err(error) if error.is_conflict() => {
                tracing::debug!(parent: &span, "repeating after a conflict: {error}")
            }
            Err(error) => {
                tracing::warn!(parent: &span, reason = error.reason(), "{}", elide(&error.to_string()))
            }
            Ok(_) => {}
        }
        match result {
            Ok(outcome) => Ok(outcome.and(labelling)),
            Err(error) if error.is_terminal() => {
                Err(labelling.delay().into_iter().fold(error, Error::retry_within))
            }
            Err(error) => Err(error),
        }
    }

    /// Schedules the owner's next pass. One that it asks for inherits the `priority` of this one's causes.
    fn finish(&self, key: &Key, priority: Priority, result: Result<Outcome>) -> PassResult {
        let (now, runtime, mut state) = (self.elapsed(), &self.env.ports.runtime, self.state.lock());
        let earlier = state.failures.remove(key).unwrap_or_default();
        let mut as_asked = |delay| {
            state.failures.extend(earlier.after(delay).map(|failures| (key.clone(), failures)));
            delay
        };
        let (delay, priority) = match &result {
            Ok(outcome) => (as_asked(outcome.delay()), priority),
            Err(error) if error.is_terminal() => (as_asked(error.retry_limit()), Priority::Backlog),
            Err(error) => {
                let failures = earlier.count.saturating_add(1);
                state.failures.insert(key.clone(), Failures { count: failures, requeues: 0 });
                let delay =
                    runtime.jitter(backoff(self.timing.first_backoff, self.timing.longest_backoff, failures));
                let asked = error.downcast_ref().and_then(ApiError::retry_after).unwrap_or_default();
                let delay = delay.max(asked.min(LONGEST_RETRY_AFTER));
                (
                    Some(delay.min(error.retry_limit().unwrap_or(delay))),
                    if failures == 1 { priority } else { Priority::Backlog },
                )
            }
        };
        // A step that asked for a pass at once must not make a failure after it spin.
        let floor = if result.is_err() { self.timing.first_backoff / 2 } else { Duration::ZERO };
        state.running.remove(key);
        state.queue.done(key, now);
        if let Some(delay) = delay {
            state.queue.add_at(key.clone(), now.saturating_add(delay.max(floor)), priority);
            self.observe(Measure::Retried { controller: &self.env.name });
        }
        let departed: Vec<_> = state.departed.extract_if(.., |holder| holder.owner() == Some(key)).collect();
        drop(state);
        departed.iter().for_each(|holder| self.forget_unless_current(holder));
        self.changed.notify(usize::MAX);
        classify(&result)
    }

    /// Waits until no pass is running.
    pub(super) async fn drained(&self) {
        self.drained_of(|_| true).await;
    }

    pub(super) async fn drained_of(&self, is_chosen: impl Fn(&Key) -> bool) {
        loop {
            let changed = self.changed.listen();
            if !self.state.lock().running.keys().any(&is_chosen) {
                return;
            }
            changed.await;
        }
    }

    /// Stops every running pass at its next await. Its owner stays queued.
    pub(super) fn abort(&self) {
        self.abort_of(|_| true);
    }

    /// Says how many passes it stopped.
    pub(super) fn abort_of(&self, is_chosen: impl Fn(&Key) -> bool) -> usize {
        self.state
            .lock()
            .running
            .iter()
            .filter(|(key, _)| is_chosen(key))
            .inspect(|(_, pass)| pass.abort())
            .count()
    }
}

/// A pass may take watches after its owner's deletion has freed them, and may be stopped at any point.
struct FreeIfGone<'a>(&'a Worker, &'a Holder);

impl Drop for FreeIfGone<'_> {
    fn drop(&mut self) {
        if !self.0.is_current(self.1) {
            self.0.free(self.1);
        }
    }
}

fn classify(result: &Result<Outcome>) -> PassResult {
    match result.as_ref().map(Outcome::delay) {
        Ok(None) => PassResult::Success,
        Ok(Some(Duration::ZERO)) => PassResult::Requeue,
        Ok(Some(_)) => PassResult::RequeueAfter,
        Err(error) if error.is_conflict() => PassResult::Requeue,
        Err(error) if error.is_terminal() => PassResult::TerminalError,
        Err(error) if error.reason() == PANICKED => PassResult::Panic,
        Err(error) if error.reason() == TIMED_OUT => PassResult::Timeout,
        Err(_) => PassResult::Error,
    }
}
