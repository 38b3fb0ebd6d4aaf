//! `Operator::status`: an owner's tree as it stands.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret, Service},
};
use kelson::{
    controller::{NodeStatus, OwnerState, OwnerStatus},
    prelude::*,
    step::NodeState,
};
use kelson_examples::{
    shop::{self, Shop},
    site::Site,
};
use kelson_fake::{Cluster, Match, Verb};
use serde_json::{Value, json};

use super::sites::{cluster, operator, site};

/// The status of the owner `web`. It checks that not even a dry run was sent.
fn status<P: kelson::Object>(cluster: &Cluster, operator: impl Into<Operator>) -> Result<OwnerStatus> {
    let (ports, key) = (cluster.process("reader").ports(), Key::new(Some("default"), "web"));
    let found = cluster.block_on(operator.into().status(ports, &Kind::of::<P>(), &key));
    for verb in [Verb::Create, Verb::Update, Verb::Patch, Verb::Delete] {
        assert!(cluster.calls(Match::verb(verb).process("reader")).is_empty());
    }
    Ok(found?.remove(0))
}

fn node<'a>(status: &'a OwnerStatus, path: &str) -> &'a NodeStatus {
    status.nodes.iter().find(|node| node.path == path).unwrap()
}

/// A line for each node: its path and state, what it waits for, and its objects, with `?` for a missing one.
fn lines(status: &OwnerStatus) -> Vec<String> {
    let line = |node: &NodeStatus| {
        let objects =
            node.objects.iter().map(|it| format!(" {}{}", it.name, if it.exists { "" } else { "?" }));
        let cause = node.waits_for.iter().map(|path| format!(" for {path}"));
        format!("{} {:?}{}", node.path, node.state, cause.chain(objects).collect::<String>())
    };
    status.nodes.iter().filter(|node| node.depth == 0 || node.state != NodeState::Off).map(line).collect()
}

fn with_shop() -> Cluster {
    let cluster = Cluster::new();
    cluster.install::<Shop>();
    cluster.apply_json(json!({
        "apiVersion": "demo.kelson.example/v1", "kind": "Shop", "metadata": {"name": "web"},
        "spec": {"image": "shop:1", "cache": {"image": "redis:7", "storage": "1Gi"}},
    }));
    cluster
}

fn run_once<O: Into<Operator> + 'static>(cluster: &Cluster, operator: fn() -> O) {
    let running = cluster.run(operator);
    cluster.settle();
    running.stop();
}

#[test]
fn an_owner_that_no_operator_has_seen_shows_what_does_not_exist_yet() {
    let status = status::<Shop>(&with_shop(), shop::controller()).unwrap();
    let expected = [
        "cache Waiting",
        "cache/config Waiting web-cache-config?",
        "cache/password Waiting web-cache-password?",
        "cache/data Waiting web-cache-data?",
        "cache/server Waiting for cache/config web-cache-server?",
        "cache/service Waiting for cache/server",
        "sessions Off",
        "database Off",
        "web Waiting for cache/server",
    ];
    assert_eq!(lines(&status), expected);
    assert_eq!(
        (status.state, node(&status, "web").kind.as_deref()),
        (OwnerState::Waiting, Some("Deployment"))
    );
}

#[test]
fn a_node_names_the_rollout_that_holds_it_up_until_all_is_ready() {
    let cluster = with_shop();
    run_once(&cluster, shop::controller);
    let waiting = status::<Shop>(&cluster, shop::controller()).unwrap();
    assert_eq!(
        lines(&waiting)[3..6],
        [
            "cache/data Ready web-cache-data",
            "cache/server Waiting web-cache-server",
            "cache/service Waiting for cache/server",
        ]
    );
    assert!(node(&waiting, "web").message.as_ref().unwrap().contains("Deployment default/web-cache-server"));

    cluster.make_failed::<Deployment>("web-cache-server");
    let failed = status::<Shop>(&cluster, shop::controller()).unwrap();
    assert_eq!((failed.state, node(&failed, "cache/server").state), (OwnerState::Failed, NodeState::Failed));

    for deployment in ["web-cache-server", "web-web"] {
        cluster.make_ready::<Deployment>(deployment);
        run_once(&cluster, shop::controller);
    }
    let ready = status::<Shop>(&cluster, shop::controller()).unwrap();
    assert!(
        ready.nodes.iter().all(|node| node.state >= NodeState::Ready && node.message.is_none()),
        "{ready:#?}"
    );
    assert_eq!(ready.state, OwnerState::Ready);
}

