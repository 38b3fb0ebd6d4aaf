//! Operators with one deliberate fault each, which the sweep has to find.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kelson::prelude::*;
use kelson_fake::{Finding, Sweep};
use kube::ResourceExt;

use super::rig::{App, app, assert_says, config_map, listing, named};

pub(super) fn lifecycle(controller: impl Fn() -> Controller<App> + Send + Sync + 'static) -> Sweep<'static> {
    Sweep::new(controller)
        .given(|cluster| cluster.install::<App>())
        .stage("create", |cluster| cluster.apply(&app("red")))
        .stage("change", |cluster| cluster.apply(&app("blue")))
        .stage("delete", |cluster| cluster.delete::<App>("a"))
}

fn findings(controller: impl Fn() -> Controller<App> + Send + Sync + 'static) -> Vec<Finding> {
    lifecycle(controller).try_run().unwrap_err().all().to_vec()
}

fn faults(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(Finding::fault).collect()
}

fn note(app: &mut App) -> &mut Option<String> {
    &mut app.status.get_or_insert_default().note
}

/// It remembers what it made only in its status.
pub(super) fn forgetful() -> Controller<App> {
    async fn make(cx: &Context, app: &mut App) -> Result {
        if note(app).is_none() {
            let mut ticket = ConfigMap::default();
            ticket.metadata.generate_name = Some("ticket-".into());
            *note(app) = Some(cx.create(&ticket).await?.name_any());
        }
        Ok(())
    }
    Controller::new("app", step("make", make))
}

#[test]
fn a_create_that_is_not_idempotent_leaks() {
    let found = findings(forgetful);
    assert_eq!(
        faults(&found),
        ["crash after write 1", "reply to write 1 is lost", "write 2 fails", "crash before write 2"]
    );
    found.iter().for_each(|finding| assert_says(finding.problem(), "it leaks ConfigMap default/ticket-"));
}

#[test]
fn a_finalizer_that_is_cleared_early_leaks() {
    const FINALIZER: &str = "kit.example/record";
    async fn keep(cx: &Context, app: &mut App) -> Result {
        cx.add_finalizer(app, FINALIZER).await?;
        if cx.get_uncached::<ConfigMap>("record").await?.is_none() {
            cx.create(&config_map("record", "of", "a")).await?;
        }
        Ok(())
    }
    async fn clean_up(cx: &Context, app: &mut App) -> Result {
        let record = cx.get_uncached::<ConfigMap>("record").await?;
        cx.remove_finalizer(app, FINALIZER).await?;
        match record {
            Some(record) => cx.delete(&record).await,
            None => Ok(()),
        }
    }
    let found = findings(|| {
        Controller::new(
            "app",
            step("record", keep).finalize(clean_up).describe(|setup| setup.finalizer(FINALIZER)),
        )
    });
    assert_eq!(
        faults(&found),
        ["crash after write 3", "reply to write 3 is lost", "write 4 fails", "crash before write 4"]
    );
    for finding in found {
        assert_eq!(finding.stage(), "delete");
        assert_eq!(finding.problem(), "it leaks ConfigMap default/record, which the clean run does not have");
    }
}

fn password(value: String) -> Secret {
    Secret {
        metadata: named("login"),
        string_data: Some([("password".into(), value)].into()),
        ..Default::default()
    }
}

/// It makes a password whenever its status does not say `wanted`.
fn password_maker(wanted: fn(&App) -> String) -> Controller<App> {
    async fn make(wanted: &fn(&App) -> String, cx: &Context, app: &mut App) -> Result {
        let wanted = Some(wanted(app));
        if *note(app) != wanted {
            cx.apply(&password(cx.random_text(24))).await?;
            *note(app) = wanted;
        }
        Ok(())
    }
    Controller::new("app", stateful("password", wanted, make))
}

const MADE_ANEW: &str = r#"it makes a secret anew: the key "password" of Secret default/login"#;

#[test]
fn a_password_that_is_made_anew_after_a_fault_is_caught_though_the_end_looks_the_same() {
    let found = findings(|| password_maker(|_| "made".into()));
    assert_eq!(
        faults(&found),
        ["crash after write 1", "reply to write 1 is lost", "write 2 fails", "crash before write 2"]
    );
    assert!(found.iter().all(|finding| finding.problem() == MADE_ANEW));
}

#[test]
fn a_password_that_is_made_anew_on_a_change_is_caught_unless_it_is_meant_to_rotate() {
    let rotating = || password_maker(|app| app.spec.colour.clone());
    let found = findings(rotating);
    assert_eq!(
        (faults(&found), found[0].stage(), found[0].problem()),
        (vec!["no fault"], "change", MADE_ANEW)
    );
    lifecycle(rotating).ignore::<Secret>("/data/password").run();
}

#[test]
fn a_copy_of_a_password_that_was_never_stored_is_caught() {
    async fn make(cx: &Context, _: &mut App) -> Result {
        let fresh = cx.random_text(24);
        if cx.get_uncached::<ConfigMap>("client").await?.is_none() {
            cx.create(&config_map("client", "url", &format!("db://app:{fresh}@db"))).await?;
        }
        if cx.get_uncached::<Secret>("login").await?.is_none() {
            cx.create(&password(fresh)).await?;
        }
        Ok(())
    }
    let found = findings(|| Controller::new("app", step("password", make)));
    assert_eq!(
        faults(&found),
        [
            "crash after write 1",
            "reply to write 1 is lost",
            "write 2 fails",
            "crash before write 2",
            "read 3 fails"
        ]
    );
    assert_says(found[0].problem(), "it ends in another state: Secret default/login");
}

#[test]
fn a_timestamp_in_status_writes_once_converged() {
    async fn stamp(cx: &Context, app: &mut App) -> Result {
        *note(app) = Some(format!("checked at {}", cx.now()));
        Ok(())
    }
    let found = findings(|| Controller::new("app", step("stamp", stamp)));
    assert_eq!(faults(&found), ["no fault"]);
    assert_says(
        found[0].problem(),
        "writes once converged, after time has moved: patch App default/a (status)",
    );
    assert_says(found[0].problem(), "-   note: checked at 2030-01-01T00:");
}

#[test]
fn output_in_the_order_of_a_hash_map_is_always_caught() {
    for entries in [2, 2, 2] {
        let found = findings(move || listing(entries));
        assert_eq!(faults(&found), ["no fault"]);
        assert_says(found[0].problem(), "the same input renders differently twice");
        assert_says(found[0].problem(), "only the order differs");
    }
}

#[test]
fn such_output_is_caught_even_if_it_is_written_only_once() {
    async fn make(cx: &Context, _: &mut App) -> Result {
        if cx.get_uncached::<ConfigMap>("list").await?.is_none() {
            let names = Vec::from_iter(HashSet::from(["x", "y"]));
            cx.create(&config_map("list", "names", &names.join(","))).await?;
        }
        Ok(())
    }
    let found = findings(|| Controller::new("app", step("list", make)));
    assert_eq!(faults(&found), ["no fault"]);
    assert_says(found[0].problem(), "the same input renders differently twice");
}

#[test]
fn remembering_in_memory_writes_after_a_restart() {
    async fn once(done: &AtomicBool, cx: &Context, _: &mut App) -> Result {
        if !done.load(Relaxed) {
            cx.apply(&config_map("once", "done", "yes")).await?;
            done.store(true, Relaxed);
        }
        Ok(())
    }
    let found = findings(|| Controller::new("app", stateful("once", AtomicBool::new(false), once)));
    let expected =
        "it writes once converged, after a restart: patch ConfigMap default/once (it changed nothing)";
    assert_eq!(found[0].problem(), expected);
}

#[test]
fn a_swallowed_error_ends_in_another_state() {
    async fn careless(cx: &Context, app: &mut App) -> Result {
        let paint = cx.get_uncached::<ConfigMap>("paint").await?.and_then(|paint| paint.data);
        if paint.is_none_or(|paint| paint["colour"] != app.spec.colour) {
            _ = cx.apply(&config_map("paint", "colour", &app.spec.colour)).await;
        }
        Ok(())
    }
    let found = findings(|| Controller::new("app", step("paint", careless)));
    assert_eq!(faults(&found), ["write 1 fails", "write 2 fails"]);
    assert_eq!(found[0].problem(), "it ends in another state: ConfigMap default/paint is missing");
    let expected = "\
it ends in another state: ConfigMap default/paint (- the clean run, + this one)
      data:
    -   colour: blue
    +   colour: red";
    assert_eq!(found[1].problem(), expected);
}

#[test]
fn trusting_a_cache_that_lags_ends_in_another_state() {
    async fn copy(cx: &Context, app: &mut App) -> Result {
        let settings = cx.get::<ConfigMap>("settings").await?.and_then(|settings| settings.data);
        *note(app) = settings.map(|settings| settings["size"].clone());
        Ok(())
    }
    let set = |cluster: &kelson_fake::Cluster, size, colour| {
        cluster.apply(&config_map("settings", "size", size));
        cluster.advance(std::time::Duration::from_secs(1));
        cluster.apply(&app(colour));
    };
    let found = Sweep::new(|| Controller::new("app", step("copy", copy)))
        .given(|cluster| cluster.install::<App>())
        .stage("create", |cluster| set(cluster, "small", "red"))
        .stage("change", |cluster| set(cluster, "large", "blue"))
        .try_run()
        .unwrap_err();
    assert_eq!(faults(found.all()), ["watch of v1/ConfigMap lags", "watch of v1/ConfigMap relists"]);
}

#[test]
fn an_operator_that_keeps_writing_never_goes_quiet() {
    async fn poll(cx: &Context, _: &mut App) -> Result<Outcome> {
        cx.apply(&config_map("beat", "alive", "yes")).await?;
        Ok(Outcome::requeue_after(std::time::Duration::from_secs(20)))
    }
    let found = findings(|| Controller::new("app", step("poll", poll)));
    assert_says(found[0].problem(), "it never goes quiet");
    assert_says(found[0].problem(), "it still sends patch ConfigMap default/beat");
}

#[test]
fn a_failed_read_that_is_taken_for_absence_ends_in_another_state() {
    async fn look(cx: &Context, app: &mut App) -> Result {
        if note(app).is_none() {
            let home = cx.get_uncached::<Namespace>("default").await.ok().flatten();
            *note(app) = Some(format!("it has a home: {}", home.is_some()));
        }
        Ok(())
    }
    let found = findings(|| Controller::new("app", step("look", look)));
    assert_eq!(faults(&found), ["read 2 fails"]);
    assert_says(&found[0].to_string(), "get Namespace default: Internal  <== read 2 fails");
}

#[test]
fn a_call_outside_that_only_memory_remembers_is_repeated_after_a_crash() {
    async fn order(state: &(Arc<AtomicUsize>, AtomicBool), _: &Context, app: &mut App) -> Result {
        let (orders, has_ordered) = state;
        if note(app).is_none() && !has_ordered.swap(true, Relaxed) {
            orders.fetch_add(1, Relaxed);
        }
        *note(app) = Some("ordered".into());
        Ok(())
    }
    let found = Sweep::try_run_parallel(|| {
        let orders = Arc::<AtomicUsize>::default();
        let (to_reset, to_check) = (orders.clone(), orders.clone());
        lifecycle(move || Controller::new("app", stateful("order", (orders.clone(), false.into()), order)))
            .given(move |_| to_reset.store(0, Relaxed))
            .expect(move |_| assert_eq!(to_check.load(Relaxed), 1))
    });
    assert_eq!(faults(found.unwrap_err().all()), ["crash before write 1"]);
}

#[test]
fn a_conflict_that_is_swallowed_shows_when_the_owner_is_edited_in_a_pass() {
    async fn enrol(cx: &Context, app: &mut App) -> Result {
        if note(app).is_none() {
            let result = cx.set_label(app, "enrolled", Some("yes")).await;
            result.or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })?;
            *note(app) = Some("enrolled".into());
        }
        Ok(())
    }
    let found = findings(|| Controller::new("app", step("enrol", enrol)));
    assert_eq!(faults(&found), ["owner is edited before write 1"]);
}
