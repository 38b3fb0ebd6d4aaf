use jiff::Timestamp;
use serde_json::{Value, json};

use super::plan::{
    Action, Plan, after, condition, dependent, explain, name, number, set_condition, stamp, template_hash,
};
use crate::{
    json::{at, copy, entries, place, take, text},
    server::Wait,
};

const HASH: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";
const COMPLETE: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

/// A Deployment and its ReplicaSets.
struct Rollout<'a> {
    deployment: &'a Value,
    wanted: i64,
    /// The one that has the present template.
    new: Option<&'a Value>,
    /// The others, oldest first.
    old: Vec<&'a Value>,
}

/// `has_pods` says whether a ReplicaSet has a Pod that has not ended, be it terminating.
pub(super) fn plan(
    deployment: &Value,
    sets: &[&Value],
    has_pods: impl Fn(&Value) -> bool,
    now: Timestamp,
) -> Plan {
    let spec = &deployment["spec"];
    let mut old = sets.to_vec();
    old.sort_by_key(|set| revision(set));
    let new = old.iter().position(|set| has_template(set, &spec["template"])).map(|index| old.remove(index));
    let (rollout, mut plan) =
        (Rollout { deployment, wanted: replicas(deployment), new, old }, Plan::default());
    if spec["paused"] == true {
        // Pausing holds a new template back, and not a change of scale.
        let latest = rollout.all().max_by_key(|set| (replicas(set) > 0, revision(set)));
        if let Some(set) = latest.filter(|_| rollout.all().filter(|set| replicas(set) > 0).count() <= 1) {
            scale(&mut plan, set, rollout.wanted);
        }
    } else if spec["strategy"]["type"] == "Recreate" {
        rollout.old.iter().for_each(|set| scale(&mut plan, set, 0));
        if plan.actions.is_empty() && !rollout.old.iter().any(|set| has_pods(set)) {
            rollout.keep_new(&mut plan, rollout.wanted);
        }
    } else {
        rollout.roll(&mut plan);
    }
    rollout.report(&mut plan, now);
    if condition(&plan.status, "Progressing")["reason"] == COMPLETE {
        let surplus = rollout.old.len().saturating_sub(number(&spec["revisionHistoryLimit"]) as usize);
        rollout.old.iter().take(surplus).filter(|set| replicas(set) == 0).for_each(|set| plan.delete(set));
    }
    plan
}

fn replicas(workload: &Value) -> i64 {
    number(&workload["spec"]["replicas"])
}

fn available(set: &Value) -> i64 {
    number(&set["status"]["availableReplicas"]).min(replicas(set))
}

fn revision(set: &Value) -> i64 {
    text(&set["metadata"]["annotations"][REVISION]).parse().unwrap_or_default()
}

fn has_template(set: &Value, template: &Value) -> bool {
    let mut own = set["spec"]["template"].clone();
    take(place(&mut own, "metadata.labels"), HASH);
    own == *template
}

fn scale(plan: &mut Plan, set: &Value, count: i64) {
    if replicas(set) != count {
        plan.update(set, |set| set["spec"]["replicas"] = count.into());
    }
}

