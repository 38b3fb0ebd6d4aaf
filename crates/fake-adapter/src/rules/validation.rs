//! The most often broken rules of the common built-in kinds.

use std::collections::BTreeSet;

use kelson::object::Kind;
use serde_json::Value;

use super::{
    Findings,
    metadata::{check_finalizer_domains, check_labels},
    workload::{
        check_generated_selector, check_job, check_name, check_pod, check_port, check_replicated,
        check_selector,
    },
};
use crate::json::{at, entries, items, text};

const DATA_BYTES: usize = 1024 * 1024;

pub(crate) fn check(kind: &Kind, object: &Value, found: &mut Findings) {
    let spec = &object["spec"];
    if !matches!(kind.name(), "CustomResourceDefinition" | "Lease") {
        check_finalizer_domains(&object["metadata"], found);
    }
    match kind.name() {
        "ConfigMap" => check_data(object, "[]", |value| value.len(), found),
        "Secret" => check_data(object, "data", |value| value.trim_end_matches('=').len() * 3 / 4, found),
        "Service" => check_service(spec, found),
        "Pod" => check_pod("spec", spec, &Value::Null, found),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => check_replicated(spec, found),
        "Job" => {
            check_selector(spec, found);
            check_generated_selector(object, found);
            check_job("spec", spec, found);
        }
        "CronJob" => {
            require(object, &["spec.schedule"], found);
            check_job("spec.jobTemplate.spec", &spec["jobTemplate"]["spec"], found);
        }
        "PersistentVolumeClaim" => {
            require(object, &["spec.accessModes"], found);
            if at(spec, "resources.requests.storage").is_null() {
                found.required("spec.resources[storage]");
            }
        }
        "Role" | "ClusterRole" => check_rules(object, found),
        "RoleBinding" | "ClusterRoleBinding" => require(object, &["roleRef.name"], found),
        "Lease" if spec["leaseDurationSeconds"].as_i64().is_some_and(|seconds| seconds <= 0) => {
            found.invalid(
                "spec.leaseDurationSeconds",
                &spec["leaseDurationSeconds"],
                "must be greater than 0",
            );
        }
        "Event" if kind.group() == "events.k8s.io" => {
            require(
                object,
                &["eventTime", "reportingController", "reportingInstance", "action", "reason"],
                found,
            );
            if text(&object["note"]).len() > 1024 {
                found.invalid("message", &"".into(), "can have at most 1024 characters");
            }
        }
        "CustomResourceDefinition" => check_definition(object, found),
        _ => {}
    }
}

fn require(object: &Value, paths: &[&str], found: &mut Findings) {
    for path in paths.iter().filter(|path| at(object, path).is_null() || at(object, path) == "") {
        found.required(path);
    }
}

fn check_data(object: &Value, size_path: &str, size: fn(&str) -> usize, found: &mut Findings) {
    let mut total = 0;
    for field in ["data", "binaryData"] {
        for (key, value) in entries(&object[field]) {
            total += size(text(value));
            let legal = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            if !legal || !(1..=253).contains(&key.len()) || key == "." || key.starts_with("..") {
                let why = "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
                found.invalid(&format!("{field}[{key}]"), &key.as_str().into(), why);
            }
        }
    }
    if total > DATA_BYTES {
        found.too_long(size_path, DATA_BYTES);
    }
}

fn check_service(spec: &Value, found: &mut Findings) {
    found.one_of("spec.type", &spec["type"], &["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    check_labels("spec.selector", &spec["selector"], found);
    let ports = items(&spec["ports"]);
    if spec["type"] == "ExternalName" {
        if spec["externalName"].is_null() {
            found.required("spec.externalName");
        }
    } else if ports.is_empty() && spec["clusterIP"] != "None" {
        found.required("spec.ports");
    }
    let mut names = BTreeSet::new();
    for (index, port) in ports.iter().enumerate() {
        if ports.len() > 1 || !port["name"].is_null() {
            check_name(&format!("spec.ports[{index}].name"), &port["name"], &mut names, found);
        }
        for field in ["port", "targetPort"] {
            check_port(&format!("spec.ports[{index}].{field}"), &port[field], found);
        }
        found.one_of(&format!("spec.ports[{index}].protocol"), &port["protocol"], &["SCTP", "TCP", "UDP"]);
    }
}

fn check_rules(role: &Value, found: &mut Findings) {
    for (index, rule) in items(&role["rules"]).iter().enumerate() {
        let needed: &[_] =
            if rule["nonResourceURLs"].is_null() { &["verbs", "apiGroups", "resources"] } else { &["verbs"] };
        for field in needed.iter().filter(|field| items(&rule[field]).is_empty()) {
            found.required(&format!("rules[{index}].{field}"));
        }
    }
}

fn check_definition(object: &Value, found: &mut Findings) {
    let (spec, name) = (&object["spec"], &object["metadata"]["name"]);
    require(object, &["spec.group", "spec.names.plural", "spec.names.kind"], found);
    found.one_of("spec.scope", &spec["scope"], &["Cluster", "Namespaced"]);
    if text(name) != format!("{}.{}", text(&spec["names"]["plural"]), text(&spec["group"])) {
        found.invalid("metadata.name", name, r#"must be spec.names.plural+"."+spec.group"#);
    }
    if spec["group"] != "" && !text(&spec["group"]).contains('.') {
        found.invalid("spec.group", &spec["group"], "should be a domain with at least one dot");
    }
    let versions = items(&spec["versions"]);
    if versions.iter().filter(|version| version["storage"] == true).count() != 1 {
        let names = versions.iter().map(|version| version["name"].clone()).collect();
        found.invalid("spec.versions", &names, "must have exactly one version marked as storage version");
    }
    for (index, _) in versions.iter().enumerate().filter(|(_, v)| at(v, "schema.openAPIV3Schema").is_null()) {
        found.required(&format!("spec.versions[{index}].schema.openAPIV3Schema"));
    }
}
