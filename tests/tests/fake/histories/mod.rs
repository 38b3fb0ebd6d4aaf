//! Seeded random histories of one tree that mixes every kind of step and node, held against the guarantees.
//!
//! `KELSON_SEED` chooses the first history, and `KELSON_HISTORIES` how many are played. A failure prints a history,
//! which [`explorer`]`(..).replay(..)` plays again. `KELSON_GUARANTEE` checks only those with a word in their
//! name.

mod edits;
mod guarantees;
mod model;
mod timeline;
mod tree;

use kelson_fake::{Check, Explorer};
use proptest::prelude::{Strategy, any};

use self::tree::{Mix, MixSpec, Shape};

fn explorer(shape: Shape) -> Explorer<Mix> {
    let edits = |spec: Option<MixSpec>| {
        any::<u64>()
            .prop_map(move |seed| MixSpec { knobs: edits::next(spec.as_ref().map(|it| &it.knobs), seed) })
    };
    let explorer = Explorer::for_operator(move |cluster| tree::controller(shape, cluster.outside()))
        .given(|cluster| cluster.create_namespace("other"))
        .strategy("/spec", edits)
        .action("a stranger comes", guarantees::move_in)
        .action("the stranger goes", guarantees::move_out)
        .histories(60);
    // The model knows what each spec wants. It judges more than these checks can, and needs no fresh runs.
    let replaced =
        [Check::Deletes, Check::Secrets, Check::Retention, Check::Orphans, Check::State, Check::Recovery];
    let explorer = replaced.into_iter().fold(explorer, Explorer::without);
    let word = std::env::var("KELSON_GUARANTEE").unwrap_or_default();
    let chosen: Vec<_> = guarantees::ALL.into_iter().filter(|(name, _)| name.contains(&word)).collect();
    assert!(!chosen.is_empty(), "no guarantee has {word:?} in its name");
    let others = [Check::Teardown, Check::Strangers, Check::Quiet].into_iter().filter(|_| !word.is_empty());
    let explorer = others.fold(explorer, Explorer::without);
    chosen.into_iter().fold(explorer, |explorer, (name, guarantee)| {
        explorer.invariant(name, move |cluster, changes| {
            let timeline = cluster.outside::<timeline::Shared>();
            guarantee(&timeline.up_to(shape, cluster, changes), cluster);
        })
    })
}

#[test]
fn nothing_is_lost_when_every_step_always_runs() {
    explorer(Shape::Always).run();
}

#[test]
fn nothing_is_lost_when_a_failure_stops_the_later_steps() {
    explorer(Shape::Sequence).run();
}

#[test]
fn a_takeover_that_a_stale_cache_does_not_show_is_not_repeated_at_once() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"data":"-","db/scratch":"q"}
        - lose-reply: 4
        - stale-server
        - apply: {"data":"r","db/scratch":"-","volume":"q"}
        "#,
    );
}

#[test]
fn objects_are_not_made_again_and_again_for_an_owner_that_only_the_cache_has() {
    explorer(Shape::Always).replay(
        r#"
        - lag: "histories.test/v1/Mix"
        - apply: {"volume":"q"}
        - wait: 1
        - delete: background
        "#,
    );
}

#[test]
fn the_end_of_an_object_that_loses_its_label_while_it_is_deleted_is_seen() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"guarded":"q"}
        - hold: "v1/ConfigMap default/q"
        - apply: {}
        - strip: ["v1/ConfigMap default/q","kelson.dev/controller"]
        "#,
    );
}

#[test]
fn a_restart_after_a_failed_pass_finds_nothing_new_to_do() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"volume":"q"}
        - apply: {"volume":"q","volume.mode":"hold"}
        - crash
        - strip: ["v1/PersistentVolumeClaim default/q","kelson.dev/controller"]
        - settle
        - apply: {"login":"p","login.mode":"invalid"}
        "#,
    );
}

