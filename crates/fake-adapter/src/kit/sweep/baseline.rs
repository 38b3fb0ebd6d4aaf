//! The clean run, as the measure of every other.

use super::trial::Landing;
use crate::kit::state::{Place, Snapshot, Vocabulary, differences};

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
        let problems = differences(&self.vocabulary, ("the clean run", &self.stages[stage]), &landing.state);
        if problems.is_empty() { Ok(()) } else { Err(problems.join("\n")) }
    }
}
