use std::{cmp::Reverse, collections::BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::step::plan::MASK;

/// Masking anything shorter would garble the text and hide nothing.
const SHORTEST: usize = 4;

/// The values of some Secrets, plain, encoded and escaped. The longest come first, since one may contain another.
#[derive(Clone, Default)]
pub(in crate::step) struct SecretValues(BTreeSet<(Reverse<usize>, String)>);

impl SecretValues {
    pub(super) fn learn(&mut self, secret: &Value) {
        let entries = ["data", "stringData"].into_iter().filter_map(|field| secret[field].as_object());
        for (_, value) in entries.flatten() {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            let decoded = BASE64_STANDARD.decode(&text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            // A value that was read from a file ends in a newline, which a copy often lacks.
            let forms = decoded.into_iter().chain([text]).flat_map(|text| [text.trim().to_owned(), text]);
            let forms = forms.filter(|text| text.len() >= SHORTEST);
            self.0.extend(forms.flat_map(as_quoted).map(|text| (Reverse(text.len()), text)));
        }
    }

    pub(super) fn mask(&self, text: &str) -> String {
        // Cutting first keeps a short value from being found in the mask of a longer one.
        let pieces = self.0.iter().fold(vec![text], |pieces, (_, secret)| {
            pieces.into_iter().flat_map(|piece| piece.split(secret.as_str())).collect()
        });
        pieces.join(MASK)
    }
}

/// `text` as it is, between the quotes of a JSON string, and there as Go writes it.
fn as_quoted(text: String) -> [String; 3] {
    let quoted = Value::from(text.as_str()).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let go = json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    [text, json.into(), go]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_masked_plain_and_encoded_and_the_longest_first() {
        let mut secrets = SecretValues::default();
        secrets.learn(
            &json!({"data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "hunt", "c": "secret", "d": "x"}}),
        );
        assert_eq!(secrets.mask("x hunter2 aHVudGVyMg== hunt"), "x (secret) (secret) (secret)");
    }
}
