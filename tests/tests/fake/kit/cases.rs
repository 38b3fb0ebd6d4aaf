use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson::{port::Reason, prelude::*};
use kelson_examples::blocks::{RedisSpec, redis};
use kelson_fake::{Fault, Match};

use super::rig::{App, app, assert_says, cluster, config_map, failure, listing, named, paint};

async fn copy_size(cx: &Context, app: &mut App) -> Result<Outcome> {
    let Some(settings) = cx.track_and_get::<ConfigMap>("settings").await? else { return Ok(Outcome::halt()) };
    app.status.get_or_insert_default().note = settings.data.and_then(|mut data| data.remove("size"));
    cx.event("Copied", "the size");
    Ok(Outcome::done())
}

#[test]
fn cases_on_one_cluster_follow_on_from_each_other() {
    let cluster = cluster();
    let case = |colour| cluster.step_case(paint()).given(&app(colour));
    case("red").expect_create(&config_map("paint", "colour", "red")).expect_event("Created").pass();
    case("red").pass();
    case("blue")
        .expect_update("{kind: ConfigMap, data: {colour: blue}}")
        .expect_event("Normal Updated")
        .pass();
    cluster
        .step_case(Child::new("paint", |_, _: &App| Ok(None::<ConfigMap>)))
        .expect_delete("{kind: ConfigMap, metadata: {name: paint}}")
        .allow_other_events()
        .pass();
}

#[test]
fn a_pass_gives_its_outcome() {
    let case = cluster().step_case(step("copy", copy_size)).given(&app("red"));
    assert!(case.expect_track("ConfigMap default/settings").pass().is_halted());
}

#[test]
fn whatever_is_not_listed_fails_the_case() {
    let case = cluster()
        .step_case(sequence![step("copy", copy_size), paint()])
        .given(&app("red"))
        .given(&config_map("settings", "size", "large"));
    let expected = r#"the case did not go as expected:
    not listed: create ConfigMap default/paint
        data:
          colour: red
    not listed: status of App default/a
        status:
          note: large
    not listed: event "Normal Copied: the size"
"#;
    let message = failure(|| case.pass());
    assert_says(&message, expected);
    assert_says(&message, r#"not listed: track "ConfigMap default/settings""#);
}

#[test]
fn a_near_miss_is_shown_as_a_diff_and_the_rest_as_missing() {
    let case = cluster()
        .step_case(paint())
        .given(&app("red"))
        .expect_create(&config_map("paint", "colour", "green"))
        .expect_create("{kind: Service, metadata: {name: web}}")
        .expect_event("Painted")
        .allow_other_events();
    let expected = r#"the case did not go as expected:
    differs:    create ConfigMap default/paint (- expected, + actual)
          data:
        -   colour: green
        +   colour: red
    missing:    create Service web
    missing:    event "Painted""#;
    assert_eq!(failure(|| case.pass()), expected);
}

#[test]
fn a_given_object_keeps_its_status() {
    let cluster = cluster();
    cluster
        .step_case(step("copy", copy_size))
        .given("{apiVersion: kit.example/v1, kind: App, metadata: {name: a}, spec: {colour: red}, status: {note: large}}")
        .given(&config_map("settings", "size", "large"))
        .expect_track("ConfigMap default/settings")
        .expect_event("Normal Copied: the size")
        .pass();
}

#[test]
fn a_failure_must_be_expected() {
    let case = || {
        let cluster = cluster();
        cluster.inject(Match::writes().of::<ConfigMap>(), Fault::error(Reason::Internal));
        cluster.step_case(paint()).given(&app("red")).allow_other_events()
    };
    let error = case().expect_refused("{kind: ConfigMap, data: {colour: red}}").failing_pass();
    assert_eq!(error.api_reason(), Some(Reason::Internal));
    let message = failure(|| case().pass());
    assert_says(&message, "the pass failed: ");
    assert_says(&message, "not listed: refused write to ConfigMap default/paint");
}

#[test]
fn a_secret_is_matched_by_its_plain_text_and_never_shown() {
    let login = |_: &Context, _: &App| {
        let string_data = Some([("password".into(), "swordfish".into())].into());
        Ok(Secret { metadata: named("login"), string_data, ..Default::default() })
    };
    let case = || cluster().step_case(Child::new("login", login)).given(&app("red")).allow_other_events();
    case().expect_create("{kind: Secret, stringData: {password: swordfish}}").pass();
    let message = failure(|| case().pass());
    assert_says(&message, "password: secret_");
    assert!(!message.contains("swordfish") && !message.contains("c3dvcmRmaXNo"), "{message}");
}

#[test]
fn a_block_is_tested_as_a_step() {
    let spec = RedisSpec { image: Some("redis:7".into()), storage: Some("1Gi".into()), ..Default::default() };
    cluster()
        .step_case(redis().mount("cache", move |_: &App| spec.clone()))
        .given(&app("red"))
        .expect_update("{kind: App, metadata: {finalizers: [kelson.dev/test]}}")
        .expect_create("{kind: ConfigMap, metadata: {name: a-cache-config}}")
        .expect_create("{kind: Secret, metadata: {name: a-cache-password}}")
        .expect_create("{kind: PersistentVolumeClaim, spec: {resources: {requests: {storage: 1Gi}}}}")
        .expect_create("{kind: Deployment, spec: {template: {spec: {containers: [{image: 'redis:7'}]}}}}")
        .allow_other_events()
        .until_quiet();
}

#[test]
fn a_case_says_when_the_same_input_renders_differently() {
    for entries in [2, 2, 2] {
        let case = cluster().case(listing(entries)).given(&app("red"));
        assert_says(&failure(|| case.until_quiet()), "the same input renders differently twice");
    }
}

#[test]
fn a_case_that_cannot_run_says_why() {
    let case = || cluster().step_case(paint());
    assert_says(&failure(|| case().pass()), "a pass needs one App, and the cluster has 0");
    assert_says(&failure(|| case().given(&app("red")).owner("b").pass()), "\"b\" not found");
    assert_says(&failure(|| case().expect_create("data: {}")), "needs at least a kind");
    assert_says(&failure(|| case().expect_create("")), "no object");
}
