//! The built-in readiness rules.

use serde::Deserialize;
use serde_json::Value;

use super::Readiness;
use crate::object::RawObject;

/// The few fields that the rules read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<S> {
    spec: S,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<i64>,
    r#type: String,
    update_strategy: Value,
}

pub(super) fn judge(object: &RawObject, observed: bool) -> Readiness {
    if object.is_terminating() {
        return Readiness::waiting("it is being deleted");
    }
    let kind = object.kind();
    let rule: fn(&Spec, &Value) -> Readiness = match (kind.group(), kind.name()) {
        ("", "ConfigMap" | "Secret") => return Readiness::Ready,
        ("apps", "Deployment") => deployment,
        ("apps", "StatefulSet") => stateful_set,
        ("apps", "DaemonSet") => daemon_set,
        ("apps", "ReplicaSet") => |spec, status| counts(spec.replicas.unwrap_or(1), status, &[AVAILABLE]),
        ("batch", "Job") => |_, status| job(status),
        ("", "Pod") => |_, status| pod(status),
        ("", "Service") => service,
        ("", "PersistentVolumeClaim") => |_, status| claim(status),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => |_, status| definition(status),
        _ => return other(object, observed),
    };
    match object.decode::<Fields<Spec>>() {
        Ok(Fields { status, .. }) if kind.group() == "apps" && is_behind(object, &status, Some(0)) => {
            behind()
        }
        Ok(Fields { spec, status }) => rule(&spec, &status),
        Err(error) => Readiness::failed(error.to_string()),
    }
}

/// As [`judge`], but a StatefulSet or a DaemonSet also waits for the Pods that its update strategy leaves alone.
pub(super) fn judge_strictly(object: &RawObject) -> Readiness {
    let (readiness, kind) = (judge(object, false), object.kind());
    match object.decode::<Fields<Spec>>() {
        Ok(Fields { spec, status }) if readiness.is_ready() && kind.is("apps", "StatefulSet") => {
            counts(spec.replicas.unwrap_or(1), &status, &[UPDATED])
        }
        Ok(Fields { status, .. }) if readiness.is_ready() && kind.is("apps", "DaemonSet") => counts(
            number(&status["desiredNumberScheduled"]),
            &status,
            &[("updatedNumberScheduled", "updated")],
        ),
        _ => readiness,
    }
}

const UPDATED: (&str, &str) = ("updatedReplicas", "updated");
const AVAILABLE: (&str, &str) = ("availableReplicas", "available");

fn is_behind(object: &RawObject, holder: &Value, when_missing: Option<i64>) -> bool {
    let seen = holder["observedGeneration"].as_i64().or(when_missing);
    seen.zip(object.generation()).is_some_and(|(seen, generation)| seen < generation)
}

fn behind() -> Readiness {
    Readiness::waiting("its controller has not seen the latest change")
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

fn counts(wanted: i64, status: &Value, fields: &[(&str, &str)]) -> Readiness {
    match fields.iter().find(|(field, _)| number(&status[field]) < wanted) {
        Some((field, word)) => {
            Readiness::Waiting(format!("{} of {wanted} replicas {word}", number(&status[field])))
        }
        None => Readiness::Ready,
    }
}

fn rolled_out(wanted: i64, status: &Value, fields: &[(&str, &str)]) -> Readiness {
    match (counts(wanted, status, fields), number(&status["replicas"]) - wanted) {
        (Readiness::Ready, old @ 1..) => Readiness::Waiting(format!("{old} old replicas still running")),
        (readiness, _) => readiness,
    }
}

fn condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    status["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)
}

fn holding<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    condition(status, name).filter(|condition| condition["status"] == "True")
}

fn explain(condition: &Value) -> String {
    let text = |field: &str| condition[field].as_str().filter(|text| !text.is_empty());
    let state = format!("{} is {}", text("type").unwrap_or_default(), text("status").unwrap_or("Unknown"));
    text("message").or(text("reason")).map_or(state.clone(), |why| format!("{state}: {why}"))
}

