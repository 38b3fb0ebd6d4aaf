//! Validation of Ingresses and NetworkPolicies.

use super::{
    Part,
    metadata::check_selector,
    syntax::{service_name, subdomain},
};

pub(super) fn check_ingress(spec: Part<'_>) {
    match spec.get("defaultBackend") {
        Some(backend) => check_backend(backend),
        None if spec.at("rules").is_set() => {}
        None => {
            spec.showing(&spec.value["rules"]).invalid("either `defaultBackend` or `rules` must be specified")
        }
    }
    for rule in spec.items("rules") {
        if let Some(host) = rule.get("host").filter(|host| !host.text().contains('*')) {
            host.follows(subdomain);
        }
        if let Some(http) = rule.get("http") {
            http.at("paths").require("");
            http.items("paths").for_each(check_route);
        }
    }
}

fn check_route(route: Part<'_>) {
    let (style, path) = (route.at("pathType"), route.at("path"));
    if !style.require("pathType must be specified") {
        return;
    }
    let is_a_path = matches!(style.text(), "Exact" | "Prefix")
        || (style.text() == "ImplementationSpecific" && path.is_set());
    if is_a_path && !path.text().starts_with('/') {
        path.invalid_text(path.text(), "must be an absolute path");
    }
    check_backend(route.at("backend"));
}

fn check_backend(backend: Part<'_>) {
    match (backend.get("service"), backend.get("resource")) {
        (Some(_), Some(_)) => backend.invalid_text("", "cannot set both resource and service backends"),
        (None, None) => backend.invalid_text("", "resource or service backend is required"),
        (None, Some(_)) => {}
        (Some(service), None) => {
            service.at("name").require_text(service_name);
            match (service.get("port.name"), service.get("port.number").filter(|number| number.value != 0)) {
                (Some(_), Some(_)) => backend.invalid_text("", "cannot set both port name & port number"),
                (Some(port), None) | (None, Some(port)) => port.port(),
                (None, None) => backend.required("port name or number is required"),
            }
        }
    }
}

pub(super) fn check_policy(spec: Part<'_>) {
    check_selector(spec.at("podSelector"));
    spec.items("policyTypes").for_each(|direction| direction.one_of(&["Ingress", "Egress"]));
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.items(direction) {
            for port in rule.items("ports") {
                port.at("protocol").one_of(&["TCP", "UDP", "SCTP"]);
                port.at("port").port();
            }
            rule.items(peers).for_each(check_peer);
        }
    }
}

fn check_peer(peer: Part<'_>) {
    check_selector(peer.at("podSelector"));
    check_selector(peer.at("namespaceSelector"));
    match peer.entries("").count() {
        0 => peer.required("must specify a peer"),
        2.. if peer.at("ipBlock").is_set() => peer.forbidden("may not specify both ipBlock and another peer"),
        _ => {}
    }
}
