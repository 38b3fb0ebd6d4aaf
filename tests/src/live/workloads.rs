use std::pin::pin;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    Namespace,
    wait::{self, Watched},
};

/// Stands in for the kubelet and the workload controllers until it is dropped.
#[must_use = "it stops when dropped"]
pub struct ReadyWorkloads {
    _tasks: JoinSet<()>,
}

impl Namespace {
    /// Rolls out every Deployment, StatefulSet and DaemonSet here as it appears or changes, and completes every Job.
    pub fn keep_workloads_ready(&self) -> ReadyWorkloads {
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_ready(self.api::<Deployment>()));
        tasks.spawn(keep_ready(self.api::<StatefulSet>()));
        tasks.spawn(keep_ready(self.api::<DaemonSet>()));
        tasks.spawn(keep_ready(self.api::<Job>()));
        ReadyWorkloads { _tasks: tasks }
    }

    /// Waits for one workload, and marks its current generation as rolled out or, for a Job, as complete.
    pub async fn make_ready<K>(&self, name: &str)
    where
        K: Watched + Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        let api = self.api::<K>();
        let workload = wait::exists(&api, name).await;
        mark_ready(&api, &workload).await.unwrap_or_else(|error| panic!("cannot mark {name} ready: {error}"));
    }
}

async fn keep_ready<K: Watched + Sync>(api: Api<K>) {
    let mut workloads =
        pin!(watcher(api.clone(), watcher::Config::default()).default_backoff().applied_objects());
    while let Some(workload) = workloads.next().await {
        let Ok(workload) = workload else { continue };
        // The server may be restarting. A refusal is final: the object has gone.
        while let Err(error) = mark_ready(&api, &workload).await {
            if matches!(&error, kube::Error::Api(status) if status.code < 500) {
                eprintln!("cannot mark {} ready: {error}", workload.name_any());
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    }
}

async fn mark_ready<K: Watched>(api: &Api<K>, workload: &K) -> kube::Result<()> {
    if let Some(status) = ready_status(&json!(workload)) {
        let patch = Patch::Merge(json!({"status": status}));
        api.patch_status(&workload.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(())
}

/// None if it is ready already.
fn ready_status(workload: &Value) -> Option<Value> {
    let (generation, replicas) = (&workload["metadata"]["generation"], &workload["spec"]["replicas"]);
    let now = format!("{:.0}", Timestamp::now());
    let holds = |r#type, reason| json!({"type": r#type, "status": "True", "reason": reason, "lastTransitionTime": now});
    match workload["kind"].as_str()? {
        "Job" => workload["status"]["completionTime"].is_null().then(|| {
            json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": [
                holds("SuccessCriteriaMet", "CompletionsReached"), holds("Complete", "CompletionsReached"),
            ]})
        }),
        _ if workload["status"]["observedGeneration"] == *generation => None,
        "Deployment" => Some(json!({
            "observedGeneration": generation, "replicas": replicas, "updatedReplicas": replicas,
            "readyReplicas": replicas, "availableReplicas": replicas, "conditions": [
                holds("Available", "MinimumReplicasAvailable"), holds("Progressing", "NewReplicaSetAvailable"),
            ],
        })),
        "StatefulSet" => Some(json!({
            "observedGeneration": generation, "replicas": replicas, "updatedReplicas": replicas,
            "readyReplicas": replicas, "availableReplicas": replicas, "currentReplicas": replicas,
            "currentRevision": generation.to_string(), "updateRevision": generation.to_string(),
        })),
        "DaemonSet" => Some(json!({
            "observedGeneration": generation, "desiredNumberScheduled": 1, "currentNumberScheduled": 1,
            "updatedNumberScheduled": 1, "numberReady": 1, "numberAvailable": 1,
        })),
        _ => None,
    }
}
