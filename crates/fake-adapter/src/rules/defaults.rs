//! The defaults of the common built-in kinds. They are set as a request is decoded, so an update owns them.

use base64::{Engine, engine::general_purpose::STANDARD};
use kelson::object::Kind;
use serde_json::{Value, json};

use super::{access::GROUP, addresses::is_external, prepare::TEMPLATE_GENERATION};
use crate::json::{at, entries, fill, items_mut, place, set, take, text};

pub(crate) fn fill_in(kind: &Kind, object: &mut Value) {
    match kind.name() {
        "Namespace" => {
            fill(object, "status.phase", "Active");
            if let name @ Value::String(_) = object["metadata"]["name"].clone() {
                place(object, "metadata.labels")["kubernetes.io/metadata.name"] = name;
            }
        }
        "Secret" => secret(object),
        "Service" => service(place(object, "spec")),
        "PersistentVolumeClaim" => claim(object),
        "Pod" => {
            pod(place(object, "spec"));
            fill(object, "spec.enableServiceLinks", true);
        }
        "Ingress" => ingress(place(object, "spec")),
        "DaemonSet" => {
            let generation = &mut place(object, "metadata.annotations")[TEMPLATE_GENERATION];
            fill(generation, "", "0");
            workload(kind.name(), place(object, "spec"));
        }
        "Deployment" | "StatefulSet" | "ReplicaSet" => workload(kind.name(), place(object, "spec")),
        "Job" => job(object),
        "CronJob" => {
            let spec = place(object, "spec");
            fill(spec, "concurrencyPolicy", "Allow");
            fill(spec, "suspend", false);
            fill(spec, "successfulJobsHistoryLimit", 3);
            fill(spec, "failedJobsHistoryLimit", 1);
            pod(place(spec, "jobTemplate.spec.template.spec"));
        }
        "Role" | "ClusterRole" => keep_null_rules(kind, object),
        "RoleBinding" | "ClusterRoleBinding" => binding(object),
        "NetworkPolicy" => policy(place(object, "spec")),
        "PodTemplate" => pod(place(object, "template.spec")),
        "PersistentVolume" => {
            fill(object, "spec.persistentVolumeReclaimPolicy", "Retain");
            fill(object, "spec.volumeMode", "Filesystem");
            fill_within(object, "spec.hostPath", "type", "");
        }
        "StorageClass" => {
            fill(object, "reclaimPolicy", "Delete");
            fill(object, "volumeBindingMode", "Immediate");
        }
        "CSIDriver" => {
            for flag in ["podInfoOnMount", "storageCapacity", "requiresRepublish", "seLinuxMount"] {
                fill(place(object, "spec"), flag, false);
            }
            fill(object, "spec.attachRequired", true);
            fill(object, "spec.fsGroupPolicy", "ReadWriteOnceWithFSType");
            fill(object, "spec.volumeLifecycleModes", json!(["Persistent"]));
        }
        "PriorityClass" => fill(object, "preemptionPolicy", "PreemptLowerPriority"),
        "HorizontalPodAutoscaler" => {
            let target = json!({"type": "Utilization", "averageUtilization": 80});
            fill(object, "spec.minReplicas", 1);
            fill(
                object,
                "spec.metrics",
                json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}]),
            );
        }
        "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => {
            items_mut(object, "webhooks").iter_mut().for_each(|hook| webhook(kind, hook));
        }
        "CustomResourceDefinition" => {
            let kind = text(at(object, "spec.names.kind")).to_owned();
            fill(object, "spec.names.singular", kind.to_lowercase());
            fill(object, "spec.names.listKind", format!("{kind}List"));
            fill(object, "spec.conversion.strategy", "None");
        }
        _ => {}
    }
}

/// A role without rules is written with a null for them.
pub(crate) fn keep_null_rules(kind: &Kind, object: &mut Value) {
    if matches!(kind.name(), "Role" | "ClusterRole") {
        place(object, "rules");
    }
}

