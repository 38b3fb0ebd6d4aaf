//! A cache, its server, and a record of all that it reports.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;
use kelson::{
    object::{Identity, Key, RawObject, Served},
    port::{
        ApiError, Cache, Change, Delete, Holder, Listener, Measure, Metrics, Operation, Patch, Reason,
        Request, Runtime, Store, WatchState, WatchStatus,
    },
    watch_set::WatchKey,
};
use kelson_cache::Informers;
use parking_lot::Mutex;
use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::Instant};

use crate::server::{Fault, Server, kind, refusal};

struct Paused(Instant);

impl Runtime for Paused {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.elapsed()
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn random(&self, bytes: &mut [u8]) {
        bytes.fill(0);
    }
}

#[derive(Default)]
pub(crate) struct Record {
    pub(crate) changes: Mutex<Vec<Change>>,
    pub(crate) states: Mutex<Vec<WatchStatus>>,
    pub(crate) informers: Mutex<usize>,
    pub(crate) bytes: Mutex<isize>,
}

impl Listener for Record {
    fn changed(&self, change: &Change) {
        self.changes.lock().push(change.clone());
    }

    fn state_changed(&self, status: &WatchStatus) {
        self.states.lock().push(status.clone());
    }
}

impl Metrics for Record {
    fn observe(&self, measure: Measure<'_>) {
        match measure {
            Measure::Informers(count) => *self.informers.lock() = count,
            Measure::CachedBytesChanged(change) => *self.bytes.lock() += change,
            _ => {}
        }
    }
}

pub(crate) type Reply = JoinHandle<Result<Option<RawObject>, ApiError>>;

/// Unless told otherwise, it deals in objects of kind `A` in namespace `n`, as the operator.
pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) cache: Arc<dyn Cache>,
    pub(crate) record: Arc<Record>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let (server, record) = (Server::default(), Arc::new(Record::default()));
        server.with(|state| state.kinds.extend(('A'..='G').map(|name| (name.into(), true))));
        let cache =
            Informers::new(Arc::new(server.clone()), Arc::new(Paused(Instant::now())), record.clone());
        cache.subscribe(record.clone());
        Self { server, cache, record }
    }

    /// Holds `key` until it has synced, and forgets what that caused.
    pub(crate) async fn sync(&self, key: &WatchKey) -> Arc<dyn Store> {
        self.cache.add(&owner("me"), "step", key);
        let store = self.cache.store(key).await.unwrap();
        settle().await;
        _ = (self.calls(), self.changes());
        store
    }

    /// Uses up the watches that informers of one object get to themselves, so that later ones share.
    pub(crate) async fn crowd(&self) {
        for number in 0..4 {
            self.sync(&named("n", &format!("crowd-{number}"))).await;
        }
    }

    /// Someone else's write.
    pub(crate) fn put(&self, name: &str, metadata: Value) -> RawObject {
        self.server.with(|state| state.put(&kind("A"), &key(name), metadata))
    }

    /// Someone else's delete.
    pub(crate) fn remove(&self, name: &str) {
        self.server.with(|state| state.remove(&kind("A"), &key(name)));
    }

    pub(crate) fn fault(&self, call: &str, fault: Fault) {
        self.server.with(|state| state.faults.insert(call.into(), fault));
    }

    pub(crate) fn fail(&self, call: &str, reason: Reason) {
        self.fault(call, Fault::Fail(refusal(reason)));
    }

    pub(crate) fn heal(&self) {
        self.server.with(|state| state.faults.clear());
    }

    pub(crate) fn close_watches(&self) {
        self.server.with(|state| state.closings += 1);
    }

    pub(crate) fn pause_events(&self) {
        self.server.with(|state| state.delivered = Some(state.log.len()));
    }

    pub(crate) async fn deliver(&self, events: usize) {
        self.server.with(|state| state.delivered = state.delivered.map(|count| count + events));
        settle().await;
    }

    pub(crate) async fn send(&self, request: Request) -> Option<RawObject> {
        self.cache.send(&Identity::Operator, &request, Some(&owner("me"))).await.unwrap()
    }

    /// The server acts on the request at once, but withholds its reply.
    pub(crate) async fn send_slowly(&self, request: Request) -> Reply {
        self.server.with(|state| state.withheld.insert(state.sent));
        let cache = self.cache.clone();
        let reply =
            tokio::spawn(async move { cache.send(&Identity::Operator, &request, Some(&owner("me"))).await });
        settle().await;
        reply
    }

    pub(crate) async fn answer(&self) {
        self.server.with(|state| state.withheld.clear());
        settle().await;
    }

    /// Why the store does not serve.
    pub(crate) fn failure(&self, key: &WatchKey) -> Option<Reason> {
        self.cache.try_store(key).unwrap().err().map(|error| error.reason())
    }

    /// The calls since the last look.
    pub(crate) fn calls(&self) -> Vec<String> {
        self.server.with(|state| std::mem::take(&mut state.calls))
    }

    /// The changes since the last look, as in `x@9 > x@10 by me`.
    pub(crate) fn changes(&self) -> Vec<String> {
        let side = |object: &Option<RawObject>| object.as_ref().map_or("none".into(), label);
        let describe = |change: Change| {
            let by =
                change.echo_of.map(|holder| format!(" by {}", holder.uid().unwrap())).unwrap_or_default();
            let initial = if change.initial { " at first" } else { "" };
            format!("{} > {}{by}{initial}", side(&change.old), side(&change.new))
        };
        self.record.changes.lock().drain(..).map(describe).collect()
    }

    /// The transitions since the last look: a failure's reason, or none for a recovery.
    pub(crate) fn transitions(&self) -> Vec<Option<Reason>> {
        let reason = |status: WatchStatus| match status.state {
            WatchState::Failed(error) => Some(error.reason()),
            _ => None,
        };
        self.record.states.lock().drain(..).map(reason).collect()
    }
}

