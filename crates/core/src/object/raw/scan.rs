//! One pass over an object's JSON, which finds its entries and borrows their text.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::object::marks;

/// A string that is borrowed unless it has escapes.
#[derive(Default, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

pub(super) type Entries<'a> = Vec<(Text<'a>, &'a RawValue)>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Manager<'a> {
    #[serde(borrow)]
    manager: Text<'a>,
    operation: Text<'a>,
    subresource: Text<'a>,
    #[serde(rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

impl Manager<'_> {
    /// Its name and `fieldsV1`, if this is what a Kelson manager has applied to the main resource.
    pub(super) fn ours(&self) -> Option<(&str, &str)> {
        let is_ours = self.manager.0.starts_with(marks::MANAGER_PREFIX)
            && self.operation.0 == "Apply"
            && self.subresource.0.is_empty();
        self.fields.filter(|_| is_ours).map(|fields| (&*self.manager.0, fields.get()))
    }
}

#[derive(Default)]
pub(super) struct Metadata<'a> {
    /// All but `managedFields`.
    pub(super) entries: Entries<'a>,
    pub(super) managers: Vec<Manager<'a>>,
    /// The text of `managedFields`, if it is to be kept.
    pub(super) managed_fields: Option<&'a RawValue>,
}

/// An object that has been scanned as part of a larger text, such as a list, for
/// [`RawObject::from_scan`](super::RawObject::from_scan).
pub struct Scan<'a> {
    pub(super) metadata: Metadata<'a>,
    /// The top-level entries but `apiVersion`, `kind` and `metadata`.
    pub(super) rest: Entries<'a>,
}

opaque_debug!(Scan<'a>);

impl<'a> Scan<'a> {
    pub(super) fn of(json: &'a str, trim: bool) -> serde_json::Result<Self> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let scan = deserializer.deserialize_map(Top { trim })?;
        deserializer.end().map(|()| scan)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Scan<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Top { trim: true })
    }
}

struct Top {
    trim: bool,
}

impl<'de> Visitor<'de> for Top {
    type Value = Scan<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Scan<'de>, A::Error> {
        let mut scan = Scan { metadata: Metadata::default(), rest: Vec::new() };
        while let Some(key) = map.next_key::<Text>()? {
            match &*key.0 {
                "metadata" => scan.metadata = map.next_value_seed(Inner { trim: self.trim })?,
                "apiVersion" | "kind" => _ = map.next_value::<IgnoredAny>()?,
                _ => scan.rest.push((key, map.next_value()?)),
            }
        }
        Ok(scan)
    }
}

struct Inner {
    trim: bool,
}

impl<'de> DeserializeSeed<'de> for Inner {
    type Value = Metadata<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Metadata<'de>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Inner {
    type Value = Metadata<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Metadata<'de>, A::Error> {
        let mut metadata = Metadata { entries: Vec::with_capacity(10), ..Metadata::default() };
        while let Some(key) = map.next_key::<Text>()? {
            if key.0 != "managedFields" {
                metadata.entries.push((key, map.next_value()?));
                continue;
            }
            let managers: Option<_> = if self.trim {
                map.next_value()?
            } else {
                let text = *metadata.managed_fields.insert(map.next_value()?);
                serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?
            };
            metadata.managers = managers.unwrap_or_default();
        }
        Ok(metadata)
    }
}
