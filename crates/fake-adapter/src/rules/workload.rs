//! Validation of the kinds that keep Pods running, and of those that watch over them.

use serde_json::{Value, json};

use super::{
    Part,
    metadata::check_selector,
    pod, storage,
    syntax::{dns_label, percent},
};
use crate::json::{at, items, selects, set, take};

pub(super) fn check_deployment(spec: Part<'_>) {
    check_replicated(spec, "deployment", "ReplicaSet");
    let (strategy, rolling) = (spec.at("strategy"), spec.at("strategy.rollingUpdate"));
    match strategy.at("type").text() {
        "Recreate" => rolling.forbid("may not be specified when strategy `type` is 'Recreate'"),
        "RollingUpdate" => {
            let (unavailable, surge) = (rolling.at("maxUnavailable"), rolling.at("maxSurge"));
            check_share(unavailable);
            check_amount(surge);
            if is_zero(unavailable) && is_zero(surge) {
                unavailable.invalid("may not be 0 when `maxSurge` is 0");
            }
        }
        _ => strategy.unsupported(&["Recreate", "RollingUpdate"]),
    }
    spec.not_negative(&["revisionHistoryLimit", "progressDeadlineSeconds"]);
    let deadline = spec.at("progressDeadlineSeconds");
    if deadline.value.as_i64() <= Some(spec.value["minReadySeconds"].as_i64().unwrap_or_default()) {
        deadline.invalid("must be greater than minReadySeconds");
    }
}

pub(super) fn check_replica_set(spec: Part<'_>) {
    check_replicated(spec, "deployment", "ReplicaSet");
}

pub(super) fn check_daemon_set(spec: Part<'_>) {
    check_replicated(spec, "daemonset", "DaemonSet");
    let (strategy, rolling) = (spec.at("updateStrategy"), spec.at("updateStrategy.rollingUpdate"));
    match strategy.at("type").text() {
        "OnDelete" => {}
        "RollingUpdate" => {
            let (unavailable, surge) = (rolling.at("maxUnavailable"), rolling.at("maxSurge"));
            check_share(unavailable);
            check_share(surge);
            match (is_zero(unavailable), is_zero(surge)) {
                (true, true) => unavailable.required("cannot be 0 when maxSurge is 0"),
                (false, false) => surge.invalid("may not be set when maxUnavailable is non-zero"),
                _ => {}
            }
        }
        _ => strategy.unsupported(&["RollingUpdate", "OnDelete"]),
    }
}

/// An update leaves the immutable fields unchecked, so a typo in one of them is refused only as a change.
pub(super) fn check_stateful_set(spec: Part<'_>, is_new: bool) {
    let policy = spec.at("podManagementPolicy");
    if !matches!(policy.text(), "OrderedReady" | "Parallel") {
        policy.invalid("must be 'OrderedReady' or 'Parallel'");
    }
    let (strategy, rolling) = (spec.at("updateStrategy"), spec.at("updateStrategy.rollingUpdate"));
    match strategy.at("type").text() {
        "OnDelete" if rolling.is_set() => rolling.invalid("only allowed for updateStrategy 'RollingUpdate'"),
        "OnDelete" | "RollingUpdate" => rolling.not_negative(&["partition"]),
        _ => strategy.invalid("must be 'RollingUpdate' or 'OnDelete'"),
    }
    for (name, _) in spec.entries("persistentVolumeClaimRetentionPolicy") {
        spec.at("persistentVolumeClaimRetentionPolicy").at(name).one_of(&["Retain", "Delete"]);
    }
    spec.not_negative(&["ordinals.start"]);
    if is_new {
        spec.items("volumeClaimTemplates").for_each(|claim| storage::check_claim(claim.at("spec")));
        if let Some(service) = spec.get("serviceName").filter(|name| name.value != "") {
            service.follows(dns_label);
        }
    }
    check_replicated(spec.showing(&as_its_pods_are(spec.value)), "statefulset", "StatefulSet");
}

