//! What a new CRD would break in an installed one: stored objects, and the clients that write them.

use serde_json::Value;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];

/// One line for each break, which names the version and the field.
pub(super) fn breaks(installed: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (what, field) in [("scope", "/spec/scope"), ("kind", "/spec/names/kind")] {
        if let Some((old, new)) =
            installed.pointer(field).zip(new.pointer(field)).filter(|(old, new)| old != new)
        {
            found.push(format!("the {what} changes from {old} to {new}"));
        }
    }
    let (versions, stored) = (list(&new["spec"]["versions"]), list(&installed["status"]["storedVersions"]));
    let storage = versions.iter().find(|version| version["storage"] == true);
    for old in list(&installed["spec"]["versions"]) {
        let (name, is_stored, was_served) =
            (text(&old["name"]), stored.contains(&old["name"]), old["served"] == true);
        let Some(same) = versions.iter().find(|version| version["name"] == old["name"]) else {
            if is_stored {
                found.push(format!(
                    "{name} is dropped, but is in status.storedVersions: objects may be stored in it"
                ));
            } else if was_served {
                found.push(format!("{name} is dropped, but is still served"));
            }
            continue;
        };
        if old["subresources"]["status"].is_object() && !same["subresources"]["status"].is_object() {
            found.push(format!("{name}: the status subresource is removed"));
        }
        let mut compare_with = |label: &str, version: &Value| {
            let mut report = |field: &str, what: &str| {
                let field = field.strip_prefix('.').unwrap_or("the object");
                found.push(format!("{label}: {field} {what}"));
            };
            compare(
                "",
                &old["schema"]["openAPIV3Schema"],
                &version["schema"]["openAPIV3Schema"],
                &mut report,
            );
        };
        compare_with(name, same);
        // Without a webhook, an object changes version by being pruned to the other's schema.
        let is_converted = new["spec"]["conversion"]["strategy"] == "Webhook";
        let moves_to =
            |storage: &&Value| old["storage"] == true && storage["name"] != old["name"] && !is_converted;
        if let Some(storage) = storage.filter(moves_to) {
            compare_with(
                &format!("{name}, stored as {} without conversion", text(&storage["name"])),
                storage,
            );
        }
    }
    found
}

fn compare(field: &str, old: &Value, new: &Value, report: &mut dyn FnMut(&str, &str)) {
    let (was, is) = (type_of(old), type_of(new));
    let widens = matches!(
        (was, is),
        (_, "anything") | ("integer", "number") | ("integer" | "string", "int-or-string")
    );
    if was != is && !widens {
        return report(field, &format!("changes type from {was} to {is}"));
    }
    compare_values(field, old, new, report);
    if old[KEEPS_UNKNOWN] == true && new[KEEPS_UNKNOWN] != true {
        report(field, "no longer keeps unknown fields");
    }
    for name in list(&new["required"]).iter().filter(|name| !list(&old["required"]).contains(name)).map(text)
    {
        // The server fills a default in whenever it reads or writes an object.
        if new["properties"][name]["default"].is_null() {
            report(&format!("{field}.{name}"), "is newly required, and has no default");
        }
    }
    let named = old["properties"].as_object().into_iter().flatten().map(|(name, old)| {
        let new = new["properties"].get(name).unwrap_or(&new["additionalProperties"]);
        (format!("{field}.{name}"), old, new)
    });
    let unnamed = [(".*", "additionalProperties"), ("[]", "items")];
    let unnamed = unnamed.map(|(step, part)| (format!("{field}{step}"), &old[part], &new[part]));
    for (field, old_part, new_part) in named.chain(unnamed).filter(|(_, old, _)| is_schema(old)) {
        if new_part.is_object() {
            compare(&field, old_part, new_part, report);
        } else if !is_schema(new_part) && new[KEEPS_UNKNOWN] != true {
            report(&field, "is removed");
        }
    }
}

/// Finds values of one field that were allowed, and no longer are.
fn compare_values(field: &str, old: &Value, new: &Value, report: &mut dyn FnMut(&str, &str)) {
    match (old["enum"].as_array(), new["enum"].as_array()) {
        (Some(old), Some(new)) => {
            let lost = old.iter().filter(|value| !new.contains(value) && !value.is_null());
            lost.for_each(|value| report(field, &format!("no longer allows {value}")));
        }
        (None, Some(_)) => report(field, &format!("is newly limited to {}", new["enum"])),
        _ => {}
    }
    let bounds =
        LOWER_BOUNDS.map(|bound| (bound, 1.0)).into_iter().chain(UPPER_BOUNDS.map(|bound| (bound, -1.0)));
    for (bound, inwards) in bounds {
        // No length is below zero.
        let was = old[bound].as_f64().or((bound != "minimum" && inwards > 0.0).then_some(0.0));
        if let Some(is) = new[bound].as_f64().filter(|is| was.is_none_or(|was| (is - was) * inwards > 0.0)) {
            report(field, &format!("has a stricter {bound}, {is}"));
        }
    }
}

