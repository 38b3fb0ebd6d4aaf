//! Which rules hold for which built-in kind.

use kelson::object::Kind;
use serde_json::Value;

use super::{
    Part, access, config, enums, immutable, job, metadata, network, pod, service, storage, workload,
};
use crate::{
    json::{items, text},
    schema::Schema,
};

/// Checks a new object, or one that replaces `old`.
pub(crate) fn check(kind: &Kind, schema: &Schema, object: Part<'_>, old: Option<&Value>) {
    let spec = object.at("spec");
    if !matches!(kind.name(), "CustomResourceDefinition" | "Lease") {
        metadata::check_finalizer_domains(object.at("metadata"));
    }
    match kind.name() {
        "ConfigMap" => config::check_map(object),
        "Secret" => config::check_secret(object),
        "Service" => service::check(spec),
        "Ingress" => network::check_ingress(spec),
        "NetworkPolicy" => network::check_policy(spec),
        "Pod" => pod::check(spec),
        "PodTemplate" => pod::check_template(object.at("template")),
        "Deployment" => workload::check_deployment(spec),
        "ReplicaSet" => workload::check_replica_set(spec),
        "StatefulSet" => workload::check_stateful_set(spec, old.is_none()),
        "DaemonSet" => workload::check_daemon_set(spec),
        "PodDisruptionBudget" => workload::check_budget(spec),
        "HorizontalPodAutoscaler" => workload::check_autoscaler(spec),
        "Job" => job::check(object),
        "CronJob" => job::check_cron_job(object),
        "PersistentVolumeClaim" => storage::check_claim(spec),
        "StorageClass" => storage::check_class(object),
        "Role" | "ClusterRole" => access::check_role(object, kind.name() == "Role"),
        "RoleBinding" | "ClusterRoleBinding" => access::check_binding(object, kind.name() == "RoleBinding"),
        "Lease" => check_lease(spec),
        "Event" if kind.group() == "events.k8s.io" => check_event(object),
        "CustomResourceDefinition" => check_definition(object),
        _ => {}
    }
    enums::check(schema, object, old.unwrap_or(&Value::Null));
    if let Some(old) = old {
        immutable::check(kind, object, old);
    }
}

fn check_lease(spec: Part<'_>) {
    let duration = spec.at("leaseDurationSeconds");
    if duration.value.as_i64().is_some_and(|seconds| seconds <= 0) {
        duration.invalid("must be greater than 0");
    }
    spec.not_negative(&["leaseTransitions"]);
}

fn check_event(event: Part<'_>) {
    for field in ["eventTime", "reportingController", "reportingInstance", "action", "reason"] {
        event.at(field).require("");
    }
    if event.at("note").text().len() > 1024 {
        event.at("message").invalid_text("", "can have at most 1024 characters");
    }
}

fn check_definition(object: Part<'_>) {
    let (spec, name) = (object.at("spec"), object.at("metadata.name"));
    for field in ["group", "names.plural", "names.kind"] {
        spec.at(field).require("");
    }
    spec.at("scope").one_of(&["Cluster", "Namespaced"]);
    let group = spec.at("group");
    if name.text() != format!("{}.{}", text(&spec.value["names"]["plural"]), group.text()) {
        name.invalid(r#"must be spec.names.plural+"."+spec.group"#);
    }
    if !group.text().is_empty() && !group.text().contains('.') {
        group.invalid("should be a domain with at least one dot");
    }
    let versions = items(&spec.value["versions"]);
    if versions.iter().filter(|version| version["storage"] == true).count() != 1 {
        let names = versions.iter().map(|version| version["name"].clone()).collect();
        spec.called("versions", &names).invalid("must have exactly one version marked as storage version");
    }
    for version in spec.items("versions") {
        version.at("schema.openAPIV3Schema").require("");
    }
}
