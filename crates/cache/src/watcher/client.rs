//! The calls of one watch key, and what their failures mean.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{Either, select},
    stream,
};
use kelson::{
    object::{RawObject, Selector, Served},
    port::{ApiError, Connection, Page, Query, Reason, WatchEvent, WatchStream},
    watch_set::WatchKey,
};

use super::{
    backoff::Backoff,
    failures::{Failures, is_refusal},
    turns::Turn,
};
use crate::{
    pool::Pool,
    session::{Session, cluster_of},
};

/// With `GRACE`, five minutes: the longest that a watch can outlive its rights.
const WATCH_TIMEOUT: Duration = Duration::from_secs(290);

/// How late a server may be in opening or ending a watch.
const GRACE: Duration = Duration::from_secs(10);

/// A server that sends bookmarks sends one a minute, so a watch that has missed two is dead. This is for the silence
/// that an adapter cannot detect by itself.
const SILENCE: Duration = Duration::from_secs(130);

/// A watch that lasts this long resets the backoff.
const HEALTHY: Duration = Duration::from_secs(1);

/// After this many failures in a row, a warning says that reads may be stale.
const STALE_AFTER: u32 = 5;

/// How many events to take before other tasks get a turn.
const BURST: usize = 128;

/// Where the calls of one attempt go.
pub(crate) struct Target {
    connection: Arc<dyn Connection>,
    pub(crate) query: Query,
}

/// A watch that the server has accepted.
pub(crate) struct Opened {
    events: WatchStream,
    timeout: Duration,
}

pub(crate) struct Watcher {
    pub(crate) pool: Arc<Pool>,
    pub(crate) session: Arc<Session>,
    key: WatchKey,
    backoff: Backoff,
    failures: Failures,
    /// How many attempts in a row have failed.
    failed: u32,
    /// When the latest attempt began, or got its turn.
    sent: Duration,
    /// When a call last found no server, after this watch had worked.
    unreachable: Option<Duration>,
    has_worked: bool,
    /// Whether the last watch failed to run its full time. The server may have been restored meanwhile.
    pub(crate) was_interrupted: bool,
    /// Whether the latest attempt got as far as an open watch.
    is_following: bool,
}

impl Watcher {
    pub(crate) fn new(pool: Arc<Pool>, session: Arc<Session>, key: WatchKey) -> Self {
        Self {
            pool,
            session,
            key,
            backoff: Backoff::default(),
            failures: Failures::default(),
            failed: 0,
            sent: Duration::ZERO,
            unreachable: None,
            has_worked: false,
            was_interrupted: false,
            is_following: false,
        }
    }

    /// Begins an attempt.
    pub(crate) async fn connect(&mut self) -> Result<Target, ApiError> {
        (self.sent, self.is_following) = (self.pool.runtime.elapsed(), false);
        let connection = self.session.connection().await?;
        let served = self.session.resolve(self.key.kind()).await?;
        let mut query =
            Query::new(&served).within(self.key.namespace()).matching(self.key.selector().clone());
        if let Some(name) = self.key.name() {
            query = query.field("metadata.name", name);
        }
        Ok(Target { connection, query })
    }

    /// Waits until it may list.
    pub(crate) async fn turn(&mut self) -> Turn {
        self.turn_of(&self.key.clone()).await
    }

    async fn turn_of(&mut self, key: &WatchKey) -> Turn {
        let turn = self.pool.turns.wait(key).await;
        self.sent = self.pool.runtime.elapsed();
        turn
    }

    pub(crate) async fn page(
        &self,
        target: &Target,
        limit: u32,
        from: Option<&str>,
    ) -> Result<Page, ApiError> {
        let page = target.connection.list(&target.query, limit, from).await?;
        page.items.iter().take(1).for_each(|object| self.check_scope(object, &target.query.served));
        Ok(page)
    }

    /// The version that the server is at, by the cheapest consistent read that the rights of a watch allow.
    pub(crate) async fn server_version(&mut self, target: &Target) -> Result<String, ApiError> {
        // It selects nothing, so it need not wait for the lists of shards.
        let _turn = self.turn_of(&self.key.clone().matching(Selector::default())).await;
        let any_one = target.query.clone().matching(Selector::default()).metadata_only();
        Ok(target.connection.list(&any_one, 1, None).await?.version)
    }

    pub(crate) async fn open(&self, target: &Target, version: &str) -> Result<Opened, ApiError> {
        let timeout = self.pool.runtime.jitter(WATCH_TIMEOUT);
        let opened =
            self.pool.runtime.timeout(GRACE, target.connection.watch(&target.query, version, timeout));
        let mut events = opened.await.ok_or_else(|| self.timed_out("did not open a watch on"))??;
        // A refusal can also come as the first item of the stream.
        let events = match events.next().now_or_never() {
            Some(Some(first)) => stream::iter([Ok(first?)]).chain(events).boxed(),
            Some(None) => stream::empty().boxed(),
            None => events,
        };
        Ok(Opened { events, timeout })
    }

