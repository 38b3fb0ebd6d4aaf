//! What a controller decides, and the parts that all of them build it from.

use jiff::{SignedDuration, Timestamp};
use kelson::object::Key;
use serde_json::{Value, json};

use crate::{
    json::{items, set, text},
    random::Random,
    server::Wait,
};

/// The next step for one workload. The controller is asked again after any change.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) actions: Vec<Action>,
    /// Written once the actions change nothing more.
    pub(super) status: Value,
    /// Annotations that are written with the status.
    pub(super) annotations: Value,
    /// When to look again though nothing changes.
    pub(super) wakes: Vec<(Timestamp, Wait)>,
}

/// Each has an object with its `apiVersion`, `kind` and `metadata`.
pub(super) enum Action {
    Create(Value),
    Update(Value),
    Delete(Value),
    /// Deletes a finished Job after its Pods.
    Expire,
}

impl Plan {
    /// Whether `time` has come. If not, the controller is asked again then.
    pub(super) fn has_reached(&mut self, time: Timestamp, now: Timestamp, wait: Wait) -> bool {
        self.wakes.extend((time > now).then_some((time, wait)));
        time <= now
    }

    pub(super) fn delete(&mut self, object: &Value) {
        if !is_terminating(object) {
            self.actions.push(Action::Delete(object.clone()));
        }
    }

    /// Updates `object`, if `change` changes it.
    pub(super) fn update(&mut self, object: &Value, change: impl FnOnce(&mut Value)) {
        let mut changed = object.clone();
        change(&mut changed);
        if changed != *object {
            self.actions.push(Action::Update(changed));
        }
    }
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn key(object: &Value) -> Key {
    Key::new(object["metadata"]["namespace"].as_str(), name(object))
}

pub(super) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// A count that is left out when it is zero.
pub(super) fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

/// So many seconds after a time that an object holds.
pub(super) fn after(time: &Value, seconds: i64) -> Timestamp {
    let time = text(time).parse().unwrap_or(Timestamp::UNIX_EPOCH);
    time.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
}

pub(super) fn stamp(time: Timestamp) -> Value {
    format!("{time:.0}").into()
}

pub(super) fn controller_reference(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner),
        "uid": owner["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true})
}

/// A new object that `owner` controls, with the labels and annotations of a template.
pub(super) fn dependent(owner: &Value, api_version: &str, kind: &str, template: &Value) -> Value {
    let metadata = json!({"namespace": owner["metadata"]["namespace"], "ownerReferences": [controller_reference(owner)],
        "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

/// The ten characters that stand for a template in names and labels.
pub(super) fn template_hash(template: &Value) -> String {
    let mix = |seed: u64, byte: u8| (seed ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let mut random = Random::new(template.to_string().bytes().fold(0, mix));
    random.suffix() + &random.suffix()
}

/// The condition of this type, or null.
pub(super) fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

/// Sets a condition, and returns it. Its time stays unless its status changes.
pub(super) fn set_condition<'a>(
    status: &'a mut Value,
    name: &str,
    holds: bool,
    now: Timestamp,
) -> &'a mut Value {
    let mut all = items(&status["conditions"]).to_vec();
    let index = all.iter().position(|condition| condition["type"] == name).unwrap_or(all.len());
    all.resize(all.len().max(index + 1), json!({"type": name}));
    let state = if holds { "True" } else { "False" };
    if all[index]["status"] != state {
        (all[index]["status"], all[index]["lastTransitionTime"]) = (state.into(), stamp(now));
    }
    set(status, "conditions", all);
    &mut status["conditions"][index]
}

/// Gives a condition its reason and message. If the reason is new, the field `time` is set too.
pub(super) fn explain(condition: &mut Value, (reason, message): (&str, &str), time: &str, now: Timestamp) {
    if condition["reason"] != reason {
        condition[time] = stamp(now);
    }
    (condition["reason"], condition["message"]) = (reason.into(), message.into());
}
