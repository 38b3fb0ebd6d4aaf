//! One change to one object, in a few words.

use kelson::RawObject;
use kelson_fake::{Effect, Transition};
use serde_json::Value;

/// The lines for a change. Bookkeeping, such as a finalizer, gets none.
pub(super) fn tell(transition: &Transition) -> Vec<String> {
    let object = transition.object();
    let name = format!("{} {}", object.kind().name(), object.name());
    match (transition.effect(), transition.previous()) {
        (Effect::Created, _) => vec![format!("+ {name}")],
        (_, None) => vec![format!("- {name}")],
        (_, Some(previous)) => {
            let (old, new) = (json(previous), json(object));
            let mut fields = Vec::new();
            for part in ["spec", "data"] {
                changed_fields(part, &old[part], &new[part], &mut fields);
            }
            let change = (!fields.is_empty()).then(|| format!("~ {name}: {}", fields.join(", ")));
            let status = readiness(&new).filter(|now| Some(now) != readiness(&old).as_ref());
            change.into_iter().chain(status.map(|status| format!("* {name} {status}"))).collect()
        }
    }
}

fn json(object: &RawObject) -> Value {
    object.decode().unwrap_or_default()
}

/// The names of the innermost fields that differ.
fn changed_fields(name: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(before), Value::Object(after)) => {
            for field in before.keys().chain(after.keys().filter(|field| !before.contains_key(*field))) {
                changed_fields(field, &old[field], &new[field], found);
            }
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).for_each(|(old, new)| changed_fields(name, old, new, found));
        }
        _ => found.push(name.into()),
    }
}

fn readiness(object: &Value) -> Option<String> {
    let status = &object["status"];
    if object["kind"] == "Deployment" {
        return Some(format!("has rolled out revision {}", status["observedGeneration"].as_i64()?));
    }
    let ready = status["conditions"].as_array()?.iter().find(|condition| condition["type"] == "Ready")?;
    Some(match ready["message"].as_str() {
        _ if ready["status"] == "True" => "is Ready".into(),
        Some(why) if !why.is_empty() => format!("is not Ready: {why}"),
        _ => "is not Ready".into(),
    })
}
