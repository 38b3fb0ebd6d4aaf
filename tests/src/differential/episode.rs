use kelson::port::Propagation;
use serde_json::{Value, json};

use super::{
    bodies::{Sample, metadata, samples},
    dice::Dice,
};
use crate::conformance::samples::{HOLD, MAP};

/// Random operations by three managers on two objects of one kind.
pub struct Episode {
    pub(super) kind: &'static str,
    /// The label selector of the watch.
    pub(super) watched: &'static str,
    pub(super) steps: Vec<Step>,
}

#[derive(Debug)]
pub(super) struct Step {
    pub(super) name: &'static str,
    pub(super) manager: &'static str,
    pub(super) subresource: Option<&'static str>,
    pub(super) dry_run: bool,
    pub(super) guard: Guard,
    pub(super) action: Action,
    pub(super) body: Value,
}

/// The precondition that a write carries.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Guard {
    None,
    CurrentVersion,
    StaleVersion,
    CurrentUid,
    OtherUid,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Action {
    Get,
    List,
    Create,
    /// Puts the body as it is.
    Replace,
    /// Reads the object, overwrites the body's top-level fields, and puts it.
    Edit,
    Merge,
    JsonPatch,
    Apply,
    ForceApply,
    Delete(Propagation),
    /// Makes `a` the owner of `b`.
    Adopt,
}

impl Episode {
    /// How many operations an episode has.
    pub const LENGTH: usize = 50;

    /// The episode of this number. Consecutive ones take the kinds in turn.
    pub fn new(number: u64) -> Self {
        let (mut dice, mut samples) = (Dice::new(number), samples());
        let sample = samples.swap_remove((number % samples.len() as u64) as usize);
        let steps = (0..Self::LENGTH).map(|_| step(&mut dice, &sample)).collect();
        Self { kind: sample.kind, watched: dice.pick(&["", "watched"]), steps }
    }
}

fn step(dice: &mut Dice, sample: &Sample) -> Step {
    // A real collector starts to follow a new custom kind only after half a minute.
    let policies: &[_] = if sample.kind == MAP {
        &[Propagation::Background, Propagation::Foreground, Propagation::Orphan]
    } else {
        &[Propagation::Background]
    };
    let action = match dice.below(24) {
        0 => dice.pick(&[Action::Get, Action::List]),
        1 | 2 => Action::Create,
        3 => Action::Replace,
        4 | 5 => Action::Edit,
        6..=8 => Action::Merge,
        9 | 10 => Action::JsonPatch,
        11 | 12 => Action::Delete(dice.pick(policies)),
        13 | 14 if sample.kind == MAP => Action::Adopt,
        13..=17 => Action::Apply,
        _ => Action::ForceApply,
    };
    let reaches_subresources =
        matches!(action, Action::Get | Action::Edit | Action::Merge | Action::Apply | Action::ForceApply);
    let subresource = match dice.below(10) {
        0 | 1 if reaches_subresources && !sample.status.is_null() => Some("status"),
        2..=4 if sample.scales && matches!(action, Action::Get | Action::Edit | Action::Merge) => {
            Some("scale")
        }
        _ => None,
    };
    let guards = [Guard::CurrentVersion, Guard::StaleVersion, Guard::CurrentUid, Guard::OtherUid];
    let guard = if dice.one_in(5) { dice.pick(&guards) } else { Guard::None };
    let body = match (subresource, action) {
        (Some("scale"), _) => json!({"spec": {"replicas": dice.below(4)}}),
        (Some(_), _) => json!({"status": dice.expand(&sample.status)}),
        (None, Action::JsonPatch) => json_patch(dice),
        (None, _) => object(dice, sample, action),
    };
    let (name, manager) = (dice.pick(&["a", "a", "b"]), dice.pick(&["one", "one", "two", "three"]));
    Step { name, manager, subresource, dry_run: dice.one_in(12), guard, action, body }
}

fn object(dice: &mut Dice, sample: &Sample, action: Action) -> Value {
    let mut object =
        if action == Action::Merge && dice.one_in(2) { json!({}) } else { dice.expand(&sample.body) };
    object["metadata"] = dice.expand(&metadata());
    if !sample.status.is_null() && dice.one_in(10) {
        object["status"] = dice.expand(&sample.status);
    }
    if action == Action::Merge && dice.one_in(3) {
        object["metadata"][dice.pick(&["labels", "annotations", "finalizers"])] = Value::Null;
    }
    object
}

fn json_patch(dice: &mut Dice) -> Value {
    dice.expand(&json!([{"|": [
        {"op": "add", "path": "/metadata/finalizers", "value": [HOLD]},
        {"op": "add", "path": "/metadata/finalizers", "value": []},
        {"op": "add", "path": "/metadata/labels/tier", "value": "cache"},
        {"op": "remove", "path": "/metadata/annotations/x"},
        {"op": "test", "path": "/metadata/labels/watched", "value": "yes"},
        {"op": "add", "path": "/metadata/managedFields", "value": [{}]},
    ]}]))
}