#[test]
fn what_has_changed_since_the_operator_stopped_shows_although_the_conditions_do_not() {
    let (cluster, mut owner) = (cluster(), site("default", "one"));
    owner["spec"]["expose"] = json!(true);
    cluster.apply_json(owner);
    run_once(&cluster, operator);
    cluster.make_ready::<Deployment>("web");
    run_once(&cluster, operator);
    assert_eq!(status::<Site>(&cluster, operator()).unwrap().state, OwnerState::Ready);

    cluster
        .apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {index.html: edited}}");
    let drifted = status::<Site>(&cluster, operator()).unwrap();
    assert_eq!((drifted.state, &*drifted.conditions[0].status), (OwnerState::Waiting, "True"));
    assert_eq!(
        node(&drifted, "content").message.as_deref(),
        Some("ConfigMap default/web does not have its desired form")
    );

    let mut owner = site("default", "one");
    owner["metadata"]["annotations"] = json!({"kelson.dev/paused": "true"});
    cluster.apply_json(owner);
    let paused = status::<Site>(&cluster, operator()).unwrap();
    assert_eq!(paused.state, OwnerState::Paused);
    assert_eq!(node(&paused, "service").message.as_deref(), Some("Service default/web is yet to be deleted"));
    assert!(cluster.get::<Service>("web").is_some());
}

#[test]
fn a_strangers_object_fails_its_step_and_later_steps_wait_for_that() {
    let cluster = cluster();
    cluster.apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}");
    cluster.apply_json(site("default", "one"));
    let status = status::<Site>(&cluster, operator()).unwrap();
    assert_eq!(lines(&status)[..2], ["settings Ready", "content Failed"]);
    assert!(lines(&status).contains(&"server Waiting for content".into()), "{status:#?}");
    assert!(status.error.unwrap().contains("ConfigMap default/web"));
}

#[test]
fn an_external_step_is_not_run_and_a_steps_own_write_is_not_sent() {
    async fn note(cx: &Context, _: &mut Site) -> Result {
        let mut note = ConfigMap::default();
        note.metadata.name = Some("note".into());
        cx.create(&note).await.map(drop)
    }
    let (cluster, ran) = (cluster(), Arc::new(AtomicBool::new(false)));
    cluster.apply_json(site("default", "one"));
    async fn call_out(cx: &Context, _: &mut Site) -> Result {
        cx.value::<Arc<AtomicBool>>()?.store(true, Ordering::Relaxed);
        Ok(())
    }
    let tree = sequence![step("dns", call_out).external(), step("note", note)];
    let status = status::<Site>(&cluster, Controller::new("site", tree).value(ran.clone())).unwrap();
    assert_eq!(lines(&status), ["dns Skipped", "note Ready"]);
    assert!(!ran.load(Ordering::Relaxed));
}

#[test]
fn an_owner_that_is_being_deleted_shows_what_is_left() {
    let cluster = with_shop();
    run_once(&cluster, shop::controller);
    cluster.delete::<Shop>("web");
    let status = status::<Shop>(&cluster, shop::controller()).unwrap();
    assert_eq!(status.state, OwnerState::Terminating);
    let message = node(&status, "cache/server").message.as_deref();
    assert_eq!(message, Some("Deployment default/web-cache-server is yet to be deleted"), "{status:#?}");
}

/// A controller whose error quotes the Secret `theirs`, which this stores.
pub(super) fn quoting_a_secret(cluster: &Cluster) -> fn() -> Controller<Site> {
    async fn quote(view: &View, _: &Site) -> Result<ConfigMap> {
        let password = view.get::<Secret>("theirs").await?.unwrap().data.unwrap().remove("password").unwrap();
        Err(Error::terminal(format!("{} is too short", String::from_utf8(password.0)?)))
    }
    cluster.apply_yaml(
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {password: hunter2}}",
    );
    || {
        Controller::new("site", Child::new_async("settings", quote))
            .conditions(|site| &mut site.status.get_or_insert_default().conditions)
    }
}

#[test]
fn the_value_of_a_secret_is_masked_in_nodes_and_stored_conditions() {
    let cluster = cluster();
    cluster.apply_json(site("default", "one"));
    let controller = quoting_a_secret(&cluster);
    run_once(&cluster, controller);
    let status: Value = json!(status::<Site>(&cluster, controller()).unwrap());
    assert_eq!(status["nodes"][0]["message"], "(secret) is too short");
    assert_eq!(status["conditions"][0]["message"], "settings: (secret) is too short");
    assert!(!status.to_string().contains("hunter2"));
}

#[test]
fn a_missing_owner_is_named() {
    assert_eq!(
        status::<Site>(&cluster(), operator()).unwrap_err().to_string(),
        "Site default/web does not exist"
    );
}
