//! The stable hash behind digests, seals and shortened names: SHA-256 over a canonical form.

use std::io;

use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// 32 hex digits of the SHA-256 of `value` as compact JSON with sorted keys.
pub(crate) fn of_json(value: &Value) -> String {
    hex(&Sha256::digest(canonical(value))[..16])
}

/// `digits` hex digits of the SHA-256 of `parts`, each followed by a NUL byte.
pub(crate) fn of_parts(parts: &[&str], digits: usize) -> String {
    let hasher = parts.iter().fold(Sha256::new(), |hasher, part| hasher.chain_update(part).chain_update([0]));
    hex(&hasher.finalize()[..digits / 2])
}

/// Compact JSON with sorted keys, whichever order `serde_json`'s features give its maps.
pub(crate) fn canonical(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    let written: io::Result<()> = serde_json::to_writer(&mut bytes, &Sorted(value)).map_err(Into::into);
    debug_assert!(written.is_ok(), "a Value always serialises");
    bytes
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digits =
        |byte: &u8| [byte >> 4, byte & 15].map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]));
    let mut text = String::with_capacity(bytes.len() * 2);
    text.extend(bytes.iter().flat_map(digits));
    text
}

struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(map) if map.keys().is_sorted() => {
                serializer.collect_map(map.iter().map(|(key, value)| (key, Sorted(value))))
            }
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().map(|(key, value)| (key, Sorted(value))).collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(entries)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values come from `sha256sum`.
    #[test]
    fn digests_are_pinned() {
        assert_eq!(
            of_json(&serde_json::json!({"b": [1, "é"], "a": null})),
            "f8f17faab95c024891d173fa43442b0e"
        );
        assert_eq!(of_parts(&["a", "b"], 8), "8fb20ef6");
    }
}
