use std::cmp::Reverse;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    plan::{Action, Plan, number},
    pods::{MOST_PODS, count, from_template, is_active, is_ready},
};
use crate::json::text;

pub(super) fn plan(set: &Value, pods: &[&Value], now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    let mut active = Vec::from_iter(pods.iter().copied().filter(|pod| is_active(pod)));
    let wanted = number(&set["spec"]["replicas"]).min(MOST_PODS) as usize;
    plan.actions
        .extend((active.len()..wanted).map(|_| Action::Create(from_template(set, &set["spec"]["template"]))));
    // Those that are ready stay, and of those the oldest.
    active.sort_by_key(|pod| (Reverse(is_ready(pod)), text(&pod["metadata"]["creationTimestamp"])));
    active.iter().skip(wanted).for_each(|pod| plan.delete(pod));

    let available = count(&active, |pod| plan.is_available(pod, set, now));
    plan.status = json!({
        "observedGeneration": set["metadata"]["generation"], "replicas": active.len(), "fullyLabeledReplicas": active.len(),
        "readyReplicas": count(&active, is_ready), "availableReplicas": available,
    });
    plan
}
