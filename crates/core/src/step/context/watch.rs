//! The owner's dynamic cache: which watches and tracks each step holds.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::{join_all, poll_immediate};

use super::Context;
use crate::{
    object::{Identity, Key, Kind, RawObject, Scheme, Selector, Served},
    port::{ApiError, Measure, Reason, Store, WatchState},
    step::{
        Error, Outcome, Result, Trigger,
        tracker::{Target, Tracks},
    },
    watch_set::{WatchKey, WatchSet},
};

/// How long a pass waits for discovery.
const PATIENCE: Duration = Duration::from_secs(3);

impl Context {
    /// Makes the kinds and namespaces of `objects` this step's watch set, and wakes the owner when one of them
    /// changes.
    ///
    /// The set is diffed against that of the step's last call: new kinds start informers, gone ones are let go,
    /// and kept ones are untouched. Other steps' sets are not affected. If a kind cannot be watched, the rest
    /// hold, the error says why, and the owner is woken when it recovers. The set lasts until the next call, until
    /// the step's branch is switched off, or until the owner goes.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::{ConfigMap, Pod as App, Secret};
    /// use kelson::{Kind, prelude::*};
    ///
    /// let follow = step("follow", async |cx, _: &mut App| {
    ///     cx.watch([(Kind::of::<ConfigMap>(), "settings".into()), (Kind::of::<Secret>(), "token".into())]).await
    /// });
    /// ```
    pub async fn watch(&self, objects: impl IntoIterator<Item = (Kind, Key)> + Send) -> Result {
        let objects: Vec<_> = objects.into_iter().collect();
        let cx = self.enter(&self.frame.path, &self.watch_slot());
        self.frame.used.lock().has_watched = true;
        let identity = cx.identity().await?;
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        objects.into_iter().for_each(|(kind, key)| kinds.entry(kind).or_default().push(key));
        let results = join_all(kinds.iter().map(|(kind, keys)| cx.watch_kind(&identity, kind, keys))).await;
        cx.renew();
        results.into_iter().filter_map(Result::err).reduce(Error::and).map_or(Ok(()), Err)
    }

    async fn watch_kind(&self, identity: &Identity, kind: &Kind, keys: &[Key]) -> Result {
        let (served, mut watches) = (self.served(identity, kind).await?, WatchSet::new());
        for key in keys {
            let key = self.locate(&served, key)?;
            self.track(Target::one(identity, kind, &key), &Selector::default());
            watches.extend(self.env().watches_over(identity, &served, key.namespace()));
        }
        join_all(watches.iter().map(|watch| self.store(watch)))
            .await
            .into_iter()
            .try_for_each(|store| store.map(drop))
    }

    /// The set of [`watch`](Self::watch) lasts until the next call, so it is kept apart from what the step reads.
    fn watch_slot(&self) -> Arc<str> {
        format!("{}#watch", self.frame.slot).into()
    }

    /// Lets go of every watch and track of this owner, as its deletion does. Steps take theirs again when they
    /// next run.
    pub fn free_watches(&self) {
        self.env().ports.cache.free(&self.pass.holder);
        self.env().tracker.lock().free(&self.pass.holder);
        *self.frame.used.lock() = Default::default();
    }

    /// The watches that this owner holds, and the state of each. Those of its controller are not among them.
    pub fn watches(&self) -> Vec<(WatchKey, WatchState)> {
        self.env().ports.cache.held(&self.pass.holder, None)
    }

    /// The kinds that this owner watches, with the resource and scope that discovery found for each.
    pub fn scheme(&self) -> Scheme {
        self.env().ports.cache.scheme(&self.pass.holder)
    }

    /// Ends the step's watches and tracks, except those that it asked for in this run.
    pub(crate) fn renew(&self) {
        let used = self.frame.used.lock();
        self.env().ports.cache.hold(&self.pass.holder, &self.frame.slot, &used.watches);
        self.env().tracker.lock().retain(&self.pass.holder, &self.frame.slot, &used.tracks);
        if self.is_switched_off() && !used.has_watched {
            let slot = self.watch_slot();
            self.env().ports.cache.hold(&self.pass.holder, &slot, &WatchSet::new());
            self.env().tracker.lock().retain(&self.pass.holder, &slot, &Tracks::new());
        }
    }

    /// The watches that the step has asked for in this run.
    pub(crate) fn asked_for(&self) -> WatchSet {
        self.frame.used.lock().watches.clone()
    }

    pub(crate) fn ask_for(&self, key: &WatchKey) {
        if self.frame.used.lock().watches.insert(key.clone()) {
            self.env().ports.cache.add(&self.pass.holder, &self.frame.slot, key);
        }
    }

    /// Takes back that the step asked for `key` in this run.
    pub(crate) fn let_go(&self, key: &WatchKey) {
        self.frame.used.lock().watches.remove(key);
    }

    /// The store of `key`, which the step now holds.
    pub(crate) async fn store(&self, key: &WatchKey) -> Result<Arc<dyn Store>> {
        let cache = &self.env().ports.cache;
        // An owner holds a standing watch itself only while it is not serving, to be woken when it recovers.
        if self.is_standing(key)
            && let Some(Ok(store)) = cache.try_store(key)
        {
            return Ok(store);
        }
        self.ask_for(key);
        let store = match cache.try_store(key) {
            Some(store) => store,
            None => self.pass.parked(cache.store(key)).await,
        };
        store.map_err(|error| {
            Error::from(self.noted(error)).context(format_args!("cannot watch {}", key.kind()))
        })
    }

