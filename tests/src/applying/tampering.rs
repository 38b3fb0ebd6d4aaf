//! Random edits by another field manager. `KELSON_TAMPERINGS` sets how many, and `KELSON_SEED` the first episode.

use serde::Deserialize;
use serde_json::{Value, json};

use super::stage::*;
use crate::{
    conformance::{Endpoint, Session},
    differential::Dice,
};

/// How many times one object is tampered with. More would be throttled.
const ROUNDS: usize = 4;

/// One kind, and what can be done to it.
#[derive(Deserialize)]
struct Sample {
    object: Value,
    /// The values that are owned whole, so that nothing may be left in them.
    #[serde(default)]
    atomic: Vec<String>,
    /// Edits that no change of one value makes: a pointer, and its new value.
    swaps: Vec<(String, Value)>,
    /// Fragments that conflict with nothing in the object.
    additions: Vec<Value>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Each episode installs one object, and tampers with it a few times. Edits that the server refuses do not count.
pub async fn random_edits_are_undone_additions_stay_and_writes_stop(session: &Session) {
    let samples: Vec<Sample> = serde_saphyr::from_multiple(include_str!("tampering.yaml")).unwrap();
    session.widgets().await;
    with_extensions(session, async |stage| {
        let (wanted, first) = (setting("KELSON_TAMPERINGS", 120), setting("KELSON_SEED", 0));
        let (mut done, mut seed) = (0, first);
        while done < wanted {
            let accepted = episode(stage, &samples[(seed % samples.len() as u64) as usize], seed).await;
            assert!(accepted > 0, "episode {seed}: the server refused every edit");
            (done, seed) = (done + accepted, seed + 1);
        }
        println!("{done} tamperings converged, in the episodes from {first} to {seed}");
    })
    .await;
}

async fn episode(stage: &Stage<'_>, sample: &Sample, seed: u64) -> u64 {
    let (mut dice, name, mut desired) = (Dice::new(seed), format!("object-{seed}"), sample.object.clone());
    desired["metadata"] = json!({"name": name, "labels": {"ours": "yes"}, "annotations": {"ours": "yes"}});
    let (objects, mut accepted) = (stage.by_hand(&kind_of(&desired)).await, 0);
    stage.install(&[desired.clone()]).await;
    let uid = objects.get(&name).await.unwrap()["metadata"]["uid"].take();
    let everywhere = [json!({"metadata": {"labels": {"theirs": "yes"}}})];
    let additions = Vec::from_iter(sample.additions.iter().chain(&everywhere));
    for _ in 0..ROUNDS * 20 {
        let Some(tampered) = tamper(&objects, &name, (sample, &desired), &additions, &mut dice).await else {
            continue;
        };
        println!("episode {seed}, round {accepted}");
        let is_back = |live: &Value| {
            holds(live, &desired)
                && sample.atomic.iter().all(|pointer| live.pointer(pointer) == desired.pointer(pointer))
                && live["metadata"]["annotations"]["kelson.dev/digest"].is_string()
        };
        stage.until(&objects, &name, is_back).await;
        stage.until_quiet(1).await;
        let live = objects.get(&name).await.unwrap();
        assert!(is_back(&live) && live["metadata"]["uid"] == uid, "{tampered} became {live}");
        for addition in additions.iter().filter(|addition| holds(&tampered, addition)) {
            assert!(holds(&live, addition), "{addition} is lost: {tampered} became {live}");
        }
        accepted += 1;
        if accepted == ROUNDS as u64 {
            break;
        }
    }
    accepted
}

/// Makes up to three edits and an addition in one write. `None` if that is refused, or changes nothing.
async fn tamper(
    objects: &Endpoint,
    name: &str,
    (sample, desired): (&Sample, &Value),
    additions: &[&Value],
    dice: &mut Dice,
) -> Option<Value> {
    let live = objects.get(name).await.unwrap();
    let (mut edited, mut places) = (live.clone(), Vec::new());
    pointers(desired, "", &mut places);
    places.retain(|place| !["/apiVersion", "/kind", "/metadata", "/metadata/name"].contains(&&**place));
    let mut is_edited = false;
    add(&mut edited, dice.pick(additions));
    for _ in 0..=dice.below(3) {
        let before = edited.clone();
        if dice.one_in(2) {
            let (pointer, value) = dice.pick(&sample.swaps);
            edited.pointer_mut(&pointer).into_iter().for_each(|place| *place = value.clone());
        } else {
            edit(&mut edited, &dice.pick(&places), dice.one_in(3));
        }
        is_edited |= edited != before;
    }
    let reply = match dice.below(3) {
        _ if !is_edited => return None,
        0 => objects.update(edited).await,
        1 => objects.json_patch(name, json!(json_patch::diff(&live, &edited))).await,
        // An update that leaves out `managedFields`, as a client that has never heard of them does.
        _ => {
            edited["metadata"].as_object_mut().unwrap().remove("managedFields");
            objects.by("kubectl-client-side-apply").update(edited).await
        }
    };
    reply.ok().filter(|reply| reply["metadata"]["resourceVersion"] != live["metadata"]["resourceVersion"])
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let below: Vec<_> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.replace('/', "~1"), value)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    for (token, value) in below {
        let pointer = format!("{at}/{token}");
        pointers(value, &pointer, all);
        all.push(pointer);
    }
}

/// Changes a scalar, which replaces its item if it is a key; reorders a list; or removes the value.
fn edit(object: &mut Value, pointer: &str, removes: bool) {
    match object.pointer_mut(pointer).filter(|_| !removes) {
        Some(Value::String(text)) => text.push('x'),
        Some(Value::Bool(flag)) => *flag ^= true,
        Some(Value::Number(number)) => *number = (number.as_i64().unwrap() + 1).into(),
        Some(Value::Array(items)) if items.len() > 1 => items.reverse(),
        _ => {
            let removal: json_patch::Patch =
                serde_json::from_value(json!([{"op": "remove", "path": pointer}])).unwrap();
            _ = json_patch::patch(object, &removal);
        }
    }
}

/// Merges a fragment in, and its items by name.
fn add(object: &mut Value, fragment: &Value) {
    match (object, fragment) {
        (Value::Object(fields), Value::Object(more)) => {
            more.iter().for_each(|(name, value)| add(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(more)) => {
            for item in more {
                match items.iter_mut().find(|other| other["name"] == item["name"]) {
                    Some(other) => add(other, item),
                    None => items.push(item.clone()),
                }
            }
        }
        (place, _) => *place = fragment.clone(),
    }
}

/// Whether `live` has every value of `part`, and its items in the same order.
fn holds(live: &Value, part: &Value) -> bool {
    match (live, part) {
        (Value::Object(live), Value::Object(part)) => {
            part.iter().all(|(name, part)| live.get(name).is_some_and(|live| holds(live, part)))
        }
        (Value::Array(live), Value::Array(part)) => {
            let mut rest = live.iter();
            part.iter().all(|part| rest.any(|live| holds(live, part)))
        }
        _ => live == part,
    }
}
