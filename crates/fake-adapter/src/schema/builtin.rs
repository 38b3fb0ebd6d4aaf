//! What becomes of a built-in object on its way through the server's Go types.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kelson::object::quantity;
use serde_json::{Map, Value};

use super::{Field, Schema, Shape};

/// OpenAPI does not say which fields are pointers, and so keep a zero. Most strings are not; these are.
const KEPT_WHEN_EMPTY: &[&str] = &["storageClassName", "holderIdentity", "apiGroup", "ingressClassName"];

/// Most numbers and flags are pointers; these are not.
const DROPPED_WHEN_ZERO: &[&str] = &[
    "active",
    "availableReplicas",
    "count",
    "failed",
    "failureThreshold",
    "fullyLabeledReplicas",
    "generation",
    "healthCheckNodePort",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodePort",
    "numberAvailable",
    "numberUnavailable",
    "observedGeneration",
    "paused",
    "periodSeconds",
    "preserveUnknownFields",
    "publishNotReadyAddresses",
    "readOnly",
    "readyReplicas",
    "stdin",
    "stdinOnce",
    "succeeded",
    "successThreshold",
    "tty",
    "unavailableReplicas",
    "unschedulable",
    "updatedNumberScheduled",
    "updatedReplicas",
];

/// Drops unknown fields and zero values, adds the fields that are always written, and normalises quantities
/// and times. The error gives the path and the fault, and never the value.
pub(crate) fn decode(schema: &Schema, value: &mut Value) -> Result<(), String> {
    if value.is_null() {
        *value = zero(schema);
    }
    if !schema.admits(value) {
        return Err(format!(": expected {}", schema.type_name()));
    }
    match (&schema.shape, &mut *value) {
        (Shape::Quantity, given) => {
            let text = given.as_str().map_or_else(|| given.to_string(), String::from);
            *given = quantity::canonical(&text).ok_or(": not a quantity")?.into();
        }
        (Shape::Time, Value::String(text)) => {
            *text = format!("{:.0}", text.parse::<Timestamp>().map_err(|_| ": not an RFC 3339 time")?);
        }
        (Shape::Bytes, Value::String(text)) => {
            let bytes =
                STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| ": illegal base64 data")?;
            *text = STANDARD.encode(bytes);
        }
        (Shape::List(item, _), Value::Array(list)) => {
            for (index, value) in list.iter_mut().enumerate() {
                decode(item, value).map_err(|error| format!("[{index}]{error}"))?;
            }
        }
        (Shape::Object(fields, rest), Value::Object(map)) => {
            if rest.is_none() {
                let is_status = fields.contains_key("observedGeneration");
                map.retain(|name, value| {
                    fields.get(name).is_some_and(|f| !is_omitted(name, f, value, is_status))
                });
            }
            for (name, field) in fields {
                if let Some(default) = field.default.as_ref().filter(|_| !map.contains_key(name)) {
                    map.insert(name.clone(), default.clone());
                }
            }
            for (name, value) in map {
                decode(schema.entry(name), value).map_err(|error| format!(".{name}{error}"))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn is_omitted(name: &str, field: &Field, value: &Value, in_status: bool) -> bool {
    let dropped =
        || DROPPED_WHEN_ZERO.contains(&name) || (in_status && name.to_lowercase().ends_with("replicas"));
    match (value, &field.schema.shape) {
        (Value::Null, _) => true,
        _ if field.required => false,
        (Value::String(text), Shape::String) => text.is_empty() && !KEPT_WHEN_EMPTY.contains(&name),
        (Value::String(text), Shape::Bytes) => text.is_empty(),
        (Value::Bool(false), Shape::Boolean) => dropped(),
        (Value::Number(number), Shape::Integer) => number.as_i64() == Some(0) && dropped(),
        (Value::Array(list), Shape::List(..)) => list.is_empty(),
        (Value::Object(map), Shape::Object(_, Some(_))) => map.is_empty(),
        _ => false,
    }
}

fn zero(schema: &Schema) -> Value {
    match schema.shape {
        Shape::Object(..) => Map::new().into(),
        Shape::List(..) => Value::Array(Vec::new()),
        Shape::Integer | Shape::Number | Shape::IntOrString | Shape::Quantity => 0.into(),
        Shape::Boolean => false.into(),
        Shape::String | Shape::Bytes | Shape::Time => "".into(),
        Shape::Any => Value::Null,
    }
}

/// The object that has nothing set. A create owns whatever differs from it.
pub(crate) fn blank(schema: &Schema) -> Value {
    let Shape::Object(fields, _) = &schema.shape else { return zero(schema) };
    let entry = |(name, field): (&String, &Field)| match &field.default {
        Some(default) if default.is_object() => Some((name.clone(), blank(&field.schema))),
        Some(_) => Some((name.clone(), zero(&field.schema))),
        None => field.required.then(|| (name.clone(), Value::Null)),
    };
    Value::Object(fields.iter().filter_map(entry).collect())
}
