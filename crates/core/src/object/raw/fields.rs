//! A parsed `fieldsV1`: the fields that one manager owns.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// Stands for the key of the controller reference, which alone differs from owner to owner.
pub(super) const OWNER: &str = "k:owner";

pub(super) fn owner_key(uid: &str) -> String {
    ["k:{\\\"uid\\\":\\\"", uid, "\\\"}"].concat()
}

/// What is owned at and below one place in an object.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Fields {
    /// Sorted by name.
    named: Vec<(String, Fields)>,
    items: Vec<Item>,
    values: Vec<Value>,
    has_members: bool,
}

/// An item of a keyed list.
#[derive(Debug, PartialEq)]
pub(crate) struct Item {
    /// None for the controller reference.
    key: Option<Map<String, Value>>,
    pub(crate) fields: Fields,
}

impl Item {
    pub(crate) fn key(&self, owner_uid: &str) -> Cow<'_, Map<String, Value>> {
        let of_owner = || Cow::Owned(Map::from_iter([("uid".into(), owner_uid.into())]));
        self.key.as_ref().map_or_else(of_owner, Cow::Borrowed)
    }
}

impl Fields {
    pub(crate) fn new(fields: Value) -> Self {
        let Value::Object(members) = fields else { return Self::default() };
        let mut this = Self { has_members: !members.is_empty(), ..Self::default() };
        for (member, below) in members {
            match member.split_once(':') {
                _ if member == OWNER => this.items.push(Item { key: None, fields: Self::new(below) }),
                Some(("f", name)) => this.named.push((name.into(), Self::new(below))),
                Some(("k", key)) => {
                    let item = |key| Item { key: Some(key), fields: Self::new(below) };
                    this.items.extend(serde_json::from_str(key).ok().map(item));
                }
                Some(("v", value)) => this.values.extend(serde_json::from_str::<Value>(value).ok()),
                _ => {}
            }
        }
        this.named.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        this
    }

    /// Whether the place is owned whole.
    pub(crate) fn is_leaf(&self) -> bool {
        !self.has_members
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Self> {
        self.named.binary_search_by(|(other, _)| other.as_str().cmp(name)).ok().map(|at| &self.named[at].1)
    }

    pub(crate) fn items(&self) -> &[Item] {
        &self.items
    }

    /// Whether this item of a set is owned.
    pub(crate) fn has_value(&self, value: &Value) -> bool {
        self.values.contains(value)
    }
}
