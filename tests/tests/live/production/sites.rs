//! Sites, as these tests write and await them.

use k8s_openapi::api::core::v1::ConfigMap;
use kelson_examples::site::Site;
use kelson_tests::live::{Namespace, wait};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

/// A Site with one page.
pub(super) fn site(name: &str, page: &str) -> Value {
    json!({
        "apiVersion": "demo.kelson.example/v1", "kind": "Site", "metadata": {"name": name},
        "spec": {"image": "nginx:1", "pages": {"index.html": page}},
    })
}

pub(super) async fn store(namespace: &Namespace, site: &Value) -> kube::Result<Site> {
    let name = site["metadata"]["name"].as_str().unwrap();
    namespace.api().patch(name, &PatchParams::apply("test").force(), &Patch::Apply(site)).await
}

pub(super) fn shows(content: &ConfigMap, page: &str) -> bool {
    content.data.as_ref().and_then(|pages| pages.get("index.html")).is_some_and(|shown| shown == page)
}

/// Sets the page of the Site `web`, and waits until an operator has published it.
pub(super) async fn publish(namespace: &Namespace, page: &str) {
    store(namespace, &site("web", page)).await.unwrap();
    wait::object(&namespace.api(), "web", |content| shows(content, page)).await;
}

pub(super) fn is_observed(site: &Site) -> bool {
    site.status.as_ref().is_some_and(|status| status.observed_generation == site.metadata.generation)
}
