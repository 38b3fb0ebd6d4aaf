//! Starting from what another cluster held.

use serde_json::Value;

use super::untyped::accepted;
use crate::Cluster;

impl Cluster {
    /// Loads objects as another cluster stored them, to test an upgrade: start the new operator on what the old
    /// one left.
    ///
    /// The text is YAML or JSON: documents, or a `List` such as `kubectl get -o yaml --show-managed-fields` prints.
    /// UIDs, times, status and `managedFields` are kept, and only `resourceVersion` is new. Nothing is defaulted or
    /// validated, and an object of the same name is replaced. The order does not matter, but one whose owner is
    /// neither in the text nor in the cluster is collected.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::ConfigMap;
    ///
    /// let cluster = kelson_fake::Cluster::new();
    /// cluster.restore("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: old, uid: u-1}}");
    /// assert_eq!(cluster.get::<ConfigMap>("old").unwrap().metadata.uid.unwrap(), "u-1");
    /// ```
    ///
    /// # Panics
    /// If an object has no name or UID, or its namespace or CRD is neither in the text nor in the cluster.
    #[track_caller]
    pub fn restore(&self, snapshot: &str) {
        let documents = accepted(serde_saphyr::from_multiple::<Value>(snapshot));
        let objects = documents.into_iter().flat_map(|document| match document["items"].as_array() {
            Some(items) if document["kind"] == "List" => items.clone(),
            _ => vec![document],
        });
        accepted(self.host.serve(&self.world, |state| state.server.restore(objects.collect())));
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    fn map(metadata: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    }

    fn without_versions(cluster: &Cluster) -> Vec<Value> {
        let mut all: Vec<Value> =
            cluster.everything().iter().map(|object| object.decode().unwrap()).collect();
        all.iter_mut().for_each(|object| object["metadata"]["resourceVersion"] = Value::Null);
        all
    }

    #[test]
    fn a_cluster_comes_back_as_it_was_and_hands_out_new_uids() {
        let (old, new) = (Cluster::new(), Cluster::new());
        old.create_namespace("shop");
        let owner = old.apply_json(map(json!({"namespace": "shop", "name": "owner", "labels": {"a": "b"}})));
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
        old.apply_json(map(json!({"namespace": "shop", "name": "child", "ownerReferences": [reference]})));

        let snapshot =
            json!({"apiVersion": "v1", "kind": "List", "items": without_versions(&old)}).to_string();
        new.restore(&snapshot);
        assert_eq!(without_versions(&new), without_versions(&old));
        let fresh = new.apply_json(map(json!({"name": "fresh"})));
        assert!(!snapshot.contains(fresh["metadata"]["uid"].as_str().unwrap()));
        new.delete::<ConfigMap>(("shop", "owner"));
        assert_eq!(new.get::<ConfigMap>(("shop", "child")), None);
    }

    #[test]
    #[should_panic(expected = "cannot restore v1/ConfigMap default/a: a stored object has a name and a UID")]
    fn a_manifest_is_refused() {
        Cluster::new().restore(&map(json!({"namespace": "default", "name": "a"})).to_string());
    }

    #[test]
    #[should_panic(expected = r#"namespaces "shop" not found"#)]
    fn an_object_needs_its_namespace() {
        Cluster::new().restore(&map(json!({"namespace": "shop", "name": "a", "uid": "u"})).to_string());
    }

    #[test]
    #[should_panic(expected = "cannot restore a.example/v1/Widget w: its kind is not installed")]
    fn an_object_needs_its_kind() {
        Cluster::new().restore("{apiVersion: a.example/v1, kind: Widget, metadata: {name: w, uid: u}}");
    }
}
