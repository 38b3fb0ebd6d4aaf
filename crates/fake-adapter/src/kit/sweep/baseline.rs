//! The clean run, as the measure of every other.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    pattern::{Bindings, Vocabulary},
    snapshot::{Place, Snapshot},
    trial::Landing,
};
use crate::kit::convergence::explain;

pub(super) const ANOTHER_STATE: &str = "it ends in another state";

pub(super) struct Baseline {
    stages: Vec<Snapshot>,
    vocabulary: Vocabulary,
}

impl Baseline {
    pub(super) fn new(clean: &[Landing], other_seed: &[Landing]) -> Self {
        let objects =
            [clean, other_seed].map(|run| run.iter().flat_map(|landing| landing.state.objects.values()));
        let vocabulary = Vocabulary::shared(objects);
        Self { stages: clean.iter().map(|landing| landing.state.clone()).collect(), vocabulary }
    }

    /// What is wrong with the end of one stage of a run.
    pub(super) fn judge(&self, stage: usize, landing: &Landing) -> Result<(), String> {
        let is_generated = |(place, key): &&(Place, String)| {
            let value = landing.state.objects.get(place).and_then(|secret| secret["data"][key].as_str());
            let clean = self.stages[stage].objects.get(place).and_then(|secret| secret["data"][key].as_str());
            clean.or(value).is_some_and(|value| self.vocabulary.is_generated(value))
        };
        if let Some((place, key)) = landing.replaced.iter().find(is_generated) {
            return Err(format!("it makes a secret anew: the key {key:?} of {place}"));
        }
        let problems = self.compare(&self.stages[stage], &landing.state);
        if problems.is_empty() { Ok(()) } else { Err(problems.join("\n")) }
    }

    fn compare(&self, clean: &Snapshot, found: &Snapshot) -> Vec<String> {
        let (mut bindings, mut problems) = (Bindings::new(&self.vocabulary), Vec::new());
        let mut unclaimed: BTreeMap<_, _> = found.objects.iter().collect();
        // Those in the same place go first, so that no other takes them.
        let (in_place, moved): (Vec<_>, Vec<_>) =
            clean.objects.iter().partition(|(place, _)| found.objects.contains_key(place));
        for (place, expected) in in_place.into_iter().chain(moved) {
            let twin = twin(&bindings, (place, expected), &unclaimed);
            match twin.and_then(|twin| unclaimed.remove(twin)).map(|object| bindings.align(expected, object))
            {
                None => problems.push(format!("{ANOTHER_STATE}: {place} is missing")),
                Some(object) if object != *expected => problems.push(format!(
                    "{ANOTHER_STATE}: {place} (- the clean run, + this one){}",
                    explain(expected, &object)
                )),
                Some(_) => {}
            }
        }
        let leaks =
            unclaimed.keys().map(|place| format!("it leaks {place}, which the clean run does not have"));
        leaks.chain(problems).collect()
    }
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
