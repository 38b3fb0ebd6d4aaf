//! What the explorer finds, what it lets pass, and what it prints.

use std::sync::OnceLock;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kelson::prelude::*;
use kelson_fake::{Check, Cluster, Effect, Explorer};
use kelson_tests::flaws::{FLAWS, Flaw, Tank};
use proptest::prelude::Just;
use serde_json::json;

use super::rig::{App, assert_says, config_map, failure, paint};

fn flaw(name: &str) -> &'static Flaw {
    FLAWS.iter().find(|flaw| flaw.name.contains(name)).unwrap()
}

macro_rules! flaws {
    ($($test:ident: $name:literal,)*) => {
        $(#[test]
        fn $test() {
            finds(flaw($name));
        })*

        #[test]
        fn every_flaw_has_a_test() {
            assert_eq!([$(flaw($name).name),*], FLAWS.map(|flaw| flaw.name));
        }
    };
}

/// It is found and shrunk, its history fails again, and the same history passes once the flaw is mended.
fn finds(flaw: &Flaw) {
    let found = flaw.explorer(true).try_run().unwrap_err();
    assert!(found.check() == flaw.check && found.history().lines().count() <= 5, "{found}");
    assert_eq!(flaw.explorer(true).try_replay(&found.history()).unwrap_err().problem(), found.problem());
    flaw.explorer(false).replay(&found.history());
    flaw.explorer(false).without(Check::Fields).histories(20).run();
}

flaws! {
    it_finds_a_crash_between_two_writes: "two writes",
    it_finds_a_delete_on_a_stale_servers_word: "stale server",
    it_finds_a_state_that_goes_unobserved: "unobserved",
    it_finds_an_ignored_field: "ignored field",
    it_finds_dependence_on_the_path_taken: "path taken",
    it_finds_a_failed_rollback: "rollback",
    it_finds_a_panic_on_a_legal_value: "panic",
    it_finds_a_password_made_anew: "password",
    it_finds_a_failed_read_taken_for_absence: "failed read",
    it_finds_a_finalizer_removed_too_early: "finalizer",
    it_finds_a_swallowed_refusal: "refusal",
    it_finds_a_time_in_the_status: "a time",
    it_finds_a_strangers_object_deleted: "stranger",
    it_finds_a_clean_up_that_ignores_orphaning: "orphaning",
    it_finds_a_clean_up_that_ignores_retention: "retention",
}

fn painter() -> Explorer<App> {
    Explorer::new(|| Controller::new("app", paint())).histories(20)
}

fn colour(cluster: &Cluster) -> Option<String> {
    cluster.get::<ConfigMap>("paint")?.data?.remove("colour")
}

#[test]
fn a_report_gives_the_problem_the_trace_and_a_test_to_paste() {
    let report = failure(|| flaw("two writes").explorer(true).run());
    for part in [
        "Check::State fails (seed ",
        " steps to 2):\n    it ends in another state: ConfigMap default/index is missing\n  trace:\n",
        "0.000s  patch ConfigMap default/data: created\n    -- settle\n    -- (operator starts)\n",
        "    .replay(r#\"\n        - crash-",
    ] {
        assert_says(&report, part);
    }
    let pasted = report.split_once("r#\"").unwrap().1.strip_suffix("\"#);").unwrap();
    assert_says(&failure(|| flaw("two writes").explorer(true).replay(pasted)), "index is missing");
}

#[test]
fn a_panic_is_reported_with_its_message_and_place() {
    let found = flaw("panic").explorer(true).try_replay("- apply: {colour: a, backup: true, shards: 0}");
    assert_says(found.unwrap_err().problem(), "attempt to divide by zero (at tests/src/flaws.rs:");
}

#[test]
fn a_field_may_be_declared_to_have_no_effect() {
    let explorer = || flaw("ignored field").explorer(true).histories(3);
    assert_says(explorer().try_run().unwrap_err().problem(), "/spec/shards has no effect");
    explorer().ignore::<Tank>("/spec/shards").run();
}

#[test]
fn an_invariant_is_held_against_samples_values_and_strategies() {
    let never_pink =
        || painter().invariant("no pink", |cluster, _| assert_ne!(colour(cluster).as_deref(), Some("pink")));
    never_pink().run();
    for explorer in [
        never_pink().sample(json!({"colour": "pink"})),
        never_pink().values("/spec/colour", ["red", "pink"]),
        never_pink().strategy("/spec/colour", |_| Just("pink".to_owned())),
    ] {
        let found = explorer.try_run().unwrap_err();
        assert_eq!(
            (found.check(), &*found.history()),
            (Check::Invariants, "- apply: {\"colour\":\"pink\"}\n")
        );
        assert_says(&found.to_string(), "the invariant \"no pink\" fails");
    }
}

