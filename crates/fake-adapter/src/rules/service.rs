//! Validation of Services.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    Part,
    addresses::{has_health_check, is_external},
    metadata::check_labels,
    syntax::{dns_label, qualified_name, subdomain},
};

pub(super) fn check(spec: Part<'_>) {
    let (variety, is_headless) = (spec.at("type").text(), spec.value["clusterIP"] == "None");
    if variety == "ExternalName" {
        for field in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
            spec.at(field).forbid("may not be set for ExternalName services");
        }
        let name = spec.at("externalName");
        if name.require("") {
            name.text_follows(name.text().strip_suffix('.').unwrap_or(name.text()), subdomain);
        }
    } else if !is_headless {
        spec.at("ports").require("");
    } else if matches!(variety, "NodePort" | "LoadBalancer") {
        let why = format!("may not be set to 'None' for {variety} services");
        spec.items("clusterIPs").take(1).for_each(|address| address.invalid(&why));
    }
    check_ports(spec, variety);
    check_labels(spec.at("selector"));
    if variety != "LoadBalancer" {
        let why = "may only be used when `type` is 'LoadBalancer'";
        spec.called("LoadBalancerSourceRanges", &spec.value["loadBalancerSourceRanges"]).forbid(why);
        spec.at("allocateLoadBalancerNodePorts").forbid(why);
        spec.at("loadBalancerClass").forbid(why);
    }
    if let Some(policy) = spec.get("externalTrafficPolicy").filter(|_| !is_external(spec.value)) {
        policy.invalid("may only be set for externally-accessible services");
    }
    if let Some(port) = spec.get("healthCheckNodePort").filter(|_| !has_health_check(spec.value)) {
        port.invalid("may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'");
    }
}

fn check_ports(spec: Part<'_>, variety: &str) {
    let has_several = spec.items("ports").count() > 1;
    let (mut names, mut ports, mut node_ports) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for port in spec.items("ports") {
        let (name, number, protocol) = (port.at("name"), port.at("port"), port.at("protocol"));
        if has_several {
            name.require("");
        }
        name.follows(dns_label);
        name.unique(&mut names);
        number.port();
        port.at("targetPort").port();
        port.at("appProtocol").follows(qualified_name);
        if !ports.insert(format!("{}/{}", number.value, protocol.value)) {
            port.showing(&json!({"Protocol": protocol.value, "Port": number.value})).duplicate();
        }
        let Some(node_port) = port.get("nodePort") else { continue };
        if variety == "ClusterIP" {
            node_port.forbidden("may not be used when `type` is 'ClusterIP'");
        }
        if !node_ports.insert(format!("{}/{}", node_port.value, protocol.value)) {
            node_port.duplicate();
        }
    }
}
