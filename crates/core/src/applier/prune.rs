//! Pruning and teardown: dependents first, each wave gone before the next starts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};

use super::{
    Applier, concurrently,
    containers::{Fate, is_container},
    execute::{Target, store_inventory},
    gather_briefly,
    server::{confirm_current, is_refusal, namespace},
    snapshot::Confirmed,
};
use crate::{
    manage::Options,
    object::{Identity, Kind, mark::is_under},
    planner::{
        Entry, Found, Retention, Want,
        prune::{self, Decision, External, Facts, Location, Plan, Removal},
    },
    port::{Delete, Measure, Propagation},
    step::{Action, Error, Outcome, Result, Vanished},
};

/// The clean-up of an external node. It is run only if the node is in the inventory, and unwanted.
pub(crate) struct CleanUp<'a> {
    pub(crate) order: u32,
    pub(crate) run: BoxFuture<'a, Result<Outcome>>,
}

pub(crate) type CleanUps<'a> = BTreeMap<&'a str, CleanUp<'a>>;

impl Applier<'_> {
    /// Ends a step that cannot prune: it holds the watches of its entries, and makes its wishes to retain hold.
    pub(crate) async fn postpone(&self) -> Result {
        let entries =
            self.entries().into_iter().chain(self.home.clone()).filter(|entry| entry.kind.is_some());
        let entries: Vec<_> = entries.map(|entry| self.moved(&entry).unwrap_or(entry)).collect();
        // What cannot be read cannot be deleted either, and the next prune says why.
        join_all(entries.iter().map(|entry| self.reach(entry))).await;
        self.protect().await
    }

    /// Removes what is known to be unwanted, and retires the entries that this empties. It creates nothing, and can
    /// stop and start again at any point.
    pub(crate) async fn prune(&self, clean_ups: CleanUps<'_>) -> Result<Outcome> {
        let (entries, externals): (Vec<_>, Vec<_>) =
            self.entries().into_iter().partition(|entry| entry.kind.is_some());
        if entries.is_empty() && externals.is_empty() && self.has_nothing_else() {
            return Ok(Outcome::done());
        }
        Box::pin(self.prune_entries(entries, externals, clean_ups)).await
    }

    /// Whether the step has read its own namespace and written all that it found, as a converged child has.
    fn has_nothing_else(&self) -> bool {
        let is_read = self.home.as_ref().is_none_or(|home| self.snapshot.lock().number_of(home).is_some());
        is_read && self.leftovers().is_empty() && self.cx.pass.inventory.lock().contents.retained.is_empty()
    }

    async fn prune_entries(
        &self,
        entries: Vec<Entry>,
        externals: Vec<Entry>,
        clean_ups: CleanUps<'_>,
    ) -> Result<Outcome> {
        let located = self.locate(entries).await;
        let protected = self.protect().await;
        let (mut locations, ()) = (located?, protected?);
        let is_spare = |location: &Location| location.is_spare;
        if externals.is_empty() && !locations.iter().any(is_spare) && self.leftovers().is_empty() {
            return Ok(Outcome::done());
        }
        let paths = externals.iter().map(|entry| &*entry.step);
        let nodes: Vec<_> =
            paths.map(|path| External { path, order: clean_ups.get(path).map(|it| it.order) }).collect();
        Box::pin(async {
            loop {
                let mut objects = self.leftovers();
                objects.retain(|found| locations.iter().any(|location| location.place == found.place));
                match self.decide(&locations, &objects, &nodes) {
                    Decision::Confirm(unsure) => locations = self.confirm_all(locations, &unsure).await?,
                    Decision::Remove(plan) => {
                        return self.carry_out(plan, &locations, &objects, clean_ups).await;
                    }
                }
            }
        })
        .await
    }

    fn decide<'e>(
        &self,
        locations: &[Location],
        objects: &[Arc<Found>],
        externals: &[External<'e>],
    ) -> Decision<'e> {
        let others = |kind: &Kind| self.cx.env().description.managers_of(kind);
        let (in_use, retained) =
            (self.in_use.lock(), self.cx.pass.inventory.lock().contents.retained.clone());
        let (owner, order) = (&self.owner, self.order);
        let facts = Facts {
            owner,
            locations,
            objects,
            externals,
            in_use: &in_use,
            retained: &retained,
            others: &others,
            order,
        };
        prune::decide(&facts, &self.cx.pass.names.lock())
    }

    /// The objects of the snapshot that this pass has not written.
    pub(super) fn leftovers(&self) -> Vec<Arc<Found>> {
        let (snapshot, names) = (self.snapshot.lock(), self.cx.pass.names.lock());
        snapshot.all().filter(|found| !names.is_written(found.object.uid())).cloned().collect()
    }

    /// Reads the cached objects of each entry, and leaves out those for which there is nothing more to do.
    async fn locate(&self, mut entries: Vec<Entry>) -> Result<Vec<Location>> {
        let recorded = entries.len();
        entries.extend(self.home.clone().filter(|home| !entries.contains(home)));
        let is_open = |entry: &Entry| self.snapshot.lock().number_of(entry).is_some();
        let before = entries.iter().any(|entry| !is_open(entry)).then(|| self.cx.asked_for());
        let reached = entries.into_iter().enumerate().map(|(index, entry)| async move {
            let place = self.unless_gone(&entry, self.reach(&entry).await).await?;
            let is_spare = index < recorded && !self.needed.lock().contains(&entry);
            Ok(place.map(|place| Location { entry, place, is_spare, is_confirmed: false }))
        });
        let results: Vec<Result<_>> = join_all(reached).await;
        if let Some(error) =
            results.iter().filter_map(|result| result.as_ref().err().cloned()).reduce(Error::and)
        {
            return Err(error);
        }
        let locations: Vec<_> = results.into_iter().flatten().flatten().collect();
        // What was tried on the way would otherwise go on failing until the next pass.
        if let Some(mut needed) = before {
            needed.extend(locations.iter().flat_map(|location| self.watches(&self.place(location.place))));
            let tried = self.cx.asked_for();
            let managed = tried.difference(&needed).filter(|watch| self.cx.env().is_managed(watch));
            managed.for_each(|watch| self.cx.let_go(watch));
        }
        Ok(locations)
    }

    async fn confirm_all(&self, locations: Vec<Location>, unsure: &[usize]) -> Result<Vec<Location>> {
        let checks = locations.into_iter().enumerate().map(|(index, location)| async move {
            if !unsure.contains(&index) {
                return Ok(Some(location));
            }
            let place = self.confirm(location.place, Confirmed::Labelled).await;
            let place = self.unless_gone(&location.entry, place).await?;
            Ok(place.map(|place| Location { place, is_confirmed: true, ..location }))
        });
        concurrently(checks.collect()).await.into_iter().filter_map(Result::transpose).collect()
    }

    /// Takes the owner reference from what is to outlive the owner, whatever became of its render or its write.
    async fn protect(&self) -> Result {
        let (cx, leftovers) = (self.cx, self.leftovers());
        let stored = cx.pass.inventory.lock().contents.retained.clone();
        if leftovers.is_empty() && stored.is_empty() {
            return Ok(());
        }
        let (mut results, mut seen, mut failed) = (Vec::new(), BTreeSet::new(), Vec::new());
        for found in leftovers.iter().filter(|found| seen.insert(found.object.uid())) {
            let (place, object) = (self.place(found.place), &found.object);
            let (is_pending, mark) = {
                let mut names = cx.pass.names.lock();
                let is_pending = names.want(&found.path) == Want::Pending;
                if is_pending {
                    names.note_holder(&found.path);
                }
                (is_pending, prune::protection(&self.owner, &names, &stored, found))
            };
            let protected = async {
                // Without its reference only the inventory leads to it.
                if is_pending && Some(&place.entry) == self.home.as_ref() {
                    self.record(&[self.entry(&found.path, Some(object.kind()), object.namespace())]).await?;
                }
                let Some(mark) = &mark else { return Ok(()) };
                let marked = Target::of(cx, &place, found, &object.key(), &Options::default())
                    .protect(object, mark)
                    .await;
                match marked {
                    Ok(_) if cx.is_planning() => {}
                    Ok(marked) => {
                        self.snapshot.lock().replace(Some(found), &self.identify(marked, found.place))
                    }
                    Err(error) => self.abandon(&object.to_string(), error).await?,
                }
                Ok(())
            };
            let result: Result = Box::pin(protected).await;
            if result.is_err() && mark.is_some_and(|mark| mark.retain) {
                failed.push(found.path.clone());
            }
            results.push(result.map(Outcome::from));
        }
        let is_settled = |path: &String| {
            let is_read = leftovers.iter().any(|found| found.path == *path);
            self.scopes.iter().any(|scope| is_under(path, scope))
                && (is_read || cx.pass.names.lock().want(path) == Want::Written)
        };
        let settled: Vec<_> = stored.into_iter().filter(is_settled).collect();
        let retained = &mut cx.pass.inventory.lock().contents.retained;
        retained.retain(|path| !settled.contains(path));
        retained.extend(failed);
        gather_briefly(results).map(drop)
    }

    async fn carry_out(
        &self,
        Plan { waves, waiting, offers }: Plan<'_>,
        locations: &[Location],
        objects: &[Arc<Found>],
        mut clean_ups: CleanUps<'_>,
    ) -> Result<Outcome> {
        let (cx, mut gone, mut outcome) = (self.cx, BTreeSet::new(), Ok(Outcome::done()));
        offers.into_iter().for_each(|(uid, name, others)| cx.pass.names.lock().offer(&uid, name, others));
        waiting.iter().for_each(|why| cx.plan(cx.path(), None, Action::Unknown(why.clone())));
        let released = Vec::from_iter(waves.iter().flatten().filter_map(Removal::released));
        let releases_all = self.owner.is_orphaning && self.owner.is_terminating;
        let leaving = waves.iter().flatten().filter(|it| !it.is_under_way()).filter_map(Removal::object);
        self.confirm_successors(leaving.collect()).await?;
        if !(released.is_empty() || releases_all || cx.is_planning()) {
            confirm_current(cx).await?;
            Box::pin(self.keep_containers_of(released)).await?;
        }
        for wave in waves {
            if !wave.iter().all(Removal::is_under_way) {
                confirm_current(cx).await?;
            }
            // Once its rights are gone, the account could not tell a restarted operator that an entry is empty.
            let is_right = |found: &Found| found.object.kind().group() == "rbac.authorization.k8s.io";
            if !gone.is_empty() && wave.iter().filter_map(Removal::object).any(is_right) {
                self.retire(locations, objects, &gone);
                store_inventory(cx, |_| {}).await?;
            }
            let removals = wave.iter().map(|removal| match removal {
                Removal::CleanUp(path) if let Some(clean_up) = clean_ups.remove(path) => clean_up.run,
                Removal::CleanUp(path) | Removal::Forget(path) => self.forget(path).boxed(),
                Removal::Delete(found) => self.remove(found, None).boxed(),
                Removal::Release(found, retention) => self.remove(found, Some(*retention)).boxed(),
            });
            let results = concurrently(removals.collect()).await;
            for (removal, _) in
                wave.iter().zip(&results).filter(|(_, result)| result.as_ref().is_ok_and(Outcome::is_done))
            {
                match removal {
                    Removal::Delete(found) | Removal::Release(found, _) => {
                        _ = gone.insert(found.object.uid().to_owned())
                    }
                    Removal::CleanUp(path) | Removal::Forget(path) => {
                        cx.pass
                            .inventory
                            .lock()
                            .contents
                            .entries
                            .retain(|entry| entry.kind.is_some() || entry.step != *path);
                    }
                }
            }
            outcome = gather_briefly(results);
            if !outcome.as_ref().is_ok_and(Outcome::is_done) {
                break;
            }
        }
        let retired = self.retire(locations, objects, &gone);
        Error::gather([outcome, Ok(retired), Ok(waiting.map(Outcome::wait).unwrap_or_default())])
    }

    async fn forget(&self, path: &str) -> Result<Outcome> {
        if !self.owner.is_orphaning {
            self.cx.warn("Abandoned", format!("Abandoned {path}: the operator no longer has its clean-up"));
        }
        Ok(Outcome::done())
    }

    /// Deletes an object or, given its retention, releases it. It waits until that is gone.
    async fn remove(&self, found: &Found, mut release: Option<Retention>) -> Result<Outcome> {
        let (object, place, key, options) =
            (&found.object, self.place(found.place), found.object.key(), Options::default());
        let target = Target::of(self.cx, &place, found, &key, &options);
        if release.is_none() && is_container(object.kind()) && !object.is_terminating() {
            match Box::pin(self.fate_of(&place.entry.account, object)).await {
                Ok(Fate::Delete) => {}
                Ok(Fate::Release) => release = Some(Retention::Yes),
                // In a plan, what is waited for never comes.
                Ok(Fate::Wait(_)) if self.cx.is_planning() => {}
                Ok(Fate::Wait(why)) => return Ok(Outcome::wait(why)),
                Err(error) => return self.abandon(&object.to_string(), error).await.map(Outcome::from),
            }
        }
        let is_gone = match release {
            Some(retention) => target.release(found, retention).await.map(|()| true),
            None if object.is_terminating() => Ok(false),
            // Someone may have just taken the reference away to keep the object, or another step may have taken it.
            None => {
                let options = Delete::new(Propagation::Background).if_uid(object.uid());
                target.delete(options.if_version(object.resource_version())).await
            }
        };
        match is_gone {
            Ok(true) => Ok(Outcome::done()),
            Ok(false) if target.has_gone(object).await? => Ok(Outcome::done()),
            Ok(false) => Ok(Outcome::wait(format!("{object} is being deleted"))),
            Err(error) => self.abandon(&object.to_string(), error).await.map(Outcome::from),
        }
    }

    /// Retires the entries that the server has shown to be empty, and lets go of the watches that only they needed.
    fn retire(&self, locations: &[Location], objects: &[Arc<Found>], gone: &BTreeSet<String>) -> Outcome {
        let (empty, needed): (Vec<_>, Vec<_>) =
            locations.iter().partition(|at| prune::is_empty(at, objects, gone));
        // An object that has just left the cache may only have lost its labels, which the next pass puts back.
        let is_in_doubt = |object: &&Vanished| {
            empty
                .iter()
                .any(|at| at.entry.kind.as_ref().is_some_and(|kind| kind.name() == object.kind.name()))
        };
        if self.cx.recall(|memory| memory.vanished.iter().find(is_in_doubt).map(drop)).is_some() {
            return Outcome::requeue_after(Duration::from_secs(5));
        }
        let watches = |location: &Location| self.watches(&self.place(location.place));
        let home = empty.iter().copied().filter(|location| Some(&location.entry) == self.home.as_ref());
        let needed: BTreeSet<_> = needed.into_iter().chain(home).flat_map(watches).collect();
        for location in empty {
            self.cx.pass.inventory.lock().contents.entries.remove(&location.entry);
            watches(location)
                .iter()
                .filter(|watch| !needed.contains(*watch))
                .for_each(|watch| self.cx.let_go(watch));
        }
        Outcome::done()
    }

    /// Retires an entry that leads nowhere any more.
    async fn unless_gone(&self, entry: &Entry, place: Result<Option<usize>>) -> Result<Option<usize>> {
        let place = match place {
            Ok(place) => place,
            Err(error) => Box::pin(self.give_up(entry, error)).await.map(|()| None)?,
        };
        let mut inventory = self.cx.pass.inventory.lock();
        if place.is_none() && !self.needed.lock().contains(entry) {
            inventory.contents.entries.remove(entry);
        } else if inventory.contents.entries.contains(entry) {
            inventory.prove(entry);
        }
        Ok(place)
    }

    /// Returns `error`, unless there is no point in waiting to be let in.
    pub(super) async fn give_up(&self, entry: &Entry, error: Error) -> Result {
        // A namespace takes its RoleBindings with it, but the objects too.
        if let Some(name) = entry.namespace.as_ref().filter(|_| is_refusal(&error))
            && let Ok(identity) =
                self.cx.identity_of(&self.moved(entry).as_ref().unwrap_or(entry).account).await
            && let Ok(None) = namespace(self.cx, &identity, name).await
        {
            return Ok(());
        }
        let kind = entry.kind.as_ref().map(Kind::to_string).unwrap_or_default();
        self.abandon(&format!("{kind} in {}", entry.namespace.as_deref().unwrap_or("the cluster")), error)
            .await
    }

    /// Gives up on `what` if its account has lost its rights and can never get them back. Otherwise returns `error`.
    pub(super) async fn abandon(&self, what: &str, error: Error) -> Result {
        if is_refusal(&error) { self.unless_namespace_goes(what, error).await } else { Err(error) }
    }

    /// Returns `error`, unless the owner goes with its namespace, which nothing may hold up for ever.
    pub(crate) async fn unless_namespace_goes(&self, what: &str, error: Error) -> Result {
        let (cx, env) = (self.cx, self.cx.env());
        let Some(name) = cx.key().namespace().filter(|_| cx.is_terminating()) else { return Err(error) };
        match namespace(cx, &Identity::Operator, name).await {
            Ok(found) if found.as_ref().is_none_or(|namespace| namespace.is_terminating()) => {
                tracing::warn!("abandoning {what}, since the namespace {name} is terminating: {error}");
                cx.warn("Abandoned", format!("Abandoned {what}: {}", error.message()));
                env.ports.metrics.observe(Measure::Abandoned { controller: &env.name });
                Ok(())
            }
            _ => Err(error),
        }
    }
}
