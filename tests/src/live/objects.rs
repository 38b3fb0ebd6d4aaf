use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, GroupVersionKind, Patch, PatchParams},
    discovery::{Scope, pinned_kind},
};
use serde::Serialize;
use serde_json::Value;

use super::{ControlPlane, examples_output, wait};

impl ControlPlane {
    /// Applies an object of any kind, by force, as the admin. For a CRD, it returns once the kind is served.
    pub async fn apply(&self, object: impl Serialize) -> Value {
        apply(&self.client(), "default", object).await
    }

    /// Applies each document of a YAML text.
    pub async fn apply_yaml(&self, yaml: &str) {
        let client = self.client();
        for document in serde_saphyr::from_multiple::<Value>(yaml).expect("the text is YAML") {
            apply(&client, "default", document).await;
        }
    }

    /// Applies what `kelson-examples crds` prints.
    pub async fn install_example_crds(&self) {
        self.apply_yaml(&examples_output(&["crds"], None).await).await;
    }
}

pub(super) async fn apply(client: &Client, default_namespace: &str, object: impl Serialize) -> Value {
    let object: DynamicObject =
        serde_json::to_value(object).and_then(serde_json::from_value).expect("it is an object");
    let kind =
        GroupVersionKind::try_from(object.types.as_ref().expect("it has a kind")).expect("its kind is valid");
    let (resource, served) =
        pinned_kind(client, &kind).await.unwrap_or_else(|error| panic!("{kind:?}: {error}"));
    let namespace = object.metadata.namespace.as_deref().unwrap_or(default_namespace);
    let api: Api<DynamicObject> = match served.scope {
        Scope::Namespaced => Api::namespaced_with(client.clone(), namespace, &resource),
        Scope::Cluster => Api::all_with(client.clone(), &resource),
    };
    let name = object.name_any();
    let applied = api.patch(&name, &PatchParams::apply("test").force(), &Patch::Apply(&object)).await;
    let applied = applied.unwrap_or_else(|error| panic!("cannot apply {} {name}: {error}", kind.kind));
    if kind.kind == "CustomResourceDefinition" {
        until_served(client, &name).await;
    }
    serde_json::to_value(applied).expect("an object is JSON")
}

async fn until_served(client: &Client, name: &str) {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let spec = wait::condition(&crds, name, "Established", "True").await.spec;
    for version in spec.versions.iter().filter(|version| version.served) {
        // Discovery follows a moment later, and cannot be watched.
        let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
        wait::polling(&format!("discovery to list {name}"), || async {
            pinned_kind(client, &kind).await.ok()
        })
        .await;
    }
}
