//! What the unit tests share: mocks of the ports, over tokio's paused clock, and the seed of the property tests.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use proptest::test_runner::{Config, RngSeed};
use tokio::time::Instant;

use crate::{
    object::{Identity, Kind, RawObject, Scheme, Served},
    port::{
        self, ApiError, Holder, Indexer, Listener, Measure, Page, Ports, Query, Request, WatchState,
        WatchStatus,
    },
    watch_set::{WatchKey, WatchSet},
};

/// `cases` cases, from `KELSON_SEED` or else from 1.
pub(crate) fn seeded(cases: u32) -> Config {
    let seed = std::env::var("KELSON_SEED").map_or(1, |seed| seed.parse().expect("KELSON_SEED is a number"));
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// What an async method of a port returns. A mock's may take time, or never end.
pub(crate) type Reply<T> = BoxFuture<'static, Result<T, ApiError>>;

mockall::mock! {
    pub(crate) Cache {}

    // The async methods are written as `async_trait` expands them.
    impl port::Cache for Cache {
        fn resolve<'a, 'b, 'c, 'f>(&'a self, identity: &'b Identity, kind: &'c Kind) -> Reply<Served>
        where 'a: 'f, 'b: 'f, 'c: 'f, Self: 'f;
        fn rediscover<'a, 'b, 'c, 'f>(&'a self, identity: &'b Identity, kind: &'c Kind) -> Reply<Option<Served>>
        where 'a: 'f, 'b: 'f, 'c: 'f, Self: 'f;
        fn store<'a, 'b, 'f>(&'a self, key: &'b WatchKey) -> Reply<Arc<dyn port::Store>>
        where 'a: 'f, 'b: 'f, Self: 'f;
        fn send<'a, 'b, 'c, 'd, 'f>(
            &'a self, identity: &'b Identity, request: &'c Request, writer: Option<&'d Holder>,
        ) -> Reply<Option<RawObject>>
        where 'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, Self: 'f;
        fn list<'a, 'b, 'c, 'd, 'f>(&'a self, identity: &'b Identity, query: &'c Query, from: Option<&'d str>) -> Reply<Page>
        where 'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, Self: 'f;
        fn hold(&self, holder: &Holder, step: &str, wanted: &WatchSet);
        fn add(&self, holder: &Holder, step: &str, key: &WatchKey);
        fn free(&self, holder: &Holder);
        fn try_store(&self, key: &WatchKey) -> Option<Result<Arc<dyn port::Store>, ApiError>>;
        fn held<'a>(&self, holder: &Holder, step: Option<&'a str>) -> Vec<(WatchKey, WatchState)>;
        fn scheme(&self, holder: &Holder) -> Scheme;
        fn watches(&self) -> Vec<WatchStatus>;
        fn index(&self, kind: &Kind, name: &str, indexer: Indexer);
        fn subscribe(&self, listener: Arc<dyn Listener>);
        fn shut_down(&self);
    }
}

mockall::mock! {
    pub(crate) Store {}

    impl port::Store for Store {
        fn get(&self, key: &crate::object::Key) -> Option<RawObject>;
        fn list<'a>(&self, namespace: Option<&'a str>) -> Vec<RawObject>;
        fn owned_by(&self, uid: &str) -> Vec<RawObject>;
        fn indexed(&self, index: &str, value: &str) -> Option<Vec<RawObject>>;
    }
}

mockall::mock! {
    pub(crate) Metrics {}

    impl port::Metrics for Metrics {
        fn observe<'a>(&self, measure: Measure<'a>);
    }
}

mockall::mock! {
    Runtime {}

    impl port::Runtime for Runtime {
        fn now(&self) -> Timestamp;
        fn elapsed(&self) -> Duration;
        fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
        fn spawn(&self, task: BoxFuture<'static, ()>);
        fn random(&self, bytes: &mut [u8]);
    }
}

/// The ports of one process. Its wall clock starts `skew` after the Unix epoch.
pub(crate) fn ports(cache: MockCache, metrics: MockMetrics, skew: SignedDuration) -> Ports {
    static NEXT: AtomicU8 = AtomicU8::new(0);
    let (mut runtime, start) = (MockRuntime::new(), Instant::now());
    runtime.expect_now().returning(move || Timestamp::UNIX_EPOCH + skew + start.elapsed());
    runtime.expect_elapsed().returning(move || start.elapsed());
    runtime.expect_sleep().returning(|duration| Box::pin(tokio::time::sleep(duration)));
    runtime.expect_spawn().returning(|task| drop(tokio::spawn(task)));
    runtime.expect_random().returning(|bytes| bytes.fill(NEXT.fetch_add(1, Ordering::Relaxed)));
    Ports::new(Arc::new(cache), Arc::new(runtime), Arc::new(metrics))
}
