//! How two states differ, apart from what each run generated.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Bindings, Place, Snapshot, Vocabulary};
use crate::kit::convergence::explain;

pub(in crate::kit) const ANOTHER_STATE: &str = "it ends in another state";

/// Each way in which `found` is not `clean`, which the messages call `model`.
pub(in crate::kit) fn differences(
    vocabulary: &Vocabulary,
    (model, clean): (&str, &Snapshot),
    found: &Snapshot,
) -> Vec<String> {
    let (mut bindings, mut problems) = (Bindings::new(vocabulary), Vec::new());
    let mut unclaimed: BTreeMap<_, _> = found.objects.iter().collect();
    // Those in the same place go first, so that no other takes them.
    let (in_place, moved): (Vec<_>, Vec<_>) =
        clean.objects.iter().partition(|(place, _)| found.objects.contains_key(place));
    for (place, expected) in in_place.into_iter().chain(moved) {
        let twin = twin(&bindings, (place, expected), &unclaimed);
        match twin.and_then(|twin| unclaimed.remove(twin)).map(|object| bindings.align(expected, object)) {
            None => problems.push(format!("{ANOTHER_STATE}: {place} is missing")),
            Some(object) if object != *expected => problems.push(format!(
                "{ANOTHER_STATE}: {place} (- {model}, + this one){}",
                explain(expected, &object)
            )),
            Some(_) => {}
        }
    }
    let leaks = unclaimed.keys().map(|place| format!("it leaks {place}, which {model} does not have"));
    leaks.chain(problems).collect()
}

/// Where the other run has an object: in the same place, or else under a name generated in the same way.
fn twin<'a>(
    bindings: &Bindings<'_>,
    (place, expected): (&Place, &Value),
    unclaimed: &BTreeMap<&'a Place, &Value>,
) -> Option<&'a Place> {
    if let Some((same, _)) = unclaimed.get_key_value(place) {
        return Some(same);
    }
    let candidates = unclaimed.iter().filter(|(other, _)| {
        (&other.cluster, &other.kind) == (&place.cluster, &place.kind)
            && bindings.clone().texts_agree(&place.key.to_string(), &other.key.to_string())
    });
    candidates
        .min_by_key(|(_, object)| bindings.clone().align(expected, object) != *expected)
        .map(|(other, _)| *other)
}
