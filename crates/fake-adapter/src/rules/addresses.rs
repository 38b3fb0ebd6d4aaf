//! The addresses and node ports of Services, which the server hands out before it validates.

use std::{collections::BTreeSet, net::IpAddr, ops::RangeInclusive};

use kelson::port::{ApiError, Reason};
use serde_json::{Value, json};

use super::{Causes, Part};
use crate::json::{copy, fill, items, items_mut, set, take, text};

const NODE_PORTS: RangeInclusive<i64> = 30000..=32767;
/// 10.96.1.0 to 10.96.255.255.
const ADDRESSES: u32 = 255 * 256;

fn has_node_ports(spec: &Value) -> bool {
    matches!(text(&spec["type"]), "NodePort" | "LoadBalancer")
}

/// Whether a port that names no node port gets one. Only a load balancer can do without.
fn wants_node_ports(spec: &Value) -> bool {
    has_node_ports(spec) && (spec["type"] == "NodePort" || spec["allocateLoadBalancerNodePorts"] != false)
}

fn has_address(spec: &Value) -> bool {
    spec.is_object() && spec["type"] != "ExternalName"
}

pub(super) fn is_external(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && !spec["externalIPs"].is_null())
}

pub(super) fn has_health_check(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
}

fn node_ports(spec: &Value) -> impl Iterator<Item = i64> {
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    ports.chain([&spec["healthCheckNodePort"]]).filter_map(Value::as_i64)
}

/// Counts up a cluster's addresses and node ports.
#[derive(Default)]
pub(crate) struct Addresses(u32);

impl Addresses {
    pub(crate) fn skip(&mut self, count: u32) {
        self.0 += count;
    }
}

/// One write's requests for addresses and node ports.
pub(crate) struct Allocation<'a> {
    pub(crate) counter: &'a mut Addresses,
    /// The specs of all stored Services.
    pub(crate) stored: Vec<&'a Value>,
    /// The spec that the write replaces, or null.
    pub(crate) old: &'a Value,
    pub(crate) dry_run: bool,
    pub(crate) causes: &'a Causes,
}

impl Allocation<'_> {
    /// Completes `spec`, and stops at the first thing that it cannot have.
    pub(crate) fn complete(mut self, spec: &mut Value) -> Result<(), ApiError> {
        keep_allocated(spec, self.old);
        if has_address(spec) {
            self.give_address(spec)?;
        }
        if has_node_ports(spec) && self.causes.count() == 0 {
            self.give_node_ports(spec)?;
        }
        drop_unused(spec, self.old);
        Ok(())
    }

    /// The next number below `limit` that is free.
    fn next(&mut self, limit: u32, what: &str, is_free: impl Fn(u32) -> bool) -> Result<u32, ApiError> {
        let step = (1..=limit).find(|step| is_free((self.counter.0 + step) % limit));
        let full = || ApiError::new(Reason::Internal, format!("failed to allocate a {what}: range is full"));
        let count = self.counter.0 + step.ok_or_else(full)?;
        if !self.dry_run {
            self.counter.0 = count;
        }
        Ok(count % limit)
    }

    fn give_address(&mut self, spec: &mut Value) -> Result<(), ApiError> {
        let first = spec["clusterIPs"][0].clone();
        fill(spec, "clusterIP", first);
        // A headless Service that selects nothing needs no address of either family, so it gets both.
        let is_bare = spec["clusterIP"] == "None" && spec["selector"].is_null();
        fill(spec, "ipFamilyPolicy", self.old["ipFamilyPolicy"].clone());
        fill(spec, "ipFamilyPolicy", if is_bare { "RequireDualStack" } else { "SingleStack" });
        let is_dual = is_bare && spec["ipFamilyPolicy"] != "SingleStack";
        fill(spec, "ipFamilies", if is_dual { json!(["IPv4", "IPv6"]) } else { json!(["IPv4"]) });

        let taken = BTreeSet::from_iter(self.stored.iter().map(|other| text(&other["clusterIP"])));
        if spec["clusterIP"].is_null() {
            let address = |number: u32| format!("10.96.{}.{}", number / 256 + 1, number % 256);
            let number = self.next(ADDRESSES, "serviceIP", |number| !taken.contains(&*address(number)))?;
            spec["clusterIP"] = address(number).into();
        }
        let address = text(&spec["clusterIP"]).to_owned();
        spec["clusterIPs"] = json!([address]);
        let root = Part::root(spec, self.causes);
        let part = root.called("spec", spec);
        if address != "None" && address.parse::<IpAddr>().is_err() {
            let why = "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)";
            part.items("clusterIPs").for_each(|address| address.invalid(why));
        } else if address != "None" && !has_address(self.old) && !self.dry_run && taken.contains(&*address) {
            part.at("clusterIPs")
                .invalid(&format!("failed to allocate IP {address}: provided IP is already allocated"));
        }
        Ok(())
    }

    fn give_node_ports(&mut self, spec: &mut Value) -> Result<(), ApiError> {
        let ours = BTreeSet::from_iter(node_ports(self.old));
        let mut taken = BTreeSet::from_iter(self.stored.iter().flat_map(|other| node_ports(other)));
        let root = Part::root(spec, self.causes);
        let part = root.called("spec", spec);
        // At creation, only ports of the same number may share a node port.
        let mut asked: Vec<(i64, &Value)> = Vec::new();
        for port in part.items("ports") {
            let Some(number) = port.value["nodePort"].as_i64().filter(|number| !ours.contains(number)) else {
                continue;
            };
            let may_share = |(node_port, of): &(i64, &Value)| {
                *node_port == number && (self.old.is_object() || **of == port.value["port"])
            };
            // A dry run asks only whether the port is taken.
            let why = if !NODE_PORTS.contains(&number) && !self.dry_run {
                "provided port is not in the valid range. The range of valid ports is 30000-32767"
            } else if !asked.iter().any(may_share) && !taken.insert(number) {
                "provided port is already allocated"
            } else {
                asked.push((number, &port.value["port"]));
                continue;
            };
            port.at("nodePort").invalid(why);
            return Ok(());
        }

        let is_new = self.old.is_null();
        let mut next = || {
            let port = |number: u32| NODE_PORTS.start() + i64::from(number);
            let number =
                self.next(NODE_PORTS.count() as u32, "nodePort", |number| !taken.contains(&port(number)))?;
            taken.insert(port(number));
            Ok::<_, ApiError>(Value::from(port(number)))
        };
        let wants_all = wants_node_ports(spec);
        let ports = items_mut(spec, "ports");
        for index in 0..ports.len() {
            if wants_all && ports[index]["nodePort"].is_null() {
                let twins = ports.iter().filter(|other| is_new && other["port"] == ports[index]["port"]);
                let shared = twins.filter_map(|twin| twin.get("nodePort")).next().cloned();
                ports[index]["nodePort"] = shared.map_or_else(&mut next, Ok)?;
            }
        }
        if has_health_check(spec) && spec["healthCheckNodePort"].is_null() {
            spec["healthCheckNodePort"] = next()?;
        }
        Ok(())
    }
}

