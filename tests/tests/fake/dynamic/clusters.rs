//! `with_config` in other clusters. The owners are Extensions whose `serviceAccount` says where to act.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson::{
    object::{Identity, Manifests},
    prelude::*,
};
use kelson_examples::extension::Extension;
use kelson_fake::{Cluster, Fault, Match, Running};
use kelson_tests::bundles::{extension, grant, map, object, rules, with};
use serde_json::json;

use super::stage::{SECRET, informers, seconds};

fn choose(_: &Context, owner: &Extension) -> Result<Account> {
    Ok(match owner.spec.service_account.split_once(' ') {
        Some(("cluster", name)) => Account::cluster(name),
        Some((namespace, name)) => Account::kubeconfig((namespace, name), "config"),
        None => Account::Operator,
    })
}

fn controller() -> Controller<Extension> {
    let content = Objects::new("content", |_, owner: &Extension| {
        Ok(Manifests::parse(owner.spec.manifests.as_deref().unwrap_or_default())?)
    });
    let later = step("later", async |cx, _: &mut Extension| cx.track_and_get::<Secret>("x").await.map(drop));
    let tree = with_config(choose, sequence![content, later])
        .allow_kubeconfigs()
        .allow_cluster("east")
        .allow_cluster("west");
    Controller::new("fleet", tree)
        .concurrency(1)
        .conditions(|owner| &mut owner.status.get_or_insert_default().common.conditions)
}

fn start() -> (Cluster, Cluster, Running) {
    let home = Cluster::new();
    home.install::<Extension>();
    let (east, operator) = (home.remote("east"), home.run(controller));
    (home, east, operator)
}

fn aim(home: &Cluster, name: &str, at: &str) {
    let mut owner = extension(name, &[map(name)]);
    owner.spec.service_account = at.into();
    home.apply(&owner);
    home.settle();
}

fn publish(home: &Cluster, kubeconfig: &str) {
    home.apply_json(with(object(SECRET, "access"), "stringData", json!({"config": kubeconfig})));
    home.settle();
}

#[test]
fn an_object_that_went_with_its_cluster_does_not_keep_the_owner_from_moving_on() {
    let (home, east, _operator) = start();
    let west = home.remote("west");
    aim(&home, "e", "cluster east");
    let gone = Match::any().identity(Identity::Cluster("east".into()));
    east.inject(gone, Fault::error(kelson::port::Reason::Unavailable));
    east.delete::<ConfigMap>("e");
    aim(&home, "e", "cluster west");
    assert!(west.get::<ConfigMap>("e").is_some());
}

#[test]
fn objects_live_in_the_named_cluster_and_move_with_the_owner() {
    let (home, east, operator) = start();
    let west = home.remote("west");
    let places = || [&home, &east, &west].map(|cluster| cluster.get::<ConfigMap>("e").is_some());
    aim(&home, "e", "cluster east");
    assert_eq!(east.get::<ConfigMap>("e").unwrap().metadata.owner_references, None);
    east.delete::<ConfigMap>("e");
    home.settle();
    assert_eq!(places(), [false, true, false]);

    aim(&home, "e", "cluster west");
    assert_eq!(home.ready::<Extension>("e"), "True");
    assert_eq!(places(), [false, false, true]);
    assert_eq!(informers(&operator), ["v1/ConfigMap as cluster west", "v1/Secret as cluster west"]);

    home.delete::<Extension>("e");
    home.settle();
    assert!(places() == [false; 3] && informers(&operator).is_empty());
}

#[test]
fn an_account_that_the_policy_does_not_allow_is_refused() {
    let (home, _, operator) = start();
    for at in ["operator", "cluster north", "kube-system access"] {
        aim(&home, "e", "cluster east");
        operator.clear();
        aim(&home, "e", at);
        assert_eq!(home.ready::<Extension>("e"), "False AccountRefused");
        assert!(operator.calls(Match::any()).iter().all(|call| call.kind().unwrap().name() == "Extension"));
        assert!(informers(&operator).is_empty());
    }
}

#[test]
fn a_rotated_kubeconfig_replaces_every_watch_even_if_it_does_not_work() {
    let (home, east, operator) = start();
    aim(&home, "e", "default access");
    assert!(home.ready::<Extension>("e").message.contains("the Secret does not exist"));
    publish(&home, &east.kubeconfig());
    assert_eq!(home.ready::<Extension>("e"), "True");
    let before = east.get::<ConfigMap>("e").unwrap();

    publish(&home, &east.kubeconfig_as("rotated"));
    assert_eq!(home.ready::<Extension>("e"), "False Forbidden");
    assert!(east.open_watches().is_empty());

    grant("Role", ("default", "rotated"), rules(&["*"]))
        .into_iter()
        .for_each(|rbac| _ = east.apply_json(rbac));
    home.advance(seconds(15));
    assert_eq!(home.ready::<Extension>("e"), "True");
    assert_eq!((east.get::<ConfigMap>("e").unwrap(), informers(&operator).len()), (before, 2));
}

#[test]
fn a_kubeconfig_that_names_a_file_is_refused_and_never_shown() {
    let (home, east, operator) = start();
    publish(
        &home,
        &east.kubeconfig().replace(r#""token": "admin""#, r#""token": "swordfish", "tokenFile": "token""#),
    );
    aim(&home, "e", "default access");
    let ready = home.ready::<Extension>("e");
    assert!(ready.status == "False" && ready.message.contains("tokenFile"), "{ready}");
    assert!(!format!("{:?}{:?}", home.get::<Extension>("e"), operator.events()).contains("swordfish"));
}

#[test]
fn a_cluster_that_does_not_answer_holds_no_worker() {
    let (home, east, _) = start();
    let _west = home.remote("west");
    east.inject(Match::any().identity(Identity::Cluster("east".into())), Fault::stall(seconds(60)));
    for (name, at) in [("stuck", "cluster east"), ("free", "cluster west")] {
        let mut owner = extension(name, &[map(name)]);
        owner.spec.service_account = at.into();
        home.create(&owner);
        home.advance(seconds(0));
    }
    assert_eq!(home.ready::<Extension>("free"), "True");
    home.advance(seconds(70));
    assert_eq!(home.ready::<Extension>("stuck"), "False Timeout");

    east.clear_faults();
    home.advance(seconds(45));
    assert_eq!(home.ready::<Extension>("stuck"), "True");
}
