use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::{Map, Value, json};

/// Seeded choices.
pub(crate) struct Dice(TestRunner);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        Self(TestRunner::new_with_rng(Config::default(), rng))
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        (0..limit).new_tree(&mut self.0).unwrap().current()
    }

    pub(crate) fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Makes a value from a pattern: JSON in which
    /// - a field whose name ends in `?` is there half of the time, and one that ends in `??` seldom;
    /// - `{"|": [..]}` is one of the choices;
    /// - `{"*": [..]}` is a list of one or more of them, in any order.
    pub(super) fn expand(&mut self, pattern: &Value) -> Value {
        if let Some(choices) = pattern["|"].as_array() {
            let choice = self.pick(choices);
            return self.expand(&choice);
        }
        if let Some(choices) = pattern["*"].as_array() {
            let mut left = choices.clone();
            let taken: Vec<_> =
                (0..=self.below(left.len())).map(|_| left.remove(self.below(left.len()))).collect();
            return self.expand(&taken.into());
        }
        match pattern {
            Value::Array(items) => items.iter().map(|item| self.expand(item)).collect(),
            Value::Object(fields) => {
                let mut object = Map::new();
                for (marked, value) in fields {
                    let name = marked.trim_end_matches('?');
                    if self.one_in([1, 2, 25][marked.len() - name.len()]) {
                        object.insert(name.into(), self.expand(value));
                    }
                }
                object.into()
            }
            other => other.clone(),
        }
    }
}

/// The pattern for one of the choices.
pub(super) fn any<const N: usize>(choices: [impl Into<Value>; N]) -> Value {
    json!({"|": Vec::from(choices.map(Into::into))})
}

/// The pattern for `usual`, or one time in twenty for `rare`.
pub(super) fn mostly(usual: impl Into<Value>, rare: impl Into<Value>) -> Value {
    let mut choices = vec![usual.into(); 19];
    choices.push(rare.into());
    json!({"|": choices})
}

/// The pattern for a small map of strings.
pub(super) fn strings() -> Value {
    json!({"x?": any(["1", "2"]), "y?": any(["1", "2", ""]), "z?": "1"})
}
