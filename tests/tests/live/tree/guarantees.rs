//! Orphaning races and replacement, against the real garbage collector and the real validation.

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::ConfigMap};
use kelson::prelude::*;
use kelson_tests::{
    live::{ControlPlane, wait},
    owners::{App, controller},
    workloads::stateful_set,
};
use kube::{Api, ResourceExt, api::DeleteParams};
use serde_json::{Value, from_value, json};

use super::stage::Stage;

/// Deletes an App that is `on` with `--cascade=orphan`, in the middle of a pass, and waits for the garbage collector.
async fn orphan_now(view: &View, app: &App) -> Result {
    let apps = view.value::<Api<App>>()?;
    if app.spec.on && apps.get_opt("a").await?.is_some_and(|app| app.metadata.deletion_timestamp.is_none()) {
        apps.delete("a", &DeleteParams::orphan()).await?;
        let is_done = |apps: &[&App]| apps.iter().all(|app| !app.finalizers().contains(&"orphan".into()));
        wait::all(apps, is_done).await;
    }
    Ok(())
}

fn map(namespace: Option<&str>, name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}, "data": {"value": value}})
}

#[tokio::test]
async fn an_update_in_flight_does_not_undo_an_orphaning() {
    async fn racing(view: &View, app: &App) -> Result<ConfigMap> {
        orphan_now(view, app).await?;
        Ok(from_value(map(None, "data", &app.spec.on.to_string()))?)
    }
    let stage = Stage::new().await;
    let operator = stage.run(controller(Child::new_async("map", racing)).value(stage.apps.clone()));
    wait::condition(&stage.apps, "a", "Ready", "True").await;
    stage.patch(json!({"spec": {"on": true}})).await;
    let is_refused = |entry: &kelson_tests::live::AuditEntry| {
        (&*entry.namespace, &*entry.name, entry.code) == (stage.home.name(), "data", 409)
    };
    stage.audit.wait_for(is_refused).await;
    operator.stop().await;
    let data = stage.home.api::<ConfigMap>().get("data").await.unwrap();
    assert_eq!((data.owner_references().len(), json!(data.data)), (0, json!({"value": "false"})));
}

#[tokio::test]
async fn a_create_in_flight_does_not_hide_an_orphaning_from_what_has_no_reference() {
    async fn racing(view: &View, app: &App) -> Result<Vec<Value>> {
        orphan_now(view, app).await?;
        let late = app.spec.on.then(|| map(None, "late", ""));
        Ok([map(None, "near", ""), map(Some(&app.spec.value), "far", "")].into_iter().chain(late).collect())
    }
    let (stage, far) = (Stage::new().await, ControlPlane::shared().namespace("far").await);
    stage.patch(json!({"spec": {"value": far.name()}})).await;
    let operator = stage.run(controller(Objects::new_async("content", racing)).value(stage.apps.clone()));
    wait::condition(&stage.apps, "a", "Ready", "True").await;
    stage.patch(json!({"spec": {"on": true}})).await;
    wait::gone(&stage.apps, "a").await;
    operator.stop().await;
    for (namespace, name) in [(&stage.home, "near"), (&stage.home, "late"), (&far, "far")] {
        let left = namespace.api::<ConfigMap>().get(name).await.unwrap();
        assert_eq!((left.owner_references().len(), left.labels().len()), (0, 0), "{name}");
    }
}

#[tokio::test]
async fn an_orphaning_while_no_operator_runs_is_seen_from_the_references() {
    let tree = || {
        let child = |name| Child::new(name, |_, _: &App| Ok(ConfigMap::default()));
        controller(sequence![child("unowned").unowned(), child("plain")])
    };
    let stage = Stage::new().await;
    let operator = stage.run(tree());
    wait::condition(&stage.apps, "a", "Ready", "True").await;
    operator.stop().await;
    stage.apps.delete("a", &DeleteParams::orphan()).await.unwrap();
    wait::object(&stage.apps, "a", |app| app.finalizers() == ["kelson.dev/app"]).await;
    let operator = stage.run(tree());
    wait::gone(&stage.apps, "a").await;
    operator.stop().await;
    assert_eq!(stage.home.api::<ConfigMap>().get("a-unowned").await.unwrap().labels().len(), 0);
}

#[tokio::test]
async fn an_unknown_wish_gives_the_reference_back_and_does_not_hide_an_orphaning() {
    let tree = || {
        let list = |_: &Context, app: &App| Ok(vec![map(None, "data", &app.spec.on.to_string())]);
        let policy = |object: &Value| match object["data"]["value"] == "true" {
            true => Err(Error::terminal("no policy")),
            false => Ok(kelson::tree::Policy::new()),
        };
        let unowned = Child::new("unowned", |_, _: &App| Ok(ConfigMap::default())).unowned();
        controller(sequence![unowned, Objects::new("content", list).policy(policy)])
    };
    let stage = Stage::new().await;
    let (maps, operator) = (stage.home.api::<ConfigMap>(), stage.run(tree()));
    wait::condition(&stage.apps, "a", "Ready", "True").await;
    for is_unknown in [true, false, true] {
        stage.patch(json!({"spec": {"on": is_unknown}})).await;
        let has_followed = |data: &ConfigMap| {
            data.owner_references().is_empty() == is_unknown
                && data.annotations()["kelson.dev/mark"].contains("unsure") == is_unknown
        };
        wait::object(&maps, "data", has_followed).await;
    }
    operator.stop().await;
    stage.patch(json!({"spec": {"on": false}})).await;
    stage.apps.delete("a", &DeleteParams::orphan()).await.unwrap();
    wait::object(&stage.apps, "a", |app| app.finalizers() == ["kelson.dev/app"]).await;
    let operator = stage.run(tree());
    wait::gone(&stage.apps, "a").await;
    operator.stop().await;
    for name in ["data", "a-unowned"] {
        assert_eq!(maps.get(name).await.unwrap().labels().len(), 0, "{name}");
    }
}

#[tokio::test]
async fn a_stateful_set_stays_while_its_replacement_is_invalid_and_is_then_replaced_as_harmonized() {
    let desired = |_: &Context, app: &App| {
        Ok(match &*app.spec.value {
            "one" => stateful_set(3, "1Gi", "Filesystem"),
            mode => stateful_set(1, "2Gi", mode),
        })
    };
    let child = Child::new("server", desired)
        .harmonize(|live, set| set.spec.replicas = set.spec.replicas.max(live.spec.replicas))
        .recreate(Propagation::Orphan);
    let stage = Stage::new().await;
    let (sets, operator) = (stage.home.api::<StatefulSet>(), stage.run(controller(child)));
    let before = wait::exists(&sets, "a-server").await.uid();

    stage.patch(json!({"spec": {"value": "filesystem"}})).await;
    let app = wait::condition(&stage.apps, "a", "Ready", "False").await;
    assert!(json!(app.status).to_string().contains("volumeMode"), "{:?}", app.status);
    let stayed = sets.get("a-server").await.unwrap();
    assert_eq!((stayed.uid(), stayed.metadata.deletion_timestamp), (before.clone(), None));

    stage.patch(json!({"spec": {"value": "Filesystem"}})).await;
    assert_eq!(wait::object(&sets, "a-server", |set| set.uid() != before).await.spec.replicas, Some(3));
    wait::object(&stage.apps, "a", |app| app.finalizers().is_empty() && app.annotations().is_empty()).await;
    operator.stop().await;
}
