//! The loop that lists, watches and retries.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{Either, join, select},
    stream,
};
use kelson::{
    object::{RawObject, Served},
    port::{ApiError, Connection, Query, Reason, WatchEvent, WatchState, WatchStream},
};

use super::{Informer, backoff::Backoff};
use crate::{pool::Pool, session::Session};

pub(crate) const PAGE_SIZE: u32 = 500;

/// How long a first list may make no progress before those who wait for it are failed.
const PATIENCE: Duration = Duration::from_secs(3);

/// With `GRACE`, five minutes: the longest that a watch can outlive its rights or its connection.
const WATCH_TIMEOUT: Duration = Duration::from_secs(290);

/// How late a server may be in opening or ending a watch.
const GRACE: Duration = Duration::from_secs(10);

/// A server that sends bookmarks sends one a minute, so a watch that has missed two is dead.
const SILENCE: Duration = Duration::from_secs(130);

/// A watch that lasts this long was no setback.
const HEALTHY: Duration = Duration::from_secs(1);

/// After this many failures in a row, a store that still serves is said to be stale.
const STALE_AFTER: u32 = 5;

/// How many events to take before other tasks get a turn.
const BURST: usize = 128;

/// Runs until it is dropped. Listeners are called from here alone, so they hear of changes in order.
pub(crate) async fn run(pool: Arc<Pool>, informer: Arc<Informer>, session: Arc<Session>) {
    let announce_released = async {
        loop {
            let released = informer.released();
            announce(&pool, &informer);
            released.await;
        }
    };
    let progressed = pool.runtime.elapsed();
    let task = Task {
        pool: &pool,
        informer: &informer,
        session,
        backoff: Backoff::default(),
        listed: None,
        failures: 0,
        progressed,
    };
    join(task.run(), announce_released).await;
}

fn announce(pool: &Pool, informer: &Informer) {
    for change in informer.take_changes() {
        pool.listeners.tell(|listener| listener.changed(&change));
    }
}

struct Task<'a> {
    pool: &'a Pool,
    informer: &'a Informer,
    session: Arc<Session>,
    backoff: Backoff,
    /// How the kind was served at the last list, while a watch can resume from the store's version.
    listed: Option<Served>,
    /// How often it has failed since it last opened a watch.
    failures: u32,
    /// When it started, or last got a page.
    progressed: Duration,
}

