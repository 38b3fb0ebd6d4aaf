use k8s_openapi::api::{core::v1::ConfigMap, rbac::v1::ClusterRole};
use kelson::{object::Selector, prelude::*};
use kelson_tests::{
    live::{ControlPlane, wait},
    owners::{App, Fleet, FleetSpec, app, controller},
};
use kube::{
    Api, CustomResourceExt, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};
use serde_json::json;

use super::stage::{Stage, run};

fn map(value: &str) -> ConfigMap {
    ConfigMap { data: Some([("value".into(), value.into())].into()), ..ConfigMap::default() }
}

fn holds(value: &'static str) -> impl Fn(&ConfigMap) -> bool {
    move |stored| stored.data == map(value).data
}

fn value_map() -> Child<App, ConfigMap> {
    Child::new("map", |_, app: &App| Ok(map(&app.spec.value)))
}

fn reports(text: &'static str) -> impl Fn(&App) -> bool {
    move |app| json!(app.status).to_string().contains(text)
}

#[tokio::test]
async fn a_write_meant_for_a_child_that_is_replaced_during_the_pass_fails() {
    async fn replace_first(view: &View, app: &App) -> Result<ConfigMap> {
        let maps = view.value::<Api<ConfigMap>>()?;
        if app.spec.value == "two" && maps.get("a-map").await.is_ok_and(|it| holds("one")(&it)) {
            maps.delete("a-map", &Default::default()).await?;
            let metadata = ObjectMeta { name: Some("a-map".into()), ..Default::default() };
            maps.create(&Default::default(), &ConfigMap { metadata, ..map("theirs") }).await?;
        }
        Ok(map(&app.spec.value))
    }
    for merges in [false, true] {
        let (stage, child) = (Stage::new().await, Child::new_async("map", replace_first));
        let child =
            if merges { child.merge(|live, desired| live.data.clone_from(&desired.data)) } else { child };
        let maps = stage.home.api::<ConfigMap>();
        let operator = stage.run(controller(child).value(maps.clone()));
        wait::condition(&stage.apps, "a", "Ready", "True").await;
        stage.patch(json!({"spec": {"value": "two"}})).await;
        wait::object(&stage.apps, "a", reports("AlreadyExists")).await;
        assert!(holds("theirs")(&maps.get("a-map").await.unwrap()));
        maps.delete("a-map", &Default::default()).await.unwrap();
        wait::object(&maps, "a-map", holds("two")).await;
        operator.stop().await;
    }
}

#[tokio::test]
async fn two_controllers_add_and_remove_their_finalizers_beside_one_from_a_plain_update() {
    let stage = Stage::new().await;
    let mut updated = stage.apps.get("a").await.unwrap();
    updated.finalizers_mut().push("example.com/one".into());
    stage.apps.replace("a", &Default::default(), &updated).await.unwrap();
    let holding = |name: &str| {
        let steps =
            with_finalizer(&format!("example.com/{name}-too"), step("idle", async |_, _: &mut App| Ok(())));
        Controller::new(name, with_finalizer(&format!("example.com/{name}"), steps))
    };
    let _operators = ["one", "two"].map(|name| stage.run(holding(name)));
    let mut held = wait::object(&stage.apps, "a", |app| app.finalizers().len() >= 4).await;
    held.finalizers_mut().sort();
    assert_eq!(
        held.finalizers(),
        ["one", "one-too", "two", "two-too"].map(|name| format!("example.com/{name}"))
    );
    stage.apps.delete("a", &Default::default()).await.unwrap();
    wait::gone(&stage.apps, "a").await;
}

