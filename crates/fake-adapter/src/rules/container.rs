//! Validation of a container.

use std::collections::BTreeSet;

use kelson::object::quantity;

use super::{
    Part,
    syntax::{config_key, dns_label, inner_path, port_name, subdomain, variable_name},
};

/// `names` and `host_ports` are those that the Pod's earlier containers took.
pub(super) fn check(
    container: Part<'_>,
    volumes: &BTreeSet<String>,
    names: &mut BTreeSet<String>,
    host_ports: &mut BTreeSet<String>,
) {
    container.at("name").require_text(dns_label);
    container.at("name").unique(names);
    container.at("image").require("");
    container.at("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    check_ports(container, host_ports);
    container.items("env").for_each(check_variable);
    check_variable_sources(container);
    check_mounts(container, volumes);
    check_resources(container.at("resources"));
}

fn check_ports(container: Part<'_>, host_ports: &mut BTreeSet<String>) {
    let mut names = BTreeSet::new();
    for port in container.items("ports") {
        port.at("name").follows(port_name);
        if port_name(port.at("name").text()).is_empty() {
            port.at("name").unique(&mut names);
        }
        match port.at("containerPort") {
            number if number.value == 0 => number.required(""),
            number => number.port(),
        }
        if let Some(host) = port.get("hostPort") {
            host.port();
            let address =
                format!("{}/{}/{}", port.at("protocol").text(), port.at("hostIP").text(), host.value);
            host.showing(&address.into()).unique(host_ports);
        }
    }
}

fn check_variable(variable: Part<'_>) {
    variable.at("name").require_text(variable_name);
    let Some(source) = variable.get("valueFrom") else { return };
    source.get("fieldRef").into_iter().for_each(check_field_reference);
    for reference in ["configMapKeyRef", "secretKeyRef"].iter().filter_map(|field| source.get(field)) {
        let name = reference.at("name");
        name.text_follows(name.text(), subdomain);
        reference.at("key").require_text(config_key);
    }
    let why = match source.entries("").count() {
        0 => "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`",
        _ if variable.at("value").is_set() => "may not be specified when `value` is not empty",
        1 => return,
        _ => "may not have more than one field specified at a time",
    };
    source.invalid_text("", why);
}

fn check_field_reference(reference: Part<'_>) {
    const EXPOSED: [&str; 9] = [
        "metadata.name",
        "metadata.namespace",
        "metadata.uid",
        "spec.nodeName",
        "spec.serviceAccountName",
        "status.hostIP",
        "status.hostIPs",
        "status.podIP",
        "status.podIPs",
    ];
    let path = reference.at("fieldPath");
    let is_entry = |map: &str| path.text().strip_prefix(map).is_some_and(|key| key.starts_with("['"));
    match path.text() {
        "" => path.required(""),
        known if EXPOSED.contains(&known) || known == "spec.host" => {}
        _ if is_entry("metadata.labels") || is_entry("metadata.annotations") => {}
        "metadata.labels"
        | "metadata.annotations"
        | "spec.restartPolicy"
        | "spec.schedulerName"
        | "status.phase" => {
            path.unsupported(&EXPOSED);
        }
        other => path.invalid(&format!("error converting fieldPath: field label not supported: {other}")),
    }
}

fn check_variable_sources(container: Part<'_>) {
    for source in container.items("envFrom") {
        source.at("prefix").follows(variable_name);
        let references =
            Vec::from_iter(["configMapRef", "secretRef"].iter().filter_map(|field| source.get(field)));
        references.iter().for_each(|reference| reference.at("name").require_text(subdomain));
        let why = match references.len() {
            0 => "must specify one of: `configMapRef` or `secretRef`",
            1 => continue,
            _ => "may not have more than one field specified at a time",
        };
        container.at("envFrom").invalid_text("", why);
    }
}

fn check_mounts(container: Part<'_>, volumes: &BTreeSet<String>) {
    let mut paths = BTreeSet::new();
    for mount in container.items("volumeMounts") {
        let (name, path) = (mount.at("name"), mount.at("mountPath"));
        name.require("");
        if !volumes.contains(name.text()) {
            name.not_found();
        }
        path.require("");
        if !paths.insert(path.text().to_owned()) {
            path.invalid("must be unique");
        }
        // The server leaves the index out of this path.
        container.called("volumeMounts.subPath", &mount.value["subPath"]).follows(inner_path);
        if let (Some(_), Some(expression)) = (mount.get("subPath"), mount.get("subPathExpr")) {
            expression.invalid("subPathExpr and subPath are mutually exclusive");
        }
    }
}

fn check_resources(resources: Part<'_>) {
    for (_, amount) in resources.entries("limits").chain(resources.entries("requests")) {
        if quantity::nanos(amount.text()) < Some(0) {
            amount.invalid("must be greater than or equal to 0");
        }
    }
    for (name, request) in resources.entries("requests") {
        let limit = resources.key("limits", name);
        if limit.is_set() && quantity::nanos(request.text()) > quantity::nanos(limit.text()) {
            let why = format!("must be less than or equal to {name} limit of {}", limit.text());
            resources.called("requests", request.value).invalid(&why);
        }
    }
}

/// Checks the probes and lifecycle hooks.
pub(super) fn check_handlers(container: Part<'_>) {
    ["lifecycle.postStart", "lifecycle.preStop"]
        .iter()
        .filter_map(|hook| container.get(hook))
        .for_each(check_handler);
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.get(name) else { continue };
        check_handler(probe);
        probe.not_negative(&[
            "initialDelaySeconds",
            "timeoutSeconds",
            "periodSeconds",
            "successThreshold",
            "failureThreshold",
        ]);
        if name != "readinessProbe" && probe.value["successThreshold"] != 1 {
            probe.at("successThreshold").invalid("must be 1");
        }
    }
}

fn check_handler(handler: Part<'_>) {
    let mut given = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"]
        .into_iter()
        .filter(|name| handler.at(name).is_set());
    match given.next() {
        None => handler.required("must specify a handler type"),
        Some("exec") => _ = handler.at("exec.command").require(""),
        Some("sleep") => {}
        Some(name) => {
            let (action, zero) = (handler.at(name), 0.into());
            action.get("port").unwrap_or(action.called("port", &zero)).port();
        }
    }
    given.for_each(|name| handler.at(name).forbidden("may not specify more than 1 handler type"));
}
