use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use kelson::port::PassResult;
use parking_lot::{Mutex, RwLock};
use prometheus_client::{
    encoding::EncodeMetric,
    metrics::{
        TypedMetric,
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::Instant;

const PASS_BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25,
    1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0,
    50.0, 60.0,
];
const QUEUE_BUCKETS: [f64; 12] = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0];

/// A user's own step can make up paths. Those past this many are timed together, as `other`.
const MOST_STEPS: usize = 500;

type Labels = Vec<(&'static str, String)>;
type Seconds = Gauge<f64, AtomicU64>;

/// The metrics that every controller has.
pub(super) struct Controllers {
    families: Families,
    by_name: RwLock<BTreeMap<String, Arc<Controller>>>,
}

struct Families {
    passes: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    terminal_errors: Family<Labels, Counter>,
    panics: Family<Labels, Counter>,
    timeouts: Family<Labels, Counter>,
    pass_time: Family<Labels, Histogram>,
    workers: Family<Labels, Gauge>,
    active: Family<Labels, Gauge>,
    depth: Family<Labels, Gauge>,
    adds: Family<Labels, Counter>,
    retries: Family<Labels, Counter>,
    wait_time: Family<Labels, Histogram>,
    work_time: Family<Labels, Histogram>,
    unfinished: Family<Labels, Seconds>,
    longest: Family<Labels, Seconds>,
    step_time: Family<Labels, Histogram>,
    skipped: Family<Labels, Counter>,
    throttled: Family<Labels, Counter>,
    abandoned: Family<Labels, Counter>,
}

/// One controller's series, looked up once, so that a measurement allocates nothing and each starts at zero.
pub(super) struct Controller {
    pub(super) workers: Gauge,
    pub(super) depth: Gauge,
    pub(super) adds: Counter,
    pub(super) retries: Counter,
    pub(super) skipped: Counter,
    pub(super) throttled: Counter,
    pub(super) abandoned: Counter,
    successes: Counter,
    requeues: Counter,
    timed_requeues: Counter,
    failures: Counter,
    errors: Counter,
    terminal_errors: Counter,
    panics: Counter,
    timeouts: Counter,
    pass_time: Histogram,
    wait_time: Histogram,
    work_time: Histogram,
    active: Gauge,
    unfinished: Seconds,
    longest: Seconds,
    running: Mutex<BTreeMap<u64, Instant>>,
    steps: RwLock<BTreeMap<String, Histogram>>,
}

fn family<M>(registry: &mut Registry, name: &str, help: &str, new: fn() -> M) -> Family<Labels, M>
where
    M: EncodeMetric + TypedMetric + std::fmt::Debug + Send + Sync + 'static,
{
    let family = Family::new_with_constructor(new);
    registry.register(name, help, family.clone());
    family
}

impl Controllers {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let (count, gauge, seconds) = (Counter::default, Gauge::default, Seconds::default);
        let pass_time = || Histogram::new(PASS_BUCKETS);
        let queue_time = || Histogram::new(QUEUE_BUCKETS);
        let step_time = || Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        let r = registry;
        let families = Families {
            passes: family(r, "controller_runtime_reconcile", "Passes, by result", count),
            errors: family(r, "controller_runtime_reconcile_errors", "Passes that failed", count),
            terminal_errors: family(
                r,
                "controller_runtime_terminal_reconcile_errors",
                "Terminal failures",
                count,
            ),
            panics: family(r, "controller_runtime_reconcile_panics", "Passes that panicked", count),
            timeouts: family(
                r,
                "controller_runtime_reconcile_timeouts",
                "Passes that ran out of time",
                count,
            ),
            pass_time: family(r, "controller_runtime_reconcile_time_seconds", "Length of passes", pass_time),
            workers: family(
                r,
                "controller_runtime_max_concurrent_reconciles",
                "Passes allowed at once",
                gauge,
            ),
            active: family(r, "controller_runtime_active_workers", "Passes under way", gauge),
            depth: family(r, "workqueue_depth", "Owners that are due for a pass", gauge),
            adds: family(r, "workqueue_adds", "Times that an owner became due", count),
            retries: family(r, "workqueue_retries", "Times that an owner was put back", count),
            wait_time: family(r, "workqueue_queue_duration_seconds", "Waits for a worker", queue_time),
            work_time: family(r, "workqueue_work_duration_seconds", "Length of passes", queue_time),
            unfinished: family(
                r,
                "workqueue_unfinished_work_seconds",
                "Total age of running passes",
                seconds,
            ),
            longest: family(
                r,
                "workqueue_longest_running_processor_seconds",
                "Age of the oldest pass",
                seconds,
            ),
            step_time: family(r, "kelson_step_time_seconds", "Length of steps", step_time),
            skipped: family(r, "kelson_writes_skipped", "Writes not needed, as the object matched", count),
            throttled: family(r, "kelson_writes_throttled", "Writes held back in a fight", count),
            abandoned: family(r, "kelson_teardowns_abandoned", "Kinds that a teardown gave up on", count),
        };
        Self { families, by_name: RwLock::default() }
    }

    pub(super) fn get(&self, name: &str) -> Arc<Controller> {
        if let Some(controller) = self.by_name.read().get(name) {
            return controller.clone();
        }
        let new = || Arc::new(Controller::new(&self.families, name));
        self.by_name.write().entry(name.into()).or_insert_with(new).clone()
    }

    pub(super) fn step_finished(&self, name: &str, path: &str, took: Duration) {
        let controller = self.get(name);
        if let Some(histogram) = controller.steps.read().get(path) {
            return histogram.observe(took.as_secs_f64());
        }
        let mut steps = controller.steps.write();
        let path = if steps.len() < MOST_STEPS { path } else { "other" };
        let labels = vec![("controller", name.into()), ("step", path.into())];
        let new = || self.families.step_time.get_or_create_owned(&labels);
        steps.entry(path.into()).or_insert_with(new).observe(took.as_secs_f64());
    }

    /// Sets the gauges that describe the passes under way.
    pub(super) fn refresh(&self) {
        for controller in self.by_name.read().values() {
            let running = controller.running.lock();
            let ages = running.values().map(Instant::elapsed);
            controller.active.set(running.len() as i64);
            controller.unfinished.set(ages.clone().sum::<Duration>().as_secs_f64());
            controller.longest.set(ages.max().unwrap_or_default().as_secs_f64());
        }
    }
}

