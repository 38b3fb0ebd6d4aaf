//! Who shares an informer, a connection and a discovery request, and when each ends.

use std::sync::Arc;

use futures::future::join_all;
use kelson::{
    object::{Identity, Kind},
    port::{Change, Holder, Listener, Reason, WatchState, WatchStatus},
    watch_set::WatchKey,
};
use serde_json::json;

use crate::{
    rig::*,
    server::{Fault, kind},
};

#[tokio::test(start_paused = true)]
async fn owners_share_a_watch_and_the_last_to_leave_closes_it() {
    let rig = Rig::new();
    for _ in 0..3 {
        for name in ["two", "one"] {
            rig.cache.hold(&owner(name), "step", &[all("A")].into());
            rig.cache.store(&all("A")).await.unwrap();
        }
    }
    assert_eq!(rig.calls(), ["discover", "list A", "watch A"]);
    assert_eq!(rig.cache.watches()[0].holders, [owner("one"), owner("two")]);

    for (name, left) in [("one", 1), ("two", 0)] {
        rig.cache.free(&owner(name));
        settle().await;
        assert_eq!(rig.server.with(|state| state.open_watches), left);
    }
    assert_eq!(rig.failure(&all("A")), Some(Reason::BadRequest));
}

#[tokio::test(start_paused = true)]
async fn trading_a_kind_leaves_the_kept_one_untouched() {
    let rig = Rig::new();
    rig.sync(&all("A")).await;
    rig.sync(&all("B")).await;
    rig.cache.hold(&owner("me"), "step", &[all("B"), all("C")].into());
    assert_eq!(
        rig.cache.held(&owner("me"), None),
        [(all("B"), WatchState::Synced), (all("C"), WatchState::Starting)]
    );
    assert!(rig.cache.try_store(&all("C")).is_none());
    settle().await;
    assert_eq!(rig.calls(), ["list C", "watch C"]);
    assert_eq!(rig.server.with(|state| state.open_watches), 2);
}

#[tokio::test(start_paused = true)]
async fn concurrent_resolves_share_one_request_and_a_missing_kind_is_asked_for_again() {
    let rig = Rig::new();
    rig.fault("discover", Fault::Stall);
    let kinds = ["A", "B", "Missing"].map(kind);
    let resolves = join_all(kinds.iter().map(|kind| rig.cache.resolve(&Identity::Operator, kind)));
    let (found, ()) = tokio::join!(resolves, async { rig.heal() });
    let reasons: Vec<_> =
        found.iter().map(|served| served.as_ref().err().map(|error| error.reason())).collect();
    assert_eq!(reasons, [None, None, Some(Reason::UnknownKind)]);
    rig.cache.resolve(&Identity::Operator, &kinds[0]).await.unwrap();
    assert_eq!(rig.calls(), ["discover"]);

    rig.server.with(|state| state.kinds.insert("Missing".into(), false));
    assert!(!rig.cache.resolve(&Identity::Operator, &kinds[2]).await.unwrap().is_namespaced());
}

#[tokio::test(start_paused = true)]
async fn a_request_that_finds_a_kind_gone_makes_discovery_forget_it() {
    let rig = Rig::new();
    rig.cache.resolve(&Identity::Operator, &kind("A")).await.unwrap();
    rig.server.with(|state| state.kinds.remove("A"));
    rig.cache.send(&Identity::Operator, &delete("x"), None).await.unwrap_err();
    let error = rig.cache.resolve(&Identity::Operator, &kind("A")).await.unwrap_err();
    assert_eq!(error.message(), "the cluster does not serve test/v1/A");
}

#[tokio::test(start_paused = true)]
async fn rediscovery_finds_a_kind_in_another_version_or_nowhere() {
    let (rig, old) = (Rig::new(), Kind::new("test/v1beta1", "A"));
    assert_eq!(rig.cache.rediscover(&Identity::Operator, &old).await.unwrap().unwrap().kind(), &kind("A"));
    rig.server.with(|state| state.kinds.clear());
    assert_eq!(rig.cache.rediscover(&Identity::Operator, &kind("A")).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_connection_ends_with_its_last_informer_or_once_it_is_idle() {
    let rig = Rig::new();
    rig.cache.resolve(&account("idle"), &kind("A")).await.unwrap();
    rig.cache.resolve(&account("busy"), &kind("A")).await.unwrap();
    rig.sync(&WatchKey::new(account("busy"), kind("A"))).await;
    assert_eq!(rig.server.with(|state| state.connections), 2);
    advance(60).await;
    assert_eq!(rig.server.with(|state| state.connections), 1);
    rig.cache.free(&owner("me"));
    settle().await;
    assert_eq!(rig.server.with(|state| state.connections), 0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_panicking_listener_keeps_no_deletion_from_another() {
    struct Panics;
    impl Listener for Panics {
        fn changed(&self, _: &Change) {
            panic!("a listener's bug");
        }
        fn state_changed(&self, _: &WatchStatus) {}
    }
    let (rig, slow) = (Rig::new(), Arc::new(Record::default()));
    rig.cache.subscribe(Arc::new(Panics));
    rig.cache.subscribe(slow.clone());
    rig.cache.add(&Holder::new("slow"), "", &all("A"));
    rig.sync(&all("A")).await;
    for round in 0..1000 {
        rig.put("x", app("a"));
        rig.remove("x");
        settle().await;
        let added = format!("x@{}", 9 + 2 * round);
        assert_eq!(rig.changes(), [format!("none > {added}"), format!("{added} > none")]);
    }
    assert_eq!(slow.changes.lock().iter().filter(|change| change.new.is_none()).count(), 1000);
}

#[tokio::test(start_paused = true)]
async fn metrics_follow_the_stores_down_to_nothing() {
    let rig = Rig::new();
    let first = rig.put("x", json!({}));
    rig.sync(&all("A")).await;
    let second = rig.send(create("y", app("a"))).await.unwrap();
    let (status, bytes) = (rig.cache.watches().remove(0), first.size() + second.size());
    assert_eq!((status.objects, status.bytes), (2, bytes));
    assert_eq!((*rig.record.informers.lock(), *rig.record.bytes.lock()), (1, bytes as isize));
    rig.cache.free(&owner("me"));
    settle().await;
    assert_eq!((*rig.record.informers.lock(), *rig.record.bytes.lock()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn shutting_down_fails_those_who_wait_and_starts_nothing_more() {
    let (rig, waited_for) = (Rig::new(), all("B"));
    rig.sync(&all("A")).await;
    rig.fault("list B", Fault::Stall);
    rig.cache.add(&owner("me"), "step", &waited_for);
    let (store, ()) = tokio::join!(rig.cache.store(&waited_for), async { rig.cache.shut_down() });
    assert_eq!(store.err().unwrap().message(), "no one holds a watch on test/v1/B as the operator");
    rig.cache.add(&owner("me"), "step", &all("C"));
    settle().await;
    assert!(rig.cache.watches().is_empty());
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_cache_closes_its_watches_and_connections() {
    let rig = Rig::new();
    rig.sync(&all("A")).await;
    drop(rig.cache);
    settle().await;
    assert_eq!(rig.server.with(|state| (state.open_watches, state.connections)), (0, 0));
}
