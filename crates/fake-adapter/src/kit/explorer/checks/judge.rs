//! Which checks run when.

use std::{collections::BTreeSet, time::Duration};

use kelson::port::{PassResult, Reason};

use super::{deletes, effect, leftovers, secrets::Secrets, state, writers::Writers};
use crate::kit::{
    convergence::{A_WHILE, changes_by},
    explorer::{Check, past::is_labelled, report::Violation, run::Run, step::Step},
    operator::writes,
    panics,
};

/// How long an answer to a change may take. Kelson holds a status back for 30 s if only its messages differ.
const ANSWER_TIME: Duration = Duration::from_secs(31);

/// The part of a history since the operator was last quiet.
#[derive(Default)]
pub(super) struct Span {
    /// The index of its first change, and the number of calls before it.
    pub(super) start: usize,
    pub(super) calls: usize,
    /// Whether the operator may have missed an event.
    pub(super) has_gap: bool,
    /// Whether something may have changed between a read and a write.
    pub(super) has_race: bool,
}

#[derive(Default)]
pub(in crate::kit::explorer) struct Judge {
    span: Span,
    secrets: Secrets,
    writers: Writers,
    /// The UIDs of objects that lost both labels while the operator may not have been looking.
    lost: BTreeSet<String>,
}

impl Judge {
    /// Follows a step that has just been played.
    pub(in crate::kit::explorer) fn follow(&mut self, run: &Run, step: &Step) -> Result<(), Violation> {
        use Step::*;
        match step {
            Settle => return self.when_quiet(run),
            ExpectEffect => return effect::check(run),
            BeforeCall(..) => self.span.has_race = true,
            Crash | FailOver | CutOff | CrashBeforeWrite(_) | CrashAfterWrite(_) | Deaf(_) | FailRead(_) => {
                self.span.has_gap = true;
            }
            Join | Leave | Freeze | FreezeAfterWrite(_) => self.span.has_gap = true,
            _ => {}
        }
        self.span.has_gap |= matches!(step.change(), Some(Mislabel(..)));
        Ok(())
    }

    fn when_quiet(&mut self, run: &Run) -> Result<(), Violation> {
        no_panic(run)?;
        self.writers.check(run)?;
        let unlabelled = run.past.since(self.span.start).map(|(_, change)| change.object());
        let unlabelled = unlabelled.filter(|object| self.span.has_gap && !is_labelled(object));
        self.lost.extend(unlabelled.map(|object| object.uid().into()));

        deletes::check(run, &self.span)?;
        if run.plan.checks(Check::Secrets) {
            self.secrets.check(run, &self.span, &self.lost)?;
        }
        if run.plan.checks(Check::Teardown) {
            leftovers::check(run, &self.lost)?;
        }
        for (name, invariant) in run.plan.invariants.iter().filter(|_| run.plan.checks(Check::Invariants)) {
            panics::muted(|| invariant(&run.cluster, &run.past.changes)).map_err(|problem| Violation {
                check: Check::Invariants,
                invariant: Some(name.clone()),
                problem,
            })?;
        }
        state::check(run)?;
        self.span = Span { start: run.past.changes.len(), calls: run.call_count(), ..Span::default() };
        run.user.notes.lock().has_meddled = false;
        Ok(())
    }

    /// Gives a quiet run a further pass and a restart. Earlier, these would hide a missed event.
    pub(in crate::kit::explorer) fn finish(&self, run: &mut Run) -> Result<(), Violation> {
        if run.past.living().is_none() {
            return Ok(());
        }
        run.pass(A_WHILE)?;
        run.play(&Step::Resync)?;
        run.calm_down()?;
        self.nothing_changed(run, "in a further pass")?;
        self.refusals_are_reported(run)?;
        if run.plan.checks(Check::Quiet) {
            run.replicas.iter().for_each(|replica| replica.crash());
            run.play(&Step::Settle)?;
            self.nothing_changed(run, "after a restart")?;
        }
        no_panic(run)
    }

    fn nothing_changed(&self, run: &Run, when: &str) -> Result<(), Violation> {
        let is_change = |call: &crate::Call| writes().fits(call) && call.effect() != crate::Effect::None;
        // The cluster may move first, as when a rollout reaches its deadline. An answer to that is no fault.
        let instants = run.past.changes[self.span.start..].chunk_by(|a, b| a.time() == b.time());
        let moves: Vec<_> =
            instants.map(|changes| &changes[0]).filter(|first| first.process().is_none()).collect();
        let is_an_answer = |call: &crate::Call| {
            moves.iter().any(|first| (first.time()..first.time() + ANSWER_TIME).contains(&call.time()))
        };
        match run.calls_after(self.span.calls).into_iter().find(|call| is_change(call) && !is_an_answer(call))
        {
            Some(call) if run.plan.checks(Check::Quiet) => {
                let changes = changes_by(&call, &run.past.changes[self.span.start..]);
                Check::Quiet.fails(format!("it writes once converged, {when}: {call}{changes}"))
            }
            _ => Ok(()),
        }
    }

    fn refusals_are_reported(&self, run: &Run) -> Result<(), Violation> {
        let (conditions, calls) = (run.conditions(), run.calls_after(self.span.calls));
        let is_silent =
            !conditions.is_empty() && conditions.iter().all(|condition| condition["status"] == "True");
        let refusal =
            calls.iter().find_map(|call| call.error().filter(|error| error.reason() == Reason::Invalid));
        match refusal {
            Some(refusal) if is_silent && run.plan.checks(Check::Conditions) => Check::Conditions
                .fails(format!("every condition is true, though the server refuses a write: {refusal}")),
            _ => Ok(()),
        }
    }
}

fn no_panic(run: &Run) -> Result<(), Violation> {
    let has_panicked = run.replicas.iter().any(|replica| replica.passes().contains(&PassResult::Panic));
    if has_panicked && run.plan.checks(Check::Panics) {
        return Check::Panics.fails(format!("a pass panics: {}", panics::last()));
    }
    Ok(())
}
