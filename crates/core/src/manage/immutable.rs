//! Telling a change to an immutable field from an ordinary validation error.

use serde_json::Value;

use crate::{
    object::quantity,
    port::{ApiError, Cause},
};

/// How the server words it for built-in kinds, and CRDs do by convention. They are narrow on purpose: a rule such as
/// "may not change by more than one" must never get an object recreated.
const PHRASES: [&str; 8] = [
    "immutable",
    "may not change once set",
    "may not be changed in an update",
    "cannot change roleref",
    "for fields other than",
    "node updates may not change",
    "pod updates may not",
    "existing toleration can not be modified",
];

/// The same, where it must be the whole complaint.
const SENTENCES: [&str; 2] = ["may not be updated", "failed rule: self == oldself"];

/// Where the server's name for a field is not the one in the object: its name, and the field's path.
const RENAMED: [(&str, &str); 7] = [
    ("volumeMode", "spec.volumeMode"),
    ("nodeAffinity", "spec.nodeAffinity"),
    ("spec.attachedRequired", "spec.attachRequired"),
    ("spec.clusterIPs[0]", "spec.clusterIP"),
    ("spec.podCIDRs", "spec.podCIDR"),
    ("involvedObject", "regarding"),
    ("message", "note"),
];

/// The fields of a PersistentVolume's spec that are not its source.
const BESIDE_THE_SOURCE: [&str; 9] = [
    "accessModes",
    "capacity",
    "claimRef",
    "mountOptions",
    "nodeAffinity",
    "persistentVolumeReclaimPolicy",
    "storageClassName",
    "volumeAttributesClassName",
    "volumeMode",
];

/// The immutable fields that `error` complains of; `None` if it has any other complaint.
pub(crate) fn fields(error: &ApiError, desired: &Value, live: &Value) -> Option<Vec<String>> {
    let mut fields = Vec::new();
    for cause in error.causes() {
        let complaint = complaint(cause)?;
        let lower = complaint.to_lowercase();
        // A Service keeps its `None` when desired leaves it out, and so can never get a type that needs an address.
        let stays_headless = complaint.starts_with("may not be set to 'None'")
            && desired["spec"]["clusterIP"] != "None"
            && desired["spec"]["clusterIPs"][0] != "None";
        let is_known = SENTENCES.contains(&&*lower)
            || complaint == format!("updates to {} are forbidden.", cause.field)
            || PHRASES.iter().any(|phrase| lower.contains(phrase));
        if !is_known && !stays_headless {
            return None;
        }
        for field in blamed(&cause.field, complaint, desired, live) {
            if !fields.contains(&field) {
                fields.push(field);
            }
        }
    }
    (!fields.is_empty()).then_some(fields)
}

/// The server's own words in a cause that may be about immutability. The rest of the message is the user's text,
/// which may hold any word: the rejected value before them, or a diff after them.
fn complaint(cause: &Cause) -> Option<&str> {
    if let Some(rest) = cause.message.strip_prefix("Forbidden: ") {
        return rest.lines().next();
    }
    let rest = cause.message.strip_prefix("Invalid value: ")?;
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let after_json =
        values.next().and_then(Result::ok).and_then(|_| rest[values.byte_offset()..].strip_prefix(": "));
    // Before Kubernetes 1.34, the value is in Go's syntax.
    let complaint = after_json.or_else(|| rest.rsplit("}: ").next()?.rsplit("\": ").next())?;
    // The faults that a CRD's schema finds quote the field's path and its pattern.
    (!complaint.contains(" in body ") && !complaint.starts_with('"')).then_some(complaint)
}

/// The paths, in the object, of what the server calls `field`.
fn blamed(field: &str, complaint: &str, desired: &Value, live: &Value) -> Vec<String> {
    let has =
        |object: &Value, path: &str| !path.split('.').fold(object, |value, name| &value[name]).is_null();
    let renamed =
        RENAMED.iter().find(|(name, path)| *name == field && (has(desired, path) || has(live, path)));
    let changed = match field {
        "spec" | "spec.persistentvolumesource" => changed_in_spec(complaint, desired, live),
        _ => Vec::new(),
    };
    if changed.is_empty() { vec![renamed.map_or(field, |(_, path)| path).into()] } else { changed }
}

