//! From what a desired function returned to the body that is sent.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::object::{Key, Served, digest, json::map_at, mark::Mark, marks};

/// Gives `desired` its name, marks and owner reference, and removes what is the server's to set.
pub(crate) fn stamp(desired: &mut Value, served: &Served, key: &Key, mark: &Mark, reference: Option<Value>) {
    let (kind, top) = (served.kind(), map_at(desired, &[]));
    top.insert("apiVersion".into(), kind.api_version().into());
    top.insert("kind".into(), kind.name().into());
    if served.has_status() {
        top.remove("status");
    }
    // The server never stores `stringData`, so it could be neither owned nor compared.
    if kind.is("", "Secret")
        && let Some(Value::Object(entries)) = top.remove("stringData")
    {
        let encode =
            |value: Value| value.as_str().map(|text| BASE64_STANDARD.encode(text).into()).unwrap_or(value);
        map_at(desired, &["data"]).extend(entries.into_iter().map(|(key, value)| (key, encode(value))));
    }

    let metadata = map_at(desired, &["metadata"]);
    metadata
        .retain(|field, _| matches!(&**field, "labels" | "annotations" | "finalizers" | "ownerReferences"));
    metadata.insert("name".into(), key.name().into());
    metadata.extend(key.namespace().map(|namespace| ("namespace".into(), namespace.into())));
    let mut references = match metadata.remove("ownerReferences") {
        Some(Value::Array(references)) if !mark.retain => references,
        _ => Vec::new(),
    };
    references.retain(|other| other["uid"] != *mark.uid);
    references.extend(reference);
    metadata.extend((!references.is_empty()).then(|| ("ownerReferences".into(), references.into())));

    let labels = map_at(desired, &["metadata", "labels"]);
    labels.insert(marks::CONTROLLER_LABEL.into(), mark.controller.as_str().into());
    labels.insert(marks::OWNER_LABEL.into(), mark.uid.as_str().into());
    let annotations = map_at(desired, &["metadata", "annotations"]);
    annotations.remove(marks::DIGEST_ANNOTATION);
    annotations.insert(marks::MARK_ANNOTATION.into(), mark.to_json().into());
}

/// The digest of a stamped object. That of a Secret covers its keys but not its values, since a digest in
/// metadata would give a weak password away.
pub(super) fn digest_of(desired: &Value, is_secret: bool) -> String {
    if !is_secret {
        return digest::of_json(desired);
    }
    let mut blank = desired.clone();
    map_at(&mut blank, &["data"]).values_mut().for_each(|value| *value = Value::Null);
    digest::of_json(&blank)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Kind;

    #[test]
    fn a_secret_is_sent_as_data_and_its_digest_hides_the_values() {
        let stamped = |entries: Value| {
            let mut secret = json!({"metadata": {"uid": "old"}, "stringData": entries});
            let served = Served::new(Kind::new("v1", "Secret"), "secrets", true);
            stamp(&mut secret, &served, &("n", "s").into(), &Mark::default(), None);
            secret
        };
        let secret = stamped(json!({"password": "abc"}));
        assert_eq!(
            json!([secret["data"], secret["stringData"], secret["metadata"]["uid"]]),
            json!([{"password": "YWJj"}, null, null])
        );
        assert_eq!(digest_of(&secret, true), digest_of(&stamped(json!({"password": "xyz"})), true));
        assert_ne!(digest_of(&secret, true), digest_of(&stamped(json!({"token": "abc"})), true));
    }
}
