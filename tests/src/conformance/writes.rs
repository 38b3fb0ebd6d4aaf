//! Creates, updates and patches.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use serde_json::{Value, json};

use super::{
    Endpoint, Session,
    samples::{DEPLOYMENT, MAP, deployment, map, named, ownership, widget},
    session::refusal,
};

fn web() -> Value {
    deployment(json!([{"name": "web", "image": "web:1"}]))
}

pub async fn the_main_and_status_endpoints_ignore_each_others_fields(session: &Session) {
    let kinds = [
        (session.widgets().await, widget("web", json!({"size": 1})), "size"),
        (session.of(DEPLOYMENT).await, web(), "replicas"),
    ];
    for (objects, mut object, field) in kinds {
        let both = |object: &Value| (object["spec"][field].as_i64(), object["status"][field].as_i64());
        object["status"][field] = json!(9);
        let mut object = objects.create(object).await.unwrap();
        assert_eq!(both(&object), (Some(1), None));

        (object["spec"][field], object["status"][field]) = (json!(2), json!(2));
        let mut object = objects.at("status").update(object).await.unwrap();
        assert_eq!(both(&object), (Some(1), Some(2)));

        (object["spec"][field], object["status"][field]) = (json!(3), json!(3));
        assert_eq!(both(&objects.update(object).await.unwrap()), (Some(3), Some(2)));
    }
}

pub async fn a_stale_version_conflicts_on_both_endpoints(session: &Session) {
    let widgets = session.widgets().await;
    let stale = widgets.create(widget("a", json!({"size": 1}))).await.unwrap();
    widgets.merge("a", json!({"spec": {"size": 2}})).await.unwrap();
    for endpoint in [widgets.clone(), widgets.at("status")] {
        assert_eq!(refusal(endpoint.update(stale.clone()).await), "Conflict");
        let patch = json!({"metadata": {"resourceVersion": stale["metadata"]["resourceVersion"]}});
        assert_eq!(refusal(endpoint.merge("a", patch).await), "Conflict");
    }
    let unversioned = widgets.update(widget("a", json!({}))).await;
    assert_eq!(refusal(unversioned), "Invalid metadata.resourceVersion:FieldValueInvalid");
}

