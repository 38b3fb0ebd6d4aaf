//! Pruning and defaulting of custom objects.

use serde_json::Value;

use super::{Schema, Shape};

/// What becomes of a null where the schema allows none and has no default.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nulls {
    Dropped,
    /// As in an apply, which then fails validation.
    Kept,
}

/// Drops unknown fields, and fills in defaults.
pub(crate) fn decode(schema: &Schema, value: &mut Value, nulls: Nulls) {
    match (&schema.shape, value) {
        (Shape::List(item, _), Value::Array(list)) => {
            list.iter_mut().for_each(|value| decode(item, value, nulls))
        }
        (Shape::Object(fields, _), Value::Object(map)) => {
            let allows_null = |entry: &Schema| entry.nullable || matches!(entry.shape, Shape::Any);
            map.retain(|name, value| {
                let stays =
                    nulls == Nulls::Kept && fields.get(name).is_none_or(|field| field.default.is_none());
                schema.known_entry(name).is_some_and(|entry| !value.is_null() || allows_null(entry) || stays)
            });
            for (name, field) in fields {
                if let Some(default) = field.default.as_ref().filter(|_| !map.contains_key(name)) {
                    map.insert(name.clone(), default.clone());
                }
            }
            for (name, value) in
                map.iter_mut().filter(|(name, _)| *name != "metadata" || !is_resource(schema))
            {
                decode(schema.entry(name), value, nulls);
            }
        }
        _ => {}
    }
}

pub(super) fn is_resource(schema: &Schema) -> bool {
    ["apiVersion", "kind"].iter().all(|name| schema.field(name).is_some())
        && schema.entry("metadata").field("managedFields").is_some()
}
