//! Ports over tokio's paused clock, for the parts of the controller that only send requests.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    object::{Identity, Kind, RawObject, Scheme, Served},
    port::{
        Api, ApiError, Cache, Holder, Indexer, Listener, Measure, Metrics, Page, Ports, Query, Request,
        Runtime, Store, WatchState, WatchStatus,
    },
    watch_set::{WatchKey, WatchSet},
};

/// One process. Its wall clock starts `skew` after the Unix epoch.
pub(super) fn ports(api: Arc<dyn Api>, skew: SignedDuration) -> (Ports, Arc<Measures>) {
    let measures = Arc::new(Measures::default());
    let clock = Clock { start: Instant::now(), skew };
    (Ports::new(Arc::new(SendOnly(api)), Arc::new(clock), measures.clone()), measures)
}

#[derive(Default)]
pub(super) struct Measures {
    pub(super) leading: Mutex<Vec<bool>>,
    pub(super) dropped: Mutex<usize>,
}

impl Metrics for Measures {
    fn observe(&self, measure: Measure<'_>) {
        match measure {
            Measure::Leader { leading, .. } => self.leading.lock().push(leading),
            Measure::EventDropped => *self.dropped.lock() += 1,
            other => panic!("unexpected {other:?}"),
        }
    }
}

struct Clock {
    start: Instant,
    skew: SignedDuration,
}

impl Runtime for Clock {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.skew + self.elapsed()
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn random(&self, bytes: &mut [u8]) {
        static NEXT: AtomicU8 = AtomicU8::new(0);
        bytes.fill(NEXT.fetch_add(1, Ordering::Relaxed));
    }
}

struct SendOnly(Arc<dyn Api>);

#[async_trait]
impl Cache for SendOnly {
    async fn send(
        &self,
        identity: &Identity,
        request: &Request,
        _: Option<&Holder>,
    ) -> Result<Option<RawObject>, ApiError> {
        assert_eq!(*identity, Identity::Operator);
        self.0.send(request).await
    }

    async fn resolve(&self, _: &Identity, _: &Kind) -> Result<Served, ApiError> {
        unreachable!()
    }
    async fn rediscover(&self, _: &Identity, _: &Kind) -> Result<Option<Served>, ApiError> {
        unreachable!()
    }
    fn hold(&self, _: &Holder, _: &str, _: &WatchSet) {
        unreachable!()
    }
    fn add(&self, _: &Holder, _: &str, _: &WatchKey) {
        unreachable!()
    }
    fn free(&self, _: &Holder) {
        unreachable!()
    }
    fn try_store(&self, _: &WatchKey) -> Option<Result<Arc<dyn Store>, ApiError>> {
        unreachable!()
    }
    async fn store(&self, _: &WatchKey) -> Result<Arc<dyn Store>, ApiError> {
        unreachable!()
    }
    fn held(&self, _: &Holder, _: Option<&str>) -> Vec<(WatchKey, WatchState)> {
        unreachable!()
    }
    fn scheme(&self, _: &Holder) -> Scheme {
        unreachable!()
    }
    fn watches(&self) -> Vec<WatchStatus> {
        unreachable!()
    }
    fn index(&self, _: &Kind, _: &str, _: Indexer) {
        unreachable!()
    }
    fn subscribe(&self, _: Arc<dyn Listener>) {
        unreachable!()
    }
    async fn list(&self, _: &Identity, _: &Query, _: Option<&str>) -> Result<Page, ApiError> {
        unreachable!()
    }
    fn shut_down(&self) {
        unreachable!()
    }
}