    /// Marks the pass as inconclusive if `error` only means that nothing is known yet. Someone who has just edited the
    /// owner is told at once of a server that fails, though not of one that is slow.
    fn noted(&self, error: ApiError) -> ApiError {
        if error.is_provisional()
            && (error.reason() == Reason::Timeout || !self.triggers().contains(&Trigger::Owner))
        {
            self.pass.state.lock().is_inconclusive = true;
        }
        error
    }

    /// How `kind` is served. A cluster that is slow to say so holds no worker, and fails the step for now.
    pub(crate) async fn discover(&self, identity: &Identity, kind: &Kind) -> Result<Served, ApiError> {
        let ports = &self.env().ports;
        let mut resolving = ports.cache.resolve(identity, kind);
        let mut answer = poll_immediate(&mut resolving).await;
        if let Some(Ok(served)) = answer {
            return Ok(served);
        }
        let probe = self.probe(identity, kind);
        if answer.is_none() && !self.pass.state.lock().slow.contains(&probe) {
            answer = self.pass.parked(ports.runtime.timeout(PATIENCE, &mut resolving)).await;
        }
        let slow = || {
            ApiError::new(
                Reason::Timeout,
                format!("the server is slow to tell {identity} how it serves {kind}"),
            )
        };
        let error = match answer.unwrap_or_else(|| Err(slow())) {
            Err(error)
                if !matches!(
                    error.reason(),
                    Reason::UnknownKind | Reason::Unauthorized | Reason::BadRequest
                ) =>
            {
                error
            }
            answer => return answer,
        };
        // The informer goes on asking, so a later pass finds the answer, or that the failure has lasted.
        self.ask_for(&probe);
        let has_lasted = matches!(
            ports.cache.try_store(&probe),
            Some(Err(known)) if !known.is_provisional() && known.reason() != Reason::UnknownKind
        );
        self.pass.state.lock().slow.insert(probe);
        Err(self.noted(error.provisional(!has_lasted)))
    }

    /// One failing informer polls for all the owners that wait for a kind, and its label keeps it empty once it works.
    fn probe(&self, identity: &Identity, kind: &Kind) -> WatchKey {
        WatchKey::new(identity.clone(), kind.clone())
            .within(self.key().namespace().filter(|_| !self.watches_everywhere(identity)))
            .matching(self.managed_selectors()[0].clone())
    }

    /// How `kind` is served. If it is not, the owner is woken when it comes to be.
    pub(crate) async fn served(&self, identity: &Identity, kind: &Kind) -> Result<Served> {
        let missing = match self.discover(identity, kind).await {
            Err(error) if error.reason() == Reason::UnknownKind => error,
            resolved => return Ok(resolved?),
        };
        let probe = self.probe(identity, kind);
        if self.store(&probe).await.is_err() {
            return Err(missing.into());
        }
        self.let_go(&probe);
        Ok(self.discover(identity, kind).await?)
    }

    /// Call it before the read, so that no change can slip between the two.
    pub(super) fn track(&self, target: Target, selector: &Selector) {
        let env = self.env();
        env.ports.metrics.observe(Measure::Tracked {
            controller: &env.name,
            owner: self.key(),
            kind: &target.kind,
            namespace: target.namespace.as_deref(),
            name: target.name.as_deref(),
            selector,
        });
        env.tracker.lock().add(&self.pass.holder, &self.frame.slot, &target, selector);
        if self.frame.used.lock().tracks.insert((target.clone(), selector.clone())) {
            self.pass.state.lock().tracked.push((self.frame.slot.clone(), target, selector.clone()));
        }
    }

    /// Notes that the managed object at `path` was written; it is given if it was `created`. The echo of that wakes no
    /// one, so whoever has tracked it already needs a further pass, unless that is its own `Child`.
    pub(crate) fn note_written(&self, path: &str, kind: &Kind, key: &Key, created: Option<&RawObject>) {
        let state = &mut *self.pass.state.lock();
        state.is_outdated |= state.tracked.iter().any(|(slot, target, selector)| {
            (*slot != self.frame.slot || path != self.path())
                && target.covers(kind, key)
                // Any other write may have taken it out of the selection.
                && created.is_none_or(|object| selector.matches(&object.labels()))
        });
    }

    /// Asks for that pass. Only a few times in a row, since the object may come out differently each time.
    pub(crate) fn repeat_if_outdated(&self) -> Outcome {
        const MOST_REPEATS: u8 = 3;
        let repeats = self.recall(|memory| Some(std::mem::take(&mut memory.repeats)));
        let repeats = repeats.filter(|_| self.triggers() == [Trigger::Requeue]).unwrap_or(0);
        if !self.pass.state.lock().is_outdated || self.is_planning() || repeats >= MOST_REPEATS {
            return Outcome::done();
        }
        self.remember(|memory| memory.repeats = repeats + 1);
        Outcome::requeue()
    }
}
