//! Which changes are attributed to their writer.

use kelson::{
    object::Identity,
    port::{Reason, Request},
};
use serde_json::json;

use crate::{rig::*, server::Fault};

#[tokio::test(start_paused = true)]
async fn an_echo_is_attributed_whether_it_comes_before_or_after_the_reply() {
    let cases = [
        (create("y", app("a")), "none > y@11 by me"),
        (create("", json!({"generateName": "y-"})), "none > y-2@11 by me"),
        (patch("y", Some(Request::CREATE_ONLY), app("a")), "none > y@11 by me"),
        (patch("x", Some("9"), app("b")), "x@9 > x@11 by me"),
        (patch("x", Some("9"), app("b")).subresource("status"), "x@9 > x@11 by me"),
        (patch("x", None, app("b")), "x@9 > x@11"),
        (delete("x"), "x@9 > none by me"),
        (delete("kept"), "kept@10 > kept@11 by me"),
    ];
    for (request, expected) in cases {
        for event_first in [false, true] {
            let rig = Rig::new();
            rig.put("x", app("a"));
            rig.put("kept", json!({"finalizers": ["f"]}));
            rig.sync(&all("A")).await;
            rig.pause_events();
            rig.send_slowly(request.clone()).await;
            rig.deliver(event_first.into()).await;
            rig.answer().await;
            rig.deliver(1).await;
            assert_eq!(rig.changes(), [expected], "{request:?}, event first: {event_first}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_changes_nothing_does_not_claim_the_edit_before_it() {
    for version in [None, Some("10")] {
        let rig = Rig::new();
        rig.put("x", app("a"));
        rig.sync(&all("A")).await;
        rig.pause_events();
        rig.put("x", app("b"));
        assert_eq!(rig.send(patch("x", version, json!({}))).await.unwrap().resource_version(), "10");
        rig.deliver(1).await;
        assert_eq!(rig.changes(), ["x@9 > x@10"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_claims_neither_a_later_edit_nor_the_final_removal() {
    let rig = Rig::new();
    rig.put("x", json!({"finalizers": ["f"]}));
    rig.sync(&all("A")).await;
    rig.pause_events();
    rig.send(delete("x")).await;
    rig.put("x", crate::server::terminating(&["g"]));
    rig.send(delete("x")).await;
    rig.remove("x");
    rig.deliver(3).await;
    assert_eq!(rig.changes(), ["x@9 > x@10 by me", "x@10 > x@11", "x@11 > none"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_written_object_waits_for_the_reply_and_a_cancelled_write_releases_it() {
    let rig = Rig::new();
    let store = rig.sync(&all("A")).await;
    let reply = rig.send_slowly(create("x", app("a"))).await;
    rig.put("x", app("b"));
    rig.put("y", app("a"));
    settle().await;
    assert_eq!(shown(&store), ["x@10", "y@11"]);
    assert_eq!(rig.changes(), ["none > y@11"]);
    reply.abort();
    settle().await;
    assert_eq!(rig.changes(), ["none > x@9", "x@9 > x@10"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_releases_the_change_that_beat_it() {
    let rig = Rig::new();
    rig.put("x", app("a"));
    rig.sync(&all("A")).await;
    rig.put("x", app("b"));
    rig.fault("send A", Fault::Stall);
    let (request, me) = (patch("x", Some("9"), app("c")), owner("me"));
    let (reply, ()) = tokio::join!(rig.cache.send(&Identity::Operator, &request, Some(&me)), async {
        settle().await;
        assert_eq!(rig.changes(), NOTHING);
        rig.heal();
    });
    settle().await;
    assert_eq!(reply.unwrap_err().reason(), Reason::Conflict);
    assert_eq!(rig.changes(), ["x@9 > x@10"]);
}

#[tokio::test(start_paused = true)]
async fn an_informer_that_starts_during_a_write_knows_its_echo() {
    let rig = Rig::new();
    rig.send_slowly(create("x", app("a"))).await;
    rig.sync(&all("A")).await;
    rig.answer().await;
    assert_eq!(rig.changes(), ["none > x@9 by me at first"]);
}

#[tokio::test(start_paused = true)]
async fn a_relist_attributes_no_change_that_includes_someone_elses() {
    let rig = Rig::new();
    rig.put("ours", app("a"));
    rig.put("shared", app("a"));
    rig.sync(&all("A")).await;
    rig.pause_events();
    rig.put("shared", app("b"));
    rig.send(patch("shared", Some("11"), app("c"))).await;
    rig.send(patch("ours", Some("9"), app("c"))).await;
    rig.server.with(|state| state.expire());
    advance(1).await;
    assert_eq!(rig.changes(), ["ours@9 > ours@13 by me", "shared@10 > shared@12"]);
}
