//! The fields of built-in kinds that an update may not change.

use std::collections::BTreeSet;

use kelson::object::{Kind, quantity};
use serde_json::Value;

use super::{Part, addresses::has_health_check};
use crate::json::{at, items, items_mut, take, text};

const IMMUTABLE: &str = "field is immutable";
const SET_ONCE: &str = "may not change once set";

/// An object, and the one that it replaces.
#[derive(Clone, Copy)]
struct Update<'a> {
    new: Part<'a>,
    old: &'a Value,
}

impl Update<'_> {
    fn changes(&self, path: &str) -> bool {
        !is_same(at(self.new.value, path), at(self.old, path))
    }

    /// Whether the part at `path` changes in more than the `mutable` paths within it.
    fn changes_beside(&self, path: &str, mutable: &[&str]) -> bool {
        let [new, old] = [self.new.value, self.old].map(|object| without(at(object, path), mutable));
        !is_same(&new, &old)
    }

    /// Refuses a change to `path` as invalid, in the field that the server calls `name`.
    fn refuse(&self, path: &str, name: &str, why: &str) {
        if self.changes(path) {
            self.new.called(name, at(self.new.value, path)).invalid(why);
        }
    }

    fn freeze(&self, paths: &[&str]) {
        paths.iter().for_each(|path| self.refuse(path, path, IMMUTABLE));
    }

    fn forbid(&self, paths: &[&str], why: impl Fn(&str) -> String) {
        paths
            .iter()
            .filter(|path| self.changes(path))
            .for_each(|path| self.new.at(path).forbidden(&why(path)));
    }
}

/// The server compares quantities by their value, which two notations can share.
fn is_same(new: &Value, old: &Value) -> bool {
    let same_entry = |(name, new): (&String, &Value)| match (name.as_str(), new) {
        ("requests" | "limits", Value::Object(amounts)) => {
            let nanos = |amount: &Value| quantity::nanos(text(amount));
            old[name].as_object().map(|old| old.len()) == Some(amounts.len())
                && amounts.iter().all(|(resource, amount)| nanos(amount) == nanos(&old[name][resource]))
        }
        _ => is_same(new, &old[name]),
    };
    match (new, old) {
        _ if new == old => true,
        (Value::Object(new), Value::Object(old)) => new.len() == old.len() && new.iter().all(same_entry),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| is_same(new, old))
        }
        _ => false,
    }
}

fn without(value: &Value, paths: &[&str]) -> Value {
    let mut value = value.clone();
    paths.iter().for_each(|path| _ = take(&mut value, path));
    value
}

pub(super) fn check(kind: &Kind, new: Part<'_>, old: &Value) {
    let update = Update { new, old };
    let no_updates = |field: &str| format!("updates to {field} are forbidden.");
    match kind.name() {
        "ConfigMap" | "Secret" => {
            update.freeze(&["type"]);
            if old["immutable"] == true {
                update.forbid(&["immutable", "data", "binaryData"], |_| {
                    format!("{IMMUTABLE} when `immutable` is set")
                });
            }
        }
        "Service" => service(update),
        "Pod" => pod(update),
        "Node" => node(update),
        "PersistentVolumeClaim" => claim(update),
        "PersistentVolume" => volume(update),
        "ResourceQuota" => {
            let scopes = |quota| BTreeSet::from_iter(items(at(quota, "spec.scopes")).iter().map(text));
            if scopes(new.value) != scopes(old) {
                new.at("spec.scopes").invalid(IMMUTABLE);
            }
        }
        "Event" if kind.group() == "events.k8s.io" => event(update),
        "Deployment" | "DaemonSet" | "ReplicaSet" => update.freeze(&["spec.selector"]),
        "StatefulSet" => stateful_set(update),
        "ControllerRevision" => update.freeze(&["data"]),
        "Job" => job(update),
        "RoleBinding" | "ClusterRoleBinding" => update.refuse("roleRef", "roleRef", "cannot change roleRef"),
        "CustomResourceDefinition" => {
            update.freeze(&["spec.scope", "spec.names.kind", "spec.group", "spec.names.plural"])
        }
        "EndpointSlice" => update.freeze(&["addressType"]),
        "IngressClass" => update.freeze(&["spec.controller"]),
        "IPAddress" => update.freeze(&["spec.parentRef"]),
        "ServiceCIDR" => ranges(update),
        "RuntimeClass" => update.freeze(&["handler"]),
        "PriorityClass" => {
            update.forbid(&["value"], |_| "may not be changed in an update.".into());
            update.freeze(&["preemptionPolicy"]);
        }
        "StorageClass" => {
            update.forbid(&["parameters", "provisioner", "reclaimPolicy"], no_updates);
            update.freeze(&["volumeBindingMode"]);
        }
        "VolumeAttributesClass" => update.forbid(&["driverName", "parameters"], no_updates),
        "CSIDriver" => {
            update.refuse("spec.attachRequired", "spec.attachedRequired", IMMUTABLE);
            update.freeze(&["spec.volumeLifecycleModes"]);
        }
        "CSINode" => drivers(update),
        "CSIStorageCapacity" => update.freeze(&["nodeTopology", "storageClassName"]),
        "VolumeAttachment" | "ResourceClaim" | "ResourceClaimTemplate" => update.freeze(&["spec"]),
        "ResourceSlice" => update.freeze(&["spec.pool.name", "spec.driver", "spec.nodeName"]),
        _ => {}
    }
}

