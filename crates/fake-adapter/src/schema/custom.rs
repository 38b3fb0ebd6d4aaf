//! Pruning, defaulting and validation of custom objects.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Schema, Shape};
use crate::{fields::item_step, rules::Findings};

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

fn is_resource(schema: &Schema) -> bool {
    ["apiVersion", "kind"].iter().all(|name| schema.field(name).is_some())
        && schema.entry("metadata").field("managedFields").is_some()
}

/// Checks `value`. As on the server, a part that is the same in `old` is let through.
pub(crate) fn validate(
    schema: &Schema,
    value: &Value,
    old: Option<&Value>,
    path: &str,
    found: &mut Findings,
) {
    if old == Some(value) || (value.is_null() && schema.nullable) {
        return;
    }
    check_limits(schema, value, path, found);
    if !schema.admits(value) {
        let message = format!("Invalid value: {path} in body must be of type {}", schema.type_name());
        return found.add(path, "FieldValueTypeInvalid", &message);
    }
    let inside = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
    match (&schema.shape, value) {
        (Shape::List(item, _), Value::Array(list)) => {
            let mut seen = BTreeSet::new();
            for (index, value) in list.iter().enumerate() {
                let path = format!("{path}[{index}]");
                validate(item, value, None, &path, found);
                if item_step(schema, value).is_some_and(|step| !seen.insert(step)) {
                    found.duplicate(&path, value);
                }
            }
        }
        (Shape::Object(fields, _), Value::Object(map)) => {
            for (name, _) in fields.iter().filter(|(name, field)| field.required && !map.contains_key(*name))
            {
                found.required(&inside(name));
            }
            for (name, value) in map.iter().filter(|(name, _)| *name != "metadata" || !is_resource(schema)) {
                validate(schema.entry(name), value, old.and_then(|old| old.get(name)), &inside(name), found);
            }
        }
        _ => {}
    }
}

fn check_limits(schema: &Schema, value: &Value, path: &str, found: &mut Findings) {
    let limits = &schema.limits;
    if !limits.choices.is_empty() && !limits.choices.contains(value) {
        found.unsupported(path, value, &limits.choices);
    }
    let size = match value {
        Value::Number(number) => {
            if let Some(minimum) = limits.minimum.filter(|minimum| number.as_f64() < Some(*minimum)) {
                found.invalid(
                    path,
                    value,
                    &format!("{path} in body should be greater than or equal to {minimum}"),
                );
            }
            if let Some(maximum) = limits.maximum.filter(|maximum| number.as_f64() > Some(*maximum)) {
                found.invalid(
                    path,
                    value,
                    &format!("{path} in body should be less than or equal to {maximum}"),
                );
            }
            return;
        }
        Value::String(text) => text.chars().count(),
        Value::Array(list) => list.len(),
        Value::Object(map) => map.len(),
        _ => return,
    } as u64;
    if let Some(least) = limits.min_size.filter(|least| size < *least) {
        found.invalid(path, value, &format!("{path} in body should have a length of at least {least}"));
    }
    match limits.max_size.filter(|most| size > *most) {
        Some(most) if value.is_string() => found.too_long(path, most as usize),
        Some(most) => {
            found.add(path, "FieldValueTooMany", &format!("Too many: {size}: must have at most {most} items"))
        }
        None => {}
    }
}
