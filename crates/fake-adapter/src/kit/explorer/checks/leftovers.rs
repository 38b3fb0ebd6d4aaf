//! Whether a deleted owner goes, with all that it made.

use std::collections::BTreeSet;

use kelson::RawObject;

use crate::kit::explorer::{
    Check,
    past::{Life, Mark, is_labelled},
    report::Violation,
    run::Run,
};

pub(super) fn check(run: &Run, lost: &BTreeSet<String>) -> Result<(), Violation> {
    if let Some(life) = run.past.lives.last().filter(|life| life.ending.is_some() && !life.is_gone) {
        // A spec that never worked may stand in the way of its own teardown, if a condition says so.
        let explains =
            run.conditions().iter().any(|it| it["type"] == "Ready" && it["reason"] != "Terminating");
        if !run.past.is_held_by_an_orphan(life)
            && (!explains || run.fresh(life.last_spec()).landing()?.is_ready)
        {
            return Check::Teardown
                .fails(format!("the owner never goes: {}", run.trouble().unwrap_or_default()));
        }
    }
    for (place, object) in &run.past.written {
        let Some(life) = run.past.owner_of(object).filter(|life| life.is_gone && !life.is_orphaning) else {
            continue;
        };
        if !object.is_terminating() && !lost.contains(object.uid()) && is_leaked(run, life, object)? {
            return Check::Teardown.fails(format!("it leaks {place}, whose owner has gone"));
        }
    }
    Ok(())
}

fn is_leaked(run: &Run, life: &Life, object: &RawObject) -> Result<bool, Violation> {
    if let Some(mark) = Mark::of(object) {
        return Ok(!mark.retain);
    }
    // One that has been released, or that the next owner uses, is there on purpose.
    let first = run.past.creation(object).map(|index| run.past.changes[index].object());
    if first.is_some_and(is_labelled) || run.past.lives.last().is_some_and(|last| !last.is_gone) {
        return Ok(false);
    }
    // So is one of a kind that even a fresh owner leaves behind.
    for spec in run
        .past
        .lives
        .iter()
        .filter(|other| other.born >= life.born)
        .flat_map(|life| life.specs(0, usize::MAX))
    {
        if run.fresh(spec).leftovers()?.state.objects.keys().any(|place| place.kind == *object.kind()) {
            return Ok(false);
        }
    }
    Ok(run.past.lives.iter().all(|other| other.born < life.born || !other.is_orphaning))
}
