//! Validation of Pods, and of the kinds that hold a Pod template.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kelson::object::Selector;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Findings,
    metadata::{DNS_LABEL, check_annotations, check_labels, is_dns_label},
};
use crate::{
    json::{at, entries, items, text},
    schema::quantity,
};

/// The sources of a volume that name another object, and the field that does.
const VOLUME_SOURCES: [(&str, &str); 3] =
    [("configMap", "name"), ("secret", "secretName"), ("persistentVolumeClaim", "claimName")];

/// Checks the spec of a Deployment, StatefulSet, DaemonSet or ReplicaSet.
pub(super) fn check_replicated(spec: &Value, found: &mut Findings) {
    if spec["replicas"].as_i64().is_some_and(|replicas| replicas < 0) {
        found.invalid("spec.replicas", &spec["replicas"], "must be greater than or equal to 0");
    }
    check_selector(spec, found);
    if spec["strategy"]["type"] == "Recreate" && !spec["strategy"]["rollingUpdate"].is_null() {
        found.forbidden(
            "spec.strategy.rollingUpdate",
            "may not be specified when strategy `type` is 'Recreate'",
        );
    }
    check_template("spec.template", &spec["template"], &spec["volumeClaimTemplates"], found);
    found.one_of("spec.template.spec.restartPolicy", at(spec, "template.spec.restartPolicy"), &["Always"]);
}

pub(super) fn check_selector(spec: &Value, found: &mut Findings) {
    let labels = at(spec, "template.metadata.labels");
    let selector = LabelSelector::deserialize(&spec["selector"]).ok().map(|s| Selector::try_from(&s));
    let selects = match selector {
        None => {
            found.required("spec.selector");
            false
        }
        Some(Ok(selector)) if !selector.is_empty() => {
            selector.matches(&entries(labels).map(|(key, value)| (key.clone(), text(value).into())).collect())
        }
        Some(_) => {
            found.invalid("spec.selector", &spec["selector"], "must be a valid selector that is not empty");
            true
        }
    };
    if !selects {
        found.invalid("spec.template.metadata.labels", labels, "`selector` does not match template `labels`");
    }
}

/// A Job selects its Pods by its own UID, unless it says that it has a selector of its own.
pub(super) fn check_generated_selector(job: &Value, found: &mut Findings) {
    const LABEL: &str = "batch.kubernetes.io/controller-uid";
    let (spec, uid) = (&job["spec"], &job["metadata"]["uid"]);
    if spec["manualSelector"] == true || spec["selector"].is_null() {
        return;
    }
    let labels = at(spec, "template.metadata.labels");
    for label in ["controller-uid", LABEL].iter().filter(|label| labels[label] != *uid) {
        found.invalid(&format!("spec.template.metadata.labels[{label}]"), labels, &format!("must be {uid}"));
    }
    if spec["selector"]["matchLabels"] != json!({LABEL: uid}) {
        found.invalid("spec.selector", &spec["selector"], "`selector` not auto-generated");
    }
}

pub(super) fn check_job(path: &str, spec: &Value, found: &mut Findings) {
    check_template(&format!("{path}.template"), &spec["template"], &Value::Null, found);
    if at(spec, "template.spec.restartPolicy") == "Always" {
        let message = r#"Required value: valid values: "OnFailure", "Never""#;
        found.add(&format!("{path}.template.spec.restartPolicy"), "FieldValueRequired", message);
    }
}

fn check_template(path: &str, template: &Value, claims: &Value, found: &mut Findings) {
    check_labels(&format!("{path}.labels"), &template["metadata"]["labels"], found);
    check_annotations(&format!("{path}.annotations"), &template["metadata"]["annotations"], found);
    check_pod(&format!("{path}.spec"), &template["spec"], claims, found);
}

pub(super) fn check_pod(path: &str, spec: &Value, claims: &Value, found: &mut Findings) {
    if items(&spec["containers"]).is_empty() {
        found.required(&format!("{path}.containers"));
    }
    let mut volumes = BTreeSet::new();
    for (index, volume) in items(&spec["volumes"]).iter().enumerate() {
        let path = format!("{path}.volumes[{index}]");
        let mut sources = VOLUME_SOURCES.iter().filter(|(source, _)| volume[source].is_object());
        match sources.find(|(source, field)| text(&volume[source][field]).is_empty()) {
            Some((source, field)) => found.required(&format!("{path}.{source}.{field}")),
            None => check_name(&format!("{path}.name"), &volume["name"], &mut volumes, found),
        }
    }
    volumes.extend(items(claims).iter().map(|claim| text(&claim["metadata"]["name"])));
    let mut names = BTreeSet::new();
    for list in ["containers", "initContainers"] {
        for (index, container) in items(&spec[list]).iter().enumerate() {
            let path = format!("{path}.{list}[{index}]");
            check_name(&format!("{path}.name"), &container["name"], &mut names, found);
            check_container(&path, container, &volumes, found);
        }
    }
}

/// Checks a name that must be a DNS label, and none of `taken`.
pub(super) fn check_name<'a>(
    path: &str,
    name: &'a Value,
    taken: &mut BTreeSet<&'a str>,
    found: &mut Findings,
) {
    if text(name).is_empty() {
        found.required(path);
    } else if !is_dns_label(text(name)) {
        found.invalid(path, name, DNS_LABEL);
    } else if !taken.insert(text(name)) {
        found.duplicate(path, name);
    }
}

pub(super) fn check_port(path: &str, port: &Value, found: &mut Findings) {
    if port.as_i64().is_some_and(|port| !(1..=65535).contains(&port)) {
        found.invalid(path, port, "must be between 1 and 65535, inclusive");
    }
}

fn check_container(path: &str, container: &Value, volumes: &BTreeSet<&str>, found: &mut Findings) {
    if text(&container["image"]).is_empty() {
        found.required(&format!("{path}.image"));
    }
    for (index, port) in items(&container["ports"]).iter().enumerate() {
        let path = format!("{path}.ports[{index}].containerPort");
        match &port["containerPort"] {
            number if number == 0 => found.required(&path),
            number => check_port(&path, number, found),
        }
    }
    for (index, _) in
        items(&container["env"]).iter().enumerate().filter(|(_, variable)| variable["name"] == "")
    {
        found.required(&format!("{path}.env[{index}].name"));
    }
    for (index, mount) in items(&container["volumeMounts"]).iter().enumerate() {
        if !volumes.contains(text(&mount["name"])) {
            let message = format!("Not found: {}", mount["name"]);
            found.add(&format!("{path}.volumeMounts[{index}].name"), "FieldValueNotFound", &message);
        }
    }
    for (resource, request) in entries(&container["resources"]["requests"]) {
        let limit = text(&container["resources"]["limits"][resource]);
        if quantity::amount(limit).is_some_and(|limit| quantity::amount(text(request)) > Some(limit)) {
            let why = format!("must be less than or equal to {resource} limit of {limit}");
            found.invalid(&format!("{path}.resources.requests"), request, &why);
        }
    }
}