impl<'a> Rollout<'a> {
    fn all(&self) -> impl Iterator<Item = &'a Value> {
        self.old.iter().copied().chain(self.new)
    }

    fn total(&self, path: &str) -> i64 {
        self.all().map(|set| number(at(set, path))).sum()
    }

    /// How many Pods there may be too many, and too few.
    fn margins(&self) -> (i64, i64) {
        let rolling = at(self.deployment, "spec.strategy.rollingUpdate");
        let amount = |field: &str, rounding: i64| match text(&rolling[field]).strip_suffix('%') {
            Some(percent) => {
                percent.parse().map_or(0, |percent: i32| (i64::from(percent) * self.wanted + rounding) / 100)
            }
            None => number(&rolling[field]),
        };
        match (amount("maxSurge", 99), amount("maxUnavailable", 0)) {
            (0, 0) if !rolling.is_null() => (0, self.wanted.min(1)),
            (surge, unavailable) => (surge, unavailable.min(self.wanted)),
        }
    }

    /// Makes or updates the ReplicaSet of the present template.
    fn keep_new(&self, plan: &mut Plan, count: i64) {
        let next = self.old.last().map_or(0, |set| revision(set)) + 1;
        let (spec, hash) = (&self.deployment["spec"], template_hash(&self.deployment["spec"]["template"]));
        let update = |set: &mut Value| {
            set["metadata"]["annotations"][REVISION] = revision(set).max(next).to_string().into();
            set["spec"]["replicas"] = count.into();
            copy(set, "spec.minReadySeconds", self.deployment);
        };
        if let Some(set) = self.new {
            return plan.update(set, update);
        }
        let mut set = dependent(self.deployment, "apps/v1", "ReplicaSet", &spec["template"]);
        let prefix: String = name(self.deployment).chars().take(242).collect();
        (set["metadata"]["name"], set["metadata"]["annotations"]) =
            (format!("{prefix}-{hash}").into(), Value::Null);
        set["spec"] = json!({"selector": spec["selector"], "template": spec["template"]});
        for labels in ["metadata.labels", "spec.selector.matchLabels", "spec.template.metadata.labels"] {
            place(&mut set, labels)[HASH] = hash.as_str().into();
        }
        update(&mut set);
        plan.actions.push(Action::Create(set));
    }

    fn roll(&self, plan: &mut Plan) {
        let ((surge, unavailable), total) = (self.margins(), self.total("spec.replicas"));
        let room = (self.wanted + surge - total).max(0);
        self.keep_new(plan, self.wanted.min(self.new.map_or(0, replicas) + room));
        let Some(new) = self.new.filter(|_| plan.actions.is_empty()) else { return };

        // Old Pods that are not available go first, since they cost nothing.
        let needed = self.wanted - unavailable;
        let mut removable = total - needed - (replicas(new) - available(new));
        let mut spare = self.all().map(available).sum::<i64>() - needed;
        for set in &self.old {
            let broken = (replicas(set) - available(set)).min(removable).max(0);
            let healthy = available(set).min(spare).min(removable - broken).max(0);
            (removable, spare) = (removable - broken - healthy, spare - healthy);
            scale(plan, set, replicas(set) - broken - healthy);
        }
    }

    fn report(&self, plan: &mut Plan, now: Timestamp) {
        let (before, up) = (&self.deployment["status"], self.total("status.availableReplicas"));
        let mut status = json!({
            "observedGeneration": self.deployment["metadata"]["generation"], "conditions": before["conditions"],
            "replicas": self.total("status.replicas"), "readyReplicas": self.total("status.readyReplicas"),
            "updatedReplicas": self.new.map_or(0, |set| number(&set["status"]["replicas"])),
            "availableReplicas": up, "unavailableReplicas": (self.total("spec.replicas") - up).max(0),
        });
        let is_available = up >= self.wanted - self.margins().1;
        let why = match is_available {
            true => ("MinimumReplicasAvailable", "Deployment has minimum availability."),
            false => ("MinimumReplicasUnavailable", "Deployment does not have minimum availability."),
        };
        explain(set_condition(&mut status, "Available", is_available, now), why, "lastUpdateTime", now);
        self.report_progress(plan, &mut status, now);
        plan.status = status;
        plan.annotations = self.new.map_or(Value::Null, |set| json!({REVISION: revision(set).to_string()}));
    }

    fn report_progress(&self, plan: &mut Plan, status: &mut Value, now: Timestamp) {
        let (spec, before) = (&self.deployment["spec"], &self.deployment["status"]);
        let earlier = condition(before, "Progressing");
        let is_same_revision = self.new.is_none_or(|set| revision(set) == revision(self.deployment));
        let is_complete = self.new.is_some()
            && ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|field| status[field] == self.wanted);
        // Once a rollout is complete, Pods that come and go are no new one.
        let was_complete = earlier["reason"] == COMPLETE
            && status["replicas"] == status["updatedReplicas"]
            && is_same_revision;
        let has_grown = |(field, count): (&String, &Value)| {
            matches!(&**field, "updatedReplicas" | "readyReplicas" | "availableReplicas")
                && number(count) > number(&before[field])
        };
        let outdated = |status: &Value| number(&status["replicas"]) - number(&status["updatedReplicas"]);
        let has_moved = !is_same_revision
            || !matches!(text(&earlier["reason"]), "ReplicaSetUpdated" | TIMED_OUT)
            || entries(status).any(has_grown)
            || outdated(status) < outdated(before);
        let since = if has_moved { stamp(now) } else { earlier["lastUpdateTime"].clone() };
        let deadline = after(&since, number(&spec["progressDeadlineSeconds"]));

        let subject = self.new.map_or_else(
            || format!("Deployment {:?}", name(self.deployment)),
            |set| format!("ReplicaSet {:?}", name(set)),
        );
        let (holds, reason, message) = if spec["paused"] == true {
            let paused = json!({"type": "Progressing", "status": "Unknown", "reason": "DeploymentPaused",
                "message": "Deployment is paused", "lastUpdateTime": stamp(now), "lastTransitionTime": stamp(now)});
            if earlier["reason"] != paused["reason"] && earlier["reason"] != TIMED_OUT {
                *set_condition(status, "Progressing", true, now) = paused;
            }
            return;
        } else if is_complete || was_complete {
            (true, COMPLETE, "has successfully progressed")
        } else if (earlier["reason"] == TIMED_OUT && !has_moved)
            || plan.has_reached(deadline, now, Wait::Idle)
        {
            (false, TIMED_OUT, "has timed out progressing")
        } else {
            (true, "ReplicaSetUpdated", "is progressing")
        };
        let progressing = set_condition(status, "Progressing", holds, now);
        explain(progressing, (reason, &format!("{subject} {message}.")), "lastUpdateTime", now);
        if reason == "ReplicaSetUpdated" {
            progressing["lastUpdateTime"] = since;
        }
    }
}
