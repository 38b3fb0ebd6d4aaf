//! The settings of the fake's workload controllers, and the example operators on them.
//! The conformance suite checks the controllers themselves.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Pod, Service},
};
use kelson_examples::shop::Shop;
use kelson_fake::{Cluster, Workloads};
use serde_json::{Value, json};

const SECOND: Duration = Duration::from_secs(1);

fn cluster(workloads: Workloads) -> Cluster {
    let cluster = Cluster::new();
    cluster.run_workloads(workloads);
    cluster
}

fn deploy(cluster: &Cluster, replicas: i32, volumes: Value) {
    let pod = json!({"containers": [{"name": "a", "image": "a"}], "volumes": volumes});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "a"}},
        "template": {"metadata": {"labels": {"app": "a"}}, "spec": pod}});
    cluster.apply_json(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}),
    );
}

fn available(cluster: &Cluster) -> Option<i32> {
    cluster.get::<Deployment>("a").unwrap().status.unwrap().available_replicas
}

fn start_job(cluster: &Cluster, mut spec: Value) {
    spec["template"] =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    cluster.apply_json(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": spec}),
    );
}

#[test]
fn pods_take_their_time_to_start_and_stop() {
    let cluster = cluster(Workloads::new().start_time(20 * SECOND).stop_time(99 * SECOND));
    deploy(&cluster, 2, json!([]));
    cluster.advance(19 * SECOND);
    assert_eq!(available(&cluster), None);
    cluster.advance(SECOND);
    assert_eq!(available(&cluster), Some(2));

    deploy(&cluster, 0, json!([]));
    cluster.advance(29 * SECOND);
    assert_eq!(
        cluster.list::<Pod>().iter().filter(|pod| pod.metadata.deletion_timestamp.is_some()).count(),
        2
    );
    cluster.advance(SECOND);
    assert!(cluster.list::<Pod>().is_empty(), "the grace period is over");
}

#[test]
fn failing_pods_recover_when_the_settings_change() {
    let cluster = cluster(Workloads::new().failing(|_| true));
    deploy(&cluster, 1, json!([]));
    cluster.settle();
    assert_eq!(available(&cluster), None);
    cluster.run_workloads(Workloads::new());
    assert_eq!(available(&cluster), Some(1));
}

#[test]
fn a_pod_waits_for_its_claim_and_then_protects_it() {
    let cluster = cluster(Workloads::new());
    deploy(&cluster, 1, json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]));
    cluster.settle();
    assert_eq!(available(&cluster), None);
    for size in ["1Gi", "2Gi"] {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        cluster
            .objects("v1/PersistentVolumeClaim")
            .apply(json!({"metadata": {"name": "data"}, "spec": spec}))
            .unwrap();
        cluster.settle();
        assert_eq!(
            json!(cluster.get::<PersistentVolumeClaim>("data"))["status"]["capacity"]["storage"],
            size
        );
    }
    assert_eq!(available(&cluster), Some(1));

    cluster.delete::<PersistentVolumeClaim>("data");
    cluster.settle();
    assert!(cluster.get::<PersistentVolumeClaim>("data").is_some());
    cluster.delete::<Deployment>("a");
    cluster.settle();
    assert!(cluster.get::<PersistentVolumeClaim>("data").is_none());
}

#[test]
fn a_failing_job_backs_off_and_settling_does_not_wait_for_that_or_for_its_ttl() {
    let cluster = cluster(Workloads::new().failing(|_| true));
    start_job(&cluster, json!({"backoffLimit": 2, "ttlSecondsAfterFinished": 3600}));
    let failures = || cluster.get::<Job>("a").map(|job| job.status.unwrap().failed.unwrap());
    for (wait, expected) in
        [(0, Some(1)), (10, Some(2)), (10, Some(2)), (10, Some(3)), (3500, Some(3)), (100, None)]
    {
        cluster.advance(wait * SECOND);
        cluster.settle();
        assert_eq!(failures(), expected, "at {:?}", cluster.elapsed());
    }
}

#[test]
fn a_workload_gets_no_more_pods_than_a_node_holds() {
    let cluster = cluster(Workloads::new());
    deploy(&cluster, i32::MAX, json!([]));
    assert_eq!(cluster.list::<Pod>().len(), 110);
}

#[test]
fn a_load_balancer_gets_an_address() {
    let cluster = cluster(Workloads::new());
    cluster.apply_yaml("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer, ports: [{port: 80}]}}");
    assert_eq!(json!(cluster.get::<Service>("a"))["status"]["loadBalancer"]["ingress"][0]["ip"], "192.0.2.1");
}

#[test]
fn a_shop_rolls_out_and_is_torn_down() {
    let cluster = cluster(Workloads::new());
    cluster.install::<Shop>();
    let _operator = cluster.run(kelson_examples::shop::controller);
    let spec = json!({"image": "shop:1", "cache": {"image": "redis:7", "storage": "1Gi"}});
    cluster.apply_json(json!({"apiVersion": "demo.kelson.example/v1", "kind": "Shop", "metadata": {"name": "s"}, "spec": spec}));
    cluster.settle();
    assert_eq!(cluster.ready::<Shop>("s"), "True");
    assert_eq!(cluster.list::<Pod>().len(), 2);
    cluster.delete::<Shop>("s");
    cluster.settle();
    assert!(cluster.list::<Pod>().is_empty() && cluster.list::<PersistentVolumeClaim>().is_empty());
}
