//! Reads JSON values that follow one another, within the limits, and refuses repeated keys.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{
    Document,
    error::{Fault, repeated},
    limits::{Usage, check_depth},
    memory,
    scalar::from_float,
};

/// The text of each top-level value, with the line on which it starts. It fails unless all of `text` is JSON.
pub(super) fn split(text: &str) -> Result<impl Iterator<Item = (usize, &str)>, Fault> {
    let values = || serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if let Some((index, error)) = values().enumerate().find_map(|(index, value)| Some((index, value.err()?)))
    {
        return Err(fault(index + 1, 1, &error));
    }
    let (mut values, mut line) = (values(), 1);
    Ok(std::iter::from_fn(move || {
        let start = values.byte_offset();
        values.next()?.ok()?;
        let padded = text.get(start..values.byte_offset())?;
        let piece = padded.trim_start();
        line += padded.matches('\n').count();
        Some((line - piece.matches('\n').count(), piece))
    }))
}

pub(super) fn read<'a>(
    pieces: impl Iterator<Item = (usize, &'a str)>,
    usage: &mut Usage,
) -> Result<Vec<Document>, Fault> {
    let mut documents = Vec::new();
    for (number, (line, piece)) in (1..).zip(pieces) {
        let value = Limited { usage, depth: 0 }.deserialize(&mut serde_json::Deserializer::from_str(piece));
        let value = value.map_err(|error| fault(number, line, &error))?;
        documents.extend((!value.is_null()).then_some(Document { number, line, value }));
    }
    Ok(documents)
}

fn fault(document: usize, first_line: usize, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let cause = if error.is_data() {
        cause.into()
    } else {
        format!("not valid JSON: {cause} in column {}", error.column())
    };
    Fault { document, line: first_line + error.line().saturating_sub(1), cause }
}

/// A value inside `depth` collections.
struct Limited<'a> {
    usage: &'a mut Usage,
    depth: usize,
}

impl Limited<'_> {
    fn inner(&mut self) -> Limited<'_> {
        Limited { usage: self.usage, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Limited<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.usage.count_value().map_err(Error::custom)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Limited<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(from_float(value))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        self.usage.count_memory(memory::of_text(value)).map_err(E::custom)?;
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Value, A::Error> {
        check_depth(self.depth + 1).map_err(Error::custom)?;
        let items = std::iter::from_fn(|| access.next_element_seed(self.inner()).transpose());
        let mut items = items.collect::<Result<Vec<_>, _>>()?;
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Value, A::Error> {
        check_depth(self.depth + 1).map_err(Error::custom)?;
        let mut map = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            self.usage.count_value().map_err(Error::custom)?;
            self.usage.count_memory(memory::of_text(&key)).map_err(Error::custom)?;
            if map.contains_key(&key) {
                return Err(Error::custom(repeated(&key)));
            }
            map.insert(key, access.next_value_seed(self.inner())?);
        }
        self.usage.count_memory(memory::of_map(map.len())).map_err(Error::custom)?;
        Ok(map.into())
    }
}
