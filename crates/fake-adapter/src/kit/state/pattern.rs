//! Comparing two runs, each of which generated its own UIDs, names and secrets.
//!
//! Text is cut into words. A word of the clean run that a run with another seed does not have was generated. It
//! stands for any other generated word, but for the same one throughout.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

const UUID: &str = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
const TIME: &str = "0000-00-00T00:00:00";

fn starts_like(text: &str, shape: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'x' => byte.is_ascii_hexdigit(),
        b'0' => byte.is_ascii_digit(),
        _ => byte == wanted,
    };
    text.len() >= shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

/// The pieces of a text: UUIDs, times, IPv4 addresses, words, and the single characters between them.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let run = |from: usize, fits: fn(char) -> bool| {
            text[from..].find(|c| !fits(c)).map_or(text.len(), |length| from + length)
        };
        let dotted = run(0, |c| c.is_ascii_digit() || c == '.');
        let length = if starts_like(text, UUID) {
            UUID.len()
        } else if starts_like(text, TIME) {
            run(TIME.len(), |c| c.is_ascii_digit() || c == '.' || c == 'Z')
        } else if text[..dotted].parse::<std::net::Ipv4Addr>().is_ok() {
            dotted
        } else {
            run(0, |c| c.is_ascii_alphanumeric() || c == '_').max(first.len_utf8())
        };
        let (word, rest) = text.split_at(length);
        text = rest;
        Some(word)
    })
}

/// The words, and whole texts, that do not depend on the seed.
#[derive(Default)]
pub(in crate::kit) struct Vocabulary(BTreeSet<String>);

impl Vocabulary {
    /// The words that both runs have.
    pub(in crate::kit) fn shared<'a>(runs: [impl Iterator<Item = &'a Value>; 2]) -> Self {
        let [one, other] = runs.map(|objects| {
            let mut found = Self::default();
            objects.for_each(|object| found.learn(object));
            found.0
        });
        Self(&one & &other)
    }

    fn learn(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.0.extend(words(text).map(String::from));
                // Most texts are the same whole, and are then compared without being cut.
                self.0.extend(words(text).all(|word| !starts_like(word, TIME)).then(|| text.clone()));
            }
            Value::Number(number) => _ = self.0.insert(number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.learn(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.learn(field)),
            _ => {}
        }
    }

    fn is_fixed(&self, text: &str) -> bool {
        self.0.contains(text)
    }

    pub(in crate::kit) fn is_generated(&self, word: &str) -> bool {
        !self.is_fixed(word)
    }
}

/// Which word of another run each generated word of the clean run stands for.
#[derive(Clone)]
pub(in crate::kit) struct Bindings<'a> {
    vocabulary: &'a Vocabulary,
    bound: BTreeMap<String, String>,
}

impl<'a> Bindings<'a> {
    pub(in crate::kit) fn new(vocabulary: &'a Vocabulary) -> Self {
        Self { vocabulary, bound: BTreeMap::new() }
    }

    fn agree(&mut self, clean: &str, found: &str) -> bool {
        if starts_like(clean, TIME) {
            starts_like(found, TIME)
        } else if self.vocabulary.is_generated(clean) && self.vocabulary.is_generated(found) {
            self.bound.entry(clean.into()).or_insert_with(|| found.into()) == found
        } else {
            clean == found
        }
    }

    pub(in crate::kit) fn texts_agree(&mut self, clean: &str, found: &str) -> bool {
        if self.vocabulary.is_fixed(clean) {
            return clean == found;
        }
        let mut found = words(found);
        words(clean).all(|clean| found.next().is_some_and(|found| self.agree(clean, found)))
            && found.next().is_none()
    }

    /// `found`, with each part that agrees with `clean` as it is there. What still differs is a real difference.
    pub(in crate::kit) fn align(&mut self, clean: &Value, found: &Value) -> Value {
        match (clean, found) {
            (Value::String(a), Value::String(b)) if self.texts_agree(a, b) => clean.clone(),
            (Value::Number(a), Value::Number(b)) if self.agree(&a.to_string(), &b.to_string()) => {
                clean.clone()
            }
            (_, Value::Array(items)) => {
                items.iter().enumerate().map(|(index, item)| self.align(&clean[index], item)).collect()
            }
            (_, Value::Object(fields)) => {
                fields.iter().map(|(name, field)| (name.clone(), self.align(&clean[name], field))).collect()
            }
            _ => found.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn agrees(clean: Value, other_seed: Value, found: Value) -> bool {
        let vocabulary = Vocabulary::shared([[&clean].into_iter(), [&other_seed].into_iter()]);
        Bindings::new(&vocabulary).align(&clean, &found) == clean
    }

    #[test]
    fn text_is_cut_into_words_and_nothing_is_lost() {
        let text = "é a_1-10.0.0.12:80 at 2030-01-01T00:00:05.25Z 0a1b2c3d-0000-4000-8000-0123456789ab";
        let found: Vec<_> = words(text).collect();
        assert_eq!(found.concat(), text);
        assert_eq!(found[..7], ["é", " ", "a_1", "-", "10.0.0.12", ":", "80"]);
        assert_eq!(found[10..], ["2030-01-01T00:00:05.25Z", " ", "0a1b2c3d-0000-4000-8000-0123456789ab"]);
    }

    #[test]
    fn a_generated_word_stands_for_one_other_throughout() {
        let pair = |name: &str, copy: &str| json!([format!("job-{name}"), format!("waits for job-{copy}")]);
        assert!(agrees(pair("aaa", "aaa"), pair("bbb", "bbb"), pair("ccc", "ccc")));
        assert!(!agrees(pair("aaa", "aaa"), pair("bbb", "bbb"), pair("ccc", "ddd")));
        assert!(!agrees(pair("aaa", "aaa"), pair("bbb", "bbb"), pair("", "")));
    }

    #[test]
    fn a_word_that_does_not_depend_on_the_seed_must_be_the_same() {
        assert!(!agrees(json!(["Ready", 2]), json!(["Ready", 2]), json!(["Failed", 2])));
        assert!(!agrees(json!(["Ready", 2]), json!(["Ready", 2]), json!(["Ready", 3])));
    }
}
