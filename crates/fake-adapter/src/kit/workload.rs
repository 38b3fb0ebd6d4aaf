//! The status that an object's own controller would give it.

use jiff::Timestamp;
use kelson::Kind;
use serde_json::{Value, json};

use crate::json::{items, text};

/// Whether the kind runs Pods, or the object waits for a load balancer.
pub(super) fn is_workload(kind: &Kind, object: &Value) -> bool {
    match (kind.group(), kind.name()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "Pod") => true,
        ("", "Service") => object["spec"]["type"] == "LoadBalancer",
        _ => false,
    }
}

/// Whether a workload's present spec has already been given a status.
pub(super) fn is_judged(kind: &Kind, object: &Value) -> bool {
    let status = &object["status"];
    match kind.name() {
        "Job" | "Pod" => !items(&status["conditions"]).is_empty(),
        "Service" => !items(&status["loadBalancer"]["ingress"]).is_empty(),
        _ => status["observedGeneration"] == object["metadata"]["generation"],
    }
}

/// A merge patch that makes `object` ready, or failed.
pub(super) fn status_patch(kind: &Kind, object: &Value, ready: bool, now: Timestamp) -> Value {
    let (generation, now) = (&object["metadata"]["generation"], now.strftime("%FT%TZ").to_string());
    let condition = |name: &str, holds: bool, reason: &str| {
        let status = if holds { "True" } else { "False" };
        let earlier = items(&object["status"]["conditions"])
            .iter()
            .find(|earlier| earlier["type"] == name && earlier["status"] == status);
        let since = earlier.map_or(now.as_str(), |earlier| text(&earlier["lastTransitionTime"]));
        json!({"type": name, "status": status, "reason": reason, "message": "", "lastTransitionTime": since})
    };
    let either = |good: &'static str, bad: &'static str| if ready { good } else { bad };
    let wanted = object["spec"]["replicas"].as_i64().unwrap_or(1);
    let (up, one) = (if ready { wanted } else { 0 }, i64::from(ready));
    let status = match (kind.group(), kind.name()) {
        ("apps", "Deployment") => json!({
            "observedGeneration": generation,
            "replicas": wanted, "updatedReplicas": wanted, "readyReplicas": up, "availableReplicas": up,
            "conditions": [
                condition("Available", ready, either("MinimumReplicasAvailable", "MinimumReplicasUnavailable")),
                condition("Progressing", ready, either("NewReplicaSetAvailable", "ProgressDeadlineExceeded")),
            ],
        }),
        ("apps", "StatefulSet") => json!({
            "observedGeneration": generation,
            "replicas": wanted, "updatedReplicas": wanted, "readyReplicas": up, "availableReplicas": up,
        }),
        ("apps", "ReplicaSet") => json!({
            "observedGeneration": generation, "replicas": wanted, "readyReplicas": up, "availableReplicas": up,
        }),
        ("apps", "DaemonSet") => json!({
            "observedGeneration": generation,
            "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1,
            "numberMisscheduled": 0, "numberReady": one, "numberAvailable": one,
        }),
        ("batch", "Job") => json!({
            "succeeded": one, "failed": 1 - one,
            "conditions": [
                condition(either("Complete", "Failed"), true, either("CompletionsReached", "BackoffLimitExceeded")),
            ],
        }),
        ("", "Pod") => json!({
            "phase": either("Running", "Failed"),
            "conditions": [condition("Ready", ready, either("ContainersReady", "PodFailed"))],
        }),
        ("", "PersistentVolumeClaim") => json!({"phase": either("Bound", "Lost")}),
        ("", "Service") => json!({"loadBalancer": {"ingress": ready.then(|| json!([{"ip": "192.0.2.1"}]))}}),
        _ => {
            let mut verdict = condition("Ready", ready, either("Ready", "Failed"));
            verdict["observedGeneration"] = generation.clone();
            let others =
                items(&object["status"]["conditions"]).iter().filter(|other| other["type"] != "Ready");
            let conditions: Vec<_> = others.cloned().chain([verdict]).collect();
            json!({"observedGeneration": generation, "conditions": conditions})
        }
    };
    json!({"status": status})
}
