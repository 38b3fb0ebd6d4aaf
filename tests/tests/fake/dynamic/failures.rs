//! Watches that break, stall, expire or lose their kind.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson::port::Reason;
use kelson_fake::{Fault, Match, Verb};
use kelson_tests::bundles::*;
use serde_json::json;

use super::stage::*;

fn content() -> Match {
    Match::any().identity(account("installer"))
}

#[test]
fn a_silenced_watch_reconnects_within_its_deadline_and_catches_up() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &[map("m")]);
    assert_eq!(stage.black_hole_watches(content()), 1);
    stage.recolour("m");
    stage.settle();
    assert_eq!(stage.colour("m"), "blue");
    stage.advance(seconds(300));
    assert_eq!(stage.colour("m"), "red");
}

#[test]
fn a_deletion_that_only_a_relist_shows_wakes_the_owner() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &[map("m")]);
    stage.drop_watches(content());
    stage.destroy(MAP, "m");
    stage.compact();
    stage.advance(seconds(2));
    assert!(stage.has(MAP, "m"));
    let whole_lists =
        Match::verb(Verb::List).when(|call| call.query().is_some_and(|query| !query.metadata_only));
    assert_eq!(stage.asked(whole_lists).len(), 2);
}

#[test]
fn a_list_that_stalls_between_pages_is_never_seen_in_part() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &Vec::from_iter((0..510).map(|n| map(&format!("m{n}")))));
    let stall = stage.inject(Match::later_pages(), Fault::stall(seconds(20)));
    stage.operator.clear();
    stage.expire_watches(content());
    stage.advance(seconds(5));
    stage.operator.resync();
    stage.advance(seconds(30));
    assert_eq!(stage.operator.writes(), [""; 0]);

    stage.operator.restart();
    stage.advance(seconds(5));
    stage.assert_ready("e");
    stage.advance(seconds(20));
    stage.assert_ready("e");
    assert_eq!((stall.hits(), stage.asked(Match::writes()).len()), (2, 0));
}

#[test]
fn watching_follows_a_crd_that_comes_and_goes() {
    let stage = Stage::new(&["*"]);
    stage.put("e", &[object(WIDGET, "w"), map("m")]);
    for _ in 0..2 {
        stage.advance(seconds(600));
        stage.assert_fails("e", "UnknownKind", "Widget");
        assert_eq!(stage.watched_kinds("e"), [MAP]);
        stage.apply_json(widgets(GROUP, &["v1"]));
        stage.advance(seconds(15));
        stage.assert_ready("e");
        assert!(stage.has(WIDGET, "w"));
        assert_eq!(stage.watched_kinds("e"), [WIDGET, MAP]);
        stage.destroy(CRD, "widgets.parts.example");
    }
}

#[test]
fn owners_share_one_watch_and_the_last_to_leave_closes_it() {
    let stage = Stage::new(&["configmaps"]);
    let open =
        || stage.open_watches().iter().filter(|watch| *watch.identity() == account("installer")).count();
    stage.put("a", &[map("a")]);
    stage.put("b", &[map("b")]);
    stage.operator.resync();
    stage.settle();
    assert_eq!(stage.asked(Match::verb(Verb::List)), ["list ConfigMap"]);
    stage.remove("a");
    assert_eq!((open(), stage.asked(Match::verb(Verb::Watch)).len()), (1, 1));
    stage.remove("b");
    assert_eq!(open(), 0);
}

#[test]
fn a_teardown_does_not_wait_for_a_kind_that_is_gone() {
    for pause in [0, 60] {
        let stage = Stage::new(&["*"]);
        stage.apply_json(widgets(GROUP, &["v1"]));
        stage.put("e", &[object(WIDGET, "w"), map("m")]);
        stage.destroy(CRD, "widgets.parts.example");
        if pause > 0 {
            stage.advance(seconds(pause));
        }
        stage.remove("e");
        stage.assert_gone("e");
        assert!(informers(&stage.operator).is_empty());
    }
}

#[test]
fn a_kind_that_is_gone_and_unwanted_is_no_longer_polled_for() {
    let stage = Stage::new(&["*"]);
    stage.apply_json(widgets(GROUP, &["v1"]));
    stage.put("e", &[object(WIDGET, "w")]);
    stage.destroy(CRD, "widgets.parts.example");
    stage.settle();
    stage.put("e", &[]);
    stage.assert_ready("e");
    assert!(informers(&stage.operator).is_empty());
}

#[test]
fn a_watch_that_fails_to_start_is_retried_and_not_claimed() {
    let stage = Stage::new(&["*"]);
    let outage = stage.inject(Match::verb(Verb::Watch).of::<Secret>(), Fault::error(Reason::Unavailable));
    stage.put("e", &[map("m"), secret("s")]);
    stage.assert_fails("e", "Unavailable", "cannot watch v1/Secret");
    assert_eq!(stage.watched_kinds("e"), [MAP]);
    outage.remove();
    stage.advance(seconds(15));
    stage.assert_ready("e");
    assert_eq!(stage.watched_kinds("e"), [MAP, SECRET]);
}

#[test]
fn six_broken_watches_recover_while_a_seventh_backs_off() {
    let stage = Stage::cluster_wide(rules(&["*"]));
    let namespaces = Vec::from_iter((0..7).map(|n| format!("n{n}")));
    namespaces.iter().for_each(|name| stage.create_namespace(name));
    stage.put("e", &Vec::from_iter(namespaces.iter().map(|at| within(at, map("m")))));
    let outage = stage
        .inject(Match::verb(Verb::Watch).of::<ConfigMap>().within("n6"), Fault::error(Reason::Unavailable));
    assert_eq!(stage.drop_watches(content()), 7);
    namespaces.iter().for_each(|at| stage.merge(MAP, (at, "m"), json!({"data": null})));
    let repaired = || stage.list::<ConfigMap>().iter().filter(|map| map.data.is_some()).count();
    stage.advance(seconds(1));
    assert_eq!(repaired(), 6);
    stage.advance(seconds(60));
    assert!((8..20).contains(&outage.hits()), "{}", outage.hits());
    assert_eq!(stage.asked(Match::verb(Verb::Watch).within("n0")).len(), 2);
    outage.remove();
    stage.advance(seconds(15));
    assert_eq!(repaired(), 7);
}
