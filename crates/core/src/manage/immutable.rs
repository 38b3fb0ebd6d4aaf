//! Telling a change to an immutable field from an ordinary validation error.

use serde_json::Value;

use crate::{object::json, port::ApiError};

/// How the server, and CRDs by convention, word it.
const PHRASES: [&str; 4] =
    ["immutable", "may not change once set", "cannot change roleRef", "for fields other than"];

/// The immutable fields that `error` complains of; `None` if it has any other complaint.
pub(super) fn fields(error: &ApiError, desired: &Value, live: &Value) -> Option<Vec<String>> {
    let mut fields = Vec::new();
    for cause in error.causes() {
        // The complaint follows the rejected value, which is the user's text and may hold any word.
        let complaint = cause.message.rsplit("}: ").next()?.rsplit("\": ").next()?;
        PHRASES.iter().find(|phrase| complaint.contains(**phrase))?;
        // For a StatefulSet or a claim the server blames all of `spec`, and names the fields that may change.
        let specs = desired["spec"].as_object().filter(|_| cause.field == "spec").into_iter().flatten();
        let changed = specs.filter(|(name, value)| {
            !json::contains(&live["spec"][name], value) && !complaint.contains(&format!("'{name}'"))
        });
        let before = fields.len();
        fields.extend(changed.map(|(name, _)| format!("spec.{name}")));
        if fields.len() == before {
            fields.push(cause.field.clone());
        }
    }
    (!fields.is_empty()).then_some(fields)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::port::Reason;

    fn blamed(causes: &[(&str, &str)]) -> Option<Vec<String>> {
        let error = ApiError::new(Reason::Invalid, "invalid");
        let error = causes.iter().fold(error, |error, (field, message)| error.with_cause(field, "", message));
        let spec = |value| json!({"spec": {"selector": value, "template": value, "serviceName": "same"}});
        fields(&error, &spec("new"), &spec("old"))
    }

    #[test]
    fn the_changed_field_is_found_when_the_server_blames_the_whole_spec() {
        let message = "Forbidden: updates to statefulset spec for fields other than 'replicas', 'template' are forbidden";
        assert_eq!(blamed(&[("spec", message)]).unwrap(), ["spec.selector"]);
    }

    #[test]
    fn any_ordinary_complaint_rules_out_recreation() {
        let immutable = ("spec.selector", r#"Invalid value: {"a":"b"}: field is immutable"#);
        assert_eq!(blamed(&[immutable]).unwrap(), ["spec.selector"]);
        assert_eq!(blamed(&[immutable, ("spec.replicas", "Invalid value: -1: must be positive")]), None);
        assert_eq!(
            blamed(&[("spec.type", r#"Unsupported value: "immutable": supported values: "A""#)]),
            None
        );
        assert_eq!(blamed(&[]), None);
    }
}
