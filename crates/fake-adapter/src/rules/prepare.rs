//! The fields of built-in kinds that the server sets after ownership is recorded, so nobody owns them.

use kelson::object::Kind;
use serde_json::{Value, json};

use crate::json::{at, contains, copy, fill, items, place, set, text};

pub(crate) const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
/// The annotation that counts changes to a DaemonSet's template.
pub(super) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// Whether the server counts changes to the kind's desired state.
pub(crate) fn has_generation(kind: &Kind) -> bool {
    matches!(
        kind.group(),
        "batch" | "policy" | "networking.k8s.io" | "apiextensions.k8s.io" | "discovery.k8s.io"
    ) || matches!(kind.group(), "admissionregistration.k8s.io" | "flowcontrol.apiserver.k8s.io")
        || matches!(kind.name(), "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "PriorityClass")
        || matches!(kind.name(), "Pod" | "PodTemplate" | "ReplicationController")
}

/// Whether a PUT creates a missing object.
pub(crate) fn is_created_by_update(kind: &Kind) -> bool {
    kind.group() == "rbac.authorization.k8s.io"
        || matches!(kind.name(), "Lease" | "Service" | "Endpoints" | "Event" | "LimitRange")
}

/// Whether a PUT must carry a version.
pub(crate) fn needs_version(kind: &Kind) -> bool {
    matches!(kind.name(), "Lease" | "CustomResourceDefinition" | "PodDisruptionBudget")
}

pub(crate) fn for_create(kind: &Kind, object: &mut Value) {
    match kind.name() {
        "Namespace" => {
            add_to(object, "spec.finalizers", "kubernetes");
            super::defaults::fill_in(kind, object);
        }
        "PersistentVolumeClaim" => {
            add_to(object, "metadata.finalizers", CLAIM_PROTECTION);
            set(object, "status.phase", "Pending");
        }
        "Pod" => set(object, "status.phase", "Pending"),
        "DaemonSet" => set_template_generation(object, template_generation(object).max(1)),
        "Job" if object["spec"]["manualSelector"] != true => job(object),
        _ => {}
    }
}

/// The server reads a new object back, and so defaults what it has just generated.
pub(crate) fn for_storage(kind: &Kind, object: &mut Value) {
    if kind.is("batch", "Job") {
        super::defaults::fill_in(kind, object);
    }
}

pub(crate) fn for_update(kind: &Kind, object: &mut Value, old: &Value) {
    match kind.name() {
        "Namespace" => copy(object, "spec.finalizers", old),
        "DaemonSet" => {
            let has_changed = object["spec"]["template"] != old["spec"]["template"];
            set_template_generation(object, template_generation(old).saturating_add(has_changed.into()));
        }
        "CertificateSigningRequest" => copy(object, "spec", old),
        "Service" if object["spec"]["type"] != "LoadBalancer" => {
            set(object, "status.loadBalancer", json!({}))
        }
        _ => {}
    }
}

/// The path of a field that the server stores and does not show.
pub(crate) fn hidden_field(kind: &Kind, object: &Value) -> Option<&'static str> {
    (kind.is("", "Service") && object["spec"]["type"] == "ExternalName")
        .then_some("spec.internalTrafficPolicy")
}

fn template_generation(set: &Value) -> u64 {
    text(&set["metadata"]["annotations"][TEMPLATE_GENERATION]).parse().unwrap_or_default()
}

fn set_template_generation(set: &mut Value, generation: u64) {
    place(set, "metadata.annotations")[TEMPLATE_GENERATION] = generation.to_string().into();
}

/// Adds `item` to the list at a dotted path, unless it is there.
pub(crate) fn add_to(object: &mut Value, path: &str, item: &str) {
    if !contains(at(object, path), item) {
        let list = [items(at(object, path)), &[item.into()]].concat();
        set(object, path, list);
    }
}

fn job(object: &mut Value) {
    let (name, uid) = (object["metadata"]["name"].clone(), object["metadata"]["uid"].clone());
    // On a real server, labels that were defaulted from the template's are the very same map.
    let labels = &object["metadata"]["labels"];
    let shared = !labels.is_null() && labels == at(object, "spec.template.metadata.labels");
    let labels = place(object, "spec.template.metadata.labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        for (label, value) in [("job-name", &name), ("controller-uid", &uid)] {
            let label = &mut labels[format!("{prefix}{label}")];
            fill(label, "", value.clone());
        }
    }
    place(object, "spec.selector.matchLabels")["batch.kubernetes.io/controller-uid"] = uid;
    if shared {
        object["metadata"]["labels"] = at(object, "spec.template.metadata.labels").clone();
    }
}
