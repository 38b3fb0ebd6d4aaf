//! Pruning and teardown: dependents first, each wave gone before the next starts.

use std::collections::{BTreeMap, BTreeSet};

use futures::{FutureExt, future::BoxFuture};

use super::{
    Keeper,
    adopt::confirm_spec,
    concurrently, gather_briefly,
    keeper::Owned,
    ledger::{Entry, Ledger},
    survey::Survey,
};
use crate::{
    object::marks,
    step::{Error, Outcome, Result},
};

/// The clean-up of an external node. It is run only if the node is recorded and unwanted.
pub(crate) struct CleanUp<'a> {
    pub(crate) path: &'a str,
    pub(crate) order: u32,
    pub(crate) run: BoxFuture<'a, Result<Outcome>>,
}

type Unwanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// The removals of each teardown order, each under the UID or path of what it removes.
type Waves<'a> = BTreeMap<u32, BTreeMap<&'a str, BoxFuture<'a, Result<Outcome>>>>;

impl Keeper<'_> {
    /// Removes everything that this pass has neither kept nor held.
    pub(crate) async fn prune(&self) -> Result<Outcome> {
        self.sweep(&|path| !self.state.lock().held.contains(path), Vec::new()).await
    }

    /// Whether the record has nothing of this step.
    pub(crate) fn is_clear(&self) -> bool {
        Ledger::under(self.cx, self.scopes).is_empty()
    }

    /// Removes what this pass has not kept, at the paths that it knows to be `unwanted`, and retires the entries
    /// that this empties. It creates nothing, and can stop and start again at any point.
    pub(crate) async fn sweep(&self, unwanted: Unwanted<'_>, clean_ups: Vec<CleanUp<'_>>) -> Result<Outcome> {
        let (mut entries, mut externals): (Vec<_>, Vec<_>) =
            self.trusted_entries().into_iter().partition(|entry| entry.kind.is_some());
        externals.retain(|entry| !self.needs(entry) && unwanted(&entry.step));
        {
            let state = self.state.lock();
            entries.retain(|entry| !state.implied.contains(entry));
            entries.extend(state.implied.iter().cloned());
        }

        let surveys = self.survey_all(entries).await?;
        let doomed = surveys.iter().flat_map(|survey| &survey.rest).filter(|owned| unwanted(&owned.path));
        match doomed.max_by_key(|owned| (owned.order(), !owned.object.is_terminating())) {
            // The watch will say when it has gone, so waiting costs no request.
            Some(first) if first.object.is_terminating() && !self.spares(first) && externals.is_empty() => {
                Ok(first.lingers())
            }
            None if externals.is_empty()
                && !surveys.iter().any(|survey| self.may_retire(survey, unwanted)) =>
            {
                Ok(Outcome::done())
            }
            _ => Box::pin(self.clear(surveys, externals, unwanted, clean_ups)).await,
        }
    }

    async fn clear(
        &self,
        cached: Vec<Survey>,
        externals: Vec<Entry>,
        unwanted: Unwanted<'_>,
        clean_ups: Vec<CleanUp<'_>>,
    ) -> Result<Outcome> {
        let checks = cached.into_iter().map(|survey| async move {
            if self.may_retire(&survey, unwanted) { self.confirm(survey).await } else { Ok(Some(survey)) }
        });
        let surveys: Result<Vec<_>> = concurrently(checks.collect()).await.into_iter().collect();
        let surveys: Vec<_> = surveys?.into_iter().flatten().collect();

        let (mut waves, orphaning) = self.removals(&surveys, unwanted);
        let objects = surveys.iter().flat_map(|survey| &survey.rest).map(|owned| &owned.object);
        let rights: BTreeSet<_> = objects
            .filter(|object| object.kind().group() == "rbac.authorization.k8s.io")
            .map(|object| object.uid())
            .collect();
        let mut gone = BTreeSet::new();
        let mut clean_ups: BTreeMap<_, _> =
            clean_ups.into_iter().map(|clean_up| (clean_up.path, clean_up)).collect();
        for entry in &externals {
            match clean_ups.remove(&*entry.step) {
                _ if orphaning || self.cx.is_annotated(marks::ORPHAN_ANNOTATION) => {
                    _ = gone.insert(&*entry.step)
                }
                Some(CleanUp { path, order, run }) => _ = waves.entry(order).or_default().insert(path, run),
                None => {
                    self.cx.warn(
                        "Abandoned",
                        format!("Abandoned {}: the operator no longer has its clean-up", entry.step),
                    );
                    gone.insert(&*entry.step);
                }
            }
        }

        if !waves.is_empty() {
            confirm_spec(self.cx).await?;
        }
        if orphaning && !externals.is_empty() {
            // Stored before the evidence is released, or a restarted operator would clean them up after all.
            externals.iter().for_each(|entry| Ledger::retire(self.cx, entry));
            Ledger::save(self.cx).await?;
        }

        let mut outcome = Ok(Outcome::done());
        while let Some((_, wave)) = waves.pop_last().filter(|_| outcome.as_ref().is_ok_and(Outcome::is_done))
        {
            // Once its rights are gone, the account could not tell a restarted operator that an entry is empty.
            if !gone.is_empty() && wave.keys().any(|id| rights.contains(id)) {
                self.retire_empty(&surveys, &gone);
                Ledger::save(self.cx).await?;
            }
            let (ids, removals): (Vec<_>, Vec<_>) = wave.into_iter().unzip();
            let results = concurrently(removals).await;
            let finished = ids
                .into_iter()
                .zip(&results)
                .filter(|(_, result)| result.as_ref().is_ok_and(Outcome::is_done));
            gone.extend(finished.map(|(id, _)| id));
            outcome = gather_briefly(results);
        }
        externals
            .iter()
            .filter(|entry| gone.contains(&*entry.step))
            .for_each(|entry| Ledger::retire(self.cx, entry));
        self.retire_empty(&surveys, &gone);
        Error::gather([
            outcome,
            Ok(if self.is_awaited(&gone) { Outcome::requeue() } else { Outcome::done() }),
        ])
    }

    /// Also says whether the owner is being deleted with `--cascade=orphan`.
    fn removals<'a>(&'a self, surveys: &'a [Survey], unwanted: Unwanted<'_>) -> (Waves<'a>, bool) {
        let all =
            surveys.iter().flat_map(|survey| survey.rest.iter().map(|owned| (&*survey.place, &**owned)));
        let doomed: Vec<_> = all.filter(|(_, owned)| unwanted(&owned.path)).collect();
        // `--cascade=orphan` takes every reference away. It is meant for the objects that could not have one too.
        let orphaning = self.cx.is_terminating()
            && doomed.iter().any(|(_, owned)| owned.provenance.is_orphaned())
            && doomed.iter().all(|(_, owned)| owned.provenance.controller.is_none());
        let mut waves = Waves::new();
        for (place, owned) in doomed {
            // The evidence of an orphaning goes last, so that a restart halfway comes to the same conclusion.
            let order = if orphaning { u32::from(!owned.provenance.is_orphaned()) } else { owned.order() };
            let removal = self.remove(place, owned, orphaning || self.spares(owned));
            waves.entry(order).or_default().insert(owned.object.uid(), removal.boxed());
        }
        (waves, orphaning)
    }

    fn spares(&self, owned: &Owned) -> bool {
        owned.provenance.is_orphaned()
            || self.is_retained(owned)
            || self.cx.is_annotated(marks::ORPHAN_ANNOTATION)
    }

    fn may_retire(&self, survey: &Survey, unwanted: Unwanted<'_>) -> bool {
        // A step that once inventoried its objects may have stored the very entry that it now implies.
        let is_spare =
            !self.state.lock().wanted.contains(&survey.entry) && Ledger::has(self.cx, &survey.entry);
        is_spare && survey.rest.iter().all(|owned| unwanted(&owned.path))
    }

    /// Retires the entries that the server has shown to be empty, and lets go of the watches that only they needed.
    fn retire_empty(&self, surveys: &[Survey], gone: &BTreeSet<&str>) {
        let is_empty = |survey: &&Survey| {
            survey.confirmed && survey.rest.iter().all(|owned| gone.contains(owned.object.uid()))
        };
        let (empty, needed): (Vec<_>, Vec<_>) = surveys.iter().partition(is_empty);
        let watches = |survey| self.watches_of(survey);
        let implied = empty.iter().copied().filter(|survey| self.needs(&survey.entry));
        let needed: BTreeSet<_> = needed.into_iter().chain(implied).flat_map(watches).collect();
        for survey in empty {
            Ledger::retire(self.cx, &survey.entry);
            watches(survey)
                .iter()
                .filter(|watch| !needed.contains(*watch))
                .for_each(|watch| self.cx.let_go(watch));
        }
    }
}
