//! What the ownership check takes for drift, and what it does not.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kelson::prelude::*;
use kelson_tests::{
    live::wait,
    owners::{App, app, controller},
};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, from_value, json};
use tokio::{sync::watch, time::timeout};

use super::stage::Stage;

/// For each owner, the version of its Deployment at the end of its last pass.
type Seen = watch::Sender<BTreeMap<String, u64>>;

fn version(deployment: &Deployment) -> u64 {
    deployment.resource_version().unwrap().parse().unwrap()
}

/// All of it is something that the server normalises, defaults or leaves out of `fieldsV1`.
fn deployment(_: &Context, app: &App) -> Result<Deployment> {
    let main = json!({
        "name": "main", "image": "one", "args": ["serve"], "command": [], "volumeMounts": [],
        "env": [{"name": "B", "value": "1"}, {"name": "A", "value": ""}], "ports": [{"containerPort": 80}],
        "resources": {"limits": {"cpu": "1000m", "memory": "0.5Gi"}, "requests": {}},
    });
    let pod = json!({"containers": [main], "volumes": [], "nodeSelector": {}, "hostNetwork": false});
    let labels = json!({"app": "web"});
    Ok(from_value(json!({
        "metadata": {"name": app.name_any(), "labels": {"tier": "front"}, "finalizers": []},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        "status": {"replicas": 2},
    }))?)
}

fn operator(seen: &Seen) -> Controller<App> {
    let secret =
        |_: &Context, _: &App| Ok(from_value::<Secret>(json!({"stringData": {"a": "b", "empty": ""}}))?);
    let tree = sequence![
        Child::new("empty", |_, _| Ok(ConfigMap { data: Some(BTreeMap::new()), ..Default::default() })),
        Child::new("blank", |_, _| Ok(Secret { string_data: Some(BTreeMap::new()), ..Default::default() })),
        Child::new("secret", secret),
        Child::new("web", deployment).reflect(|cx, app, report| {
            let version = version(report.object().unwrap());
            cx.value::<Seen>().unwrap().send_modify(|seen| _ = seen.insert(app.name_any(), version));
        }),
    ];
    controller(tree).value(seen.clone())
}

async fn until(seen: &Seen, test: impl FnMut(&BTreeMap<String, u64>) -> bool) {
    timeout(wait::DEADLINE, seen.subscribe().wait_for(test)).await.unwrap().unwrap();
}

#[tokio::test]
async fn only_a_change_to_one_of_our_fields_causes_a_write_also_after_a_restart() {
    const MAIN: &str = "/spec/template/spec/containers/0";
    let add = |path: &str, value: Value| json!([{"op": "add", "path": path, "value": value}]);
    let remove = |path: &str| json!([{"op": "remove", "path": path}]);
    let (clean, dirty) = (1, 2);
    let cases = [
        ("foreign-label", add("/metadata/labels/theirs", json!("x")), clean),
        ("foreign-sidecar", add(MAIN, json!({"name": "proxy", "image": "proxy"})), clean),
        ("changed-image", add(&format!("{MAIN}/image"), json!("two")), dirty),
        ("filled-value", add(&format!("{MAIN}/env/1/value"), json!("x")), dirty),
        ("removed-env", remove(&format!("{MAIN}/env/0")), dirty),
        ("removed-label", remove("/metadata/labels/tier"), dirty),
        ("removed-limit", remove(&format!("{MAIN}/resources/limits/cpu")), dirty),
        ("appended-argument", add(&format!("{MAIN}/args/-"), json!("--debug")), dirty),
        (
            "reordered",
            json!([{"op": "move", "from": format!("{MAIN}/env/1"), "path": format!("{MAIN}/env/0")}]),
            dirty,
        ),
        ("scaled", add("/spec/replicas", json!(5)), dirty),
    ];
    let (stage, seen, options) = (Stage::new().await, Seen::default(), PatchParams::default());
    let (deployments, first) = (stage.home.api::<Deployment>(), stage.run(operator(&seen)));
    for (name, edit, writes) in &cases {
        stage.apps.create(&Default::default(), &app(name)).await.unwrap();
        let (before, edit) =
            (wait::exists(&deployments, name).await, Patch::<()>::Json(from_value(edit.clone()).unwrap()));
        let edited: u64 = match *name {
            "scaled" => deployments.patch_scale(name, &options, &edit).await.unwrap().metadata,
            _ => deployments.patch(name, &options, &edit).await.unwrap().metadata,
        }
        .resource_version
        .unwrap()
        .parse()
        .unwrap();
        until(&seen, |seen| seen.get(*name) >= Some(&edited)).await;
        let after = deployments.get(name).await.unwrap();
        if *writes == clean {
            assert_eq!(version(&after), edited, "{name}");
        } else {
            assert_eq!((&after.spec, after.labels()), (&before.spec, before.labels()), "{name}");
        }
    }
    first.stop().await;

    seen.send_replace(BTreeMap::new());
    let second = stage.run(operator(&seen));
    until(&seen, |seen| seen.len() == cases.len() + 1).await;
    second.stop().await;
    let written = stage.writes("deployments");
    for (name, _, writes) in &cases {
        assert_eq!(written.iter().filter(|written| written == name).count(), *writes, "{name}");
    }
    let owners = cases.len() + 1;
    assert_eq!([stage.writes("configmaps").len(), stage.writes("secrets").len()], [owners, 2 * owners]);
}
