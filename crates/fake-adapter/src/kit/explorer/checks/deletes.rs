//! Whether each deletion was right, and strangers were left alone.

use kelson::{RawObject, port::Reason};
use serde_json::Value;

use super::judge::Span;
use crate::{
    Transition,
    json::take,
    kit::{
        explorer::{
            Check,
            past::{Life, Mark, place},
            report::Violation,
            run::Run,
        },
        state::{Bindings, Snapshot},
    },
};

pub(super) fn check(run: &Run, span: &Span) -> Result<(), Violation> {
    for (index, change) in run.past.since(span.start) {
        let (object, notes) = (change.object(), run.user.notes.lock());
        let (is_strange, is_removed) =
            (notes.strangers.contains(object.uid()), notes.removed.contains(object.uid()));
        drop(notes);
        if is_strange && change.process().is_some() && run.plan.checks(Check::Strangers) {
            return Check::Strangers.fails(format!("it touches an object of another controller: {change}"));
        }
        if change.begins_deletion() && !is_removed {
            Deletion { run, span, index, change, object, mark: Mark::of(object) }.judge()?;
        }
    }
    Ok(())
}

struct Deletion<'a> {
    run: &'a Run,
    span: &'a Span,
    index: usize,
    change: &'a Transition,
    object: &'a RawObject,
    mark: Option<Mark>,
}

impl Deletion<'_> {
    fn judge(&self) -> Result<(), Violation> {
        let (plan, place, by_operator) =
            (&self.run.plan, place(self.object), self.change.process().is_some());
        let is_released = self.mark.as_ref().is_some_and(|mark| mark.retain && mark.uid.is_empty());
        if is_released && by_operator && plan.checks(Check::Retention) {
            return Check::Retention.fails(format!("it deletes {place}, which was retained and released"));
        }
        let Some(life) = self.run.past.owner_of(self.object) else { return Ok(()) };
        if self.run.user.notes.lock().has_meddled {
            return Ok(());
        }
        if by_operator && plan.checks(Check::Retention) && self.is_retained(life)? {
            return Check::Retention.fails(format!("it deletes {place}, which every recent spec retains"));
        }
        match life.ending.filter(|ending| *ending < self.index) {
            Some(ending)
                if life.is_orphaning
                    && plan.checks(Check::Orphans)
                    && self.was_to_be_orphaned(ending)
                    && self.is_wanted(life)? =>
            {
                return Check::Orphans.fails(format!("{place} is deleted, though its owner orphaned it"));
            }
            None if by_operator && plan.checks(Check::Deletes) => {
                if self.is_wanted(life)? {
                    return Check::Deletes
                        .fails(format!("it deletes {place}, which every recent spec wants as it is"));
                }
                if let Some(refusal) = self.refusal_of_replacement(life) {
                    return Check::Deletes
                        .fails(format!("it deletes {place}, and cannot make it again: {refusal}"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The specs that the operator may have acted on. One from before the object existed is too old.
    fn specs<'a>(&self, life: &'a Life) -> impl Iterator<Item = &'a Value> + use<'a> {
        life.specs(self.span.start.max(self.run.past.creation(self.object).unwrap_or(0)), self.index)
    }

    fn is_retained(&self, life: &Life) -> Result<bool, Violation> {
        let Some(mark) = self.mark.as_ref().filter(|mark| mark.retain) else { return Ok(false) };
        for spec in self.specs(life) {
            if !self.run.fresh(spec).landing()?.at_path(&mark.path).any(|(_, mark)| mark.retain) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a fresh owner of each recent spec has the same object.
    fn is_wanted(&self, life: &Life) -> Result<bool, Violation> {
        let place = place(self.object);
        let state = Snapshot::of(vec![(place.clone(), self.object.clone())], &self.run.plan.ignored);
        let Some(found) = state.objects.get(&place).map(substance) else { return Ok(false) };
        for spec in self.specs(life) {
            let fresh = self.run.fresh(spec);
            let Some(wanted) = fresh.landing()?.state.objects.get(&place).map(substance) else {
                return Ok(false);
            };
            if wanted != found && Bindings::new(&fresh.vocabulary()?).align(&wanted, &found) != wanted {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether it was managed when the orphaning began, and the operator was in a position to know.
    fn was_to_be_orphaned(&self, ending: usize) -> bool {
        let then = self.run.past.version_before(self.object.uid(), ending).filter(|_| self.mark.is_some());
        let Some(then) = then.and_then(|then| then.metadata().ok()) else { return false };
        let had_reference = then.owner_references.is_some_and(|references| !references.is_empty());
        had_reference || (self.change.process().is_some() && !self.span.has_gap)
    }

    /// Why the server refuses the object that the same spec wants in its place.
    fn refusal_of_replacement(&self, life: &Life) -> Option<String> {
        let place = place(self.object);
        if self.span.has_race
            || life.is_edited_after(self.index)
            || self.run.past.written.contains_key(&place)
        {
            return None;
        }
        let calls = self.run.calls_after(self.span.calls);
        let last = calls.iter().rfind(|call| {
            call.verb().is_write() && (call.kind(), call.key()) == (Some(&place.kind), Some(&place.key))
        })?;
        let is_same_step = Mark::in_json(last.body()?).map(|mark| mark.path).as_ref()
            == self.mark.as_ref().map(|mark| &mark.path);
        last.error()
            .filter(|error| is_same_step && error.reason() == Reason::Invalid)
            .map(ToString::to_string)
    }
}

/// An object's content and the step that made it.
fn substance(object: &Value) -> Value {
    let (mut content, path) = (object.clone(), Mark::in_json(object).map(|mark| mark.path));
    take(&mut content, "metadata");
    take(&mut content, "status");
    serde_json::json!([path, content])
}
