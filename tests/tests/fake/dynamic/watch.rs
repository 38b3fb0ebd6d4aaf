//! `Context::watch`, and freeing. The owners are Extensions whose manifests are a list of kinds.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson::{Key, Kind, port::WatchState, prelude::*};
use kelson_examples::extension::Extension;
use kelson_fake::{Cluster, Match, Running, Verb};
use kelson_tests::bundles::{extension, map, secret};
use parking_lot::Mutex;

use super::stage::{ACCOUNT, MAP, SECRET, WIDGET, seconds};

fn listed(owner: &Extension) -> Vec<(Kind, Key)> {
    let kinds = owner.spec.manifests.as_deref().unwrap_or_default().split_whitespace();
    kinds.map(|kind| (kind.parse().unwrap(), "x".into())).collect()
}

fn follow() -> impl Step<Extension> {
    step("follow", async |cx, owner: &mut Extension| cx.watch(listed(owner)).await)
}

fn start<S: Step<Extension>>(tree: fn() -> S) -> (Cluster, Running) {
    let cluster = Cluster::new();
    cluster.install::<Extension>();
    let operator = cluster.run(move || Controller::new("watcher", tree()));
    (cluster, operator)
}

fn want(cluster: &Cluster, kinds: &[&str]) {
    let mut owner = extension("e", &[]);
    owner.spec.manifests = Some(kinds.join(" "));
    cluster.apply(&owner);
    cluster.settle();
}

fn synced(operator: &Running) -> Vec<String> {
    let held = operator
        .watches()
        .into_iter()
        .filter(|watch| watch.holders.iter().any(|holder| holder.owner().is_some()));
    held.filter(|watch| watch.state == WatchState::Synced).map(|watch| watch.key.kind().to_string()).collect()
}

#[test]
fn a_new_set_starts_what_is_new_and_stops_what_is_gone() {
    let (cluster, operator) = start(follow);
    want(&cluster, &[SECRET, MAP]);
    operator.clear();
    want(&cluster, &[MAP, ACCOUNT]);
    operator.resync();
    cluster.settle();
    let calls = operator.calls(Match::any());
    assert_eq!(format!("{calls:?}"), "[list ServiceAccount in default, watch ServiceAccount in default]");
    assert_eq!(synced(&operator), [MAP, ACCOUNT]);

    cluster.delete::<Extension>("e");
    cluster.settle();
    assert_eq!((cluster.open_watches().len(), operator.writes().len()), (1, 0));
}

#[test]
fn only_a_watched_object_wakes_the_owner() {
    let (cluster, operator) = start(follow);
    want(&cluster, &[MAP]);
    for (object, passes) in [(map("other"), 0), (secret("x"), 0), (map("x"), 1)] {
        operator.clear();
        cluster.apply_json(object);
        cluster.settle();
        assert_eq!(operator.passes().len(), passes);
    }
}

#[test]
fn the_rest_hold_when_one_kind_fails() {
    let (cluster, operator) = start(follow);
    want(&cluster, &[SECRET]);
    want(&cluster, &[WIDGET, MAP]);
    assert_eq!(synced(&operator), [MAP]);
}

#[test]
fn a_step_that_did_not_run_keeps_its_set_whatever_another_drops() {
    let (cluster, operator) = start(|| {
        let gate = step("gate", async |_, owner: &mut Extension| {
            Ok(if listed(owner).is_empty() { Outcome::halt() } else { Outcome::done() })
        });
        let fixed =
            step("fixed", async |cx, _: &mut Extension| cx.watch([(Kind::of::<Secret>(), "y".into())]).await);
        sequence![follow(), gate, fixed]
    });
    want(&cluster, &[SECRET, MAP]);
    want(&cluster, &[]);
    assert_eq!(synced(&operator), [SECRET]);
    assert_eq!(operator.calls(Match::verb(Verb::List).of::<Secret>()).len(), 1);
}

#[test]
fn a_branch_that_is_switched_off_lets_go() {
    let (cluster, operator) = start(|| when(|_, owner: &Extension| listed(owner).len() == 1, follow()));
    want(&cluster, &[MAP]);
    want(&cluster, &[MAP, SECRET]);
    assert!(synced(&operator).is_empty());
}

#[test]
fn a_step_can_free_its_owner() {
    let (cluster, operator) = start(|| {
        let free = step("free", async |cx, owner: &mut Extension| {
            if listed(owner).len() > 1 {
                cx.free_watches();
            }
            Ok(())
        });
        sequence![follow(), free]
    });
    want(&cluster, &[MAP]);
    want(&cluster, &[MAP, SECRET]);
    assert_eq!(cluster.open_watches().len(), 1);
    want(&cluster, &[SECRET]);
    assert_eq!(synced(&operator), [SECRET]);
}

#[test]
fn a_slow_controller_does_not_hold_up_one_that_shares_its_watch() {
    let cluster = Cluster::new();
    cluster.install::<Extension>();
    cluster.apply_json(map("x"));
    let (seen, runtime) = (Arc::new(Mutex::new(Vec::new())), cluster.runtime());
    let log = seen.clone();
    let operator = cluster.run(move || {
        let controller = |name: &'static str, delay: u64| {
            let look = stateful(
                "look",
                (log.clone(), runtime.clone(), name, delay),
                async |(log, runtime, name, delay), cx, _: &mut Extension| {
                    let exists = cx.track_and_get::<ConfigMap>("x").await?.is_some();
                    log.lock().push((*name, exists));
                    runtime.sleep(seconds(*delay)).await;
                    Ok(())
                },
            );
            Controller::new(name, look)
        };
        Operator::new().controller(controller("slow", 60)).controller(controller("quick", 0))
    });
    cluster.create(&extension("e", &[]));
    cluster.advance(seconds(1));
    seen.lock().clear();
    cluster.delete::<ConfigMap>("x");
    cluster.advance(seconds(0));
    assert_eq!(*seen.lock(), [("quick", false)]);
    cluster.advance(seconds(60));
    assert_eq!(*seen.lock(), [("quick", false), ("slow", false)]);
    assert_eq!(operator.calls(Match::verb(Verb::Watch).of::<ConfigMap>()).len(), 1);
}

#[test]
fn the_scheme_has_the_kinds_that_are_watched_now() {
    let (cluster, operator) = start(|| {
        let tell = step("tell", async |cx, _: &mut Extension| {
            cx.event("Scheme", Vec::from_iter(cx.scheme().iter().map(|served| served.plural())).join(" "));
            Ok(())
        });
        sequence![follow(), tell]
    });
    want(&cluster, &[SECRET, MAP]);
    want(&cluster, &[MAP]);
    let told = Vec::from_iter(operator.events().into_iter().map(|event| event.message));
    assert_eq!(told, ["configmaps secrets", "configmaps"]);
}

#[test]
fn an_uncached_list_keeps_to_the_controllers_namespaces() {
    let cluster = Cluster::new();
    cluster.install::<Extension>();
    let operator = cluster.run(|| {
        let list = step("list", async |cx, _: &mut Extension| {
            cx.list_uncached::<Secret>(Lookup::everywhere()).await.map(drop)
        });
        Controller::new("lister", list).namespaces(["default", "other"])
    });
    want(&cluster, &[]);
    let lists = operator.calls(Match::any().of::<Secret>());
    assert_eq!(format!("{lists:?}"), "[list Secret in default, list Secret in other]");
}
