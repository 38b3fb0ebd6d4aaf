//! The other tests rely on these stand-ins and records being true.

use k8s_openapi::api::{apps::v1::Deployment, batch::v1::Job, core::v1::ConfigMap};
use kelson_tests::live::{ControlPlane, wait};
use serde_json::json;

#[tokio::test]
async fn the_stand_in_rolls_out_each_generation_and_completes_jobs() {
    let namespace = ControlPlane::shared().namespace("stand-in").await;
    let _ready = namespace.keep_workloads_ready();
    let (labels, containers) = (json!({"app": "a"}), json!([{"name": "a", "image": "a"}]));
    for replicas in [1, 3] {
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
        namespace.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec})).await;
        wait::object(&namespace.api::<Deployment>(), "a", |it| {
            json!(it.status)["availableReplicas"] == replicas
        })
        .await;
    }
    let spec = json!({"template": {"spec": {"containers": containers, "restartPolicy": "Never"}}});
    namespace
        .apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": spec}))
        .await;
    wait::condition(&namespace.api::<Job>(), "a", "Complete", "True").await;
}

#[tokio::test]
async fn a_restarted_api_server_keeps_its_objects() {
    let plane = ControlPlane::with_controllers("none");
    let namespace = plane.namespace("restart").await;
    let made =
        namespace.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})).await;
    plane.restart_api_server().await;
    let found = wait::exists(&namespace.api::<ConfigMap>(), "a").await;
    assert_eq!(json!(found.metadata.uid), made["metadata"]["uid"]);
}