/// A StatefulSet's spec, with the volumes that its claim templates become, and without the names that it sets.
fn as_its_pods_are(spec: &Value) -> Value {
    let names =
        Vec::from_iter(items(&spec["volumeClaimTemplates"]).iter().map(|claim| &claim["metadata"]["name"]));
    let claimed =
        names.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let others =
        items(at(spec, "template.spec.volumes")).iter().filter(|volume| !names.contains(&&volume["name"]));
    let mut changed = spec.clone();
    set(&mut changed, "template.spec.volumes", Vec::from_iter(claimed.chain(others.cloned())));
    take(&mut changed, "template.spec.hostname");
    take(&mut changed, "template.spec.subdomain");
    changed
}

/// The server's messages name the kind in two ways, as `noun` and as `kind`.
fn check_replicated(spec: Part<'_>, noun: &str, kind: &str) {
    spec.not_negative(&["replicas", "minReadySeconds"]);
    let selector = spec.at("selector");
    if kind != "DaemonSet" {
        selector.require("");
    }
    if selector.value.as_object().is_some_and(|fields| fields.is_empty()) {
        selector.invalid(&format!("empty selector is invalid for {noun}"));
    }
    if !check_selects_template(spec) && kind != "DaemonSet" {
        return selector.invalid(if kind == "StatefulSet" { "" } else { "invalid label selector" });
    }
    pod::check_template(spec.at("template"));
    spec.at("template.spec.restartPolicy").one_of(&["Always"]);
    spec.at("template.spec.activeDeadlineSeconds")
        .forbid(&format!("activeDeadlineSeconds in {kind} is not Supported"));
}

/// Returns whether the selector is well formed.
pub(super) fn check_selects_template(spec: Part<'_>) -> bool {
    let (selector, labels, before) =
        (spec.at("selector"), spec.at("template.metadata.labels"), spec.causes.count());
    check_selector(selector);
    let is_well_formed = spec.causes.count() == before;
    if is_well_formed && !selects(selector.value, labels.value) {
        labels.invalid("`selector` does not match template `labels`");
    }
    is_well_formed
}

pub(super) fn check_budget(spec: Part<'_>) {
    let (least, most) = (spec.at("minAvailable"), spec.at("maxUnavailable"));
    if least.is_set() && most.is_set() {
        spec.invalid("minAvailable and maxUnavailable cannot be both set");
    }
    check_share(least);
    check_share(most);
    check_selector(spec.at("selector"));
}

pub(super) fn check_autoscaler(spec: Part<'_>) {
    let (least, most) = (spec.at("minReplicas"), spec.at("maxReplicas"));
    if least.value.as_i64() < Some(1) {
        least.invalid("must be greater than or equal to 1");
    }
    if most.value.as_i64() < Some(1) {
        most.invalid("must be greater than 0");
    }
    if most.value.as_i64() < least.value.as_i64() {
        most.invalid("must be greater than or equal to `minReplicas`");
    }
    spec.at("scaleTargetRef.kind").require("");
    spec.at("scaleTargetRef.name").require("");
}

/// Checks a number of Pods, or a percentage of them.
fn check_amount(amount: Part<'_>) {
    if amount.value.is_string() {
        amount.follows(percent);
    }
    amount.not_negative(&[""]);
}

/// Checks an amount that cannot be more than all of them.
fn check_share(share: Part<'_>) {
    check_amount(share);
    if percentage(share) > Some(100) {
        share.invalid("must not be greater than 100%");
    }
}

fn percentage(amount: Part<'_>) -> Option<u64> {
    amount.text().strip_suffix('%')?.parse().ok()
}

fn is_zero(amount: Part<'_>) -> bool {
    amount.value.as_i64().map_or_else(|| percentage(amount).unwrap_or_default() == 0, |number| number == 0)
}
