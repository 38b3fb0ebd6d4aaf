//! The example operators on a cluster with a node, where only the real controllers write a workload's status.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kelson_examples::{shop::Shop, site::Site};
use kelson_tests::live::{ControlPlane, wait};
use serde_json::json;

/// The image and the phase of each Pod, sorted.
fn running(pods: &[&Pod]) -> Vec<String> {
    let describe = |pod: &&Pod| {
        let pod = json!(pod);
        let [image, phase] = [&pod["spec"]["containers"][0]["image"], &pod["status"]["phase"]];
        format!("{} {}", image.as_str().unwrap(), phase.as_str().unwrap())
    };
    let mut all = Vec::from_iter(pods.iter().map(describe));
    all.sort();
    all
}

#[tokio::test]
async fn a_site_rolls_out_warms_up_and_is_upgraded() {
    let plane = ControlPlane::with_node();
    let home = plane.namespace("site").await;
    let _operator = plane.run_examples(&home, &["--only", "site", "--namespace", home.name()]).await;
    let (sites, pods) = (home.api::<Site>(), home.api::<Pod>());
    for image in ["nginx:1", "nginx:2"] {
        let spec = json!({"image": image, "replicas": 2, "pages": {"index.html": "hello"}, "warmup": true});
        home.apply(json!({"apiVersion": "demo.kelson.example/v1", "kind": "Site", "metadata": {"name": "web"}, "spec": spec})).await;
        wait::condition(&sites, "web", "WarmedUp", "True").await;
        wait::condition(&sites, "web", "Ready", "True").await;
        let expected = ["Running", "Running", "Succeeded"].map(|phase| format!("{image} {phase}"));
        wait::all(&pods, |pods| running(pods) == expected).await;
    }
    sites.delete("web", &Default::default()).await.unwrap();
    wait::all(&pods, |pods| pods.is_empty()).await;
}

#[tokio::test]
async fn a_shop_rolls_out_on_bound_claims_and_is_torn_down() {
    let plane = ControlPlane::with_node();
    let home = plane.namespace("shop").await;
    let _operator = plane.run_examples(&home, &["--only", "shop", "--namespace", home.name()]).await;
    let (shops, pods, claims) = (home.api::<Shop>(), home.api::<Pod>(), home.api::<PersistentVolumeClaim>());
    let redis = json!({"image": "redis:7", "storage": "1Gi"});
    let spec = json!({"image": "shop:1", "cache": redis, "sessions": redis});
    home.apply(json!({"apiVersion": "demo.kelson.example/v1", "kind": "Shop", "metadata": {"name": "s"}, "spec": spec})).await;
    wait::condition(&shops, "s", "Ready", "True").await;
    wait::all(&pods, |pods| running(pods) == ["redis:7 Running", "redis:7 Running", "shop:1 Running"]).await;
    wait::all(&claims, |claims| {
        claims.iter().map(|claim| json!(claim.status)["phase"].clone()).eq(["Bound"; 2])
    })
    .await;

    shops.delete("s", &Default::default()).await.unwrap();
    wait::gone(&shops, "s").await;
    wait::all(&pods, |pods| pods.is_empty()).await;
    wait::all(&claims, |claims| claims.is_empty()).await;
}
