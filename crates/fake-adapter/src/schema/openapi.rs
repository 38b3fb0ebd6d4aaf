//! Reads the `openAPIV3Schema` of a CRD.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{Field, Limits, ListStyle, Schema, Shape, table};
use crate::json::{entries, items, text};

/// The schema of a whole custom object.
pub(crate) fn root(source: &Value) -> Schema {
    read(source, true)
}

fn read(source: &Value, is_resource: bool) -> Schema {
    let open = source["x-kubernetes-preserve-unknown-fields"] == true;
    let shape = match text(&source["type"]) {
        _ if source["x-kubernetes-int-or-string"] == true => Shape::IntOrString,
        "string" => Shape::String,
        "integer" => Shape::Integer,
        "number" => Shape::Number,
        "boolean" => Shape::Boolean,
        "array" => Shape::List(nested(&source["items"]), list_style(source)),
        "object" => {
            let rest = match &source["additionalProperties"] {
                values @ Value::Object(_) => Some(nested(values)),
                other => (open || *other == true).then(Arc::default),
            };
            Shape::Object(fields(source, is_resource), rest)
        }
        _ => Shape::Any,
    };
    let size = |names: [&str; 3]| names.iter().find_map(|name| source[name].as_u64());
    let limits = Limits {
        choices: items(&source["enum"]).to_vec(),
        minimum: source["minimum"].as_f64(),
        maximum: source["maximum"].as_f64(),
        min_size: size(["minLength", "minItems", "minProperties"]),
        max_size: size(["maxLength", "maxItems", "maxProperties"]),
    };
    let (atomic, nullable) = (source["x-kubernetes-map-type"] == "atomic", source["nullable"] == true);
    Schema { shape, atomic, nullable, limits }
}

fn nested(source: &Value) -> Arc<Schema> {
    Arc::new(read(source, source["x-kubernetes-embedded-resource"] == true))
}

fn fields(source: &Value, is_resource: bool) -> BTreeMap<String, Field> {
    let field = |(name, property): (&String, &Value)| {
        let required = items(&source["required"]).iter().any(|required| required == name);
        let default = property.get("default").filter(|default| !default.is_null()).cloned();
        (name.clone(), Field { schema: nested(property), required, default })
    };
    let mut fields: BTreeMap<_, _> = entries(&source["properties"]).map(field).collect();
    if is_resource {
        let string = Arc::new(Schema::new(Shape::String));
        for (name, schema) in
            [("apiVersion", string.clone()), ("kind", string), ("metadata", table::metadata())]
        {
            fields.insert(name.into(), Field { schema, required: false, default: None });
        }
    }
    fields
}

fn list_style(source: &Value) -> ListStyle {
    match text(&source["x-kubernetes-list-type"]) {
        "set" => ListStyle::Set,
        "map" => ListStyle::Keyed(
            items(&source["x-kubernetes-list-map-keys"]).iter().map(|k| text(k).into()).collect(),
        ),
        _ => ListStyle::Atomic,
    }
}
