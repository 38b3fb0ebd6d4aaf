//! Sites, as these tests write and read them.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kelson::{Key, Operator, controller::LeaderElection};
use kelson_examples::site::Site;
use kelson_fake::Cluster;
use serde_json::{Value, json};

pub(super) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(super) fn cluster() -> Cluster {
    let cluster = Cluster::new();
    cluster.install::<Site>();
    cluster
}

/// The Site `web`, with one page.
pub(super) fn site(namespace: &str, page: &str) -> Value {
    json!({
        "apiVersion": "demo.kelson.example/v1", "kind": "Site",
        "metadata": {"name": "web", "namespace": namespace},
        "spec": {"image": "nginx:1", "pages": {"index.html": page}},
    })
}

/// The page that has been published for it.
pub(super) fn page(cluster: &Cluster, namespace: &str) -> Option<String> {
    cluster.get::<ConfigMap>(Key::new(Some(namespace), "web"))?.data?.remove("index.html")
}

pub(super) fn operator() -> Operator {
    kelson_examples::site::controller().into()
}

pub(super) fn elected(operator: impl Into<Operator>) -> Operator {
    operator.into().leader_election(LeaderElection::new("sites"))
}