fn service(update: Update<'_>) {
    let specs = [&update.new.value["spec"], &update.old["spec"]];
    if specs.iter().all(|spec| spec["type"] != "ExternalName") {
        if update.changes("spec.clusterIP") {
            update.refuse("spec.clusterIPs", "spec.clusterIPs[0]", SET_ONCE);
        }
        if specs.iter().all(|spec| spec["clusterIP"] != "None")
            && specs[0]["ipFamilies"][0] != specs[1]["ipFamilies"][0]
        {
            update.refuse("spec.ipFamilies", "spec.ipFamilies[0]", SET_ONCE);
        }
    }
    if specs.iter().all(|spec| spec["type"] == "LoadBalancer") {
        update.refuse("spec.loadBalancerClass", "spec.loadBalancerClass", SET_ONCE);
    }
    if specs.into_iter().all(has_health_check) {
        update.forbid(&["spec.healthCheckNodePort"], |_| IMMUTABLE.into());
    }
}

fn pod(update: Update<'_>) {
    let (spec, old) = (update.new.at("spec"), &update.old["spec"]);
    for list in ["containers", "initContainers"] {
        if spec.items(list).count() != items(&old[list]).len() {
            return spec.at(list).forbidden("pod updates may not add or remove containers");
        }
    }
    let tolerations = |spec: &Value| {
        Vec::from_iter(items(&spec["tolerations"]).iter().map(|it| without(it, &["tolerationSeconds"])))
    };
    let kept = tolerations(spec.value);
    if !tolerations(old).iter().all(|toleration| kept.contains(toleration)) {
        spec.at("tolerations")
            .forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
    let mut mutable = vec!["activeDeadlineSeconds", "tolerations", "schedulingGates"];
    if !old["schedulingGates"].is_null() {
        mutable.extend(["nodeSelector", "affinity"]);
    }
    let [new, old] = [spec.value, old].map(|spec| {
        let mut spec = without(spec, &mutable);
        for list in ["containers", "initContainers"] {
            items_mut(&mut spec, list).iter_mut().for_each(|container| _ = take(container, "image"));
        }
        spec
    });
    if !is_same(&new, &old) {
        spec.forbidden(
            "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,\
            `spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),\
            `spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)",
        );
    }
}

fn node(update: Update<'_>) {
    let why = |field: &str| format!(r#"node updates may not change {field} except from "" to valid"#);
    let is_set = |path| !at(update.old, path).is_null();
    if ["spec.podCIDR", "spec.podCIDRs"].into_iter().any(|path| is_set(path) && update.changes(path)) {
        update.new.at("spec.podCIDRs").forbidden(&why("podCIDR"));
    }
    if is_set("spec.providerID") {
        update.forbid(&["spec.providerID"], |_| why("providerID"));
    }
    update.forbid(&["spec.externalID"], |_| "may not be updated".into());
}

fn claim(update: Update<'_>) {
    const SIZE: &str = "spec.resources.requests.storage";
    let Update { new, old } = update;
    let mut mutable =
        Vec::from_iter(["volumeName", "storageClassName"].into_iter().filter(|f| old["spec"][f].is_null()));
    if old["status"]["phase"] == "Bound" {
        mutable.extend(["resources.requests.storage", "volumeAttributesClassName"]);
    }
    if update.changes_beside("spec", &mutable) {
        new.at("spec").forbidden(
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims",
        );
    }
    let nanos = |claim, path| quantity::nanos(text(at(claim, path))).unwrap_or_default();
    let size = nanos(new.value, SIZE);
    if size < nanos(old, SIZE) && size <= nanos(old, "status.capacity.storage") {
        new.at(SIZE).forbidden("field can not be less than status.capacity");
    }
    update.refuse("spec.volumeMode", "volumeMode", IMMUTABLE);
}

fn volume(update: Update<'_>) {
    let mut beside_the_source = vec![
        "accessModes",
        "capacity",
        "claimRef",
        "mountOptions",
        "nodeAffinity",
        "persistentVolumeReclaimPolicy",
        "storageClassName",
        "volumeAttributesClassName",
        "volumeMode",
    ];
    beside_the_source
        .extend(Some("csi.controllerExpandSecretRef").filter(|path| at(&update.old["spec"], path).is_null()));
    if update.changes_beside("spec", &beside_the_source) {
        update
            .new
            .at("spec.persistentvolumesource")
            .forbidden("spec.persistentvolumesource is immutable after creation");
    }
    update.refuse("spec.volumeMode", "volumeMode", IMMUTABLE);
    if !update.old["spec"]["nodeAffinity"].is_null() {
        let why = format!("{IMMUTABLE}, except for updating from beta label to GA");
        update.refuse("spec.nodeAffinity", "nodeAffinity", &why);
    }
}

/// The server gives these fields the names that they have in `v1`.
fn event(update: Update<'_>) {
    update.freeze(&[
        "reason",
        "type",
        "eventTime",
        "action",
        "related",
        "reportingController",
        "reportingInstance",
    ]);
    for (path, name) in [
        ("regarding", "involvedObject"),
        ("note", "message"),
        ("deprecatedSource", "source"),
        ("deprecatedFirstTimestamp", "firstTimestamp"),
        ("deprecatedLastTimestamp", "lastTimestamp"),
        ("deprecatedCount", "count"),
    ] {
        update.refuse(path, name, IMMUTABLE);
    }
}

fn stateful_set(update: Update<'_>) {
    const MUTABLE: [&str; 7] = [
        "replicas",
        "ordinals",
        "template",
        "updateStrategy",
        "revisionHistoryLimit",
        "persistentVolumeClaimRetentionPolicy",
        "minReadySeconds",
    ];
    if update.changes_beside("spec", &MUTABLE) {
        let [others @ .., last] = MUTABLE;
        let fields = format!("'{}' and '{last}'", others.join("', '"));
        update
            .new
            .at("spec")
            .forbidden(&format!("updates to statefulset spec for fields other than {fields} are forbidden"));
    }
}

fn job(update: Update<'_>) {
    let (spec, old) = (update.new.at("spec"), update.old);
    if spec.value["completionMode"] != "Indexed" {
        update.freeze(&["spec.completions"]);
    } else if spec.at("completions").is_set() && spec.value["completions"] != spec.value["parallelism"] {
        update.refuse(
            "spec.completions",
            "spec.completions",
            "can only be modified in tandem with spec.parallelism",
        );
    }
    update.freeze(&["spec.selector"]);
    let has_never_run = old["spec"]["suspend"] == true && old["status"]["startTime"].is_null();
    let placement = [
        "metadata.labels",
        "metadata.annotations",
        "spec.affinity",
        "spec.nodeSelector",
        "spec.tolerations",
        "spec.schedulingGates",
    ];
    if update.changes_beside("spec.template", if has_never_run { &placement } else { &[] }) {
        spec.at("template").invalid(IMMUTABLE);
    }
    update.freeze(&[
        "spec.completionMode",
        "spec.podFailurePolicy",
        "spec.backoffLimitPerIndex",
        "spec.managedBy",
        "spec.successPolicy",
    ]);
}

/// A range of the other IP family may be added.
fn ranges(update: Update<'_>) {
    let old = items(&update.old["spec"]["cidrs"]);
    if update.new.items("spec.cidrs").count() < old.len() {
        return update.freeze(&["spec.cidrs"]);
    }
    let changed = update.new.items("spec.cidrs").zip(old).filter(|(new, old)| new.value != *old);
    changed.for_each(|(range, _)| range.invalid(IMMUTABLE));
}

/// A node's drivers come and go, but do not change.
fn drivers(update: Update<'_>) {
    for driver in items(&update.new.value["spec"]["drivers"]) {
        if items(&update.old["spec"]["drivers"])
            .iter()
            .any(|old| old["name"] == driver["name"] && old != driver)
        {
            update.new.called("spec.drivers", driver).invalid(IMMUTABLE);
        }
    }
}