fn secret(object: &mut Value) {
    fill(object, "type", "Opaque");
    for (key, value) in entries(&take(object, "stringData")) {
        place(object, "data")[key] = STANDARD.encode(text(value)).into();
    }
}

fn service(spec: &mut Value) {
    fill(spec, "type", "ClusterIP");
    fill(spec, "sessionAffinity", "None");
    if spec["sessionAffinity"] == "ClientIP" {
        fill(spec, "sessionAffinityConfig.clientIP.timeoutSeconds", 10800);
    } else if spec["sessionAffinity"] == "None" {
        take(spec, "sessionAffinityConfig");
    }
    for port in items_mut(spec, "ports") {
        if port["targetPort"].is_null() || port["targetPort"] == 0 || port["targetPort"] == "" {
            port["targetPort"] = port["port"].clone();
        }
    }
    if matches!(text(&spec["type"]), "ClusterIP" | "NodePort" | "LoadBalancer") {
        fill(spec, "internalTrafficPolicy", "Cluster");
    }
    if is_external(spec) {
        fill(spec, "externalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        fill(spec, "allocateLoadBalancerNodePorts", true);
    }
}

/// A backend's `apiGroup` is written even when it is null.
fn ingress(spec: &mut Value) {
    let keep_group =
        |backend: &mut Value| _ = backend.get_mut("resource").map(|resource| place(resource, "apiGroup"));
    spec.get_mut("defaultBackend").into_iter().for_each(keep_group);
    for http in items_mut(spec, "rules").iter_mut().filter_map(|rule| rule.get_mut("http")) {
        items_mut(http, "paths").iter_mut().filter_map(|path| path.get_mut("backend")).for_each(keep_group);
    }
}

fn policy(spec: &mut Value) {
    let directions = if spec["egress"].is_null() { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) };
    fill(spec, "policyTypes", directions);
    for direction in ["ingress", "egress"] {
        let ports = items_mut(spec, direction).iter_mut().flat_map(|rule| items_mut(rule, "ports"));
        ports.for_each(|port| fill(port, "protocol", "TCP"));
    }
}

fn webhook(kind: &Kind, hook: &mut Value) {
    fill(hook, "failurePolicy", "Fail");
    fill(hook, "matchPolicy", "Equivalent");
    fill(hook, "namespaceSelector", json!({}));
    fill(hook, "objectSelector", json!({}));
    fill(hook, "timeoutSeconds", 10);
    fill_within(hook, "clientConfig.service", "port", 443);
    items_mut(hook, "rules").iter_mut().for_each(|rule| fill(rule, "scope", "*"));
    if kind.name() == "MutatingWebhookConfiguration" {
        fill(hook, "reinvocationPolicy", "Never");
    }
}

fn claim(object: &mut Value) {
    fill(object, "spec.volumeMode", "Filesystem");
    fill(object, "status.phase", "Pending");
}

fn binding(object: &mut Value) {
    if text(at(object, "roleRef.apiGroup")).is_empty() {
        set(object, "roleRef.apiGroup", GROUP);
    }
    for subject in items_mut(object, "subjects") {
        if text(&subject["apiGroup"]).is_empty() {
            let group = matches!(text(&subject["kind"]), "User" | "Group").then_some(GROUP);
            set(subject, "apiGroup", group);
        }
    }
}

