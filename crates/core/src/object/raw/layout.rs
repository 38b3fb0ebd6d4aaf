//! One buffer that holds an object's header and its JSON.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error as _, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::applied::Applied;
use crate::object::{Kind, marks};

/// The parts of the buffer, in order.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Namespace,
    Name,
    Uid,
    Version,
    Owner,
    Json,
}

pub(super) struct Layout {
    pub(super) kind: Kind,
    text: Box<str>,
    applied: Applied,
    /// Where each part but the last ends.
    ends: [u32; 5],
    /// Where the value of `metadata` is in `text`.
    metadata: (u32, u32),
    /// Zero if it has none.
    pub(super) generation: i64,
    pub(super) terminating: bool,
    pub(super) has_managed_fields: bool,
}

impl Layout {
    pub(super) fn parse(kind: &Kind, json: &str, trim: bool) -> serde_json::Result<Self> {
        let Top { metadata, rest } = serde_json::from_str(json)?;
        let field = |name: &str| metadata.iter().find(|(key, _)| key.0 == name).map(|(_, value)| value.get());
        let string = |name: &str| decode::<Text>(field(name)).map(|text| text.0);

        let mut text = String::with_capacity(json.len() + 256);
        let mut ends = [0; 5];
        for (end, name) in ends.iter_mut().zip(["namespace", "name", "uid", "resourceVersion"]) {
            text.push_str(&string(name)?);
            *end = text.len() as u32;
        }
        let references: Vec<Reference> = decode(field("ownerReferences"))?;
        match references.iter().find(|reference| reference.controller == Some(true)) {
            Some(reference) => text.push_str(&reference.uid.0),
            None => text.push_str(&decode::<OwnerLabel>(field("labels"))?.owner.0),
        }
        ends[Part::Owner as usize] = text.len() as u32;
        let managers: Vec<ManagedFields> = decode(field("managedFields"))?;
        let ours = managers.iter().filter(|entry| {
            entry.manager.0.starts_with(marks::MANAGER_PREFIX)
                && entry.operation.0 == "Apply"
                && entry.subresource.0.is_empty()
        });
        let owner = &text[ends[Part::Version as usize] as usize..];
        let applied =
            Applied::new(owner, ours.filter_map(|entry| Some((&*entry.manager.0, entry.fields?.get()))));

        text.push_str("{\"apiVersion\":");
        push_string(&mut text, kind.api_version())?;
        text.push_str(",\"kind\":");
        push_string(&mut text, kind.name())?;
        text.push_str(",\"metadata\":");
        let start = text.len() as u32;
        text.push('{');
        for (key, value) in metadata.iter().filter(|(key, _)| !trim || key.0 != "managedFields") {
            push_entry(&mut text, key, value)?;
        }
        text.push('}');
        let end = text.len() as u32;
        for (key, value) in &rest {
            push_entry(&mut text, key, value)?;
        }
        text.push('}');
        if u32::try_from(text.len()).is_err() {
            return Err(serde_json::Error::custom("it is larger than 4 GiB"));
        }
        Ok(Self {
            kind: kind.clone(),
            // A copy, where shrinking in place would leave a hole beside every stored object.
            text: text.as_str().into(),
            applied,
            ends,
            metadata: (start, end),
            generation: decode(field("generation"))?,
            terminating: field("deletionTimestamp").is_some_and(|value| value != "null"),
            has_managed_fields: !trim && field("managedFields").is_some(),
        })
    }

    pub(super) fn part(&self, part: Part) -> &str {
        let index = part as usize;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] as usize);
        &self.text[start..self.ends.get(index).map_or(self.text.len(), |end| *end as usize)]
    }

    pub(super) fn filled(&self, part: Part) -> Option<&str> {
        Some(self.part(part)).filter(|text| !text.is_empty())
    }

    pub(super) fn metadata(&self) -> &str {
        &self.text[self.metadata.0 as usize..self.metadata.1 as usize]
    }

    pub(super) fn applied_fields(&self, manager: &str) -> Option<String> {
        self.applied.fields(self.part(Part::Owner), manager)
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

fn decode<'a, T: Deserialize<'a> + Default>(json: Option<&'a str>) -> serde_json::Result<T> {
    json.map_or(Ok(None), serde_json::from_str).map(Option::unwrap_or_default)
}

fn push_string(text: &mut String, string: &str) -> serde_json::Result<()> {
    if string.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        text.push_str(&serde_json::to_string(string)?);
    } else {
        text.extend(["\"", string, "\""]);
    }
    Ok(())
}

fn push_entry(text: &mut String, key: &Text, value: &RawValue) -> serde_json::Result<()> {
    if !text.ends_with('{') {
        text.push(',');
    }
    push_string(text, &key.0)?;
    text.extend([":", value.get()]);
    Ok(())
}

/// A string that is borrowed unless it has escapes.
#[derive(Default, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference<'a> {
    #[serde(borrow)]
    uid: Text<'a>,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
struct OwnerLabel<'a> {
    #[serde(borrow, default, rename = "kelson.dev/owner")]
    owner: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ManagedFields<'a> {
    #[serde(borrow)]
    manager: Text<'a>,
    operation: Text<'a>,
    subresource: Text<'a>,
    #[serde(rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
}

type Entries<'a> = Vec<(Text<'a>, &'a RawValue)>;

/// The entries of `metadata`, and the other top-level entries but `apiVersion` and `kind`.
struct Top<'a> {
    metadata: Entries<'a>,
    rest: Entries<'a>,
}

impl<'de> Deserialize<'de> for Top<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Split { top_level: true })
    }
}

struct Split {
    top_level: bool,
}

impl<'de> serde::de::DeserializeSeed<'de> for Split {
    type Value = Top<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Top<'de>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Split {
    type Value = Top<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Top<'de>, A::Error> {
        let mut top = Top { metadata: Vec::new(), rest: Vec::with_capacity(12) };
        while let Some(key) = map.next_key::<Text>()? {
            match &*key.0 {
                "metadata" if self.top_level => {
                    top.metadata = map.next_value_seed(Split { top_level: false })?.rest;
                }
                "apiVersion" | "kind" if self.top_level => _ = map.next_value::<&RawValue>()?,
                _ => top.rest.push((key, map.next_value()?)),
            }
        }
        Ok(top)
    }
}