impl Controller {
    fn new(families: &Families, name: &str) -> Self {
        let with = |labels: &Labels, key, value: &str| [labels.clone(), vec![(key, value.into())]].concat();
        let own = vec![("controller", name.into())];
        let queue = with(&own, "name", name);
        let passes = |result| families.passes.get_or_create_owned(&with(&own, "result", result));
        Self {
            workers: families.workers.get_or_create_owned(&own),
            depth: families.depth.get_or_create_owned(&with(&queue, "priority", "")),
            adds: families.adds.get_or_create_owned(&queue),
            retries: families.retries.get_or_create_owned(&queue),
            skipped: families.skipped.get_or_create_owned(&own),
            throttled: families.throttled.get_or_create_owned(&own),
            abandoned: families.abandoned.get_or_create_owned(&own),
            successes: passes("success"),
            requeues: passes("requeue"),
            timed_requeues: passes("requeue_after"),
            failures: passes("error"),
            errors: families.errors.get_or_create_owned(&own),
            terminal_errors: families.terminal_errors.get_or_create_owned(&own),
            panics: families.panics.get_or_create_owned(&own),
            timeouts: families.timeouts.get_or_create_owned(&own),
            pass_time: families.pass_time.get_or_create_owned(&own),
            wait_time: families.wait_time.get_or_create_owned(&queue),
            work_time: families.work_time.get_or_create_owned(&queue),
            active: families.active.get_or_create_owned(&own),
            unfinished: families.unfinished.get_or_create_owned(&queue),
            longest: families.longest.get_or_create_owned(&queue),
            running: Mutex::default(),
            steps: RwLock::default(),
        }
    }

    pub(super) fn pass_started(&self, id: u64, waited: Duration) {
        self.running.lock().insert(id, Instant::now());
        self.wait_time.observe(waited.as_secs_f64());
    }

    pub(super) fn pass_finished(&self, id: u64, result: PassResult, took: Duration) {
        self.running.lock().remove(&id);
        self.pass_time.observe(took.as_secs_f64());
        self.work_time.observe(took.as_secs_f64());
        let counters: &[&Counter] = match result {
            PassResult::Success => &[&self.successes],
            PassResult::Requeue => &[&self.requeues],
            PassResult::RequeueAfter => &[&self.timed_requeues],
            PassResult::TerminalError => &[&self.failures, &self.errors, &self.terminal_errors],
            PassResult::Panic => &[&self.failures, &self.errors, &self.panics],
            PassResult::Timeout => &[&self.failures, &self.errors, &self.timeouts],
            _ => &[&self.failures, &self.errors],
        };
        for counter in counters {
            counter.inc();
        }
    }
}
