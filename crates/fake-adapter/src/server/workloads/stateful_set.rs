use std::{collections::BTreeMap, ops::Range};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    plan::{Action, Plan, controller_reference, dependent, is_terminating, name, number, template_hash},
    pods::{MOST_PODS, count, from_template, has_ended, is_ready},
};
use crate::json::{at, entries, items, set, text};

const REVISION: &str = "controller-revision-hash";

/// A StatefulSet, and what belongs to it.
struct Members<'a> {
    set: &'a Value,
    /// The ordinals that should have a Pod.
    wanted: Range<i64>,
    pods: BTreeMap<i64, &'a Value>,
    /// Finds a claim in the set's namespace.
    claim: &'a dyn Fn(&str) -> Option<&'a Value>,
    /// The revision from before a rolling update, and the one that it leads to.
    current: &'a Value,
    update: &'a Value,
    now: Timestamp,
}

/// The ordinal in the name of a Pod of `set`.
pub(super) fn ordinal(set: &Value, pod: &Value) -> Option<i64> {
    name(pod).strip_prefix(name(set))?.strip_prefix('-')?.parse::<u32>().ok().map(i64::from)
}

pub(super) fn plan<'a>(
    set: &'a Value,
    pods: &[&'a Value],
    revisions: &[&'a Value],
    claim: &'a dyn Fn(&str) -> Option<&'a Value>,
    now: Timestamp,
) -> Plan {
    let (mut plan, spec) = (Plan::default(), &set["spec"]);
    let Some(update) = keep_revision(&mut plan, set, revisions) else { return plan };
    let current = revisions.iter().find(|revision| name(revision) == text(&set["status"]["currentRevision"]));
    let first = number(&spec["ordinals"]["start"]);
    let members = Members {
        set,
        wanted: first..first + number(&spec["replicas"]).min(MOST_PODS),
        pods: pods.iter().filter_map(|pod| Some((ordinal(set, pod)?, *pod))).collect(),
        claim,
        current: current.unwrap_or(&update),
        update,
        now,
    };
    members.follow_retention_policy(&mut plan);
    if members.scale_up(&mut plan)
        && members.scale_down(&mut plan)
        && spec["updateStrategy"]["type"] == "RollingUpdate"
    {
        members.roll(&mut plan);
    }
    members.report(&mut plan, pods);

    let is_used = |revision: &Value| {
        [members.current, update].contains(&revision) || pods.iter().any(|pod| has_revision(pod, revision))
    };
    let mut unused = Vec::from_iter(revisions.iter().filter(|revision| !is_used(revision)));
    unused.sort_by_key(|revision| -number(&revision["revision"]));
    unused
        .iter()
        .skip(number(&spec["revisionHistoryLimit"]) as usize)
        .for_each(|revision| plan.delete(revision));
    plan
}

/// The ControllerRevision of the present template, once it exists.
fn keep_revision<'a>(plan: &mut Plan, set: &Value, revisions: &[&'a Value]) -> Option<&'a Value> {
    let mut template = set["spec"]["template"].clone();
    template["$patch"] = "replace".into();
    let data = json!({"spec": {"template": template}});
    let latest = revisions.iter().map(|revision| number(&revision["revision"])).max().unwrap_or_default();
    let existing = revisions.iter().copied().find(|revision| revision["data"] == data);
    match existing {
        Some(revision) if revision["revision"] == latest => {}
        Some(revision) => plan.update(revision, |revision| revision["revision"] = (latest + 1).into()),
        None => {
            let mut revision = dependent(set, "apps/v1", "ControllerRevision", &template);
            revision["metadata"]["name"] = format!("{}-{}", name(set), template_hash(&template)).into();
            (revision["revision"], revision["data"]) = ((latest + 1).into(), data);
            plan.actions.push(Action::Create(revision));
        }
    }
    existing
}

fn has_revision(pod: &Value, revision: &Value) -> bool {
    pod["metadata"]["labels"][REVISION] == name(revision)
}