fn deployment(spec: &Spec, status: &Value) -> Readiness {
    match condition(status, "Progressing") {
        Some(stuck) if stuck["reason"] == "ProgressDeadlineExceeded" => Readiness::Failed(explain(stuck)),
        _ => rolled_out(spec.replicas.unwrap_or(1), status, &[UPDATED, AVAILABLE]),
    }
}

fn stateful_set(spec: &Spec, status: &Value) -> Readiness {
    let wanted = spec.replicas.unwrap_or(1);
    // Pods below the partition, and all Pods under OnDelete, are left on the old revision on purpose.
    let kept = match spec.update_strategy["type"].as_str() {
        Some("OnDelete") => wanted,
        _ => number(&spec.update_strategy["rollingUpdate"]["partition"]),
    };
    match counts(wanted.saturating_sub(kept), status, &[UPDATED]) {
        Readiness::Ready => rolled_out(wanted, status, &[("readyReplicas", "ready")]),
        waiting => waiting,
    }
}

fn daemon_set(spec: &Spec, status: &Value) -> Readiness {
    let fields = [("updatedNumberScheduled", "updated"), ("numberAvailable", "available")];
    let on_delete = spec.update_strategy["type"] == "OnDelete";
    counts(number(&status["desiredNumberScheduled"]), status, &fields[usize::from(on_delete)..])
}

fn job(status: &Value) -> Readiness {
    match (holding(status, "Complete"), holding(status, "Failed")) {
        (Some(_), _) => Readiness::Ready,
        (_, Some(failed)) => Readiness::Failed(explain(failed)),
        _ => Readiness::waiting("it has not completed"),
    }
}

fn pod(status: &Value) -> Readiness {
    match status["phase"].as_str() {
        Some("Succeeded") => Readiness::Ready,
        Some("Failed") => Readiness::failed("it has failed"),
        _ if holding(status, "Ready").is_some() => Readiness::Ready,
        _ => Readiness::waiting("it is not ready"),
    }
}

fn service(spec: &Spec, status: &Value) -> Readiness {
    if spec.r#type == "LoadBalancer" && status["loadBalancer"]["ingress"][0].is_null() {
        return Readiness::waiting("its load balancer has no address");
    }
    Readiness::Ready
}

/// A claim that waits for its first consumer never binds before the Pod exists, so Pending must count as ready.
fn claim(status: &Value) -> Readiness {
    if status["phase"] == "Lost" { Readiness::failed("its volume is lost") } else { Readiness::Ready }
}

fn definition(status: &Value) -> Readiness {
    match (holding(status, "Established"), condition(status, "NamesAccepted")) {
        (Some(_), _) => Readiness::Ready,
        (_, Some(names)) if names["status"] == "False" => Readiness::Failed(explain(names)),
        _ => Readiness::waiting("it is not established"),
    }
}

