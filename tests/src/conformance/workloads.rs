//! The workload controllers. These cases need a cluster with a node.
//!
//! A scheduling gate keeps a Pod from starting on either cluster, and so stands for a Pod that is broken.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use std::time::Duration;

use futures::StreamExt;
use kelson::port::{Propagation, WatchEvent, WatchStream};
use serde_json::{Value, json};

use super::{
    Endpoint, Session,
    samples::{DEPLOYMENT, deployment},
};

const POD: &str = "v1/Pod";
const CLAIM: &str = "v1/PersistentVolumeClaim";
const REVISION: &str = "deployment.kubernetes.io/revision";

/// The workload `web`, with more in its spec.
fn web(more: Value) -> Value {
    let mut object = deployment(json!([{"name": "web", "image": "web:1"}]));
    json_patch::merge(&mut object["spec"], &more);
    object
}

/// A merge patch for a workload's Pods.
fn release(image: &str, is_broken: bool) -> Value {
    let gates = is_broken.then(|| json!([{"name": "conformance.test/hold"}]));
    json!({"spec": {"template": {"spec": {"containers": [{"name": "web", "image": image}], "schedulingGates": gates}}}})
}

/// A status without its times, and with each condition as `Type=Status Reason`. Revisions are only compared.
fn outline(object: &Value) -> Value {
    let mut status = object["status"].as_object().cloned().unwrap_or_default();
    status.retain(|field, _| !field.ends_with("Time"));
    if let Some(current) = status.remove("currentRevision") {
        let is_updating = status.remove("updateRevision") != Some(current);
        status.insert("updating".into(), is_updating.into());
    }
    if let Some(Value::Array(conditions)) = status.get_mut("conditions") {
        for condition in conditions.iter_mut() {
            let [name, state, reason] =
                ["type", "status", "reason"].map(|field| condition[field].as_str().unwrap());
            *condition = format!("{name}={state} {reason}").into();
        }
        conditions.sort_by_key(Value::to_string);
    }
    status.into()
}

/// Waits until `read` gives `expected`. If it never does, the failure shows the last thing that it gave.
async fn becomes(session: &Session, expected: Value, read: impl AsyncFn() -> Value) {
    let deadline = session.runtime.elapsed() + Duration::from_secs(90);
    let mut last = read().await;
    while last != expected && session.runtime.elapsed() < deadline {
        session.runtime.sleep(Duration::from_millis(100)).await;
        last = read().await;
    }
    assert_eq!(last, expected);
}

async fn reports(session: &Session, objects: &Endpoint, status: Value) {
    becomes(session, status, async || outline(&objects.get("web").await.unwrap())).await;
}

async fn all(session: &Session, kind: &str) -> Vec<Value> {
    let page = session.connection.list(&session.of(kind).await.query(), 100, None).await.unwrap();
    page.items.iter().map(|object| object.decode().unwrap()).collect()
}

