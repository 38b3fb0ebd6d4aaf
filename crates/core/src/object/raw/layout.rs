//! One buffer that holds an object's header and its JSON.

use serde::{Deserialize, de::Error as _};
use serde_json::value::RawValue;

use super::{
    applied::Applied,
    scan::{Manager, Metadata, Scan, Text},
};
use crate::object::Kind;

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
    pub(super) applied: Applied,
    /// Where each part but the last ends.
    ends: [u32; 5],
    /// Where the value of `metadata` is in `text`.
    metadata: (u32, u32),
    /// Zero if it has none.
    pub(super) generation: i64,
    pub(super) terminating: bool,
    /// Where `managedFields`, the last entry of `metadata`, starts in `text`. Zero if it has none.
    managed_fields: u32,
}

impl Layout {
    pub(super) fn new(kind: &Kind, Scan { metadata, rest }: Scan) -> serde_json::Result<Self> {
        let Metadata { entries, managers, managed_fields } = metadata;
        let field = |name: &str| entries.iter().find(|(key, _)| key.0 == name).map(|(_, value)| value.get());
        let references: Vec<Reference> = decode(field("ownerReferences"))?;
        let owner = match references.into_iter().find(|reference| reference.controller == Some(true)) {
            Some(reference) => reference.uid.0,
            None => match marked_owner(field("annotations")) {
                Some(uid) => uid.into(),
                None => decode::<OwnerLabel>(field("labels"))?.owner.0,
            },
        };
        let applied = Applied::new(&owner, managers.iter().filter_map(Manager::ours));

        let whole = entries.iter().chain(&rest).map(|(key, value)| key.0.len() + value.get().len() + 4);
        let mut text = String::with_capacity(
            whole.sum::<usize>() + managed_fields.map_or(0, |value| value.get().len()) + 400,
        );
        let mut ends = [0; 5];
        for (end, name) in ends.iter_mut().zip(["namespace", "name", "uid", "resourceVersion"]) {
            text.push_str(&decode::<Text>(field(name))?.0);
            *end = text.len() as u32;
        }
        text.push_str(&owner);
        ends[Part::Owner as usize] = text.len() as u32;

        text.push_str("{\"apiVersion\":");
        push_string(&mut text, kind.api_version())?;
        text.push_str(",\"kind\":");
        push_string(&mut text, kind.name())?;
        text.push_str(",\"metadata\":");
        let start = text.len() as u32;
        text.push('{');
        entries.iter().try_for_each(|(key, value)| push_entry(&mut text, &key.0, value))?;
        let managed_at = managed_fields.map_or(0, |_| text.len() as u32);
        managed_fields.iter().try_for_each(|value| push_entry(&mut text, "managedFields", value))?;
        text.push('}');
        let end = text.len() as u32;
        rest.iter().try_for_each(|(key, value)| push_entry(&mut text, &key.0, value))?;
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
            managed_fields: managed_at,
        })
    }

    /// A copy without `managedFields`; none if it has none.
    pub(super) fn trimmed(&self) -> Option<Self> {
        let cut = Some(self.managed_fields).filter(|at| *at != 0)?;
        Some(Self {
            kind: self.kind.clone(),
            text: [&self.text[..cut as usize], &self.text[self.metadata.1 as usize - 1..]].concat().into(),
            applied: self.applied.clone(),
            metadata: (self.metadata.0, cut + 1),
            managed_fields: 0,
            ..*self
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

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

fn decode<'a, T: Deserialize<'a> + Default>(json: Option<&'a str>) -> serde_json::Result<T> {
    json.map_or(Ok(None), serde_json::from_str).map(Option::unwrap_or_default)
}

/// The owner's UID in the mark, which outlasts a label that someone removes or changes.
fn marked_owner(annotations: Option<&str>) -> Option<String> {
    #[derive(Deserialize)]
    struct Annotations {
        #[serde(rename = "kelson.dev/mark")]
        mark: Option<String>,
    }
    #[derive(Deserialize)]
    struct Marked {
        uid: Option<String>,
    }
    let mark = serde_json::from_str::<Annotations>(annotations?).ok()?.mark?;
    serde_json::from_str::<Marked>(&mark).ok()?.uid
}

fn push_string(text: &mut String, string: &str) -> serde_json::Result<()> {
    if string.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        text.push_str(&serde_json::to_string(string)?);
    } else {
        text.extend(["\"", string, "\""]);
    }
    Ok(())
}

fn push_entry(text: &mut String, key: &str, value: &RawValue) -> serde_json::Result<()> {
    if !text.ends_with('{') {
        text.push(',');
    }
    push_string(text, key)?;
    text.extend([":", value.get()]);
    Ok(())
}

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
