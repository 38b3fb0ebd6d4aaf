//! Reading an object's conditions.

use std::fmt;

use kelson::{Key, Kind, Object};
use serde_json::Value;

use crate::{
    Cluster,
    cluster::accepted,
    json::{items, text},
};

/// One of an object's conditions. It prints as `False Waiting: 0 of 2 replicas updated`.
///
/// It equals a string that is its status, its status and reason, or all that it prints.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// Its type, such as `Ready`.
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// One word.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
}

impl Condition {
    pub(super) fn read(stored: &Value) -> Self {
        let [type_, status, reason, message] =
            ["type", "status", "reason", "message"].map(|field| text(&stored[field]).to_owned());
        Self { type_, status, reason, message }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.status)?;
        let parts = [(" ", &self.reason), (": ", &self.message)];
        parts.iter().filter(|(_, part)| !part.is_empty()).try_for_each(|(gap, part)| write!(f, "{gap}{part}"))
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl PartialEq<&str> for Condition {
    fn eq(&self, other: &&str) -> bool {
        [self.status.clone(), format!("{} {}", self.status, self.reason), self.to_string()]
            .iter()
            .any(|form| form == other)
    }
}

impl Cluster {
    /// An object's `Ready` condition: `assert_eq!(cluster.ready::<Site>("web"), "True")`.
    ///
    /// # Panics
    /// If the object or the condition is missing.
    #[track_caller]
    pub fn ready<T: Object>(&self, key: impl Into<Key>) -> Condition {
        self.condition::<T>(key, "Ready")
    }

    /// One of an object's conditions.
    ///
    /// # Panics
    /// If the object or the condition is missing.
    #[track_caller]
    pub fn condition<T: Object>(&self, key: impl Into<Key>, name: &str) -> Condition {
        let key = key.into();
        let all = self.conditions::<T>(&key);
        match all.iter().find(|condition| condition.type_ == name) {
            Some(condition) => condition.clone(),
            None if all.is_empty() => panic!(
                "{} {key} has no conditions. An operator stores them only if `Controller::conditions` says where, \
                 and only while time passes, as in `settle`",
                Kind::of::<T>().name()
            ),
            None => {
                let all: Vec<_> = all.iter().map(|condition| (&condition.type_, condition)).collect();
                panic!("{} {key} has no condition {name}; it has {all:?}", Kind::of::<T>().name())
            }
        }
    }

    /// Each of an object's conditions, in their stored order.
    ///
    /// # Panics
    /// If the object is missing.
    #[track_caller]
    pub fn conditions<T: Object>(&self, key: impl Into<Key>) -> Vec<Condition> {
        let object = accepted(self.objects(Kind::of::<T>()).get(key));
        items(&object["status"]["conditions"]).iter().map(Condition::read).collect()
    }
}
