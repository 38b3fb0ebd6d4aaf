//! Objects, whole or in part, as a test writes them.

use base64::{Engine, prelude::BASE64_STANDARD};
use kelson::Object;
use serde_json::Value;

use crate::json::{entries, items, place, take, text};

/// Objects or parts of them: a reference to a Rust value, YAML text with any number of documents, or JSON.
///
/// A method that takes them panics if the text is not YAML, has no object in it, or has one without a `kind`.
///
/// As an expectation it matches on the fields that it gives. A list must have just the items given, in order,
/// except that `conditions` are picked by their type. A `null` in YAML or JSON asks that a field be absent.
pub trait Fields: sealed::Documents {}

impl<T: sealed::Documents> Fields for T {}

mod sealed {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a reference to an object, YAML text or a JSON value"
    )]
    pub trait Documents {
        fn documents(self) -> Result<Vec<serde_json::Value>, String>;
    }
}

impl sealed::Documents for &str {
    fn documents(self) -> Result<Vec<Value>, String> {
        serde_saphyr::from_multiple(self).map_err(|error| error.to_string())
    }
}

impl sealed::Documents for String {
    fn documents(self) -> Result<Vec<Value>, String> {
        self.as_str().documents()
    }
}

impl sealed::Documents for Value {
    fn documents(self) -> Result<Vec<Value>, String> {
        Ok(vec![self])
    }
}

impl<T: Object> sealed::Documents for &T {
    fn documents(self) -> Result<Vec<Value>, String> {
        serde_json::to_value(self).map(|value| vec![without_nulls(value)]).map_err(|error| error.to_string())
    }
}

/// In a Rust value, `None` means that the field is not given.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(name, field)| (name, without_nulls(field)))
            .collect(),
        scalar => scalar,
    }
}

/// The objects, each with a kind, and with a Secret's `stringData` as the server stores it.
#[track_caller]
pub(super) fn read(fields: impl Fields) -> Vec<Value> {
    let mut objects = crate::cluster::accepted(fields.documents());
    assert!(!objects.is_empty(), "the text has no object in it");
    for object in &mut objects {
        assert!(
            object["kind"].is_string(),
            "an object needs at least a kind, and {} has none",
            object["metadata"]["name"]
        );
        if object["kind"] == "Secret" {
            for (key, plain) in entries(&take(object, "stringData")) {
                place(object, "data")[key] = BASE64_STANDARD.encode(text(plain)).into();
            }
        }
    }
    objects
}

/// The part of `actual` that `expected` speaks of. The two match if it equals `expected`.
pub(super) fn project(expected: &Value, actual: &Value) -> Value {
    match (expected, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            let field = |(name, expected): (&String, &Value)| match (name.as_str(), expected) {
                ("conditions", Value::Array(wanted)) if !wanted.is_empty() => {
                    let stored = |wanted: &Value| {
                        let stored =
                            items(&actual[name]).iter().find(|stored| stored["type"] == wanted["type"]);
                        stored.map(|stored| project(wanted, stored))
                    };
                    (name.clone(), wanted.iter().filter_map(stored).collect())
                }
                _ => (name.clone(), project(expected, &actual[name])),
            };
            fields.iter().map(field).collect::<serde_json::Map<_, _>>().into()
        }
        (Value::Array(_), Value::Array(_) | Value::Null) => {
            let item = |(index, item): (usize, &Value)| match expected.get(index) {
                Some(expected) => project(expected, item),
                None => item.clone(),
            };
            items(actual).iter().enumerate().map(item).collect()
        }
        _ => actual.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_given_fields_count() {
        let actual = json!({"a": 1, "list": [{"x": 1, "y": 2}, {"x": 3}], "conditions": [{"type": "A"}, {"type": "B", "status": "True"}]});
        let matches = |expected: Value| project(&expected, &actual) == expected;
        assert!(matches(json!({"list": [{"y": 2}, {}], "absent": null, "empty": []})));
        assert!(matches(json!({"conditions": [{"type": "B", "status": "True"}]})));
        for other in [
            json!({"a": 2}),
            json!({"a": null}),
            json!({"a": {}}),
            json!({"list": [{"x": 1}]}),
            json!({"list": [{"x": 3}, {"x": 1}]}),
            json!({"conditions": []}),
            json!({"conditions": [{"type": "C"}]}),
        ] {
            assert!(!matches(other.clone()), "{other}");
        }
    }
}