pub async fn generation_version_and_uid_move_only_when_they_should(session: &Session) {
    let widgets = session.widgets().await;
    let first = widgets.create(widget("a", json!({"size": 1}))).await.unwrap();
    let edited = widgets.merge("a", json!({"spec": {"size": 2}})).await.unwrap();
    let labelled = widgets.merge("a", json!({"metadata": {"labels": {"a": "b"}}})).await.unwrap();
    let reported = widgets.at("status").merge("a", json!({"status": {"size": 2}})).await.unwrap();
    let generations = [&first, &edited, &labelled, &reported].map(|object| &object["metadata"]["generation"]);
    assert_eq!(generations, [1, 2, 2, 2]);
    assert_ne!(reported["metadata"]["resourceVersion"], labelled["metadata"]["resourceVersion"]);

    assert_eq!(widgets.update(reported.clone()).await.unwrap(), reported);
    assert_eq!(widgets.merge("a", json!({"spec": {"size": 2}})).await.unwrap(), reported);

    widgets.delete("a", Default::default()).await.unwrap();
    let second = widgets.create(widget("a", json!({"size": 1}))).await.unwrap();
    assert_ne!(second["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(second["metadata"]["generation"], 1);
}

pub async fn names_are_unique_and_can_be_generated(session: &Session) {
    let maps = session.of(MAP).await;
    let made = maps.create(json!({"metadata": {"generateName": "map-"}})).await.unwrap();
    let name = made["metadata"]["name"].as_str().unwrap();
    assert_eq!(name.strip_prefix("map-").map(str::len), Some(5));
    assert_eq!(refusal(maps.create(named(name)).await), "AlreadyExists");
    assert_eq!(maps.get("other").await.unwrap_err().message(), r#"configmaps "other" not found"#);
    let nowhere = Endpoint { namespace: "nowhere".into(), ..maps };
    assert_eq!(nowhere.create(named("a")).await.unwrap_err().message(), r#"namespaces "nowhere" not found"#);
}

pub async fn merge_and_json_patches_edit_in_place(session: &Session) {
    let maps = session.of(MAP).await;
    maps.create(map("a", json!({"x": "1", "y": "1"}))).await.unwrap();
    let merged = maps.by("two").merge("a", json!({"data": {"x": null, "z": "2"}})).await.unwrap();
    assert_eq!(merged["data"], json!({"y": "1", "z": "2"}));
    let owners =
        json!({"one Update": {"f:data": {".": {}, "f:y": {}}}, "two Update": {"f:data": {"f:z": {}}}});
    assert_eq!(ownership(&merged), owners);

    let remove_if = |value| json!([{"op": "test", "path": "/data/y", "value": value}, {"op": "remove", "path": "/data/y"}]);
    assert_eq!(refusal(maps.json_patch("a", remove_if("0")).await), "Invalid");
    assert_eq!(maps.json_patch("a", remove_if("1")).await.unwrap()["data"], json!({"z": "2"}));
    assert_eq!(refusal(maps.merge("b", json!({})).await), "NotFound");
}

pub async fn a_dry_run_stores_nothing(session: &Session) {
    let maps = session.of(MAP).await;
    let dry = Endpoint { dry_run: true, ..maps.clone() };
    assert_eq!(dry.apply(map("a", json!({"x": "1"}))).await.unwrap()["data"]["x"], "1");
    assert_eq!(refusal(maps.get("a").await), "NotFound");

    let stored = maps.create(map("a", json!({"x": "1"}))).await.unwrap();
    let shown = dry.merge("a", json!({"data": {"x": "2"}})).await.unwrap();
    assert_eq!(shown["data"]["x"], "2");
    assert_eq!(shown["metadata"]["resourceVersion"], stored["metadata"]["resourceVersion"]);
    dry.delete("a", Default::default()).await.unwrap();
    assert_eq!(maps.get("a").await.unwrap(), stored);
}

pub async fn the_scale_subresource_sets_and_owns_replicas(session: &Session) {
    let (deployments, mut web) = (session.of(DEPLOYMENT).await, web());
    web["spec"]["replicas"] = json!(2);
    deployments.apply(web.clone()).await.unwrap();
    let scale =
        deployments.by("scaler").at("scale").merge("web", json!({"spec": {"replicas": 5}})).await.unwrap();
    assert_eq!(
        (&scale["kind"], &scale["status"]),
        (&json!("Scale"), &json!({"replicas": 0, "selector": "app=web"}))
    );

    let scaled = deployments.get("web").await.unwrap();
    assert_eq!([&scaled["spec"]["replicas"], &scaled["metadata"]["generation"]], [5, 2]);
    assert_eq!(ownership(&scaled)["scaler Update scale"], json!({"f:spec": {"f:replicas": {}}}));
    assert_eq!(refusal(deployments.apply(web).await), "Conflict .spec.replicas:FieldManagerConflict");
}

pub async fn workloads_get_defaults_and_canonical_quantities(session: &Session) {
    let given = json!({"name": "web", "image": "web", "ports": [{"containerPort": 80}],
        "env": [{"name": "EMPTY", "value": ""}], "resources": {"limits": {"cpu": "1000m", "memory": "0.5Gi"}}});
    let stored = session.of(DEPLOYMENT).await.apply(deployment(json!([given]))).await.unwrap();
    let expected = json!({"name": "web", "image": "web", "imagePullPolicy": "Always",
        "ports": [{"containerPort": 80, "protocol": "TCP"}], "env": [{"name": "EMPTY"}],
        "resources": {"limits": {"cpu": "1", "memory": "512Mi"}},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"});
    assert_eq!(stored["spec"]["template"]["spec"]["containers"], json!([expected]));
    assert_eq!(stored["spec"]["strategy"]["rollingUpdate"]["maxSurge"], "25%");
}

pub async fn invalid_objects_are_refused_with_their_fields(session: &Session) {
    let maps = session.of(MAP).await;
    for (metadata, cause) in [
        (json!({"name": "Upper"}), "metadata.name:FieldValueInvalid"),
        (json!({}), "metadata.name:FieldValueRequired"),
        (json!({"name": "a", "labels": {"a": "x".repeat(64)}}), "metadata.labels:FieldValueInvalid"),
        (
            json!({"name": "a", "annotations": {"a": "x".repeat(256 * 1024)}}),
            "metadata.annotations:FieldValueTooLong",
        ),
    ] {
        assert_eq!(refusal(maps.create(json!({"metadata": metadata})).await), format!("Invalid {cause}"));
    }
    assert_eq!(refusal(maps.create(map("a", json!({"x": 1}))).await), "BadRequest");
    let no_image = session.of(DEPLOYMENT).await.create(deployment(json!([{"name": "web"}]))).await;
    assert_eq!(refusal(no_image), "Invalid spec.template.spec.containers[0].image:FieldValueRequired");
}

pub async fn events_need_their_reporter(session: &Session) {
    let events = session.of("events.k8s.io/v1/Event").await;
    let mut event = json!({"metadata": {"name": "web.1"}, "eventTime": "2030-01-01T00:00:00.000000Z", "type": "Normal",
        "action": "Reconcile", "reason": "Created", "reportingController": "conformance.test/one",
        "regarding": {"kind": "ConfigMap", "namespace": session.namespace, "name": "web"}});
    assert_eq!(refusal(events.create(event.clone()).await), "Invalid reportingInstance:FieldValueRequired");
    event["reportingInstance"] = json!("one");
    events.create(event).await.unwrap();
    let series = json!({"count": 2, "lastObservedTime": "2030-01-01T00:00:01.000000Z"});
    assert_eq!(events.merge("web.1", json!({"series": series})).await.unwrap()["series"], series);
}