impl Task<'_> {
    async fn run(mut self) {
        loop {
            let error = self.attempt().await.err();
            if let Some(error) = &error {
                self.note(error);
            }
            match self.backoff.next(error.as_ref(), &*self.pool.runtime) {
                Duration::ZERO => {}
                delay => self.pool.runtime.sleep(delay).await,
            }
        }
    }

    /// Lists if it must, and follows one watch to its end.
    async fn attempt(&mut self) -> Result<(), ApiError> {
        let key = self.informer.key();
        let connection = self.patiently(self.session.connection()).await?;
        let served = self.patiently(self.session.resolve(key.kind())).await?;
        let mut query = Query::new(&served).within(key.namespace()).matching(key.selector().clone());
        if let Some(name) = key.name() {
            query = query.field("metadata.name", name);
        }
        let timeout = self.pool.runtime.jitter(WATCH_TIMEOUT);

        if self.informer.state() != WatchState::Synced {
            // The right to list is not enough, so nothing is served until the watch is open too.
            let (objects, version) = self.list(&*connection, &query).await?;
            let events = self.patiently(self.open(&*connection, &query, &version, timeout)).await?;
            self.informer.end_list(objects, version);
            self.listed = Some(served.clone());
            self.enter(WatchState::Synced);
            return self.follow(events, &served, timeout).await;
        }
        if self.listed.as_ref() != Some(&served) || self.informer.read(|store| store.has_opaque_overlay()) {
            let (objects, version) = self.list(&*connection, &query).await?;
            self.informer.end_list(objects, version);
            self.listed = Some(served.clone());
            announce(self.pool, self.informer);
        }
        let version = self.informer.read(|store| store.version().to_owned());
        let events = self.open(&*connection, &query, &version, timeout).await?;
        self.follow(events, &served, timeout).await
    }

    async fn list(
        &mut self,
        connection: &dyn Connection,
        query: &Query,
    ) -> Result<(Vec<RawObject>, String), ApiError> {
        self.informer.begin_list();
        let (mut objects, mut next, mut restarted) = (Vec::new(), None::<String>, false);
        loop {
            let page = match self.patiently(connection.list(query, PAGE_SIZE, next.as_deref())).await {
                Err(error) if error.reason() == Reason::Expired && next.is_some() && !restarted => {
                    (objects, next, restarted) = (Vec::new(), None, true);
                    continue;
                }
                page => page?,
            };
            self.progressed = self.pool.runtime.elapsed();
            page.items.iter().take(1).for_each(|object| self.check_scope(object, &query.served));
            self.informer
                .read(|store| objects.extend(page.items.into_iter().map(|object| store.reuse(object))));
            next = page.next;
            if next.is_none() {
                return Ok((objects, page.version));
            }
        }
    }

    async fn open(
        &self,
        connection: &dyn Connection,
        query: &Query,
        version: &str,
        timeout: Duration,
    ) -> Result<WatchStream, ApiError> {
        let opened = self.pool.runtime.timeout(GRACE, connection.watch(query, version, timeout)).await;
        let mut events = opened.ok_or_else(|| self.timed_out("did not open a watch on"))??;
        // A refusal can also come as the first item of the stream.
        Ok(match events.next().now_or_never() {
            Some(Some(first)) => stream::iter([Ok(first?)]).chain(events).boxed(),
            Some(None) => stream::empty().boxed(),
            None => events,
        })
    }

    async fn follow(
        &mut self,
        mut events: WatchStream,
        served: &Served,
        limit: Duration,
    ) -> Result<(), ApiError> {
        if std::mem::take(&mut self.failures) >= STALE_AFTER {
            tracing::info!(watch = %self.informer.key(), "a watch has resumed");
        }
        let runtime = &self.pool.runtime;
        let opened = runtime.elapsed();
        let deadline = opened + limit + GRACE;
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
                WatchEvent::Added(object) => self.check_scope(object, served),
                WatchEvent::Bookmark(_) => has_bookmarks = true,
                _ => {}
            }
            self.informer.observe(event);
            announce(self.pool, self.informer);
            taken = (taken + 1) % BURST;
            if taken == 0 {
                runtime.yield_now().await;
            }
        };
        if runtime.elapsed() >= opened + HEALTHY {
            self.backoff.reset();
        }
        ended
    }

    /// A CRD can be replaced by one of another scope between two requests, so that neither finds it gone.
    fn check_scope(&self, object: &RawObject, served: &Served) {
        if object.namespace().is_some() != served.is_namespaced()
            && self.session.known(served.kind()).as_ref() == Some(served)
        {
            self.session.forget(served.kind());
        }
    }

    /// Awaits `work`, and fails a starting informer meanwhile if it takes too long.
    async fn patiently<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if self.informer.state() == WatchState::Starting {
            let left = (self.progressed + PATIENCE).saturating_sub(self.pool.runtime.elapsed());
            if let Some(output) = self.pool.runtime.timeout(left, &mut work).await {
                return output;
            }
            self.enter(WatchState::Failed(self.timed_out("is slow to list and watch")));
        }
        work.await
    }

    fn note(&mut self, error: &ApiError) {
        let (key, reason) = (self.informer.key(), error.reason());
        tracing::debug!(watch = %key, %error, "a list or watch failed");
        if reason == Reason::UnknownKind {
            self.session.forget(key.kind());
        }
        // A server that was restored from a backup has yet to reach our version.
        let too_new = error.causes().iter().any(|cause| cause.reason == "ResourceVersionTooLarge");
        if reason == Reason::Expired || too_new {
            self.listed = None;
        }
        let refused = matches!(reason, Reason::Forbidden | Reason::Unauthorized | Reason::UnknownKind);
        if refused || self.informer.state() != WatchState::Synced {
            return self.enter(WatchState::Failed(error.clone()));
        }
        self.failures = self.failures.saturating_add(1);
        if self.failures == STALE_AFTER {
            tracing::warn!(watch = %key, %error, "a watch cannot resume, so passes may see stale objects");
        }
    }

    fn enter(&self, state: WatchState) {
        let is_news = self.informer.set_state(state);
        announce(self.pool, self.informer);
        if is_news {
            let status = self.pool.status(self.informer);
            match &status.state {
                WatchState::Failed(error) => {
                    tracing::warn!(watch = %status.key, %error, "a watch is failing")
                }
                _ => tracing::info!(watch = %status.key, "a watch has recovered"),
            }
            self.pool.listeners.tell(|listener| listener.state_changed(&status));
        }
    }

    fn timed_out(&self, what: &str) -> ApiError {
        ApiError::new(Reason::Timeout, format!("the server {what} {}", self.informer.key()))
    }
}
