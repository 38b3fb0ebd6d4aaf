//! The objects that cases start from.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const DEFINITION: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";
pub(crate) const MAP: &str = "v1/ConfigMap";
pub(crate) const DEPLOYMENT: &str = "apps/v1/Deployment";
pub(crate) const GADGET: &str = "rules.conformance.test/v1/Gadget";
pub(crate) const HOLD: &str = "conformance.test/hold";

/// The documents of a YAML file in this directory.
pub(crate) fn documents<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let path = format!("{}/src/conformance/{file}", env!("CARGO_MANIFEST_DIR"));
    serde_saphyr::from_multiple(&std::fs::read_to_string(path).unwrap()).unwrap()
}

pub(crate) fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub(crate) fn map(name: &str, data: Value) -> Value {
    json!({"metadata": {"name": name}, "data": data})
}

pub(crate) fn widget(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec})
}

pub(crate) fn deployment(containers: Value) -> Value {
    json!({"metadata": {"name": "web"}, "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}},
    }})
}

pub(crate) fn reference_to(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "blockOwnerDeletion": true})
}

/// A kind with a field of each way to merge.
pub(crate) fn widget_definition(group: &str) -> Value {
    let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let keyed = |key: &str, properties: Value| {
        json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key],
            "items": {"type": "object", "required": [key], "properties": properties}})
    };
    let spec = json!({"type": "object", "properties": {
        "size": {"type": "integer", "default": 1},
        "colour": {"type": "string", "enum": ["red", "green"]},
        "note": {"type": "string", "nullable": true, "maxLength": 8},
        "steps": {"type": "array", "items": string},
        "tags": {"type": "array", "items": string, "x-kubernetes-list-type": "set"},
        "parts": keyed("name", json!({"name": string, "count": integer, "unit": {"type": "string", "default": "each"}})),
        "settings": {"type": "object", "additionalProperties": string},
        "selector": {"type": "object", "additionalProperties": string, "x-kubernetes-map-type": "atomic"},
        "limits": {"type": "object", "properties": {"low": {"type": "integer", "minimum": 0}, "high": integer}},
        "extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    let status = json!({"type": "object", "properties": {
        "size": integer, "phase": string, "conditions": keyed("type", json!({"type": string, "status": string})),
    }});
    json!({"metadata": {"name": format!("widgets.{group}")}, "spec": {
        "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true,
            "subresources": {"status": {},
                "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}},
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}}}],
    }})
}

/// The fields of each manager, under `manager operation [subresource]`.
pub(crate) fn ownership(object: &Value) -> Value {
    let entry = |entry: &Value| {
        let words = ["manager", "operation", "subresource"].map(|field| entry[field].as_str());
        (Vec::from_iter(words.into_iter().flatten()).join(" "), entry["fieldsV1"].clone())
    };
    Value::Object(object["metadata"]["managedFields"].as_array().into_iter().flatten().map(entry).collect())
}
