//! Reads the `openAPIV3Schema` of a CRD.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{Field, Limits, ListStyle, Schema, Shape, table};
use crate::json::{entries, items, take, text};

const RULES: &str = "x-kubernetes-validations";

/// The schema of a whole custom object.
pub(crate) fn root(source: &Value) -> Schema {
    read(source, true)
}

fn read(source: &Value, is_resource: bool) -> Schema {
    let open = source["x-kubernetes-preserve-unknown-fields"] == true;
    // A schema under `oneOf` and its kin has no type, and says which fields the value must have.
    let implied =
        if source["properties"].is_object() || source["required"].is_array() { "object" } else { "" };
    let shape = match source["type"].as_str().unwrap_or(implied) {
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
    let limits = limits(source);
    let has_rules = limits.rules.is_some()
        || match &shape {
            Shape::List(item, _) => item.has_rules,
            Shape::Object(fields, rest) => {
                fields.values().map(|field| &field.schema).chain(rest).any(|part| part.has_rules)
            }
            _ => false,
        };
    let (atomic, nullable) = (source["x-kubernetes-map-type"] == "atomic", source["nullable"] == true);
    Schema { shape, atomic, nullable, limits, has_rules }
}

fn limits(source: &Value) -> Limits {
    let size = |names: [&str; 3]| names.iter().find_map(|name| usize::try_from(source[name].as_u64()?).ok());
    let bound = |name: &str, exclusive: &str| Some((source[name].as_f64()?, source[exclusive] == true));
    let alternatives = |keyword: &'static str| {
        let schemas = match source.get(keyword)? {
            Value::Array(schemas) => schemas.iter().map(|schema| read(schema, false)).collect(),
            schema => vec![read(schema, false)],
        };
        Some((keyword, schemas))
    };
    let rules = || {
        let mut own = source.clone();
        drop_inner_rules(&mut own);
        own.to_string()
    };
    Limits {
        choices: items(&source["enum"]).to_vec(),
        minimum: bound("minimum", "exclusiveMinimum"),
        maximum: bound("maximum", "exclusiveMaximum"),
        multiple_of: source["multipleOf"].as_f64(),
        min_size: size(["minLength", "minItems", "minProperties"]),
        max_size: size(["maxLength", "maxItems", "maxProperties"]),
        pattern: source["pattern"].as_str().map(String::from),
        format: source["format"].as_str().map(String::from),
        alternatives: ["allOf", "anyOf", "oneOf", "not"].into_iter().filter_map(alternatives).collect(),
        rules: (!items(&source[RULES]).is_empty()).then(rules),
    }
}

fn drop_inner_rules(schema: &mut Value) {
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        let parts = match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().collect(),
            ("items" | "additionalProperties", part) => vec![part],
            _ => Vec::new(),
        };
        for part in parts {
            take(part, RULES);
            drop_inner_rules(part);
        }
    }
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
    for name in items(&source["required"]).iter().filter(|_| source["type"].is_null()) {
        fields.entry(text(name).into()).or_insert(Field {
            schema: Arc::default(),
            required: true,
            default: None,
        });
    }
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