fn workload(kind: &str, spec: &mut Value) {
    pod(place(spec, "template.spec"));
    if kind != "DaemonSet" {
        fill(spec, "replicas", 1);
    }
    if kind == "ReplicaSet" {
        return;
    }
    fill(spec, "revisionHistoryLimit", 10);
    let strategy = place(spec, if kind == "Deployment" { "strategy" } else { "updateStrategy" });
    let unstated = strategy["type"].is_null();
    fill(strategy, "type", "RollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        if kind != "StatefulSet" {
            let (unavailable, surge) =
                if kind == "Deployment" { (json!("25%"), json!("25%")) } else { (json!(1), json!(0)) };
            fill(strategy, "rollingUpdate.maxUnavailable", unavailable);
            fill(strategy, "rollingUpdate.maxSurge", surge);
        } else if unstated || !strategy["rollingUpdate"].is_null() {
            fill(strategy, "rollingUpdate.partition", 0);
        }
    } else if kind == "DaemonSet" {
        fill_within(strategy, "rollingUpdate", "maxUnavailable", 0);
        fill_within(strategy, "rollingUpdate", "maxSurge", 0);
    }
    if kind == "Deployment" {
        fill(spec, "progressDeadlineSeconds", 600);
    } else if kind == "StatefulSet" {
        fill(spec, "podManagementPolicy", "OrderedReady");
        fill(spec, "persistentVolumeClaimRetentionPolicy.whenDeleted", "Retain");
        fill(spec, "persistentVolumeClaimRetentionPolicy.whenScaled", "Retain");
        for template in items_mut(spec, "volumeClaimTemplates") {
            claim(template);
            set(template, "apiVersion", "v1");
            set(template, "kind", "PersistentVolumeClaim");
        }
    }
}

fn job(object: &mut Value) {
    let labels = at(object, "spec.template.metadata.labels").clone();
    fill(object, "metadata.labels", labels);
    let spec = place(object, "spec");
    if spec["parallelism"].is_null() {
        fill(spec, "completions", 1);
    }
    fill(spec, "parallelism", 1);
    fill(spec, "backoffLimit", 6);
    fill(spec, "completionMode", "NonIndexed");
    fill(spec, "suspend", false);
    fill(spec, "manualSelector", false);
    let replacement = if spec["podFailurePolicy"].is_null() { "TerminatingOrFailed" } else { "Failed" };
    fill(spec, "podReplacementPolicy", replacement);
    pod(place(spec, "template.spec"));
}

fn pod(spec: &mut Value) {
    fill(spec, "dnsPolicy", "ClusterFirst");
    fill(spec, "restartPolicy", "Always");
    fill(spec, "schedulerName", "default-scheduler");
    fill(spec, "securityContext", json!({}));
    fill(spec, "terminationGracePeriodSeconds", 30);
    let account = spec.get("serviceAccountName").unwrap_or(&spec["serviceAccount"]).clone();
    set(spec, "serviceAccountName", account.clone());
    set(spec, "serviceAccount", account);
    for list in ["containers", "initContainers"] {
        items_mut(spec, list).iter_mut().for_each(container);
    }
    for volume in items_mut(spec, "volumes") {
        if entries(volume).all(|(field, _)| field == "name") {
            fill(volume, "emptyDir", json!({}));
        }
        for source in ["configMap", "secret", "downwardAPI", "projected"] {
            fill_within(volume, source, "defaultMode", 0o644);
        }
        fill_within(volume, "hostPath", "type", "");
    }
}

fn container(container: &mut Value) {
    let image = text(&container["image"]);
    let (name, digest) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let floating = tag == Some("latest") || (tag.is_none() && !digest && !image.is_empty());
    fill(container, "imagePullPolicy", if floating { "Always" } else { "IfNotPresent" });
    fill(container, "terminationMessagePath", "/dev/termination-log");
    fill(container, "terminationMessagePolicy", "File");
    for variable in items_mut(container, "env") {
        fill_within(variable, "valueFrom.fieldRef", "apiVersion", "v1");
        fill_within(variable, "valueFrom.resourceFieldRef", "divisor", "0");
    }
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.get_mut(name) else { continue };
        for (field, value) in
            [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
        {
            fill(probe, field, value);
        }
        handler(probe);
    }
    for (_, hook) in container.get_mut("lifecycle").and_then(Value::as_object_mut).into_iter().flatten() {
        handler(hook);
    }
}

fn handler(handler: &mut Value) {
    fill_within(handler, "httpGet", "path", "/");
    fill_within(handler, "httpGet", "scheme", "HTTP");
    fill_within(handler, "grpc", "service", "");
}

/// Sets a default in `parent`, if that is there.
fn fill_within(object: &mut Value, parent: &str, field: &str, value: impl Into<Value>) {
    if at(object, parent).is_object() {
        fill(place(object, parent), field, value);
    }
}