/// For several kinds the server blames all of `spec`, and at best says which fields may change.
fn changed_in_spec(complaint: &str, desired: &Value, live: &Value) -> Vec<String> {
    let is_pod = complaint.starts_with("pod updates");
    let may_change = |name: &str| match name {
        _ if complaint.contains("persistentvolumesource") => BESIDE_THE_SOURCE.contains(&name),
        "resources" | "volumeAttributesClassName" if complaint.contains("for bound claims") => {
            live["status"]["phase"] == "Bound"
        }
        "volumeName" | "storageClassName" if complaint.contains("for bound claims") => {
            live["spec"][name].is_null()
        }
        _ => complaint.contains(&format!("'{name}'")) || complaint.contains(&format!("`spec.{name}`")),
    };
    let wanted = desired["spec"].as_object().into_iter().flatten();
    let changed =
        wanted.filter(|(name, value)| !may_change(name) && !holds(&live["spec"][name], value, is_pod));
    changed.map(|(name, _)| format!("spec.{name}")).collect()
}

/// Whether `live` may be what the server made of `desired`, by adding defaults and normalising quantities.
/// Admission also adds to the lists of a Pod, whose images may change.
fn holds(live: &Value, desired: &Value, is_pod: bool) -> bool {
    let nanos =
        |value: &Value| quantity::nanos(&value.as_str().map_or_else(|| value.to_string(), String::from));
    let holds_entry = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("image", _) if is_pod => true,
        ("requests" | "limits", Value::Object(amounts)) => {
            amounts.iter().all(|(resource, amount)| nanos(amount) == nanos(&live[name][resource]))
        }
        _ => holds(&live[name], value, is_pod),
    };
    match (live, desired) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => fields.iter().all(holds_entry),
        (Value::Array(live), Value::Array(desired)) => {
            (live.len() == desired.len() || (is_pod && live.len() > desired.len()))
                && live.iter().zip(desired).all(|(live, desired)| holds(live, desired, is_pod))
        }
        (Value::Null, _) => {
            [Value::from(""), 0.into(), false.into(), Value::Array(Vec::new())].contains(desired)
        }
        _ => live == desired,
    }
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
        assert_eq!(blamed(&[]), None);
    }

    #[test]
    fn the_users_own_text_is_not_taken_for_the_servers_words() {
        for message in [
            r#"Unsupported value: "immutable": supported values: "A""#,
            r#"Unsupported value: "A": supported values: "immutable""#,
            r#"Invalid value: ["immutable"]: must be empty"#,
            r#"Invalid value: "a\": field is immutable": must be a name"#,
            r#"Invalid value: "A": spec.mode in body should match '^(im)?mutable|immutable$'"#,
            r#"Invalid value: "": "spec.immutable" must validate at least one schema (anyOf)"#,
            "Forbidden: too large\n-  \"note\": \"field is immutable\"",
        ] {
            assert_eq!(blamed(&[("spec.mode", message)]), None, "{message}");
        }
    }

    #[test]
    fn a_rule_that_allows_some_changes_is_not_immutability() {
        for message in [
            r#"Invalid value: "integer": may not change by more than one"#,
            r#"Invalid value: "string": failed rule: self == oldSelf || oldSelf == ''"#,
            "Forbidden: may not be updated during a backup",
            "Forbidden: downgrades are forbidden.",
        ] {
            assert_eq!(blamed(&[("spec.mode", message)]), None, "{message}");
        }
    }

    #[test]
    fn the_words_of_older_servers_and_of_cel_rules_are_recognised() {
        for message in [
            r#"Invalid value: v1.LabelSelector{MatchLabels:map[string]string{"a":"b"}}: field is immutable"#,
            r#"Invalid value: 2: field is immutable"#,
            r#"Invalid value: "string": Immutable once set"#,
            r#"Invalid value: "string": failed rule: self == oldSelf"#,
        ] {
            assert_eq!(blamed(&[("spec.mode", message)]).unwrap(), ["spec.mode"], "{message}");
        }
    }
}