/// The value at a JSON Pointer in each object of a kind.
async fn each(session: &Session, kind: &str, pointer: &str) -> Value {
    all(session, kind)
        .await
        .iter()
        .map(|object| object.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

/// The Pods that come and go from now on.
struct Arrivals {
    watch: WatchStream,
    seen: Vec<String>,
}

impl Arrivals {
    async fn follow(session: &Session) -> Self {
        let query = session.of(POD).await.query();
        let start = session.connection.list(&query, 1, None).await.unwrap().version;
        let watch = session.connection.watch(&query, &start, Duration::from_secs(300)).await.unwrap();
        Self { watch, seen: Vec::new() }
    }

    /// The next few, as `+name` or `-name`. A Pod that is replaced twice in a row counts once: the real controller
    /// deletes by name, so with a lagging cache it may delete the replacement too.
    async fn next(&mut self, count: usize) -> Vec<String> {
        let (start, seen) = (self.seen.len(), &mut self.seen);
        while seen.len() < start + count {
            let event = self.watch.next().await.unwrap_or_else(|| panic!("saw only {seen:?}")).unwrap();
            let (WatchEvent::Added(pod) | WatchEvent::Deleted(pod)) = &event else { continue };
            let replaced = ["-", "+"].map(|sign| format!("{sign}{}", pod.name()));
            if !seen.ends_with(&replaced) {
                seen.push(replaced[usize::from(matches!(event, WatchEvent::Added(_)))].clone());
            }
        }
        seen[start..].to_vec()
    }
}

fn rolled_out(generation: u32, count: u32) -> Value {
    json!({"observedGeneration": generation, "replicas": count, "updatedReplicas": count, "readyReplicas": count,
        "availableReplicas": count,
        "conditions": ["Available=True MinimumReplicasAvailable", "Progressing=True NewReplicaSetAvailable"]})
}

pub async fn a_deployment_rolls_out_stalls_within_its_margins_and_rolls_back(session: &Session) {
    let deployments = session.of(DEPLOYMENT).await;
    let revisions = async || {
        let sets = all(session, "apps/v1/ReplicaSet").await;
        let entry = |set: &Value| {
            (
                set["metadata"]["annotations"][REVISION].as_str().unwrap().into(),
                set["spec"]["replicas"].clone(),
            )
        };
        Value::Object(sets.iter().map(entry).collect())
    };
    deployments.create(web(json!({"replicas": 4}))).await.unwrap();
    reports(session, &deployments, rolled_out(1, 4)).await;
    deployments.merge("web", release("web:2", false)).await.unwrap();
    reports(session, &deployments, rolled_out(2, 4)).await;
    assert_eq!(revisions().await, json!({"1": 0, "2": 4}));

    let mut broken = release("web:3", true);
    broken["spec"]["progressDeadlineSeconds"] = json!(2);
    deployments.merge("web", broken).await.unwrap();
    let stalled = json!({"observedGeneration": 3, "replicas": 5, "updatedReplicas": 2, "readyReplicas": 3,
        "availableReplicas": 3, "unavailableReplicas": 2,
        "conditions": ["Available=True MinimumReplicasAvailable", "Progressing=False ProgressDeadlineExceeded"]});
    reports(session, &deployments, stalled).await;

    deployments.merge("web", release("web:2", false)).await.unwrap();
    reports(session, &deployments, rolled_out(4, 4)).await;
    assert_eq!(revisions().await, json!({"1": 0, "3": 0, "4": 4}));
    assert_eq!(deployments.get("web").await.unwrap()["metadata"]["annotations"][REVISION], "4");

    deployments.delete("web", Propagation::Background).await.unwrap();
    becomes(session, json!([]), async || each(session, POD, "/metadata/name").await).await;
}

pub async fn recreate_stops_every_pod_first_and_a_pause_holds_only_the_template(session: &Session) {
    let deployments = session.of(DEPLOYMENT).await;
    deployments.create(web(json!({"replicas": 2, "strategy": {"type": "Recreate"}}))).await.unwrap();
    reports(session, &deployments, rolled_out(1, 2)).await;

    let mut paused = release("web:2", false);
    (paused["spec"]["paused"], paused["spec"]["replicas"]) = (json!(true), json!(3));
    deployments.merge("web", paused).await.unwrap();
    let held = json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "availableReplicas": 3,
        "conditions": ["Available=True MinimumReplicasAvailable", "Progressing=Unknown DeploymentPaused"]});
    reports(session, &deployments, held).await;

    let mut arrivals = Arrivals::follow(session).await;
    deployments.merge("web", json!({"spec": {"paused": false}})).await.unwrap();
    assert_eq!(String::from_iter(arrivals.next(6).await.iter().map(|event| &event[..1])), "---+++");
    reports(session, &deployments, rolled_out(3, 3)).await;
}

fn with_claims(mut more: Value) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    more["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": spec}]);
    web(more)
}

fn at_rest(generation: u32, count: u32) -> Value {
    json!({"observedGeneration": generation, "replicas": count, "updatedReplicas": count, "currentReplicas": count,
        "readyReplicas": count, "availableReplicas": count, "collisionCount": 0, "updating": false})
}