fn type_of(schema: &Value) -> &str {
    let untyped = if schema["x-kubernetes-int-or-string"] == true { "int-or-string" } else { "anything" };
    schema["type"].as_str().unwrap_or(untyped)
}

/// `additionalProperties` may be `true` in place of a schema.
fn is_schema(value: &Value) -> bool {
    value.is_object() || value == true
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    fn version(name: &str, storage: bool, spec: &Value) -> Value {
        json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": object(json!({"spec": spec}))}})
    }

    fn crd(versions: &[Value]) -> Value {
        json!({"spec": {"scope": "Namespaced", "versions": versions}, "status": {"storedVersions": ["v1"]}})
    }

    fn between(old: &Value, new: &Value) -> Vec<String> {
        breaks(&crd(&[version("v1", true, old)]), &crd(&[version("v1", true, new)]))
    }

    #[test]
    fn each_break_names_its_field() {
        let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
        let array = |items: Value| json!({"type": "array", "items": items});
        let map = |values: &Value| json!({"type": "object", "additionalProperties": values});
        let with_a = object(json!({"a": string}));
        for (old, new, expected) in [
            (with_a.clone(), object(json!({})), "spec.a is removed"),
            (
                array(with_a.clone()),
                array(object(json!({"a": integer}))),
                "spec[].a changes type from string to integer",
            ),
            (map(&with_a), map(&object(json!({}))), "spec.*.a is removed"),
            (map(&string), with_a.clone(), "spec.* is removed"),
            (
                with_a.clone(),
                json!({"type": "object", "properties": {"a": string}, "required": ["a"]}),
                "spec.a is newly required, and has no default",
            ),
            (
                json!({"type": "object", KEEPS_UNKNOWN: true}),
                with_a.clone(),
                "spec no longer keeps unknown fields",
            ),
            (json!({"enum": ["a", "b"]}), json!({"enum": ["a"]}), r#"spec no longer allows "b""#),
            (string.clone(), json!({"type": "string", "enum": ["a"]}), r#"spec is newly limited to ["a"]"#),
            (integer.clone(), json!({"type": "integer", "minimum": 0}), "spec has a stricter minimum, 0"),
            (json!({"maxLength": 9}), json!({"maxLength": 8}), "spec has a stricter maxLength, 8"),
            (
                json!({"x-kubernetes-int-or-string": true}),
                integer.clone(),
                "spec changes type from int-or-string to integer",
            ),
        ] {
            assert_eq!(between(&old, &new), [format!("v1: {expected}")]);
            assert_eq!(between(&old, &old), [""; 0]);
        }
    }

    #[test]
    fn what_only_allows_more_is_no_break() {
        let string = json!({"type": "string"});
        let with_a = object(json!({"a": string}));
        for (old, new) in [
            (with_a.clone(), object(json!({"a": string, "b": {"type": "object", "required": ["c"]}}))),
            (
                with_a.clone(),
                json!({"type": "object", "properties": {"a": {"type": "string", "default": "x"}}, "required": ["a"]}),
            ),
            (with_a.clone(), json!({"type": "object", KEEPS_UNKNOWN: true})),
            (with_a, json!({"type": "object", "additionalProperties": string})),
            (json!({"type": "integer", "maximum": 3}), json!({"type": "number", "maximum": 4.0})),
            (string.clone(), json!({"type": "string", "minLength": 0})),
            (string, json!({"x-kubernetes-int-or-string": true})),
            (json!({"enum": ["a", null]}), json!({"enum": ["a", "b"]})),
        ] {
            assert_eq!(between(&old, &new), [""; 0], "{old} to {new}");
        }
    }

    #[test]
    fn a_version_goes_only_once_it_is_neither_stored_nor_served() {
        let spec = object(json!({}));
        let mut installed = crd(&[version("v1", false, &spec), version("v2", true, &spec)]);
        let new = crd(&[version("v2", true, &spec)]);
        assert!(breaks(&installed, &new)[0].starts_with("v1 is dropped, but is in status.storedVersions"));
        installed["status"]["storedVersions"] = json!(["v2"]);
        assert_eq!(breaks(&installed, &new), ["v1 is dropped, but is still served"]);
        installed["spec"]["versions"][0]["served"] = json!(false);
        assert_eq!(breaks(&installed, &new), [""; 0]);
    }

    #[test]
    fn a_new_storage_version_must_hold_the_old_fields_unless_they_are_converted() {
        let (old, renamed) =
            (object(json!({"a": {"type": "string"}})), object(json!({"b": {"type": "string"}})));
        let installed = crd(&[version("v1", true, &old)]);
        let mut new = crd(&[version("v1", false, &old), version("v2", true, &renamed)]);
        assert_eq!(breaks(&installed, &new), ["v1, stored as v2 without conversion: spec.a is removed"]);
        new["spec"]["conversion"] = json!({"strategy": "Webhook"});
        new["spec"]["scope"] = json!("Cluster");
        assert_eq!(breaks(&installed, &new), [r#"the scope changes from "Namespaced" to "Cluster""#]);
    }
}
