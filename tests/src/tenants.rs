//! The objects of many tenants, each in a namespace of its own.

use serde_json::{Value, json};

use crate::bundles::{extension, grant, map, object, rules, secret, with, within};

/// The namespace of one tenant.
pub fn namespace(number: usize) -> String {
    format!("tenant-{number}")
}

/// A namespace, and these objects in it.
pub fn tenant(number: usize, objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let name = namespace(number);
    [object("v1/Namespace", &name)]
        .into_iter()
        .chain(objects.into_iter().map(|it| within(&name, it)))
        .collect()
}

/// A tenant with the Extension `bundle`, which installs `content` as the tenant's own account.
pub fn with_extension(number: usize, content: &[Value]) -> Vec<Value> {
    let rights = rules(&["configmaps", "secrets", "serviceaccounts"]);
    let [role, binding] = grant("Role", (&namespace(number), "installer"), rights);
    tenant(
        number,
        [object("v1/ServiceAccount", "installer"), role, binding, json!(extension("bundle", content))],
    )
}

/// An object of each of three kinds.
pub fn three_kinds() -> [Value; 3] {
    [map("map"), secret("secret"), object("v1/ServiceAccount", "account")]
}

/// A Site with one page.
pub fn site(name: &str, page: &str) -> Value {
    let spec = json!({"image": "nginx:1", "pages": {"index.html": page}});
    with(object("demo.kelson.example/v1/Site", name), "spec", spec)
}

/// A tenant with the Site `web`, which tracks the ConfigMap `settings`.
pub fn with_settings(number: usize) -> Vec<Value> {
    let mut site = site("web", "hello");
    site["spec"]["settingsFrom"] = "settings".into();
    tenant(number, [map("settings"), site])
}

/// A ConfigMap that no one reads, of about this many bytes.
pub fn neighbour(number: usize, bytes: usize) -> Value {
    with(object("v1/ConfigMap", &format!("neighbour-{number}")), "data", json!({"filler": "x".repeat(bytes)}))
}
