//! Whose rights an Extension's content is written with.

use std::time::Instant;

use k8s_openapi::api::core::v1::{self as core, ConfigMap, Secret, ServiceAccount};
use kelson_examples::extension::Extension;
use kelson_tests::{bundles::*, live::wait};
use kube::Api;
use serde_json::json;

use super::stage::*;

#[tokio::test]
async fn an_account_without_rights_fails_alone_and_heals() {
    let stage = Stage::new(&["configmaps"]).await;
    let created = Instant::now();
    stage.apply(extension("denied", &[secret("s"), map("a")])).await;
    let (message, watched) = stage.fails("denied", "Forbidden").await;
    println!("the condition took {:?}", created.elapsed());
    assert!(
        message
            .contains(&format!("User {:?} cannot list resource \"secrets\"", stage.user_name("installer"))),
        "{message}"
    );
    assert_eq!(watched, [MAP]);
    stage.install("allowed", &[map("b")]).await;

    // After this many refusals the backoff is at its longest.
    let refusals = || stage.audit.matching(|entry| stage.is_installer(entry) && entry.code == 403).len();
    wait::polling("the watch to back off", || async { (refusals() >= 8).then_some(()) }).await;
    let granted = Instant::now();
    stage.grant("installer", rules(&["configmaps", "secrets"])).await;
    let owner = wait::condition(&stage.api::<Extension>(), "denied", "Ready", "True").await;
    println!("healing took {:?}", granted.elapsed());
    assert_eq!(owner.status.unwrap().watched_kinds, [MAP, SECRET]);
}

#[tokio::test]
async fn a_deleted_account_is_not_impersonated() {
    let stage = Stage::new(&["configmaps"]).await;
    stage.install("e", &[map("m")]).await;
    stage.api::<ServiceAccount>().delete("installer", &Default::default()).await.unwrap();
    let (message, watched) = stage.fails("e", "Forbidden").await;
    assert!(message.contains("it does not exist") && watched.is_empty(), "{message}");
    stage.watching(&[]).await;
    stage.recolour("m").await;
    stage.service_account("installer").await;
    stage.repaired("m").await;
}

#[tokio::test]
async fn an_edited_inventory_borrows_no_account_and_deletes_nothing_of_anothers() {
    let stage = Stage::new(&["*"]).await;
    let far = stage.plane.namespace("far").await;
    far.service_account("admin").await;
    far.grant("admin", rules(&["*"])).await;
    stage.install("e", &[map("m")]).await;
    let ours = stage.api::<ConfigMap>().get("m").await.unwrap().metadata;
    let copy = with(
        secret("m"),
        "metadata",
        json!({"name": "m", "labels": ours.labels, "annotations": ours.annotations}),
    );
    far.apply(&copy).await;
    stage.apply(&copy).await;

    let edited = inventory(&[
        entry("content", SECRET, far.name(), Some((far.name(), "admin"))),
        entry("content", SECRET, stage.name(), None),
        entry("no-such-step", SECRET, far.name(), None),
    ]);
    stage.annotate("e", INVENTORY, &edited).await;
    stage.remove("e").await;

    assert!(stage.api::<ConfigMap>().get_opt("m").await.unwrap().is_none());
    for namespace in [&*stage, &far] {
        namespace.api::<Secret>().get("m").await.unwrap();
    }
    for request in stage.audit.matching(|entry| entry.user == stage.user_name("operator")) {
        let is_own_business = request.acting_as == request.user && request.resource != "secrets";
        assert!(is_own_business || stage.is_installer(&request), "{request:?}");
    }
}

#[tokio::test]
async fn a_deleted_namespace_does_not_hang_on_the_account_that_went_with_it() {
    let mut stage = Stage::new(&["configmaps"]).await;
    // The operator's own account must outlive the namespace.
    let elsewhere = stage.plane.namespace("operator").await;
    stage.operator.terminate().await;
    let operator =
        stage.plane.run_examples(&elsewhere, &["--only", "extension", "--namespace", stage.name()]).await;
    for name in ["a", "b", "c"] {
        stage.install(name, &[map(name)]).await;
    }
    stage.api::<ServiceAccount>().delete("installer", &Default::default()).await.unwrap();
    stage.fails("a", "Forbidden").await;

    let namespaces = Api::<core::Namespace>::all(stage.plane.client());
    namespaces.delete(stage.name(), &Default::default()).await.unwrap();
    operator.wait_for_log("abandoning v1/ConfigMap").await;
    wait::gone(&namespaces, stage.name()).await;
}