pub async fn a_stateful_set_comes_up_in_order_and_is_updated_and_shrunk_in_reverse(session: &Session) {
    let (sets, mut arrivals) = (session.of("apps/v1/StatefulSet").await, Arrivals::follow(session).await);
    sets.create(with_claims(json!({"replicas": 3, "serviceName": "peers"}))).await.unwrap();
    assert_eq!(arrivals.next(3).await, ["+web-0", "+web-1", "+web-2"]);
    reports(session, &sets, at_rest(1, 3)).await;
    let pod = session.of(POD).await.get("web-1").await.unwrap();
    assert_eq!([&pod["spec"]["hostname"], &pod["spec"]["subdomain"]], ["web-1", "peers"]);
    assert_eq!(
        pod["spec"]["volumes"][0],
        json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-web-1"}})
    );
    assert_eq!(pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"], "1");
    assert_eq!(each(session, CLAIM, "/status/phase").await, json!(["Bound", "Bound", "Bound"]));

    let mut partial = release("web:2", false);
    partial["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 1}});
    sets.merge("web", partial).await.unwrap();
    assert_eq!(arrivals.next(4).await, ["-web-2", "+web-2", "-web-1", "+web-1"]);
    session.of(POD).await.delete("web-0", Propagation::Background).await.unwrap();
    assert_eq!(arrivals.next(2).await, ["-web-0", "+web-0"]);
    let mut mixed = at_rest(2, 3);
    json_patch::merge(&mut mixed, &json!({"currentReplicas": 1, "updatedReplicas": 2, "updating": true}));
    reports(session, &sets, mixed).await;
    assert_eq!(each(session, POD, "/spec/containers/0/image").await, json!(["web:1", "web:2", "web:2"]));

    sets.merge(
        "web",
        json!({"spec": {"replicas": 1, "updateStrategy": {"rollingUpdate": {"partition": 0}}}}),
    )
    .await
    .unwrap();
    assert_eq!(arrivals.next(4).await, ["-web-2", "-web-1", "-web-0", "+web-0"]);
    reports(session, &sets, at_rest(3, 1)).await;
    sets.delete("web", Propagation::Foreground).await.unwrap();
    session.until_gone(&sets, "web").await;
    assert_eq!(
        each(session, CLAIM, "/metadata/name").await,
        json!(["data-web-0", "data-web-1", "data-web-2"])
    );
}

pub async fn a_stateful_set_adopts_its_orphans_and_deletes_claims_as_its_policy_says(session: &Session) {
    let sets = session.of("apps/v1/StatefulSet").await;
    sets.create(with_claims(json!({"replicas": 2}))).await.unwrap();
    reports(session, &sets, at_rest(1, 2)).await;
    let pods = each(session, POD, "/metadata/uid").await;
    sets.delete("web", Propagation::Orphan).await.unwrap();
    session.until_gone(&sets, "web").await;

    let policy = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    sets.create(with_claims(json!({"replicas": 2, "persistentVolumeClaimRetentionPolicy": policy})))
        .await
        .unwrap();
    reports(session, &sets, at_rest(1, 2)).await;
    assert_eq!(each(session, POD, "/metadata/uid").await, pods);

    sets.merge("web", json!({"spec": {"replicas": 1}})).await.unwrap();
    becomes(session, json!(["data-web-0"]), async || each(session, CLAIM, "/metadata/name").await).await;
    sets.delete("web", Propagation::Background).await.unwrap();
    becomes(session, json!([]), async || each(session, CLAIM, "/metadata/name").await).await;
}

pub async fn a_stateful_set_keeps_a_broken_pod_through_a_rollback_until_it_is_deleted(session: &Session) {
    let sets = session.of("apps/v1/StatefulSet").await;
    sets.create(web(json!({"replicas": 2}))).await.unwrap();
    reports(session, &sets, at_rest(1, 2)).await;
    let stuck = |generation: u32, is_updating: bool| {
        json!({"observedGeneration": generation, "replicas": 2, "readyReplicas": 1, "availableReplicas": 1,
            "currentReplicas": 1, "updatedReplicas": 1, "collisionCount": 0, "updating": is_updating})
    };
    sets.merge("web", release("web:2", true)).await.unwrap();
    reports(session, &sets, stuck(2, true)).await;
    sets.merge("web", release("web:1", false)).await.unwrap();
    reports(session, &sets, stuck(3, false)).await;
    assert_eq!(each(session, POD, "/spec/containers/0/image").await, json!(["web:1", "web:2"]));
    session.of(POD).await.delete("web-1", Propagation::Background).await.unwrap();
    reports(session, &sets, at_rest(3, 2)).await;
}

pub async fn a_daemon_set_keeps_a_pod_on_the_node(session: &Session) {
    let sets = session.of("apps/v1/DaemonSet").await;
    let ready = |generation: u32| {
        json!({"observedGeneration": generation, "desiredNumberScheduled": 1, "currentNumberScheduled": 1,
            "updatedNumberScheduled": 1, "numberMisscheduled": 0, "numberReady": 1, "numberAvailable": 1})
    };
    sets.create(web(json!({}))).await.unwrap();
    reports(session, &sets, ready(1)).await;
    sets.merge("web", release("web:2", false)).await.unwrap();
    reports(session, &sets, ready(2)).await;
    assert_eq!(each(session, POD, "/spec/containers/0/image").await, json!(["web:2"]));
}

fn job(is_broken: bool, more: Value) -> Value {
    let mut job = release("web:1", is_broken);
    (job["metadata"], job["spec"]["template"]["spec"]["restartPolicy"]) =
        (json!({"name": "web"}), json!("Never"));
    json_patch::merge(&mut job["spec"], &more);
    job
}

fn idle(mut status: Value) -> Value {
    json_patch::merge(&mut status, &json!({"ready": 0, "terminating": 0, "uncountedTerminatedPods": {}}));
    status
}

pub async fn a_job_runs_once_it_is_resumed_and_its_ttl_removes_it(session: &Session) {
    let jobs = session.of("batch/v1/Job").await;
    let spec = json!({"suspend": true, "completionMode": "Indexed", "completions": 3, "parallelism": 2});
    jobs.create(job(false, spec)).await.unwrap();
    reports(session, &jobs, idle(json!({"conditions": ["Suspended=True JobSuspended"]}))).await;
    jobs.merge("web", json!({"spec": {"suspend": false}})).await.unwrap();
    let conditions = [
        "Complete=True CompletionsReached",
        "SuccessCriteriaMet=True CompletionsReached",
        "Suspended=False JobResumed",
    ];
    reports(
        session,
        &jobs,
        idle(json!({"succeeded": 3, "completedIndexes": "0-2", "conditions": conditions})),
    )
    .await;
    assert_eq!(each(session, POD, "/status/phase").await, json!(["Succeeded", "Succeeded", "Succeeded"]));

    jobs.merge("web", json!({"spec": {"ttlSecondsAfterFinished": 2}})).await.unwrap();
    session.until_gone(&jobs, "web").await;
    assert_eq!(each(session, POD, "/metadata/name").await, json!([]));
}

pub async fn a_job_fails_at_its_backoff_limit_or_its_deadline(session: &Session) {
    let (jobs, pods) = (session.of("batch/v1/Job").await, session.of(POD).await);
    let failed = |count: u32, reason: &str| {
        idle(
            json!({"failed": count, "conditions": [format!("Failed=True {reason}"), format!("FailureTarget=True {reason}")]}),
        )
    };
    let mut arrivals = Arrivals::follow(session).await;
    jobs.create(job(true, json!({"backoffLimit": 1}))).await.unwrap();
    for _ in 0..2 {
        let pod = arrivals.next(1).await.remove(0);
        pods.at("status").merge(&pod[1..], json!({"status": {"phase": "Failed"}})).await.unwrap();
    }
    reports(session, &jobs, failed(2, "BackoffLimitExceeded")).await;
    jobs.delete("web", Propagation::Foreground).await.unwrap();
    session.until_gone(&jobs, "web").await;

    jobs.create(job(true, json!({"activeDeadlineSeconds": 5}))).await.unwrap();
    reports(session, &jobs, failed(1, "DeadlineExceeded")).await;
}
