//! Whether a field of the spec does anything.

use serde_json::Value;

use crate::kit::explorer::{Check, report::Violation, run::Run};

/// Whether fresh owners of two specs differ in anything but the spec, while they exist or once they have gone.
pub(in crate::kit::explorer) fn has_effect(run: &Run, one: &Value, other: &Value) -> Result<bool, Violation> {
    let (one, other) = (run.fresh(one), run.fresh(other));
    let (first, second) = (one.landing()?, other.landing()?);
    Ok(first.is_ready != second.is_ready
        || first.state.objects != second.state.objects
        || one.leftovers()?.state.objects != other.leftovers()?.state.objects)
}

pub(super) fn check(run: &Run) -> Result<(), Violation> {
    let specs = run.user.notes.lock().specs.clone();
    let [.., one, other] = &specs[..] else {
        return Check::SetUp.fails("expect-effect needs two specs before it");
    };
    if has_effect(run, one, other)? {
        return Ok(());
    }
    let fields: Vec<_> =
        json_patch::diff(one, other).iter().map(|change| format!("/spec{}", change.path())).collect();
    Check::Fields.fails(format!("{} has no effect on the owner's status or any object", fields.join(" and ")))
}
