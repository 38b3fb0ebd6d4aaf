//! Walks over a value and its schema that yield or use sets of fields.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::set::FieldSet;
use crate::schema::{ListStyle, Schema, Shape};

/// The step that leads to `item` in a list of this schema. None if the list is atomic.
pub(crate) fn item_step(list: &Schema, item: &Value) -> Option<String> {
    match &list.shape {
        Shape::List(_, ListStyle::Set) => Some(format!("v:{item}")),
        Shape::List(schema, ListStyle::Keyed(keys)) => {
            let key = |name: &String| {
                let value = item.get(name).or_else(|| schema.field(name)?.default.as_ref())?;
                Some((name.clone(), value.clone()))
            };
            Some(format!("k:{}", Value::Object(keys.iter().filter_map(key).collect())))
        }
        _ => None,
    }
}

/// A separately owned part of a value.
struct Part<'a> {
    schema: &'a Schema,
    value: &'a Value,
    /// Whether it is a field that the schema names, as opposed to an item or a map's entry.
    declared: bool,
    /// Later items with the same key, which only a write that is not an apply can store.
    repeats: Vec<&'a Value>,
}

/// The parts of `value` by their step. None if it is owned as a whole.
fn parts<'a>(schema: &'a Schema, value: &'a Value) -> Option<BTreeMap<String, Part<'a>>> {
    match value {
        Value::Object(map) if !schema.atomic => {
            let part = |(name, value): (&String, &'a Value)| {
                let declared = schema.field(name).is_some();
                (
                    ["f:", name].concat(),
                    Part { schema: schema.entry(name), value, declared, repeats: Vec::new() },
                )
            };
            Some(map.iter().map(part).collect())
        }
        Value::Array(list) if is_associative(schema) => {
            let mut parts = BTreeMap::new();
            for value in list {
                parts
                    .entry(item_step(schema, value)?)
                    .and_modify(|first: &mut Part<'a>| first.repeats.push(value))
                    .or_insert(Part { schema: schema.item(), value, declared: false, repeats: Vec::new() });
            }
            Some(parts)
        }
        _ => None,
    }
}

pub(super) fn is_associative(schema: &Schema) -> bool {
    matches!(schema.shape, Shape::List(_, ListStyle::Set | ListStyle::Keyed(_)))
}

/// The fields that applying `value` claims.
pub(super) fn fields_of(schema: &Schema, value: &Value) -> FieldSet {
    let Some(parts) = parts(schema, value) else { return FieldSet::leaf() };
    let mut set = FieldSet::default();
    for (step, part) in parts {
        let mut child =
            if part.repeats.is_empty() { fields_of(part.schema, part.value) } else { FieldSet::leaf() };
        child.member |= !part.declared || part.value.as_object().is_some_and(Map::is_empty);
        set.put(step, child);
    }
    set
}

#[derive(Default)]
pub(super) struct Difference {
    /// Added or modified.
    pub(super) changed: FieldSet,
    pub(super) removed: FieldSet,
}

pub(super) fn compare(schema: &Schema, old: Option<&Value>, new: Option<&Value>) -> Difference {
    let mut difference = Difference::default();
    if old == new {
        return difference;
    }
    let (before, after) = (old.and_then(|old| parts(schema, old)), new.and_then(|new| parts(schema, new)));
    let is_leaf =
        |value: Option<&Value>, parts: &Option<_>| parts.is_none() && value.is_some_and(|v| !v.is_null());
    let whole = is_leaf(old, &before) || is_leaf(new, &after);
    let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
    difference.removed.member = new.is_none();
    difference.changed.member =
        new.is_some() && (old.is_none() || whole || (before.is_empty() && after.is_empty()));
    for (step, part) in before.iter().chain(after.iter().filter(|(step, _)| !before.contains_key(*step))) {
        let inner = compare_parts(part.schema, before.get(step), after.get(step));
        difference.changed.put(step.clone(), inner.changed);
        difference.removed.put(step.clone(), inner.removed);
    }
    difference
}

/// Items that share a key are owned together, as one value.
fn compare_parts<'a>(schema: &Schema, old: Option<&Part<'a>>, new: Option<&Part<'a>>) -> Difference {
    let single = |part: Option<&Part<'a>>| part.filter(|part| part.repeats.is_empty()).map(|part| part.value);
    let mut difference = compare(schema, single(old), single(new));
    let repeated = |part: &&Part<'_>| !part.repeats.is_empty();
    match (old.filter(repeated), new.filter(repeated)) {
        (Some(old), Some(new)) if (old.value, &old.repeats) == (new.value, &new.repeats) => {}
        (_, Some(_)) => difference.changed.member = true,
        (Some(_), None) => difference.removed.member = true,
        (None, None) => {}
    }
    difference
}

/// `value` without the members of `unwanted`. A list or map that loses all it had becomes null.
pub(super) fn without(schema: &Schema, value: &Value, unwanted: &FieldSet) -> Value {
    let keep = |step: Option<String>, schema: &Schema, value: &Value| match step
        .and_then(|step| unwanted.child(&step))
    {
        Some(inner) if inner.member => None,
        Some(inner) => Some(without(schema, value, inner)),
        None => Some(value.clone()),
    };
    match value {
        Value::Object(map) => {
            let entry = |(name, value): (&String, &Value)| {
                Some((name.clone(), keep(Some(format!("f:{name}")), schema.entry(name), value)?))
            };
            let kept: Map<_, _> = map.iter().filter_map(entry).collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(list) => {
            let kept: Vec<_> =
                list.iter().filter_map(|v| keep(item_step(schema, v), schema.item(), v)).collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        other => other.clone(),
    }
}
