//! Lists, relists and what stores answer.

use std::sync::Arc;

use kelson::{
    object::RawObject,
    port::{Reason, Store},
};
use serde_json::json;

use crate::{
    rig::*,
    server::{Fault, kind},
};

fn filled(count: usize) -> Rig {
    let rig = Rig::new();
    (0..count).for_each(|number| _ = rig.put(&format!("o{number:04}"), json!({})));
    rig
}

#[tokio::test(start_paused = true)]
async fn a_first_list_is_paged_and_starts_over_when_its_token_expires() {
    let rig = filled(1001);
    rig.fault("page A", Fault::FailOnce(Reason::Expired));
    rig.cache.add(&owner("me"), "step", &all("A"));
    assert_eq!(rig.cache.store(&all("A")).await.unwrap().list(None).len(), 1001);
    assert_eq!(rig.calls(), ["discover", "list A", "page A", "list A", "page A", "page A", "watch A"]);
    let changes = rig.changes();
    assert_eq!((changes.len(), &*changes[0]), (1001, "none > o0000@9 at first"));
    assert_eq!(rig.transitions(), []);
}

#[tokio::test(start_paused = true)]
async fn a_first_list_that_stalls_between_pages_serves_no_part() {
    let rig = filled(501);
    rig.fault("page A", Fault::Stall);
    rig.cache.add(&owner("me"), "step", &all("A"));
    advance(2).await;
    assert!(rig.cache.try_store(&all("A")).is_none());
    assert_eq!(rig.changes(), NOTHING);
    rig.heal();
    assert_eq!(rig.cache.store(&all("A")).await.unwrap().list(None).len(), 501);
}

#[tokio::test(start_paused = true)]
async fn a_relist_that_stalls_between_pages_leaves_the_earlier_snapshot() {
    let rig = filled(502);
    let store = rig.sync(&all("A")).await;
    let before = shown(&store);
    rig.fault("page A", Fault::Stall);
    rig.remove("o0000");
    rig.put("o0001", app("a"));
    rig.server.with(|state| state.expire());
    advance(60).await;
    assert_eq!((rig.failure(&all("A")), shown(&store), rig.changes()), (None, before, vec![]));
    rig.heal();
    settle().await;
    assert_eq!(rig.changes(), ["o0000@9 > none", "o0001@10 > o0001@512"]);
}

#[tokio::test(start_paused = true)]
async fn a_relist_yields_what_happened_while_the_watch_was_down() {
    let rig = Rig::new();
    for name in ["deleted", "kept", "remade"] {
        rig.put(name, json!({}));
    }
    let store = rig.sync(&all("A")).await;
    let kept = store.get(&key("kept")).unwrap();
    rig.remove("deleted");
    rig.remove("remade");
    rig.put("remade", json!({}));
    rig.server.with(|state| state.expire());
    advance(1).await;
    assert_eq!(rig.calls(), ["version A", "watch A", "list A", "watch A"]);
    assert_eq!(rig.changes(), ["deleted@9 > none", "remade@11 > none", "none > remade@14"]);
    assert_eq!(store.get(&key("kept")).unwrap().name().as_ptr(), kept.name().as_ptr());
    assert_eq!(rig.transitions(), []);
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_from_its_last_bookmark_without_a_list() {
    let rig = Rig::new();
    rig.sync(&all("A")).await;
    rig.server.with(|state| state.bookmark());
    advance(2).await;
    rig.server.with(|state| state.expire());
    rig.put("x", json!({}));
    advance(900).await;
    assert_eq!(rig.calls(), ["version A", "watch A", "watch A", "watch A", "watch A"]);
    assert_eq!(rig.changes(), ["none > x@10"]);
}

#[tokio::test(start_paused = true)]
async fn a_store_answers_by_namespace_and_by_owner_in_key_order() {
    let rig = Rig::new();
    let owned = |uid| json!({"ownerReferences": [{"uid": uid, "controller": true}]});
    for name in ["c", "a", "b"] {
        rig.put(name, owned("one"));
    }
    rig.server.with(|state| state.put(&kind("A"), &("m", "z").into(), owned("two")));
    let store = rig.sync(&all("A")).await;
    let labels = |objects: Vec<RawObject>| objects.iter().map(label).collect::<Vec<_>>();
    assert_eq!(shown(&store), ["z@12", "a@10", "b@11", "c@9"]);
    assert_eq!(labels(store.list(Some("m"))), ["z@12"]);
    assert_eq!(labels(store.owned_by("one")), ["a@10", "b@11", "c@9"]);

    rig.put("a", owned("two"));
    rig.put("b", owned("one"));
    rig.remove("c");
    settle().await;
    assert_eq!(labels(store.owned_by("one")), ["b@14"]);
    assert_eq!(labels(store.owned_by("two")), ["z@12", "a@13"]);
}

#[tokio::test(start_paused = true)]
async fn an_index_covers_present_and_future_stores_and_survives_its_own_panics() {
    let rig = Rig::new();
    rig.put("x", app("a"));
    rig.put("unlabelled", json!({}));
    let present = rig.sync(&all("A")).await;
    rig.cache.index(&kind("A"), "app", Arc::new(|object| vec![object.labels()["app"].clone(); 2]));
    let future = rig.sync(&all("A").within(Some("n"))).await;
    let filed = |store: &Arc<dyn Store>, value| {
        Vec::from_iter(store.indexed("app", value).unwrap().iter().map(label))
    };
    assert_eq!([filed(&present, "a"), filed(&future, "a")], [["x@9"]; 2]);
    assert!(present.indexed("other", "a").is_none());

    rig.put("unlabelled", json!({}));
    rig.put("y", app("b"));
    settle().await;
    rig.pause_events();
    rig.send(patch("x", None, app("b"))).await;
    assert_eq!(filed(&present, "a"), NOTHING);
    assert_eq!(filed(&future, "b"), ["x@13", "y@12"]);
}
