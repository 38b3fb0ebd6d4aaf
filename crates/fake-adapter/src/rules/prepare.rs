//! The fields of built-in kinds that the server sets after ownership is recorded, so nobody owns them.

use kelson::object::Kind;
use serde_json::{Value, json};

use crate::json::{at, contains, copy, fill, items, items_mut, place, set, take, text};

pub(crate) const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";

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

/// Hands out a cluster's Service addresses and node ports.
#[derive(Default)]
pub(crate) struct Addresses(u32);

impl Addresses {
    pub(crate) fn skip(&mut self, count: u32) {
        self.0 += count;
    }

    fn next(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

pub(crate) fn for_create(kind: &Kind, object: &mut Value, addresses: &mut Addresses) {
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
        "Service" => service(place(object, "spec"), &Value::Null, addresses),
        "Job" if object["spec"]["manualSelector"] != true => job(object),
        _ => {}
    }
}

pub(crate) fn for_update(kind: &Kind, object: &mut Value, old: &Value, addresses: &mut Addresses) {
    match kind.name() {
        "Namespace" => copy(object, "spec.finalizers", old),
        "Service" => service(place(object, "spec"), &old["spec"], addresses),
        _ => {}
    }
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
    let shared = object["metadata"]["labels"] == *at(object, "spec.template.metadata.labels");
    let labels = place(object, "spec.template.metadata.labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        labels[format!("{prefix}job-name")] = name.clone();
        labels[format!("{prefix}controller-uid")] = uid.clone();
    }
    place(object, "spec.selector.matchLabels")["batch.kubernetes.io/controller-uid"] = uid;
    if shared {
        object["metadata"]["labels"] = at(object, "spec.template.metadata.labels").clone();
    }
}

fn service(spec: &mut Value, old: &Value, addresses: &mut Addresses) {
    let drop_unchanged = |spec: &mut Value, fields: &[&str]| {
        for field in fields {
            if spec[field] == old[field] {
                take(spec, field);
            }
        }
    };
    if spec["type"] == "ExternalName" {
        drop_unchanged(
            spec,
            &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"],
        );
    } else {
        if spec["clusterIP"].is_null() {
            spec["clusterIP"] =
                spec["clusterIPs"].get(0).or(old.get("clusterIP")).cloned().unwrap_or_else(|| {
                    let [_, _, high, low] = (addresses.next() + 256).to_be_bytes();
                    format!("10.96.{high}.{low}").into()
                });
        }
        spec["clusterIPs"] = json!([spec["clusterIP"]]);
        fill(spec, "ipFamilies", json!(["IPv4"]));
        fill(spec, "ipFamilyPolicy", "SingleStack");
    }
    let exposed = matches!(text(&spec["type"]), "NodePort" | "LoadBalancer");
    if !exposed {
        drop_unchanged(spec, &["externalTrafficPolicy"]);
    }
    if spec["type"] != "LoadBalancer" {
        drop_unchanged(spec, &["allocateLoadBalancerNodePorts"]);
    }
    for port in items_mut(spec, "ports") {
        let earlier = items(&old["ports"]).iter().find(|earlier| earlier["name"] == port["name"]);
        let earlier = earlier.and_then(|earlier| earlier.get("nodePort"));
        if exposed && port["nodePort"].is_null() {
            port["nodePort"] = earlier.cloned().unwrap_or_else(|| (30000 + addresses.next() % 2768).into());
        } else if !exposed && port.get("nodePort") == earlier {
            take(port, "nodePort");
        }
    }
}
