//! Pure operations on JSON values.

use serde_json::{Map, Value};

/// The JSON merge patch that turns `from` into `to`; none if they are the same. A null counts as missing.
pub(crate) fn merge_diff(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let gone = from.iter().filter(|(key, value)| !value.is_null() && !to.contains_key(*key));
    let changed = to.iter().filter_map(|(key, value)| {
        Some((key.clone(), merge_diff(from.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = gone.map(|(key, _)| (key.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Whether two changes to a map, each given as the map before and after, touch the same entry.
pub(crate) fn overlaps(ours: [&Value; 2], theirs: [&Value; 2]) -> bool {
    let mut keys = ours.iter().filter_map(|map| map.as_object()).flat_map(Map::keys);
    keys.any(|key| ours[0][key] != ours[1][key] && theirs[0][key] != theirs[1][key])
}

/// Removes the null entries of every map. A Rust `None` means no opinion, not an order to clear the field.
pub(crate) fn strip_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => map.retain(|_, value| {
            strip_nulls(value);
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(strip_nulls),
        _ => {}
    }
}

/// Whether `whole` has every value of `part`. Lists must have the same length.
pub(crate) fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (_, Value::Object(part)) => part.iter().all(|(key, part)| contains(&whole[key], part)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| contains(whole, part))
        }
        _ => whole == part,
    }
}

/// The map at `path`, which is made if it is missing or is something else.
pub(crate) fn map_at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Map<String, Value> {
    match (value, path) {
        (Value::Object(map), []) => map,
        (Value::Object(map), [key, rest @ ..]) => map_at(map.entry(*key).or_insert(Value::Null), rest),
        (other, _) => {
            *other = Value::Object(Map::new());
            map_at(other, path)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_diff_holds_only_the_changes() {
        let from = json!({"same": 1, "gone": 2, "null": null, "map": {"a": 1, "b": [1]}});
        let to = json!({"same": 1, "new": {"x": 1}, "none": null, "map": {"a": 1, "b": [1, 2]}});
        assert_eq!(
            merge_diff(&from, &to),
            Some(json!({"gone": null, "new": {"x": 1}, "map": {"b": [1, 2]}}))
        );
        assert_eq!(merge_diff(&to, &to), None);
    }
}