impl Members<'_> {
    fn is_ordered(&self) -> bool {
        self.set["spec"]["podManagementPolicy"] != "Parallel"
    }

    fn is_healthy(&self, plan: &mut Plan, pod: &Value) -> bool {
        !is_terminating(pod) && plan.is_available(pod, self.set, self.now)
    }

    /// The first ordinal that gets the new template.
    fn partition(&self) -> i64 {
        self.wanted.start + number(at(self.set, "spec.updateStrategy.rollingUpdate.partition"))
    }

    /// Each claim template, with the name of its claim for one Pod.
    fn claims(&self, ordinal: i64) -> impl Iterator<Item = (&Value, String)> {
        let templates = items(&self.set["spec"]["volumeClaimTemplates"]).iter();
        templates.map(move |template| (template, format!("{}-{}-{ordinal}", name(template), name(self.set))))
    }

    /// Makes what is missing. Returns whether the controller may go on.
    fn scale_up(&self, plan: &mut Plan) -> bool {
        for ordinal in self.wanted.clone() {
            let pod = self.pods.get(&ordinal);
            let has_claims =
                pod.is_some_and(|pod| pod["status"]["phase"] != "Pending") || self.make_claims(plan, ordinal);
            match pod {
                None if has_claims => plan.actions.push(Action::Create(self.new_pod(ordinal))),
                Some(pod) if has_ended(pod) => plan.delete(pod),
                _ => {}
            }
            if self.is_ordered() && !pod.is_some_and(|pod| self.is_healthy(plan, pod)) {
                return false;
            }
        }
        true
    }

    /// Returns whether a Pod can have them, which it cannot while one is being deleted.
    fn make_claims(&self, plan: &mut Plan, ordinal: i64) -> bool {
        for (template, name) in self.claims(ordinal).filter(|(_, name)| (self.claim)(name).is_none()) {
            let mut claim = template.clone();
            claim["metadata"]["name"] = name.into();
            claim["metadata"]["namespace"] = self.set["metadata"]["namespace"].clone();
            for (label, value) in entries(at(self.set, "spec.selector.matchLabels")) {
                claim["metadata"]["labels"][label] = value.clone();
            }
            plan.actions.push(Action::Create(claim));
        }
        !self.claims(ordinal).any(|(_, name)| (self.claim)(&name).is_some_and(is_terminating))
    }

    fn new_pod(&self, ordinal: i64) -> Value {
        let revision = if ordinal < self.partition() { self.current } else { self.update };
        let (mut pod, own) = (
            from_template(self.set, at(revision, "data.spec.template")),
            format!("{}-{ordinal}", name(self.set)),
        );
        pod["metadata"]["name"] = own.as_str().into();
        let labels = &mut pod["metadata"]["labels"];
        labels[REVISION] = name(revision).into();
        labels["statefulset.kubernetes.io/pod-name"] = own.as_str().into();
        labels["apps.kubernetes.io/pod-index"] = ordinal.to_string().into();
        pod["spec"]["hostname"] = own.into();
        pod["spec"]["subdomain"] = self.set["spec"]["serviceName"].clone();

        let volume = |(template, claim)| json!({"name": name(template), "persistentVolumeClaim": {"claimName": claim}});
        let claimed = Vec::from_iter(self.claims(ordinal).map(volume));
        let others = items(&pod["spec"]["volumes"])
            .iter()
            .filter(|other| claimed.iter().all(|it| it["name"] != other["name"]));
        pod["spec"]["volumes"] = claimed.iter().chain(others).cloned().collect();
        pod
    }

    /// Deletes the Pods that are not wanted, the last first. Returns whether the controller may go on.
    fn scale_down(&self, plan: &mut Plan) -> bool {
        let surplus =
            Vec::from_iter(self.pods.iter().filter(|(at, _)| !self.wanted.contains(at)).map(|(_, pod)| *pod));
        if !self.is_ordered() {
            surplus.iter().for_each(|pod| plan.delete(pod));
            return true;
        }
        let Some((last, others)) = surplus.split_last() else { return true };
        if self.is_healthy(plan, last) || others.iter().all(|pod| self.is_healthy(plan, pod)) {
            plan.delete(last);
        }
        false
    }

    /// Replaces one outdated Pod, once all those after it are healthy.
    fn roll(&self, plan: &mut Plan) {
        for ordinal in (self.partition()..self.wanted.end).rev() {
            match self.pods.get(&ordinal) {
                Some(pod) if !has_revision(pod, self.update) => return plan.delete(pod),
                Some(pod) if self.is_healthy(plan, pod) => {}
                _ => return,
            }
        }
    }

    /// A claim is deleted by giving it an owner: the set, or a Pod that is about to go.
    fn follow_retention_policy(&self, plan: &mut Plan) {
        let policy = &self.set["spec"]["persistentVolumeClaimRetentionPolicy"];
        for (ordinal, pod) in &self.pods {
            let owner = match () {
                () if policy["whenScaled"] == "Delete" && !self.wanted.contains(ordinal) => Some(*pod),
                () => (policy["whenDeleted"] == "Delete").then_some(self.set),
            };
            let is_ours = |reference: &Value| {
                [self.set, pod].iter().any(|it| it["metadata"]["uid"] == reference["uid"])
            };
            for claim in self.claims(*ordinal).filter_map(|(_, name)| (self.claim)(&name)) {
                let others = items(&claim["metadata"]["ownerReferences"])
                    .iter()
                    .filter(|reference| !is_ours(reference));
                let is_free = others.clone().all(|reference| reference["controller"] != true);
                let references = Vec::from_iter(
                    others.cloned().chain(owner.filter(|_| is_free).map(controller_reference)),
                );
                plan.update(claim, |claim| set(claim, "metadata.ownerReferences", references));
            }
        }
    }

    fn report(&self, plan: &mut Plan, pods: &[&Value]) {
        let at_revision = |revision| count(pods, |pod| !is_terminating(pod) && has_revision(pod, revision));
        let (ready, spec) = (count(pods, is_ready), &self.set["spec"]);
        let is_rolled_out = spec["updateStrategy"]["type"] == "RollingUpdate"
            && [pods.len() as i64, ready, at_revision(self.update)]
                .iter()
                .all(|count| spec["replicas"] == *count);
        let current = if is_rolled_out { self.update } else { self.current };
        let available = count(pods, |pod| plan.is_available(pod, self.set, self.now));
        plan.status = json!({
            "observedGeneration": self.set["metadata"]["generation"], "collisionCount": 0,
            "replicas": pods.len(), "readyReplicas": ready, "availableReplicas": available,
            "currentRevision": name(current), "currentReplicas": at_revision(current),
            "updateRevision": name(self.update), "updatedReplicas": at_revision(self.update),
        });
    }
}
