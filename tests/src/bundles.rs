//! Extensions, and objects to put in them.

use kelson_examples::extension::{Extension, ExtensionSpec};
use serde_json::{Value, json};

/// The annotation that holds an Extension's inventory.
pub const INVENTORY: &str = "inventory.kelson.dev/extension";

const RBAC: &str = "rbac.authorization.k8s.io";

/// An Extension that installs `objects` as the account `installer`.
pub fn extension(name: &str, objects: &[Value]) -> Extension {
    let spec = ExtensionSpec {
        service_account: "installer".into(),
        manifests: Some(text(objects)),
        manifests_from: None,
    };
    Extension::new(name, spec)
}

/// One document for each object.
pub fn text(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

/// An object with nothing but a name, of a kind such as `v1/Secret`.
pub fn object(kind: &str, name: &str) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').expect("the kind has a version");
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// The same object with one more field at its top.
pub fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

/// The same object in a namespace.
pub fn within(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

/// A ConfigMap whose `colour` is red.
pub fn map(name: &str) -> Value {
    with(object("v1/ConfigMap", name), "data", json!({"colour": "red"}))
}

/// A Secret with one entry.
pub fn secret(name: &str) -> Value {
    with(object("v1/Secret", name), "stringData", json!({"token": "opaque"}))
}

/// The CRD of the namespaced kind `Widget` in `group`. The first version is the stored one.
pub fn widgets(group: &str, versions: &[&str]) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": Vec::from_iter(versions.iter().map(version))});
    with(
        object("apiextensions.k8s.io/v1/CustomResourceDefinition", &format!("widgets.{group}")),
        "spec",
        spec,
    )
}

/// RBAC rules that allow what an Extension does, to these resources of any group.
pub fn rules(resources: &[&str]) -> Value {
    json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch", "create", "patch", "delete"]}])
}

/// A `Role` or `ClusterRole` and its binding to an account, both named after the account.
pub fn grant(kind: &str, (namespace, account): (&str, &str), rules: Value) -> [Value; 2] {
    let mut binding = object(&format!("{RBAC}/v1/{kind}Binding"), account);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": kind, "name": account});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": namespace, "name": account}]);
    [with(object(&format!("{RBAC}/v1/{kind}"), account), "rules", rules), binding]
}

/// RBAC rules for making namespaces, and for handing out any right in them.
pub fn rules_to_delegate() -> Value {
    json!([{"apiGroups": ["*"], "resources": ["namespaces", "roles", "rolebindings"], "verbs": ["*"]}])
}

/// An entry of an inventory. Without an account, it names the operator.
pub fn entry(step: &str, kind: &str, namespace: &str, account: Option<(&str, &str)>) -> Value {
    let account = account.map_or(
        json!({"type": "operator"}),
        |(namespace, name)| json!({"type": "serviceAccount", "namespace": namespace, "name": name}),
    );
    json!({"step": step, "kind": kind, "namespace": namespace, "account": account})
}

/// The text of an inventory.
pub fn inventory(entries: &[Value]) -> String {
    json!({"version": 1, "entries": entries}).to_string()
}
