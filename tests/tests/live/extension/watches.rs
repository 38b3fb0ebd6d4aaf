//! What the audit log shows of the cache.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson_examples::extension::Extension;
use kelson_tests::{
    bundles::*,
    live::{ControlPlane, http_get, wait},
};

use super::stage::*;

#[tokio::test]
async fn a_change_of_kinds_starts_one_watch_closes_one_and_leaves_the_third_alone() {
    let stage = Stage::new(&["*"]).await;
    stage.install("e", &[secret("a"), map("b")]).await;
    stage.watching(&["configmaps", "secrets"]).await;
    stage.audit.wait_for(|entry| stage.is_installer(entry) && entry.is_write() && entry.name == "a").await;
    stage.audit.wait_for(|entry| stage.is_installer(entry) && entry.is_write() && entry.name == "b").await;

    let audit = stage.plane.audit();
    let owner = stage.install("e", &[map("b"), object(ACCOUNT, "c")]).await;
    assert_eq!(owner.status.unwrap().watched_kinds, [MAP, ACCOUNT]);
    assert!(stage.api::<Secret>().get_opt("a").await.unwrap().is_none());
    stage.watching(&["configmaps", "serviceaccounts"]).await;
    let mut asked = stage.asked(&audit);
    asked.sort();
    // The lists of Secrets, one for each of our labels, prove that none is left.
    assert_eq!(
        asked,
        [
            "delete secrets",
            "list secrets",
            "list secrets",
            "list serviceaccounts",
            "patch serviceaccounts",
            "watch serviceaccounts"
        ]
    );
    let deleted = audit.wait_for(|entry| stage.is_installer(entry) && entry.verb == "delete").await;
    let closed = audit.wait_for(|entry| stage.is_installer(entry) && entry.closes_watch()).await;
    assert!(closed.resource == "secrets" && closed.logged > deleted.received);
}

#[tokio::test]
async fn an_unchanged_pass_costs_no_request() {
    let mut stage = Stage::new(&["*"]).await;
    stage.install("e", &[secret("a"), map("b"), object(ACCOUNT, "c")]).await;
    stage.operator.terminate().await;
    stage.watching(&[]).await;

    let flags = ["--only", "extension", "--namespace", stage.name(), "--metrics-addr", "127.0.0.1:0"];
    let operator = stage.plane.run_examples(&stage, &flags).await;
    let addr = operator.metrics_addr().await;
    let passes = async || {
        let (_, metrics) = http_get(addr, "/metrics").await?;
        let line = metrics
            .lines()
            .find(|line| line.contains("reconcile_total") && line.contains(r#"result="success""#))?;
        line.rsplit(' ').next()?.parse::<u32>().ok()
    };
    wait::polling("the first pass", &passes).await;
    stage.watching(&["configmaps", "secrets", "serviceaccounts"]).await;

    let audit = stage.plane.audit();
    for round in 0..3 {
        let before = passes().await;
        stage.annotate("e", "test.example/round", &round.to_string()).await;
        wait::polling("another pass", || async { (passes().await > before).then_some(()) }).await;
    }
    let asked = audit.matching(|entry| entry.user == stage.user_name("operator") && !entry.closes_watch());
    assert!(asked.is_empty(), "{asked:#?}");
}

#[tokio::test]
async fn two_hundred_extensions_hold_one_watch_for_each_kind_and_namespace() {
    let stage = Stage::new(&["configmaps", "secrets"]).await;
    let far = stage.plane.namespace("far").await;
    stage.grant_everywhere("installer", rules(&["configmaps"])).await;
    let (owners, names) = (stage.api::<Extension>(), Vec::from_iter((0..200).map(|n| format!("e{n}"))));
    for name in &names {
        let owner = extension(name, &[map(name), secret(name), within(far.name(), map(name))]);
        owners.create(&Default::default(), &owner).await.unwrap();
    }
    wait::all(&owners, |all| all.len() == 200 && all.iter().all(|e| wait::has_condition(e, "Ready", "True")))
        .await;
    stage.watching(&["configmaps", "configmaps", "secrets"]).await;
    assert_eq!(stage.asked(&stage.audit).iter().filter(|call| call.starts_with("list")).count(), 3);

    for name in &names {
        owners.delete(name, &Default::default()).await.unwrap();
    }
    wait::all(&owners, |all| all.is_empty()).await;
    stage.watching(&[]).await;
    assert!(far.api::<ConfigMap>().list(&Default::default()).await.unwrap().items.is_empty());
}

#[tokio::test]
async fn a_deletion_during_an_outage_of_the_server_is_repaired() {
    let plane = ControlPlane::with_controllers("none");
    let home = plane.namespace("extension").await;
    home.service_account("installer").await;
    home.grant("installer", rules(&["configmaps"])).await;
    let mut operator = plane.run_examples(&home, &["--only", "extension"]).await;
    home.apply(extension("e", &[map("m")])).await;
    wait::condition(&home.api::<Extension>(), "e", "Ready", "True").await;

    // Either the event is still in the socket, or the watch cannot resume: a new server has no history.
    operator.signal("STOP");
    let maps = home.api::<ConfigMap>();
    maps.delete("m", &Default::default()).await.unwrap();
    plane.restart_api_server().await;
    operator.signal("CONT");
    wait::exists(&maps, "m").await;
}
