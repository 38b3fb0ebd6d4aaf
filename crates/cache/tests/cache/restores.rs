//! A server whose versions go back.

use kelson::port::Reason;
use serde_json::json;

use crate::{
    rig::*,
    server::{Fault, kind},
};

#[tokio::test(start_paused = true)]
async fn what_a_restore_undid_is_told_and_later_changes_are_seen() {
    let rig = Rig::new();
    for name in ["changed", "deleted"] {
        rig.put(name, json!({}));
    }
    let store = rig.sync(&all("A")).await;
    rig.put("changed", app("a"));
    rig.put("made", json!({}));
    rig.send(delete("deleted")).await;
    settle().await;
    rig.changes();

    rig.server.with(|state| state.restore(2));
    advance(1).await;
    assert_eq!(rig.changes(), ["made@12 > none", "changed@11 > changed@9", "none > deleted@10"]);
    rig.put("later", json!({}));
    settle().await;
    assert_eq!(shown(&store), ["changed@9", "deleted@10", "later@11"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_only_its_reply_has_shown_is_undone_too() {
    let rig = Rig::new();
    let store = rig.sync(&all("A")).await;
    rig.pause_events();
    rig.send(create("x", json!({}))).await;
    rig.server.with(|state| state.restore(0));
    advance(1).await;
    assert_eq!(shown(&store), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn one_watch_that_sees_it_stops_every_store_of_the_cluster_until_that_is_listed_again() {
    let rig = Rig::new();
    rig.put("x", json!({}));
    rig.put("x", app("lost"));
    let store = rig.sync(&all("A")).await;
    rig.sync(&all("B")).await;
    rig.server.with(|state| state.put(&kind("B"), &key("b"), json!({})));
    settle().await;

    // The same version comes to stand for other content, so the watch of A has nothing to go by.
    rig.fault("list A", Fault::Stall);
    rig.server.with(|state| (state.restore(1), state.put(&kind("A"), &key("x"), app("new"))));
    advance(1).await;
    assert!(rig.cache.store(&all("A")).await.err().unwrap().is_provisional());
    rig.heal();
    settle().await;
    assert_eq!(store.get(&key("x")).unwrap().labels()["app"], "new");
}

#[tokio::test(start_paused = true)]
async fn a_shared_watch_sees_it_too() {
    let rig = Rig::new();
    rig.crowd().await;
    let store = rig.sync(&named("n", "x")).await;
    (0..3).for_each(|_| _ = rig.put("x", json!({})));
    settle().await;
    rig.server.with(|state| state.restore(1));
    advance(1).await;
    assert_eq!(shown(&store), ["x@9"]);
    rig.put("x", json!({}));
    settle().await;
    assert_eq!(shown(&store), ["x@10"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_does_not_resume_before_the_version_is_checked() {
    let rig = Rig::new();
    rig.sync(&all("A")).await;
    rig.fault("version A", Fault::FailOnce(Reason::Internal));
    rig.close_watches();
    advance(1).await;
    assert_eq!(rig.calls(), ["version A", "version A", "watch A"]);
}
