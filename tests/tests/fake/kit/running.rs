use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kelson_examples::site::{self, Site};
use kelson_fake::Cluster;

const SITE: &str =
    "{apiVersion: demo.kelson.example/v1, kind: Site, metadata: {name: web}, spec: {image: nginx}}";

fn cluster_with_a_site() -> Cluster {
    let cluster = Cluster::new();
    cluster.install::<Site>();
    cluster.apply_yaml(SITE);
    cluster
}

#[test]
fn an_owner_follows_its_workload() {
    let cluster = cluster_with_a_site();
    let operator = cluster.run(site::controller);
    cluster.settle();
    assert_eq!(cluster.ready::<Site>("web"), "False Waiting");
    cluster.make_ready::<Deployment>("web");
    cluster.settle();
    assert_eq!(cluster.ready::<Site>("web"), "True");
    cluster.make_failed::<Deployment>("web");
    cluster.settle();
    assert_eq!(cluster.condition::<Site>("web", "ServerReady"), "False Failed");
    operator.clear();
    operator.wake::<Site>("web");
    cluster.advance(Duration::ZERO);
    assert_eq!(operator.passes().len(), 1);
    operator.restart();
    cluster.settle();
    assert_eq!(operator.passes().len(), 2);
    assert!(operator.writes().is_empty());
    operator.stop();
    assert!(!operator.is_running());
}
