use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    plan::{Action, Plan, template_hash},
    pods::{count, from_template, has_ended, is_active, is_ready},
};

const REVISION: &str = "controller-revision-hash";

/// The cluster has one node, which every DaemonSet selects.
pub(super) fn plan(set: &Value, pods: &[&Value], now: Timestamp) -> Plan {
    let (mut plan, template) = (Plan::default(), &set["spec"]["template"]);
    let revision = template_hash(template);
    let is_updated = |pod: &Value| pod["metadata"]["labels"][REVISION] == *revision;
    if pods.is_empty() {
        let mut pod = from_template(set, template);
        pod["metadata"]["labels"][REVISION] = revision.as_str().into();
        plan.actions.push(Action::Create(pod));
    }
    let rolls = set["spec"]["updateStrategy"]["type"] == "RollingUpdate";
    for (index, pod) in pods.iter().enumerate() {
        if index > 0 || has_ended(pod) || (rolls && !is_updated(pod)) {
            plan.delete(pod);
        }
    }

    let active = Vec::from_iter(pods.iter().copied().filter(|pod| is_active(pod)));
    let available = count(&active, |pod| plan.is_available(pod, set, now));
    plan.status = json!({
        "observedGeneration": set["metadata"]["generation"], "desiredNumberScheduled": 1, "numberMisscheduled": 0,
        "currentNumberScheduled": active.len(), "updatedNumberScheduled": count(&active, is_updated),
        "numberReady": count(&active, is_ready), "numberAvailable": available, "numberUnavailable": 1 - available,
    });
    plan
}
