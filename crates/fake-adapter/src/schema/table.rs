//! Reads `builtin.txt`, which has a line for each type and then one for each kind:
//!
//! ```text
//! struct|atomic NAME FIELD[!]:TYPE[=DEFAULT]...
//! kind API_VERSION KIND PLURAL NAME [status] [scale] [namespaced] [unstored]
//! ```
//!
//! `!` marks a required field. A TYPE is a scalar, an earlier NAME, `(A|B)` (an enum), `{}TYPE` (a map),
//! `^TYPE` (made atomic), `[]TYPE` (an atomic list), `[*]TYPE` (a set) or `[KEY,KEY]TYPE` (a list merged by those keys).

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use kelson::object::Kind;

use super::{Field, Limits, ListStyle, Schema, Shape};

pub(crate) struct Row {
    pub(crate) kind: Kind,
    pub(crate) plural: &'static str,
    pub(crate) schema: Arc<Schema>,
    pub(crate) traits: Vec<&'static str>,
}

#[derive(Default)]
struct Table {
    types: HashMap<&'static str, Arc<Schema>>,
    rows: Vec<Row>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| Table::parse(include_str!("builtin.txt")));

pub(crate) fn rows() -> &'static [Row] {
    &TABLE.rows
}

/// The schema of every object's `metadata`.
pub(crate) fn metadata() -> Arc<Schema> {
    TABLE.resolve("meta.v1.ObjectMeta")
}

impl Table {
    fn parse(text: &'static str) -> Self {
        let mut table = Self::default();
        let scalars = [
            ("any", Shape::Any),
            ("string", Shape::String),
            ("integer", Shape::Integer),
            ("number", Shape::Number),
            ("boolean", Shape::Boolean),
            ("int-or-string", Shape::IntOrString),
            ("quantity", Shape::Quantity),
            ("time", Shape::Time),
            ("bytes", Shape::Bytes),
        ];
        table.types.extend(scalars.map(|(name, shape)| (name, Arc::new(Schema::new(shape)))));
        for line in text.lines() {
            match &line.split(' ').collect::<Vec<_>>()[..] {
                ["kind", api_version, kind, plural, name, traits @ ..] => {
                    let (kind, schema) = (Kind::new(api_version, kind), table.resolve(name));
                    table.rows.push(Row { kind, plural, schema, traits: traits.to_vec() });
                }
                [style @ ("struct" | "atomic"), name, fields @ ..] => {
                    let shape = Shape::Object(fields.iter().filter_map(|f| table.field(f)).collect(), None);
                    table
                        .types
                        .insert(name, Arc::new(Schema { atomic: *style == "atomic", ..Schema::new(shape) }));
                }
                _ => {}
            }
        }
        table
    }

    fn field(&self, word: &str) -> Option<(String, Field)> {
        let (name, rest) = word.split_once(':')?;
        let (expression, default) = rest.split_once('=').map_or((rest, None), |(e, d)| (e, Some(d)));
        let default = default.and_then(|json| serde_json::from_str(json).ok());
        let field = Field { schema: self.resolve(expression), required: name.ends_with('!'), default };
        Some((name.trim_end_matches('!').into(), field))
    }

    fn resolve(&self, expression: &str) -> Arc<Schema> {
        if let Some(inner) = expression.strip_prefix('^') {
            Arc::new(Schema { atomic: true, ..Schema::clone(&self.resolve(inner)) })
        } else if let Some(choices) = expression.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            let limits =
                Limits { choices: choices.split('|').map(Into::into).collect(), ..Limits::default() };
            Arc::new(Schema { limits, ..Schema::new(Shape::String) })
        } else if let Some(values) = expression.strip_prefix("{}") {
            Arc::new(Schema::new(Shape::Object([].into(), Some(self.resolve(values)))))
        } else if let Some((keys, item)) = expression.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            let style = match keys {
                "" => ListStyle::Atomic,
                "*" => ListStyle::Set,
                keys => ListStyle::Keyed(keys.split(',').map(String::from).collect()),
            };
            Arc::new(Schema::new(Shape::List(self.resolve(item), style)))
        } else {
            self.types.get(expression).cloned().unwrap_or_default()
        }
    }
}