#[tokio::test]
async fn owners_of_either_scope_repair_children_of_either_scope_and_an_illegal_reference_is_refused() {
    fn role<P>(_: &Context, _: &P) -> Result<ClusterRole> {
        Ok(ClusterRole::default())
    }
    let (plane, stage) = (ControlPlane::shared(), Stage::new().await);
    let (home, maps) = (stage.home.name().to_owned(), stage.home.api::<ConfigMap>());
    plane.apply(Fleet::crd()).await;
    let mut fleet = Fleet::new("scopes", FleetSpec {});
    fleet.labels_mut().insert("test".into(), "scopes".into());
    plane.apply(fleet).await;
    let metadata = ObjectMeta { namespace: Some(home), ..Default::default() };
    let of_fleet = sequence![
        Child::new("map", move |_, _: &Fleet| Ok(ConfigMap { metadata: metadata.clone(), ..map("x") })),
        Child::new("role", role),
    ];
    let elsewhere = ObjectMeta { namespace: Some("default".into()), ..Default::default() };
    let illegal =
        Child::new("illegal", move |_, _: &App| Ok(ConfigMap { metadata: elsewhere.clone(), ..map("x") }));
    let of_app = sequence![value_map(), Child::new("role", role).unowned(), illegal];
    let _operators = [
        run(Controller::new("fleet", of_fleet).selector(Selector::default().equals("test", "scopes")).into()),
        stage.run(controller(of_app)),
    ];
    wait::object(&stage.apps, "a", reports("IllegalOwnerReference")).await;

    let roles = Api::<ClusterRole>::all(plane.client());
    for (owner, references) in [("a", 0), ("scopes", 1)] {
        let (map, role) = (format!("{owner}-map"), format!("{owner}-role"));
        assert_eq!(wait::exists(&roles, &role).await.owner_references().len(), references);
        roles.delete(&role, &Default::default()).await.unwrap();
        wait::exists(&roles, &role).await;
        maps.delete(&map, &Default::default()).await.unwrap();
        assert_eq!(wait::exists(&maps, &map).await.owner_references().len(), 1);
    }
    assert!(
        Api::<ConfigMap>::namespaced(plane.client(), "default").get_opt("a-illegal").await.unwrap().is_none()
    );
    stage.apps.delete("a", &Default::default()).await.unwrap();
    wait::gone(&roles, "a-role").await;
}

#[tokio::test]
async fn a_spec_change_just_before_a_status_write_that_changes_nothing_is_reconciled() {
    async fn overtake(apps: &Api<App>, _: &Context, app: &mut App) -> Result {
        app.status.get_or_insert_default().note = Some("same".into());
        if app.spec.value == "one" {
            let options = PatchParams::default();
            apps.patch_status("a", &options, &Patch::Merge(json!({"status": {"note": "same"}}))).await?;
            apps.patch("a", &options, &Patch::Merge(json!({"spec": {"value": "two"}}))).await?;
        }
        Ok(())
    }
    let stage = Stage::new().await;
    let tree = sequence![value_map(), stateful("overtake", stage.apps.clone(), overtake)];
    let _operator = stage.run(Controller::new("app", tree));
    wait::object(&stage.home.api(), "a-map", holds("two")).await;
}

#[tokio::test]
async fn a_rival_that_keeps_reverting_a_field_is_throttled_named_and_outlasted() {
    let stage = Stage::new().await;
    let (maps, _operator) = (stage.home.api::<ConfigMap>(), stage.run(controller(value_map())));
    let rival = async {
        loop {
            wait::object(&maps, "a-map", holds("one")).await;
            let options = PatchParams { field_manager: Some("rival".into()), ..Default::default() };
            maps.patch("a-map", &options, &Patch::Merge(map("theirs"))).await.unwrap();
        }
    };
    tokio::select! {
        _ = rival => {}
        _ = wait::object(&stage.apps, "a", reports(r#"field manager \"rival\" keeps reverting"#)) => {}
    }
    wait::condition(&stage.apps, "a", "Ready", "True").await;
    wait::object(&maps, "a-map", holds("one")).await;
}

#[tokio::test]
async fn an_undecodable_owner_is_reported_and_holds_no_other_up() {
    let stage = Stage::new().await;
    let undecodable = async |name| {
        let mut owner = json!(app(name));
        owner["spec"]["peer"] = json!("not an address");
        stage.home.apply(owner).await;
    };
    undecodable("before").await;
    let _operator = stage.run(controller(value_map()));
    wait::exists(&stage.home.api::<ConfigMap>(), "a-map").await;
    undecodable("during").await;
    stage.apps.create(&Default::default(), &app("z")).await.unwrap();
    wait::exists(&stage.home.api::<ConfigMap>(), "z-map").await;
    wait::all(&stage.home.api::<k8s_openapi::api::core::v1::Event>(), |events| {
        let reports = events.iter().filter(|event| event.reason.as_deref() == Some("Undecodable"));
        reports.filter_map(|event| event.involved_object.name.as_deref()).eq(["before", "during"])
    })
    .await;
}

#[tokio::test]
async fn the_fields_of_a_former_manager_become_ours() {
    let stage = Stage::new().await;
    let data = json!({"value": "old", "obsolete": "1"});
    stage
        .home
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a-map"}, "data": data}))
        .await;
    let _operator = stage.run(controller(value_map().adopt(|_| true)).former_manager("test"));
    wait::object(&stage.home.api(), "a-map", holds("one")).await;
}
