//! Which changes to an owner's status are worth a write, and when.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::Value;

/// The least time between two writes that change only the messages of conditions, such as "3 of 10 replicas".
const BETWEEN_MESSAGES: Duration = Duration::from_secs(30);

/// Whether two lists of conditions say the same in different words.
pub(super) fn differ_in_messages_alone(earlier: &[Condition], now: &[Condition]) -> bool {
    let is_alike = |(old, new): (&Condition, &Condition)| {
        *old == Condition { message: old.message.clone(), ..new.clone() }
    };
    earlier != now && earlier.len() == now.len() && earlier.iter().zip(now).all(is_alike)
}

/// How long new messages must wait, if the last were `written` at that time.
pub(super) fn wait_for_messages(written: Option<Duration>, now: Duration) -> Option<Duration> {
    (written? + BETWEEN_MESSAGES).checked_sub(now).filter(|left| !left.is_zero())
}

/// Whether `after` has a value in a field where `before` has none. That is how a step stores an id, which must not be
/// lost, where a field that merely changes can be worked out again.
pub(super) fn gains_a_field(before: &Value, after: &Value) -> bool {
    let is_blank =
        |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    match after {
        Value::Object(fields) => fields.iter().any(|(name, value)| gains_a_field(&before[name], value)),
        value => is_blank(before) && !is_blank(value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_value_where_there_was_none_is_a_gain() {
        let before = json!({"kinds": ["a"], "vendor": {"region": "north", "id": ""}});
        for (after, is_gain) in [
            (json!({"kinds": [], "conditions": [], "more": {}}), false),
            (json!({"vendor": {"region": "south"}}), false),
            (json!({"vendor": {"id": "7"}}), true),
            (json!({"more": {"count": 0}}), true),
        ] {
            assert_eq!(gains_a_field(&before, &after), is_gain, "{after}");
        }
    }
}
