use crate::{Cluster, Workloads};

impl Cluster {
    /// From now on, runs the controllers of Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs, with a
    /// node for their Pods, volumes for claims and addresses for load balancers. A second call changes the settings.
    ///
    /// [`settle`](Self::settle) waits for Pods to start, finish and stop. A deadline, a Job's backoff or its TTL
    /// needs [`advance`](Self::advance). Use this or [`auto_ready`](Self::auto_ready), not both.
    ///
    /// ```
    /// use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
    /// use kelson_fake::{Cluster, Workloads};
    ///
    /// let cluster = Cluster::new();
    /// cluster.run_workloads(Workloads::new().failing(|pod| pod.metadata.name.as_deref() == Some("db-1")));
    /// cluster.apply_yaml(
    ///     "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3,
    ///       selector: {matchLabels: {app: db}},
    ///       template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}}}",
    /// );
    /// cluster.settle();
    /// assert_eq!(cluster.get::<StatefulSet>("db").unwrap().status.unwrap().ready_replicas, Some(1));
    /// assert!(cluster.get::<Pod>("db-2").is_none());
    /// ```
    pub fn run_workloads(&self, workloads: Workloads) {
        self.host.serve(&self.world, |state| state.server.run_workloads(workloads));
    }
}
