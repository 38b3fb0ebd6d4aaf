//! Server-side apply.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use kelson::port::Request;
use serde_json::{Value, json};

use super::{
    Session,
    samples::{DEPLOYMENT, MAP, deployment, map, named, ownership, widget},
    session::refusal,
};

pub async fn two_managers_conflict_force_and_drop_fields(session: &Session) {
    let one = session.of(MAP).await;
    let two = one.by("two");
    one.apply(map("a", json!({"x": "1", "y": "1", "z": "1"}))).await.unwrap();

    let rival = map("a", json!({"x": "2", "y": "1"}));
    let conflict = two.apply(rival.clone()).await.unwrap_err();
    assert_eq!(conflict.message(), r#"Apply failed with 1 conflict: conflict with "one": .data.x"#);

    let forced = two.force(rival).await.unwrap();
    let theirs = json!({"f:data": {"f:x": {}, "f:y": {}}});
    assert_eq!(
        ownership(&forced),
        json!({"one Apply": {"f:data": {"f:y": {}, "f:z": {}}}, "two Apply": theirs})
    );

    let dropped = one.apply(named("a")).await.unwrap();
    assert_eq!(dropped["data"], json!({"x": "2", "y": "1"}));
    assert_eq!(ownership(&dropped), json!({"two Apply": theirs}));
    assert_eq!(two.apply(named("a")).await.unwrap()["data"], Value::Null);
}

pub async fn lists_merge_by_their_keys(session: &Session) {
    let deployments = session.of(DEPLOYMENT).await;
    let with =
        |names: &[&str]| deployment(names.iter().map(|name| json!({"name": name, "image": "i"})).collect());
    deployments.apply(with(&["a", "b", "c"])).await.unwrap();
    deployments.by("two").apply(with(&["sidecar"])).await.unwrap();
    let merged = deployments.apply(with(&["c", "a"])).await.unwrap();
    let containers = merged["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    assert_eq!(Vec::from_iter(containers.iter().map(|container| &container["name"])), ["c", "sidecar", "a"]);

    let widgets = session.widgets().await;
    let spec = |name: &str| widget("a", json!({"tags": [name], "steps": [name], "parts": [{"name": name}]}));
    widgets.apply(spec("x")).await.unwrap();
    assert_eq!(
        refusal(widgets.by("two").apply(spec("y")).await),
        "Conflict .spec.steps:FieldManagerConflict"
    );
    let parts = json!([{"name": "x", "unit": "each"}, {"name": "y", "unit": "each"}]);
    let merged = widgets.by("two").force(spec("y")).await.unwrap();
    assert_eq!(merged["spec"], json!({"size": 1, "tags": ["x", "y"], "steps": ["y"], "parts": parts}));
}

pub async fn version_one_creates_and_never_takes_over(session: &Session) {
    for objects in [session.of(MAP).await, session.widgets().await] {
        let only_new = json!({"metadata": {"name": "a", "resourceVersion": Request::CREATE_ONLY}});
        objects.force(only_new.clone()).await.unwrap();
        assert_eq!(refusal(objects.force(only_new).await), "Conflict");
    }
}

pub async fn a_uid_never_resurrects(session: &Session) {
    for objects in [session.of(MAP).await, session.widgets().await] {
        let first = objects.create(named("a")).await.unwrap();
        let that_one = json!({"metadata": {"name": "a", "uid": first["metadata"]["uid"]}});
        objects.force(that_one.clone()).await.unwrap();
        objects.delete("a", Default::default()).await.unwrap();
        assert_eq!(refusal(objects.force(that_one.clone()).await), "Conflict");
        objects.create(named("a")).await.unwrap();
        assert_eq!(refusal(objects.force(that_one).await), "Invalid metadata.uid:FieldValueInvalid");
    }
}

pub async fn a_patch_can_hand_fields_to_another_manager(session: &Session) {
    let maps = session.of(MAP).await;
    let mut entries = maps.by("old").create(map("a", json!({"x": "1", "y": "1"}))).await.unwrap()["metadata"]
        ["managedFields"]
        .take();
    (entries[0]["manager"], entries[0]["operation"]) = (json!("one"), json!("Apply"));
    maps.merge("a", json!({"metadata": {"managedFields": entries}})).await.unwrap();
    let applied = maps.apply(map("a", json!({"x": "2"}))).await.unwrap();
    assert_eq!(applied["data"], json!({"x": "2"}));

    let cleared = maps.merge("a", json!({"metadata": {"managedFields": [{}]}})).await.unwrap();
    assert_eq!(ownership(&cleared), json!({}));
    let conflict = maps.apply(map("a", json!({"x": "3"}))).await.unwrap_err();
    assert_eq!(conflict.causes()[0].message, r#"conflict with "before-first-apply" using v1"#);
}

pub async fn an_unknown_field_fails_an_apply(session: &Session) {
    let error = session.widgets().await.apply(widget("a", json!({"shape": "round"}))).await.unwrap_err();
    assert_eq!(error.reason().code(), 500);
    assert!(error.message().ends_with(".spec.shape: field not declared in schema"), "{error}");
    assert_eq!(kelson::Error::from(error).reason(), "Invalid");
}

pub async fn a_malformed_quantity_fails_an_apply_for_good(session: &Session) {
    let containers = json!([{"name": "a", "image": "i", "resources": {"limits": {"cpu": "lots"}}}]);
    let error = session.of(DEPLOYMENT).await.apply(deployment(containers)).await.unwrap_err();
    assert_eq!(error.reason().code(), 500);
    assert!(kelson::Error::from(error.clone()).is_terminal(), "{error}");
}

pub async fn an_applied_null_is_not_pruned(session: &Session) {
    let widgets = session.widgets().await;
    assert_eq!(
        refusal(widgets.apply(widget("a", json!({"limits": null}))).await),
        "Invalid spec.limits:FieldValueTypeInvalid"
    );
    let allowed = widgets.apply(widget("a", json!({"note": null, "size": null}))).await.unwrap();
    assert_eq!(allowed["spec"], json!({"note": null, "size": 1}));
}
