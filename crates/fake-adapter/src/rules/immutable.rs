//! The fields of the common built-in kinds that an update may not change.

use kelson::object::Kind;
use serde_json::Value;

use super::Findings;
use crate::{
    json::{at, items_mut, take, text},
    schema::quantity,
};

const STATEFUL_SET_MUTABLE: [&str; 7] = [
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];

pub(crate) fn check(kind: &Kind, new: &Value, old: &Value, found: &mut Findings) {
    let changed = |path: &str| at(new, path) != at(old, path);
    let fixed: &[&str] = match kind.name() {
        "Deployment" | "DaemonSet" | "ReplicaSet" => &["spec.selector"],
        "Job" if old["spec"]["suspend"] == true => &["spec.selector", "spec.completionMode"],
        "Job" => &["spec.completions", "spec.selector", "spec.template", "spec.completionMode"],
        "Secret" => &["type"],
        "CustomResourceDefinition" => &["spec.scope", "spec.names.kind"],
        _ => &[],
    };
    for path in fixed.iter().filter(|path| changed(path)) {
        found.invalid(path, at(new, path), "field is immutable");
    }
    match kind.name() {
        "ConfigMap" | "Secret" if old["immutable"] == true => {
            for path in ["immutable", "data", "binaryData"].iter().filter(|path| changed(path)) {
                found.forbidden(path, "field is immutable when `immutable` is set");
            }
        }
        "Service"
            if changed("spec.clusterIP")
                && [new, old].iter().all(|s| s["spec"]["type"] != "ExternalName") =>
        {
            found.invalid("spec.clusterIPs[0]", &new["spec"]["clusterIPs"], "may not change once set");
        }
        "RoleBinding" | "ClusterRoleBinding" if changed("roleRef") => {
            found.invalid("roleRef", &new["roleRef"], "cannot change roleRef");
        }
        "StatefulSet"
            if spec_without(new, &STATEFUL_SET_MUTABLE) != spec_without(old, &STATEFUL_SET_MUTABLE) =>
        {
            let [others @ .., last] = STATEFUL_SET_MUTABLE;
            let fields = format!("'{}' and '{last}'", others.join("', '"));
            found.forbidden(
                "spec",
                &format!("updates to statefulset spec for fields other than {fields} are forbidden"),
            );
        }
        "Pod" if fixed_pod_spec(new) != fixed_pod_spec(old) => {
            found
                .forbidden("spec", "pod updates may not change fields other than `spec.containers[*].image`");
        }
        "PersistentVolumeClaim" => check_claim(new, old, found),
        _ => {}
    }
}

fn spec_without(object: &Value, paths: &[&str]) -> Value {
    let mut spec = object["spec"].clone();
    for path in paths {
        take(&mut spec, path);
    }
    spec
}

fn fixed_pod_spec(pod: &Value) -> Value {
    let mut spec = spec_without(pod, &["activeDeadlineSeconds", "tolerations", "schedulingGates"]);
    for list in ["containers", "initContainers"] {
        for container in items_mut(&mut spec, list) {
            take(container, "image");
        }
    }
    spec
}

fn check_claim(new: &Value, old: &Value, found: &mut Findings) {
    let mut mutable = vec!["volumeAttributesClassName"];
    mutable.extend(["volumeName", "storageClassName"].iter().filter(|field| old["spec"][field].is_null()));
    mutable.extend((old["status"]["phase"] == "Bound").then_some("resources.requests.storage"));
    if spec_without(new, &mutable) != spec_without(old, &mutable) {
        let why = "spec is immutable after creation except resources.requests and volumeAttributesClassName";
        found.forbidden("spec", &format!("{why} for bound claims"));
    }
    let size = |claim: &Value| quantity::amount(text(at(claim, "spec.resources.requests.storage")));
    let capacity = quantity::amount(text(at(old, "status.capacity.storage")));
    if size(new) < size(old) && size(new) <= capacity {
        found.forbidden("spec.resources.requests.storage", "field can not be less than status.capacity");
    }
}
