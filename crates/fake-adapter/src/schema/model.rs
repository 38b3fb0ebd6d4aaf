use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use serde_json::Value;

/// What a value may be, and how its parts are merged and owned.
#[derive(Clone, Default)]
pub(crate) struct Schema {
    pub(crate) shape: Shape,
    /// Whether an object is owned and replaced as a whole.
    pub(crate) atomic: bool,
    pub(crate) nullable: bool,
    pub(crate) limits: Limits,
    /// Whether it or any part of it has CEL rules.
    pub(crate) has_rules: bool,
}

#[derive(Clone, Default)]
pub(crate) enum Shape {
    #[default]
    Any,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
    Quantity,
    Time,
    Bytes,
    List(Arc<Schema>, ListStyle),
    /// Named fields, and the schema of any others.
    Object(BTreeMap<String, Field>, Option<Arc<Schema>>),
}

#[derive(Clone)]
pub(crate) enum ListStyle {
    Atomic,
    Set,
    Keyed(Vec<String>),
}

#[derive(Clone)]
pub(crate) struct Field {
    pub(crate) schema: Arc<Schema>,
    pub(crate) required: bool,
    pub(crate) default: Option<Value>,
}

/// The checks of a value, beside its type. A built-in kind has only `choices`.
#[derive(Clone, Default)]
pub(crate) struct Limits {
    pub(crate) choices: Vec<Value>,
    /// The bound, and whether it is exclusive.
    pub(crate) minimum: Option<(f64, bool)>,
    pub(crate) maximum: Option<(f64, bool)>,
    pub(crate) multiple_of: Option<f64>,
    /// Of characters, items or properties.
    pub(crate) min_size: Option<usize>,
    pub(crate) max_size: Option<usize>,
    pub(crate) pattern: Option<String>,
    pub(crate) format: Option<String>,
    /// The schemas under each of `allOf`, `anyOf`, `oneOf` and `not`.
    pub(crate) alternatives: Vec<(&'static str, Vec<Schema>)>,
    /// If it has CEL rules: its schema as JSON, without the rules of its parts.
    pub(crate) rules: Option<String>,
}

static ANY: LazyLock<Schema> = LazyLock::new(Schema::default);

impl Schema {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        match &self.shape {
            Shape::Object(fields, _) => fields.get(name),
            _ => None,
        }
    }

    /// The schema of the entry `name`, if an object of this schema may have one.
    pub(crate) fn known_entry(&self, name: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Object(fields, rest) => fields.get(name).map(|field| &*field.schema).or(rest.as_deref()),
            _ => Some(&ANY),
        }
    }

    pub(crate) fn entry(&self, name: &str) -> &Self {
        self.known_entry(name).unwrap_or(&ANY)
    }

    pub(crate) fn item(&self) -> &Self {
        match &self.shape {
            Shape::List(item, _) => item,
            _ => &ANY,
        }
    }

    /// Whether `value` is of this type, leaving its parts aside.
    pub(crate) fn admits(&self, value: &Value) -> bool {
        let integer = || value.as_f64().is_some_and(|number| number.fract() == 0.0);
        match self.shape {
            Shape::Any => true,
            Shape::String | Shape::Time | Shape::Bytes => value.is_string(),
            Shape::Integer => integer(),
            Shape::Number => value.is_number(),
            Shape::Boolean => value.is_boolean(),
            Shape::IntOrString => value.is_string() || integer(),
            Shape::Quantity => value.is_string() || value.is_number(),
            Shape::List(..) => value.is_array(),
            Shape::Object(..) => value.is_object(),
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self.shape {
            Shape::Any => "any",
            Shape::String | Shape::Time | Shape::Bytes => "string",
            Shape::Integer => "integer",
            Shape::Number => "number",
            Shape::Boolean => "boolean",
            Shape::IntOrString => "integer,string",
            Shape::Quantity => "quantity",
            Shape::List(..) => "array",
            Shape::Object(..) => "object",
        }
    }
}