#[test]
fn an_invariant_sees_who_made_each_change() {
    let deleters = |expected: &'static [Option<&str>]| {
        painter().invariant("deleters", move |_, changes| {
            let deletions = changes.iter().filter(|change| change.begins_deletion());
            assert_eq!(Vec::from_iter(deletions.map(|change| change.process())), expected);
            assert!(
                changes.iter().any(|it| (it.effect(), it.process()) == (Effect::Created, Some("operator")))
            );
        })
    };
    deleters(&[None, None]).replay("[apply: {colour: red}, delete: background]");
}

#[test]
fn an_action_shows_a_read_that_is_not_tracked() {
    async fn copy(is_tracked: &bool, cx: &Context, app: &mut App) -> Result {
        let theme =
            if *is_tracked { cx.track_and_get("theme").await } else { cx.get_uncached("theme").await };
        let theme = theme?.and_then(|theme: ConfigMap| theme.data);
        app.status.get_or_insert_default().note = Some(format!("{} {theme:?}", app.spec.colour));
        Ok(())
    }
    let explorer = |is_tracked| {
        Explorer::new(move || Controller::new("app", stateful("copy", is_tracked, copy)))
            .action("go dark", |cluster| cluster.apply(&config_map("theme", "mode", "dark")))
    };
    let found = explorer(false).try_run().unwrap_err();
    assert_eq!(found.check(), Check::State);
    assert_says(&found.history(), "do");
    explorer(true).run();
}

#[test]
fn a_change_may_be_refused_on_purpose() {
    let explorer = || {
        let fixed = |cx: &Context, app: &App| match cx.live::<ConfigMap>()?.and_then(|live| live.data) {
            Some(data) if data["colour"] != app.spec.colour => {
                Err(Error::terminal("dry").with_reason("PaintIsDry"))
            }
            _ => Ok(config_map("paint", "colour", &app.spec.colour)),
        };
        Explorer::new(move || {
            let fixed = move |cx: &Context, tank: &Tank| fixed(cx, &super::rig::app(&tank.spec.colour));
            Controller::new("tank", Child::new("paint", fixed))
                .conditions(|it| &mut it.status.get_or_insert_default().conditions)
        })
    };
    let history = "[apply: {colour: a, backup: true}, apply: {colour: b, backup: true}]";
    assert_eq!(explorer().try_replay(history).unwrap_err().check(), Check::Recovery);
    explorer().refusal("PaintIsDry").replay(history);
}

#[test]
fn a_write_at_each_restart_is_not_excused_by_the_rollout_that_it_causes() {
    let restamping = || {
        let start = OnceLock::new();
        let server = move |cx: &Context, _: &App| -> Result<Deployment> {
            let (labels, start) = (json!({"app": "a"}), start.get_or_init(|| cx.now().to_string()));
            let pod = json!({"containers": [{"name": "a", "image": "a", "args": [start]}]});
            let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
            Ok(serde_json::from_value(json!({"metadata": {}, "spec": spec}))?)
        };
        Controller::new("app", Child::new("server", server))
    };
    let found = Explorer::new(restamping).without(Check::State).try_replay("- apply: {colour: red}");
    assert_says(found.unwrap_err().problem(), "it writes once converged, after a restart");
}

#[test]
fn a_step_can_be_avoided() {
    let explorer = flaw("failed read").explorer(true).without(Check::Fields).histories(40);
    explorer.avoid("fail-read").run();
}

#[test]
fn an_exploration_that_could_prove_nothing_fails() {
    let failing = || {
        Controller::new("app", step("fail", async |_, _: &mut App| -> Result { Err(Error::terminal("no")) }))
    };
    let found = Explorer::new(failing).histories(20).try_run().unwrap_err();
    assert_eq!(found.check(), Check::SetUp);
    assert_says(found.problem(), "no drawn owner becomes ready");
    let twice = || Controller::new("app", sequence![paint(), paint()]);
    assert_says(&failure(|| Explorer::new(twice).run()), "did not start");
    assert_says(
        &failure(|| painter().values("/spec/colour", [1]).strategy("/spec/colour", |_| Just(1)).run()),
        "no drawn spec",
    );
}

#[test]
fn a_mistake_in_the_options_or_the_history_is_named() {
    assert_says(
        &failure(|| painter().values("/spec/color", ["red"])),
        "the CRD has no field \"/spec/color\"",
    );
    assert_says(&failure(|| painter().sample(json!({"colour": 1}))), "the sample is not the spec of a App");
    assert_says(&failure(|| painter().avoid("apply")), "\"apply\" is not one of delete, ");
    assert_says(&failure(|| painter().replay("- settle\n- explode")), "step 2: unknown variant `explode`");
    assert_says(&failure(|| painter().replay("- do: dance")), "there is no action \"dance\"");
}
