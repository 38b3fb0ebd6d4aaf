//! An object as the kit compares and shows it: without bookkeeping, and without secret values.

use std::hash::{DefaultHasher, Hash, Hasher};

use kelson::{RawObject, object::marks};
use serde_json::Value;

use crate::json::{take, text};

/// What an object says, without what changes at every write.
pub(super) fn of(object: &RawObject) -> Value {
    let mut value = object.decode().unwrap_or_default();
    strip(&mut value);
    conceal(&mut value);
    value
}

pub(super) fn strip(object: &mut Value) {
    for field in ["resourceVersion", "managedFields", "generation", "creationTimestamp"] {
        take(object, &format!("metadata.{field}"));
    }
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(marks::DIGEST_ANNOTATION);
    }
}

/// Replaces the values of a Secret with their [`alias`]es.
pub(super) fn conceal(object: &mut Value) {
    if object["kind"] == "Secret" {
        let values = object.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, value) in values.filter(|(_, value)| value.is_string()) {
            *value = alias(text(value)).into();
        }
    }
}

/// One word that tells a secret value, given in base64, from others.
pub(super) fn alias(encoded: &str) -> String {
    let mut hasher = DefaultHasher::new();
    encoded.hash(&mut hasher);
    format!("secret_{:012x}", hasher.finish() >> 16)
}
