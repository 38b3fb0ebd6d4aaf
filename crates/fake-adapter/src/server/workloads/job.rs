use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    plan::{Action, Plan, after, condition, explain, is_terminating, name, number, set_condition, stamp},
    pods::{MOST_PODS, count, from_template, is_active, is_ready},
};
use crate::{json::text, server::Wait};

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// How a Job's Pods ended. They count even when they have been deleted.
#[derive(Default)]
pub(super) struct Tally {
    /// The UIDs of those that were counted, and of those that the controller itself stopped.
    seen: BTreeSet<String>,
    /// The index of each that succeeded, or else a serial number.
    succeeded: BTreeSet<i64>,
    failed: i64,
    /// When the latest failure was, and how many there have been since a success.
    streak: Option<(Value, u32)>,
}

pub(super) type Tallies = BTreeMap<String, Tally>;

fn index(pod: &Value) -> Option<i64> {
    text(&pod["metadata"]["annotations"][INDEX]).parse().ok()
}

impl Tally {
    fn see(&mut self, pod: &Value) -> bool {
        self.seen.insert(text(&pod["metadata"]["uid"]).into())
    }

    fn count(&mut self, pod: &Value, now: Timestamp) {
        if !self.see(pod) {
            return;
        }
        if pod["status"]["phase"] == "Succeeded" {
            self.succeeded.insert(index(pod).unwrap_or(self.seen.len() as i64));
            self.streak = None;
        } else {
            self.failed += 1;
            self.streak = Some((stamp(now), self.streak.as_ref().map_or(0, |(_, failures)| *failures) + 1));
        }
    }

    /// Ten seconds after a failure, doubled for each in a row, up to ten minutes.
    fn retry_time(&self) -> Option<Timestamp> {
        self.streak.as_ref().map(|(time, failures)| after(time, (5 << failures.min(&7)).min(600)))
    }
}

pub(super) fn plan(job: &Value, pods: &[&Value], tally: &mut Tally, now: Timestamp) -> Plan {
    let (spec, mut plan) = (&job["spec"], Plan { status: job["status"].clone(), ..Plan::default() });
    let verdicts = ["Complete", "Failed"].map(|name| condition(&job["status"], name));
    if let Some(verdict) = verdicts.iter().find(|verdict| verdict["status"] == "True") {
        let expiry =
            spec["ttlSecondsAfterFinished"].as_i64().map(|ttl| after(&verdict["lastTransitionTime"], ttl));
        if expiry.is_some_and(|expiry| plan.has_reached(expiry, now, Wait::Idle)) {
            plan.actions.push(Action::Expire);
        }
        return plan;
    }
    pods.iter().filter(|pod| !is_active(pod)).for_each(|pod| tally.count(pod, now));
    let active = Vec::from_iter(pods.iter().copied().filter(|pod| is_active(pod)));
    let succeeded = tally.succeeded.len() as i64;
    note_suspension(&mut plan.status, spec["suspend"] == true, now);

    let started = plan.status.get("startTime");
    let deadline =
        spec["activeDeadlineSeconds"].as_i64().zip(started).map(|(seconds, time)| after(time, seconds));
    let verdict = if tally.failed > number(&spec["backoffLimit"]) {
        Some((
            ["FailureTarget", "Failed"],
            ("BackoffLimitExceeded", "Job has reached the specified backoff limit"),
        ))
    } else if deadline.is_some_and(|deadline| plan.has_reached(deadline, now, Wait::Idle)) {
        Some((
            ["FailureTarget", "Failed"],
            ("DeadlineExceeded", "Job was active longer than specified deadline"),
        ))
    } else if succeeded >= spec["completions"].as_i64().unwrap_or(1) && active.is_empty() {
        Some((
            ["SuccessCriteriaMet", "Complete"],
            ("CompletionsReached", "Reached expected number of succeeded pods"),
        ))
    } else {
        None
    };
    if let Some((conditions, why)) = verdict {
        for pod in &active {
            tally.count(pod, now);
            plan.delete(pod);
        }
        // The final condition waits until no Pod is left running.
        let is_still = active.is_empty() && !pods.iter().any(|pod| is_terminating(pod));
        for name in &conditions[..=usize::from(is_still)] {
            explain(set_condition(&mut plan.status, name, true, now), why, "lastProbeTime", now);
        }
        if is_still && conditions[1] == "Complete" {
            plan.status["completionTime"] = stamp(now);
        }
    } else {
        keep_pods(&mut plan, job, &active, tally, now);
    }

    let status = &mut plan.status;
    (status["succeeded"], status["failed"]) = (succeeded.into(), tally.failed.into());
    (status["active"], status["ready"]) = (active.len().into(), count(&active, is_ready).into());
    (status["terminating"], status["uncountedTerminatedPods"]) =
        (count(pods, is_terminating).into(), json!({}));
    if spec["completionMode"] == "Indexed" {
        status["completedIndexes"] = spell_indexes(&tally.succeeded).into();
    }
    plan
}

fn note_suspension(status: &mut Value, is_suspended: bool, now: Timestamp) {
    let was_suspended = condition(status, "Suspended")["status"] == "True";
    if is_suspended != was_suspended {
        let why =
            if is_suspended { ("JobSuspended", "Job suspended") } else { ("JobResumed", "Job resumed") };
        explain(set_condition(status, "Suspended", is_suspended, now), why, "lastProbeTime", now);
    }
    if !is_suspended && (was_suspended || status["startTime"].is_null()) {
        status["startTime"] = stamp(now);
    }
}

fn keep_pods(plan: &mut Plan, job: &Value, active: &[&Value], tally: &mut Tally, now: Timestamp) {
    let spec = &job["spec"];
    let left = match spec["completions"].as_i64() {
        _ if spec["suspend"] == true => 0,
        Some(completions) => completions - tally.succeeded.len() as i64,
        // Without a number of completions, the first success means that there is no more work to start.
        None if !tally.succeeded.is_empty() => active.len() as i64,
        None => MOST_PODS,
    };
    let wanted = left.min(number(&spec["parallelism"])).clamp(0, MOST_PODS) as usize;
    for pod in active.iter().skip(wanted) {
        tally.see(pod);
        plan.delete(pod);
    }
    if tally.retry_time().is_some_and(|time| !plan.has_reached(time, now, Wait::Idle)) {
        return;
    }
    let is_open =
        |open: &i64| !tally.succeeded.contains(open) && active.iter().all(|pod| index(pod) != Some(*open));
    let room = (MOST_PODS as usize).saturating_sub(tally.seen.len());
    for index in (0..).filter(is_open).take(wanted.min(room).saturating_sub(active.len())) {
        let mut pod = from_template(job, &spec["template"]);
        if spec["completionMode"] == "Indexed" {
            let metadata = &mut pod["metadata"];
            metadata["generateName"] = format!("{}-{index}-", name(job)).into();
            metadata["annotations"][INDEX] = index.to_string().into();
            metadata["labels"][INDEX] = index.to_string().into();
        }
        plan.actions.push(Action::Create(pod));
    }
}

/// As in `0-2,4,5`.
fn spell_indexes(indexes: &BTreeSet<i64>) -> String {
    let all = Vec::from_iter(indexes.iter().copied());
    let runs = all.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        short => Vec::from_iter(short.iter().map(i64::to_string)).join(","),
    });
    Vec::from_iter(runs).join(",")
}