pub(crate) const NOTHING: [&str; 0] = [];

/// The paused clock moves only once every task is idle.
pub(crate) async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub(crate) async fn advance(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    settle().await;
}

pub(crate) fn on_paused_time(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(test);
}

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let seed = std::env::var("KELSON_SEED").map_or(1, |seed| seed.parse().expect("KELSON_SEED is a number"));
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub(crate) fn owner(name: &str) -> Holder {
    Holder::new("test").for_owner(key(name), name)
}

pub(crate) fn account(namespace: &str) -> Identity {
    Identity::ServiceAccount((namespace, "installer").into())
}

pub(crate) fn key(name: &str) -> Key {
    ("n", name).into()
}

pub(crate) fn all(name: &str) -> WatchKey {
    WatchKey::new(Identity::Operator, kind(name))
}

pub(crate) fn named(namespace: &str, name: &str) -> WatchKey {
    all("A").within(Some(namespace)).named(name)
}

pub(crate) fn label(object: &RawObject) -> String {
    format!("{}@{}", object.name(), object.resource_version())
}

pub(crate) fn shown(store: &Arc<dyn Store>) -> Vec<String> {
    store.list(None).iter().map(label).collect()
}

pub(crate) fn app(value: &str) -> Value {
    json!({"labels": {"app": value}})
}

pub(crate) fn request(name: &str, operation: Operation) -> Request {
    Request::new(&Served::new(kind("A"), "A", true), key(name), operation)
}

pub(crate) fn create(name: &str, metadata: Value) -> Request {
    request(name, Operation::Create(json!({ "metadata": metadata })))
}

pub(crate) fn patch(name: &str, version: Option<&str>, mut metadata: Value) -> Request {
    metadata["resourceVersion"] = json!(version);
    request(name, Operation::Patch(Patch::ForceApply(json!({ "metadata": metadata }))))
}

pub(crate) fn delete(name: &str) -> Request {
    request(name, Operation::Delete(Delete::default()))
}
