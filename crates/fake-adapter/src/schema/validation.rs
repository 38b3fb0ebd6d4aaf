//! Validation of custom objects against their CRD's schema.

use std::collections::BTreeSet;

use kelson::port::ApiError;
use serde_json::Value;

use super::{Limits, ListStyle, Schema, Shape, custom::is_resource, expressions, formats};
use crate::{
    fields::item_step,
    json::{entries, items},
    rules::{Causes, Part},
};

/// Checks a new object, or one that replaces `old`. An error means that a rule could not be evaluated.
pub(crate) fn check(schema: &Schema, object: Part<'_>, old: Option<&Value>) -> Result<(), ApiError> {
    check_part(schema, object, old);
    if !schema.has_rules {
        return Ok(());
    }
    let blocks_rules = |_: &str, reason: &str| {
        !matches!(reason, "FieldValueInvalid" | "FieldValueDuplicate" | "FieldValueForbidden")
    };
    if object.causes.any(blocks_rules) {
        object.showing(&Value::Null).invalid(
            "some validation rules were not checked because the object was invalid; correct the existing errors to \
            complete validation",
        );
        return Ok(());
    }
    check_rules(schema, object, old, false)
}

/// As on the server, a part that is the same in `old` is let through.
fn check_part(schema: &Schema, part: Part<'_>, old: Option<&Value>) {
    if old == Some(part.value) || (part.value.is_null() && schema.nullable) {
        return;
    }
    let choices = &schema.limits.choices;
    if !choices.is_empty() && !choices.contains(part.value) {
        let spelled = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), String::from);
        part.unsupported(&Vec::from_iter(choices.iter().map(spelled)));
    }
    if !schema.admits(part.value) {
        return mistyped(part.showing(&type_of(part.value).into()), schema.type_name());
    }
    check_alternatives(&schema.limits, part);
    match (&schema.shape, part.value) {
        (_, Value::Number(number)) => check_number(&schema.limits, part, number.as_f64().unwrap_or_default()),
        (_, Value::String(text)) => check_text(&schema.limits, part, text),
        (_, Value::Array(list)) => {
            check_size(&schema.limits, part, list.len(), "items");
            let mut seen = BTreeSet::new();
            for item in part.items("") {
                check_part(schema.item(), item, former_item(schema, item.value, old));
                if let Some(step) = item_step(schema, item.value).filter(|step| !seen.insert(step.clone())) {
                    item.showing(&serde_json::from_str(&step[2..]).unwrap_or_default()).duplicate();
                }
            }
        }
        (shape, Value::Object(map)) => {
            check_size(&schema.limits, part, map.len(), "properties");
            let Shape::Object(fields, _) = shape else { return };
            for (name, _) in fields.iter().filter(|(name, field)| field.required && !map.contains_key(*name))
            {
                part.called(name, &Value::Null).required("");
            }
            for (name, value) in map.iter().filter(|(name, _)| *name != "metadata" || !is_resource(schema)) {
                check_part(schema.entry(name), part.called(name, value), old.and_then(|old| old.get(name)));
            }
        }
        _ => {}
    }
}

/// Only the items of a list with keys have a former value.
fn former_item<'a>(list: &Schema, item: &Value, old: Option<&'a Value>) -> Option<&'a Value> {
    let old = old.filter(|_| matches!(list.shape, Shape::List(_, ListStyle::Keyed(_))))?;
    let step = item_step(list, item);
    items(old).iter().find(|former| item_step(list, former) == step)
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn mistyped(part: Part<'_>, wanted: &str) {
    part.mistyped(&format!("{} in body must be of type {wanted}: {}", part.path(), part.value));
}

fn should(part: Part<'_>, what: std::fmt::Arguments<'_>) {
    part.invalid(&format!("{} in body should {what}", part.path()));
}

