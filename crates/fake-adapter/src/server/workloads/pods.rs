//! Making Pods, and reading their state.

use jiff::Timestamp;
use serde_json::Value;

use super::plan::{Plan, after, condition, dependent, is_terminating, name, number};
use crate::{json::text, server::Wait};

/// The most Pods that one workload gets, which is what a real node holds. A legal `replicas` would fill the memory.
pub(super) const MOST_PODS: i64 = 110;

/// A Pod of `owner`, with a generated name.
pub(super) fn from_template(owner: &Value, template: &Value) -> Value {
    let mut pod = dependent(owner, "v1", "Pod", template);
    pod["metadata"]["generateName"] = format!("{}-", name(owner)).into();
    pod["metadata"]["finalizers"] = template["metadata"]["finalizers"].clone();
    pod["spec"] = template["spec"].clone();
    pod
}

pub(super) fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

pub(super) fn is_active(pod: &Value) -> bool {
    !has_ended(pod) && !is_terminating(pod)
}

pub(super) fn is_ready(pod: &Value) -> bool {
    condition(&pod["status"], "Ready")["status"] == "True"
}

pub(super) fn count(pods: &[&Value], mut test: impl FnMut(&Value) -> bool) -> i64 {
    pods.iter().filter(|pod| test(pod)).count() as i64
}

impl Plan {
    /// Whether a Pod has been ready for its workload's `minReadySeconds`.
    pub(super) fn is_available(&mut self, pod: &Value, workload: &Value, now: Timestamp) -> bool {
        let since = &condition(&pod["status"], "Ready")["lastTransitionTime"];
        let seconds = number(&workload["spec"]["minReadySeconds"]);
        // `settle` gives up after ten minutes, so it must not wait for as long.
        let wait = if seconds <= 60 { Wait::Busy } else { Wait::Idle };
        is_ready(pod) && (seconds == 0 || self.has_reached(after(since, seconds), now, wait))
    }
}