/// An update that leaves out what the server handed out keeps it.
fn keep_allocated(spec: &mut Value, old: &Value) {
    if has_address(spec) && has_address(old) && spec["clusterIP"].is_null() {
        copy(spec, "clusterIP", old);
    }
    if !spec["clusterIP"].is_null()
        && (spec["clusterIPs"].is_null() || spec["clusterIPs"] == old["clusterIPs"])
    {
        spec["clusterIPs"] = json!([spec["clusterIP"]]);
    }
    if wants_node_ports(spec) && wants_node_ports(old) {
        let named = BTreeSet::from_iter(node_ports(spec));
        for port in items_mut(spec, "ports") {
            let earlier = items(&old["ports"]).iter().find(|earlier| earlier["name"] == port["name"]);
            let number = earlier.and_then(|earlier| earlier["nodePort"].as_i64());
            fill(port, "nodePort", number.filter(|number| !named.contains(number)));
        }
    }
    if has_health_check(spec) && has_health_check(old) {
        fill(spec, "healthCheckNodePort", old["healthCheckNodePort"].clone());
    }
}

/// A change of type takes away the fields that only the former type has, unless the write changes them too.
fn drop_unused(spec: &mut Value, old: &Value) {
    let is_balancer = |spec: &Value| spec["type"] == "LoadBalancer";
    type Applies = fn(&Value) -> bool;
    let groups: [(Applies, &[&str]); 4] = [
        (has_address, &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]),
        (has_health_check, &["healthCheckNodePort"]),
        (is_balancer, &["allocateLoadBalancerNodePorts", "loadBalancerClass"]),
        (is_external, &["externalTrafficPolicy"]),
    ];
    for (applies, fields) in groups {
        let has_ended = applies(old) && !applies(spec);
        for field in fields.iter().filter(|_| has_ended) {
            if spec[field] == old[field] {
                take(spec, field);
            }
        }
    }
    let ours = BTreeSet::from_iter(node_ports(old));
    if has_node_ports(old) && !has_node_ports(spec) && node_ports(spec).all(|port| ours.contains(&port)) {
        items_mut(spec, "ports").iter_mut().for_each(|port| set(port, "nodePort", Value::Null));
    }
}