#[test]
fn an_orphaning_is_not_missed_when_the_reply_to_a_write_overtakes_the_watch() {
    explorer(Shape::Always).replay(
        r#"
        - stale-server
        - before-call: [3,{"delete":"orphan"}]
        - apply: {"db/bucket":"on"}
        "#,
    );
}

#[test]
fn an_orphaning_is_not_missed_when_an_update_in_flight_gives_an_old_object_a_reference() {
    explorer(Shape::Sequence).replay(
        r#"
        - apply: {"db/config":"q","db/config.keep":"yes","set/y":"p"}
        - settle
        - crash-before-write: 2
        - before-call: [2,{"delete":"orphan"}]
        - apply: {"db/config":"q","set/y":"p"}
        "#,
    );
}

#[test]
fn a_claim_whose_wish_cannot_be_known_is_not_taken_over() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"db/gate":"r","db/store/data":"p"}
        - apply: {"db/config":"r","db/data":"p"}
        "#,
    );
}

#[test]
fn a_conflict_backs_off_although_every_other_pass_makes_progress() {
    explorer(Shape::Sequence).replay(
        r#"
        - stale-server
        - apply: {"db/data":"p"}
        - before-call: [2,{"apply":{"db/data":"q"}}]
        "#,
    );
}

#[test]
fn a_wanted_object_that_loses_its_label_while_it_is_deleted_is_made_again() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"set/y":"q"}
        - hold: "v1/ConfigMap default/q"
        - remove: "v1/ConfigMap default/q"
        - strip: ["v1/ConfigMap default/q","kelson.dev/controller"]
        "#,
    );
}

#[test]
fn two_nodes_get_their_names_although_each_holder_needs_the_other_node() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"db/gate":"-","db/server":"q","db/store/data":"p"}
        - apply: {"db/data":"p","db/gate":"q","db/server":"-"}
        "#,
    );
}

#[test]
fn a_renamed_object_stays_while_only_the_cache_has_its_successor() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"plain":"q"}
        - deaf: "v1/ConfigMap"
        - lose-reply: 2
        - apply: {"plain":"r"}
        - apply: {"plain":"q"}
        "#,
    );
}

#[test]
fn a_conflict_backs_off_although_every_other_pass_makes_progress_and_fails_for_good() {
    explorer(Shape::Sequence).replay(
        r#"
        - apply: {"retained":"p"}
        - settle
        - settle
        - deaf: "v1/PersistentVolumeClaim"
        - do: "a stranger comes"
        - apply: {"db/members/y":"r","retained":"-"}
        - stale-server
        - apply: {"db/gate":"p","db/store/data":"p"}
        "#,
    );
}

#[test]
fn a_restart_does_not_change_which_of_two_withheld_objects_the_status_names() {
    explorer(Shape::Always).replay(
        r#"
        - apply: {"db/gate":"-","db/inner/data":"-","db/store/password":"p"}
        - apply: {"login":"-","login.mode":"hold"}
        "#,
    );
}

#[test]
fn a_foreground_deletion_does_not_take_what_might_be_retained() {
    let history = r#"
        - apply: {"db/gate":"-","db/store/password":"-"}
        - crash-before-write: 1
        - apply: {"db/gate":"-","db/gate.mode":"invalid","db/store/password.keep":"yes"}
        - remove: "v1/ConfigMap default/a-db-gate"
        - settle
        "#;
    for end in ["- delete: foreground", r#"- apply: {"db/gate":"-","db/store/password":"-"}"#] {
        explorer(Shape::Always).replay(&format!("{history}{end}"));
    }
}

#[test]
#[ignore = "plays the history in the file that KELSON_REPLAY names"]
fn replay() {
    let history =
        std::fs::read_to_string(std::env::var("KELSON_REPLAY").expect("set KELSON_REPLAY")).unwrap();
    [Shape::Always, Shape::Sequence].into_iter().for_each(|shape| explorer(shape).replay(&history));
}