fn other(object: &RawObject, observed: bool) -> Readiness {
    let status = match object.decode::<Fields<Option<serde::de::IgnoredAny>>>() {
        Ok(fields) => fields.status,
        Err(error) => return Readiness::failed(error.to_string()),
    };
    if observed && status.as_object().is_none_or(|status| status.is_empty()) && !object.kind().is_built_in() {
        return Readiness::waiting("it has no status yet");
    }
    if is_behind(object, &status, None) {
        return behind();
    }
    match (holding(&status, "Stalled"), holding(&status, "Reconciling")) {
        (Some(stalled), _) if is_behind(object, stalled, None) => return behind(),
        (Some(stalled), _) => return Readiness::Failed(explain(stalled)),
        (_, Some(reconciling)) => return Readiness::Waiting(explain(reconciling)),
        _ => {}
    }
    match condition(&status, "Ready").or_else(|| condition(&status, "Available")) {
        Some(verdict) if is_behind(object, verdict, None) => behind(),
        Some(verdict) if verdict["status"] != "True" => Readiness::Waiting(explain(verdict)),
        _ => Readiness::Ready,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn says(kind: &str, spec: Value, status: Value) -> String {
        let object = json!({"metadata": {"name": "x", "generation": 2}, "spec": spec, "status": status});
        judge(&RawObject::parse(&kind.parse().unwrap(), &object.to_string()).unwrap(), true).to_string()
    }

    #[test]
    fn a_deployment_is_ready_only_when_fully_rolled_out() {
        let at = |seen, all, updated, available| {
            let status = json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": updated, "availableReplicas": available});
            says("apps/v1/Deployment", json!({"replicas": 2}), status)
        };
        assert_eq!(at(1, 2, 2, 2), "waiting: its controller has not seen the latest change");
        assert_eq!(at(2, 3, 1, 2), "waiting: 1 of 2 replicas updated");
        assert_eq!(at(2, 3, 2, 2), "waiting: 1 old replicas still running");
        assert_eq!(at(2, 2, 2, 1), "waiting: 1 of 2 replicas available");
        assert_eq!(at(2, 2, 2, 2), "ready");
    }

    #[test]
    fn each_kind_has_its_rule() {
        let with = |name, status, reason| json!({"observedGeneration": 2, "conditions": [{"type": name, "status": status, "reason": reason}]});
        let partition = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let cases = [
            (
                "apps/v1/Deployment",
                json!({}),
                with("Progressing", "False", "ProgressDeadlineExceeded"),
                "failed",
            ),
            (
                "apps/v1/StatefulSet",
                partition,
                json!({"observedGeneration": 2, "updatedReplicas": 1, "readyReplicas": 3}),
                "ready",
            ),
            (
                "apps/v1/DaemonSet",
                json!({}),
                json!({"observedGeneration": 2, "desiredNumberScheduled": 1}),
                "waiting",
            ),
            ("batch/v1/Job", json!({}), json!({"active": 1}), "waiting"),
            ("batch/v1/Job", json!({}), with("Failed", "True", ""), "failed"),
            ("batch/v1/Job", json!({}), with("Complete", "True", ""), "ready"),
            ("v1/Service", json!({"type": "LoadBalancer"}), json!({}), "waiting"),
            ("v1/Service", json!({"type": "ClusterIP"}), json!({}), "ready"),
            ("v1/PersistentVolumeClaim", json!({}), json!({"phase": "Pending"}), "ready"),
            ("v1/PersistentVolumeClaim", json!({}), json!({"phase": "Lost"}), "failed"),
            ("apiextensions.k8s.io/v1/CustomResourceDefinition", json!({}), json!({}), "waiting"),
            ("rbac.authorization.k8s.io/v1/Role", json!(null), json!(null), "ready"),
            ("db.example/v1/Database", json!("any"), json!(null), "waiting"),
            (
                "db.example/v1/Database",
                json!({}),
                with("Ready", "False", "Starting"),
                "waiting: Ready is False: Starting",
            ),
            ("db.example/v1/Database", json!({}), with("Available", "True", ""), "ready"),
            (
                "db.example/v1/Database",
                json!({}),
                json!({"observedGeneration": 1}),
                "waiting: its controller",
            ),
            ("db.example/v1/Database", json!({}), json!({"observedGeneration": 2}), "ready"),
            ("db.example/v1/Database", json!({}), with("Reconciling", "True", ""), "waiting: Reconciling"),
            (
                "db.example/v1/Database",
                json!({}),
                with("Stalled", "True", "Full"),
                "failed: Stalled is True: Full",
            ),
            ("db.example/v1/Database", json!({}), with("Stalled", "False", ""), "ready"),
        ];
        for (kind, spec, status, expected) in cases {
            let said = says(kind, spec, status.clone());
            assert!(said.starts_with(expected), "{kind} with {status}: {said}");
        }
    }
}
