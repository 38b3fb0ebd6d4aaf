//! Many informers that each want one object.

use std::collections::{BTreeMap, BTreeSet};

use kelson::{
    port::{Query, Reason},
    watch_set::{WatchKey, WatchSet},
};
use proptest::{collection, prelude::*, sample::select};
use serde_json::json;

use crate::{rig::*, server::kind};

/// Holds the object `x` in each of 100 namespaces.
async fn spread(rig: &Rig) -> Vec<WatchKey> {
    let keys: Vec<_> = (0..100).map(|number| named(&format!("n{number}"), "x")).collect();
    keys.iter().for_each(|key| rig.cache.add(&owner("me"), "step", key));
    advance(1).await;
    keys
}

fn put(rig: &Rig, namespace: &str, name: &str) -> String {
    label(&rig.server.with(|state| state.put(&kind("A"), &(namespace, name).into(), json!({}))))
}

fn open_watches(rig: &Rig) -> usize {
    rig.server.with(|state| state.open_watches)
}

#[tokio::test(start_paused = true)]
async fn they_share_a_watch_and_a_neighbour_costs_no_call_and_no_memory() {
    let rig = Rig::new();
    rig.cache.allow_cluster_wide_watches();
    let keys = spread(&rig).await;
    assert_eq!(open_watches(&rig), 4 + 2 + 1);
    rig.calls();

    put(&rig, "n99", "neighbour");
    put(&rig, "elsewhere", "x");
    settle().await;
    assert_eq!((rig.calls(), *rig.record.bytes.lock()), (vec![], 0));

    let made = put(&rig, "n99", "x");
    settle().await;
    assert_eq!((rig.calls(), rig.changes()), (vec!["list A".into()], vec![format!("none > {made}")]));
    assert_eq!(shown(&rig.cache.store(&keys[99]).await.unwrap()), [made]);

    advance(3600).await;
    assert!(rig.calls().iter().all(|call| call == "watch A"), "at rest, watches are only renewed");
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_no_wider_than_the_rights_and_the_controller_allow() {
    let in_namespaces: fn(&Query) -> bool = |query| query.namespace.is_some();
    let by_name: fn(&Query) -> bool = |query| !query.fields.is_empty();
    for (is_unrestricted, allows, watches) in
        [(false, None, 100), (true, Some(in_namespaces), 100), (true, Some(by_name), 110)]
    {
        let rig = Rig::new();
        rig.server.with(|state| state.allows = allows);
        if is_unrestricted {
            rig.cache.allow_cluster_wide_watches();
        }
        spread(&rig).await;
        for number in 0..10 {
            rig.sync(&named("n99", &format!("y{number}"))).await;
        }
        assert_eq!((open_watches(&rig), rig.transitions()), (watches, vec![]));
        let made = put(&rig, "n99", "y9");
        settle().await;
        assert_eq!(rig.changes(), [format!("none > {made}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn lost_rights_fail_them_all_and_rights_that_return_are_shared_again() {
    let rig = Rig::new();
    rig.cache.allow_cluster_wide_watches();
    let keys = spread(&rig).await;
    rig.server.with(|state| state.allows = Some(|_| false));
    advance(300).await;
    assert!(keys.iter().all(|key| rig.failure(key) == Some(Reason::Forbidden)));

    rig.server.with(|state| state.allows = None);
    advance(11).await;
    assert!(keys.iter().all(|key| rig.failure(key).is_none()));
    advance(700).await;
    assert!(open_watches(&rig) <= 7, "{}", open_watches(&rig));
}

#[tokio::test(start_paused = true)]
async fn a_change_that_the_shared_watch_missed_is_found() {
    let rig = Rig::new();
    rig.crowd().await;
    rig.sync(&named("n", "x")).await;
    rig.put("x", json!({}));
    rig.server.with(|state| state.expire());
    advance(1).await;
    assert_eq!(rig.changes(), ["none > x@9"]);
}

#[tokio::test(start_paused = true)]
async fn our_own_write_shows_at_once_and_its_echo_is_attributed() {
    let rig = Rig::new();
    rig.crowd().await;
    let store = rig.sync(&named("n", "x")).await;
    rig.pause_events();
    rig.send(create("x", json!({}))).await;
    assert_eq!(shown(&store), ["x@9"]);
    rig.deliver(1).await;
    assert_eq!(rig.changes(), ["none > x@9 by me"]);
}

type Name = &'static str;

const NAMESPACES: &[Name] = &["red", "green", "blue", "grey"];
const NAMES: &[Name] = &["a", "b", "c", "d"];

#[derive(Debug, Clone)]
enum Step {
    /// An owner reads these objects, as the operator or as the account of a namespace.
    Hold(Name, Option<Name>, BTreeSet<(Name, Name)>),
    Put(Name, Name),
    Remove(Name, Name),
    Expire,
    Restore(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let object = || (select(NAMESPACES), select(NAMES));
    let reads = (
        select(NAMES),
        proptest::option::of(select(&NAMESPACES[..2])),
        collection::btree_set(object(), 0..12),
    );
    prop_oneof![
        4 => reads.prop_map(|(owner, tenant, objects)| Step::Hold(owner, tenant, objects)),
        6 => object().prop_map(|(namespace, name)| Step::Put(namespace, name)),
        2 => object().prop_map(|(namespace, name)| Step::Remove(namespace, name)),
        1 => Just(Step::Expire),
        1 => (1..4usize).prop_map(Step::Restore),
    ]
}

async fn play(steps: Vec<Step>) {
    let (rig, mut held) = (Rig::new(), BTreeMap::<Name, WatchSet>::new());
    rig.cache.allow_cluster_wide_watches();
    let union = |held: &BTreeMap<Name, WatchSet>| held.values().flatten().cloned().collect::<WatchSet>();
    for step in steps {
        match step {
            Step::Hold(name, tenant, objects) => {
                let (before, identity) = (union(&held), tenant.map(account).unwrap_or_default());
                let key = |(namespace, name)| {
                    WatchKey::new(identity.clone(), kind("A")).within(Some(namespace)).named(name)
                };
                held.insert(name, objects.into_iter().map(key).collect());
                rig.calls();
                rig.cache.hold(&owner(name), "step", &held[name]);
                settle().await;
                let lists = rig.calls().iter().filter(|call| *call == "list A").count();
                assert_eq!(lists, (&union(&held) - &before).len(), "only new keys are listed");
            }
            Step::Put(namespace, name) => _ = put(&rig, namespace, name),
            Step::Remove(namespace, name) => {
                _ = rig.server.with(|state| state.remove(&kind("A"), &(namespace, name).into()))
            }
            Step::Expire => rig.server.with(|state| state.expire()),
            Step::Restore(lost) => rig.server.with(|state| {
                state.restore(state.log.len().saturating_sub(lost));
                state.compacted = 0;
            }),
        }
        advance(2).await;
        assert!(rig.cache.watches().iter().map(|status| &status.key).eq(&union(&held)));
        for key in union(&held) {
            let object = (key.namespace().unwrap(), key.name().unwrap());
            let may_see = [Default::default(), account(object.0)].contains(key.identity());
            let stored = rig.server.with(|state| state.get(&kind("A"), &object.into())).filter(|_| may_see);
            assert_eq!(
                shown(&rig.cache.store(&key).await.unwrap()),
                Vec::from_iter(stored.as_ref().map(label)),
                "{key}"
            );
        }
    }
    NAMES.iter().for_each(|name| rig.cache.free(&owner(name)));
    settle().await;
    assert_eq!((open_watches(&rig), *rig.record.bytes.lock()), (0, 0));
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn each_store_has_its_one_object_as_its_own_identity_sees_it(steps in collection::vec(step(), 0..30)) {
        on_paused_time(play(steps));
    }
}
