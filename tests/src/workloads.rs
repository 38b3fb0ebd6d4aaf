//! Workloads for tests on both adapters.

use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::json;

/// A StatefulSet with one claim template, of this size and volume mode.
pub fn stateful_set(replicas: i32, size: &str, mode: &str) -> StatefulSet {
    let labels = json!({"app": "store"});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "volumeMode": mode, "resources": {"requests": {"storage": size}}});
    let spec = json!({
        "replicas": replicas, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "store", "image": "store:1"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    serde_json::from_value(json!({"metadata": {}, "spec": spec})).expect("a StatefulSet")
}