fn check_number(limits: &Limits, part: Part<'_>, number: f64) {
    let or_equal = |exclusive| if exclusive { "" } else { "or equal to " };
    if let Some((least, exclusive)) = limits.minimum
        && (number < least || (exclusive && number == least))
    {
        should(part, format_args!("be greater than {}{least}", or_equal(exclusive)));
    }
    if let Some((most, exclusive)) = limits.maximum
        && (number > most || (exclusive && number == most))
    {
        should(part, format_args!("be less than {}{most}", or_equal(exclusive)));
    }
    if let Some(factor) = limits.multiple_of
        && (number / factor - (number / factor).round()).abs() > 1e-9
    {
        should(part, format_args!("be a multiple of {factor}"));
    }
}

fn check_text(limits: &Limits, part: Part<'_>, text: &str) {
    let length = text.chars().count();
    if let Some(most) = limits.max_size.filter(|most| length > *most) {
        part.too_long(most);
    } else if let Some(least) = limits.min_size.filter(|least| length < *least) {
        should(part, format_args!("be at least {least} chars long"));
    } else if let Some(pattern) = limits.pattern.as_ref().filter(|pattern| !formats::matches(pattern, text)) {
        should(part, format_args!("match '{pattern}'"));
    }
    if let Some(format) = limits.format.as_ref().filter(|format| !formats::has_format(format, text)) {
        mistyped(part, format);
    }
}

fn check_size(limits: &Limits, part: Part<'_>, size: usize, unit: &str) {
    if let Some(least) = limits.min_size.filter(|least| size < *least) {
        should(part.showing(&size.into()), format_args!("have at least {least} {unit}"));
    }
    if let Some(most) = limits.max_size.filter(|most| size > *most) {
        part.too_many(size, most);
    }
}

/// Checks `allOf`, `anyOf`, `oneOf` and `not`.
fn check_alternatives(limits: &Limits, part: Part<'_>) {
    for (keyword, schemas) in &limits.alternatives {
        let faults = |schema| {
            let causes = Causes::default();
            check_part(schema, part.reporting_to(&causes), None);
            causes
        };
        let failed = Vec::from_iter(schemas.iter().map(faults).filter(|causes| causes.count() > 0));
        let passed = schemas.len() - failed.len();
        let why = match (*keyword, passed) {
            ("allOf", 0) => "validate all the schemas (allOf). None validated".into(),
            ("allOf", _) if !failed.is_empty() => "validate all the schemas (allOf)".into(),
            ("anyOf", 0) => "validate at least one schema (anyOf)".into(),
            ("oneOf", 0) => "validate one and only one schema (oneOf). Found none valid".into(),
            ("oneOf", 2..) => {
                format!("validate one and only one schema (oneOf). Found {passed} valid alternatives")
            }
            ("not", 1) => "not validate the schema (not)".into(),
            _ => continue,
        };
        Part::root(&"".into(), part.causes).invalid(&format!("{:?} must {why}", part.path()));
        if *keyword == "allOf" {
            failed.into_iter().for_each(|causes| part.causes.extend(causes));
        } else if let Some(nearest) = failed.into_iter().min_by_key(Causes::count).filter(|_| passed == 0) {
            part.causes.extend(nearest);
        }
    }
}

/// Checks CEL rules. `unchanged` says that an enclosing part is the same as before.
fn check_rules(
    schema: &Schema,
    part: Part<'_>,
    old: Option<&Value>,
    unchanged: bool,
) -> Result<(), ApiError> {
    if !schema.has_rules || !part.is_set() {
        return Ok(());
    }
    let (old, unchanged) = (old.filter(|old| !old.is_null()), unchanged || old == Some(part.value));
    if let Some(rules) = &schema.limits.rules {
        expressions::check(rules, part, old, unchanged)?;
    }
    for item in part.items("") {
        check_rules(schema.item(), item, former_item(schema, item.value, old), unchanged)?;
    }
    for (name, value) in entries(part.value) {
        let entry = if schema.field(name).is_some() { part.called(name, value) } else { part.key("", name) };
        check_rules(schema.entry(name), entry, old.and_then(|old| old.get(name)), unchanged)?;
    }
    Ok(())
}