    /// Gives each event to `take`, until the watch ends.
    pub(crate) async fn follow(
        &mut self,
        target: &Target,
        Opened { mut events, timeout }: Opened,
        mut take: impl FnMut(WatchEvent),
    ) -> Result<(), ApiError> {
        self.recovered();
        self.is_following = true;
        let runtime = &self.pool.runtime;
        let opened = runtime.elapsed();
        let deadline = opened + timeout + GRACE;
        let (mut heard, mut has_bookmarks, mut taken) = (opened, false, 0);
        // One timer serves many events: when it fires, it is set again for the time that is left.
        let mut timer = runtime.sleep(SILENCE);
        let ended = loop {
            let event = match select(events.next(), &mut timer).await {
                Either::Left((Some(Ok(event)), _)) => event,
                Either::Left((Some(Err(error)), _)) => break Err(error),
                Either::Left((None, _)) => break Ok(()),
                Either::Right(_) => {
                    let now = runtime.elapsed();
                    let until = deadline.min(if has_bookmarks { heard } else { now } + SILENCE);
                    if until <= now {
                        break Err(self.timed_out("went silent during a watch on"));
                    }
                    timer = runtime.sleep(until - now);
                    continue;
                }
            };
            heard = runtime.elapsed();
            match &event {
                WatchEvent::Added(object) => self.check_scope(object, &target.query.served),
                WatchEvent::Bookmark(_) => has_bookmarks = true,
                _ => {}
            }
            take(event);
            taken = (taken + 1) % BURST;
            if taken == 0 {
                runtime.yield_now().await;
            }
        };
        self.sent = runtime.elapsed();
        if self.sent >= opened + HEALTHY {
            self.backoff.reset();
        }
        self.was_interrupted = self.sent + GRACE < opened + timeout;
        ended
    }

    /// Notes that a list has succeeded and no watch needs to follow it.
    pub(crate) fn succeeded(&mut self) {
        self.recovered();
        self.backoff.reset();
    }

    fn recovered(&mut self) {
        if std::mem::take(&mut self.failed) >= STALE_AFTER && self.has_worked {
            tracing::info!(watch = %self.key, "a watch has resumed");
        }
        (self.failures, self.has_worked) = (Failures::default(), true);
    }

    /// Notes the failure of an attempt, and marks it as provisional if it shows nothing yet.
    pub(crate) fn judge(&mut self, error: ApiError) -> ApiError {
        let (key, now) = (&self.key, self.pool.runtime.elapsed());
        tracing::debug!(watch = %key, %error, "a list or watch failed");
        self.was_interrupted = true;
        if error.reason() == Reason::UnknownKind {
            self.session.forget(key.kind());
        }
        let is_account = cluster_of(key.identity()) != key.identity();
        let cluster = if is_account { self.pool.sessions.operator() } else { &self.session };
        // A stream that breaks says little. A server that restarts also fails the next call.
        if error.reason() == Reason::Unavailable && self.has_worked && !self.is_following {
            self.unreachable = Some(now);
            // An account's watch speaks for itself alone, since its tenant chooses the kind.
            if !is_account {
                *cluster.unreachable.lock() = Some(now);
            }
        }
        let unreachable = self.unreachable.max(*cluster.unreachable.lock());
        let error = self.failures.judge(error, (self.sent, now), unreachable);
        self.failed = self.failed.saturating_add(1);
        if self.failed == STALE_AFTER && self.has_worked && !is_refusal(&error) {
            tracing::warn!(watch = %key, %error, "a watch cannot resume, so passes may see stale objects");
        }
        error
    }

    /// Whether a watch from the same version would fail in the same way: the version is too old, or an event after it
    /// cannot be sent or read.
    pub(crate) fn cannot_resume(&self, error: &ApiError) -> bool {
        error.reason() == Reason::Expired || (error.reason() == Reason::Internal && self.is_following)
    }

    /// Waits before the next attempt.
    pub(crate) async fn back_off(&mut self, error: Option<&ApiError>) {
        match self.backoff.next(error, &*self.pool.runtime) {
            Duration::ZERO => {}
            delay => self.pool.runtime.sleep(delay).await,
        }
    }

    /// A CRD can be replaced by one of another scope between two requests, so that neither finds it gone.
    fn check_scope(&self, object: &RawObject, served: &Served) {
        if object.namespace().is_some() != served.is_namespaced()
            && self.session.known(served.kind()).as_ref() == Some(served)
        {
            self.session.forget(served.kind());
        }
    }

    fn timed_out(&self, what: &str) -> ApiError {
        ApiError::new(Reason::Timeout, format!("the server {what} {}", self.key))
    }
}
