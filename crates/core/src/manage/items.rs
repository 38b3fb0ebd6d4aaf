//! The items of keyed lists.

use serde_json::{Map, Value};

pub(super) fn has_key(item: &Value, key: &Map<String, Value>) -> bool {
    key.iter().all(|(field, value)| item[field] == *value)
}

/// The key that a member of `fieldsV1` names, if it is an item of a keyed list.
pub(super) fn key_of(member: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(member.strip_prefix("k:")?).ok()
}
