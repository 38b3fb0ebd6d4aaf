//! Running an operator, and the stand-ins around it.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{ConfigMap, Event},
};
use kelson::{controller::LeaderElection, port::PassResult, prelude::*};
use kelson_examples::site::{self, Site};
use kelson_fake::{Cluster, Fault, Match};

use super::rig::{App, app, assert_says, cluster, failure, listing, paint};

const SECOND: Duration = Duration::from_secs(1);

fn painter() -> Controller<App> {
    Controller::new("app", paint())
}

fn cluster_with_a_site() -> Cluster {
    let cluster = Cluster::new();
    cluster.install::<Site>();
    cluster.apply_yaml(
        "{apiVersion: demo.kelson.example/v1, kind: Site, metadata: {name: web}, spec: {image: a}}",
    );
    cluster.run(site::controller);
    cluster
}

#[test]
fn an_owner_follows_its_workload() {
    let cluster = cluster_with_a_site();
    cluster.settle();
    assert_eq!(cluster.ready::<Site>("web"), "False Waiting");
    cluster.make_ready::<Deployment>("web");
    cluster.settle();
    assert_eq!(cluster.ready::<Site>("web"), "True");
    cluster.make_failed::<Deployment>("web");
    cluster.settle();
    assert_eq!(cluster.condition::<Site>("web", "ServerReady"), "False Failed");
    assert_says(
        &failure(|| cluster.condition::<Site>("web", "Happy")),
        "Site web has no condition Happy; it has",
    );
}

#[test]
fn workloads_become_ready_a_while_after_each_change_unless_the_test_has_judged_them() {
    let cluster = cluster_with_a_site();
    let stand_in = cluster.auto_ready(20 * SECOND);
    let change = |image: &str| {
        cluster.edit("web", |site: &mut Site| site.spec.image = image.into());
        cluster.advance(19 * SECOND);
        assert_eq!(cluster.ready::<Site>("web"), "False Waiting");
    };
    for image in ["b", "c"] {
        change(image);
        cluster.advance(SECOND);
        assert_eq!(cluster.ready::<Site>("web"), "True");
    }
    change("d");
    cluster.make_failed::<Deployment>("web");
    cluster.settle();
    assert_eq!(cluster.ready::<Site>("web"), "False Failed");
    change("e");
    stand_in.stop();
    cluster.settle();
    assert_eq!(cluster.ready::<Site>("web"), "False Waiting");
}

#[test]
fn each_kind_of_workload_is_ready_or_not_by_the_rules_of_the_core() {
    fn check<T: kelson::Object>(spec: &str) {
        let (cluster, kind) = (Cluster::new(), kelson::Kind::of::<T>());
        let (version, name) = (kind.api_version(), kind.name());
        for (key, ready) in [("up", true), ("down", false)] {
            cluster.apply_yaml(&format!(
                "{{apiVersion: {version}, kind: {name}, metadata: {{name: {key}}}, spec: {spec}}}"
            ));
            if ready {
                cluster.make_ready::<T>(key)
            } else {
                cluster.make_failed::<T>(key)
            }
            assert_eq!(
                Readiness::of(
                    &kelson::RawObject::from_value(&cluster.objects(&kind).get(key).unwrap()).unwrap()
                )
                .is_ready(),
                ready,
                "{kind}"
            );
        }
    }
    let pods = "{selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}";
    check::<Deployment>(pods);
    check::<StatefulSet>(pods);
    check::<DaemonSet>(pods);
    check::<Job>("{template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}");
}

#[test]
fn a_stand_in_plays_another_operator() {
    let cluster = cluster();
    cluster.stand_in(60 * SECOND, |app: &mut App| {
        app.status.get_or_insert_default().note = Some(app.spec.colour.clone())
    });
    for colour in ["red", "blue"] {
        cluster.apply(&app(colour));
        cluster.settle();
        assert_eq!(cluster.get::<App>("a").unwrap().status.unwrap().note.unwrap(), colour);
    }
    assert_eq!(cluster.elapsed(), 122 * SECOND);
}

#[test]
fn the_handle_shows_what_the_operator_did_across_restarts() {
    let cluster = cluster();
    let operator = cluster.run(painter);
    cluster.apply(&app("red"));
    cluster.settle();
    assert_eq!(operator.writes(), ["patch ConfigMap default/paint"]);
    assert_eq!(operator.events()[0].reason, "Created");
    assert_eq!(operator.watches().len(), 2);

    operator.clear();
    operator.wake::<App>("a");
    cluster.settle();
    operator.resync();
    cluster.settle();
    operator.restart();
    cluster.settle();
    assert_eq!(operator.passes(), [PassResult::Success; 3]);
    assert_eq!((operator.writes().len(), operator.measured("WriteSkipped")), (0, 3));
    assert_says(&failure(|| operator.wake::<App>("b")), "operator has not seen App b");
}

#[test]
fn a_crashed_or_cut_off_operator_does_nothing_until_it_is_back() {
    let cluster = cluster();
    let operator = cluster.run(painter);
    let paint_after = |colour| {
        cluster.apply(&app(colour));
        cluster.settle();
        cluster.get::<ConfigMap>("paint").map(|paint| paint.data.unwrap()["colour"].clone())
    };
    operator.crash();
    assert_eq!((paint_after("red"), operator.is_running()), (None, false));
    operator.restart();
    assert_eq!(paint_after("red").unwrap(), "red");
    operator.cut_off();
    assert_eq!(paint_after("blue").unwrap(), "red");
    operator.reconnect();
    assert_eq!(paint_after("blue").unwrap(), "blue");
}

#[test]
fn a_stop_hands_the_lease_over_and_closes_every_watch() {
    let cluster = cluster();
    let elected = || Operator::from(painter()).leader_election(LeaderElection::new("app"));
    let first = cluster.run(elected);
    cluster.settle();
    let second = cluster.run(elected);
    cluster.settle();
    assert_eq!((first.is_leading(), second.is_leading()), (true, false));
    first.stop();
    cluster.advance(5 * SECOND);
    assert_eq!((first.is_leading(), second.is_leading()), (false, true));
    assert!(cluster.open_watches().iter().all(|watch| watch.process() == "operator-2"));
}

#[test]
fn an_operator_that_cannot_start_fails_the_test_with_the_reason() {
    let twice = || Controller::new("app", sequence![paint(), paint()]);
    assert_says(
        &failure(|| cluster().run(twice)),
        "operator did not start: the operator is not set up correctly",
    );
    assert_says(&Cluster::new().try_run(painter).unwrap_err().to_string(), "is its CRD installed?");
    assert_says(&cluster().launch(painter).account("nobody").try_run().unwrap_err().to_string(), "forbidden");

    let cluster = Cluster::new();
    cluster.launch(painter).named("late").spawn();
    assert_says(&failure(|| cluster.settle()), "late did not start");
}

#[test]
fn settling_waits_for_a_pass_that_sends_nothing() {
    async fn slow(_: &Context, app: &mut App) -> Result {
        tokio::time::sleep(30 * SECOND).await;
        app.status.get_or_insert_default().note = Some("done".into());
        Ok(())
    }
    let cluster = cluster();
    cluster.apply(&app("red"));
    cluster.run(|| Controller::new("app", step("slow", slow)));
    cluster.settle();
    assert!(cluster.get::<App>("a").unwrap().status.is_some());
}

#[test]
fn a_crash_in_the_middle_of_a_pass_leaves_the_cluster_quiet() {
    let cluster = cluster();
    cluster.inject(Match::writes(), Fault::crash());
    cluster.apply(&app("red"));
    let operator = cluster.run(painter);
    cluster.settle();
    assert!(!operator.is_running() && operator.passes().is_empty());
}

#[test]
fn a_loop_of_passes_fails_the_test_and_does_not_hang_it() {
    async fn spin(_: &Context, _: &mut App) -> Result<Outcome> {
        Ok(Outcome::requeue())
    }
    let cluster = cluster();
    cluster.run(|| Controller::new("app", step("spin", spin)));
    cluster.apply(&app("red"));
    assert_says(&failure(|| cluster.settle()), "controller \"app\" never goes quiet");
}

#[test]
fn events_can_go_to_the_cluster() {
    let cluster = cluster();
    let operator = cluster.launch(painter).store_events().run();
    cluster.apply(&app("red"));
    cluster.settle();
    operator.stop();
    assert_eq!(
        cluster.list::<Event>().len() + cluster.list::<k8s_openapi::api::events::v1::Event>().len(),
        1
    );
    assert!(operator.events().is_empty());
}

#[test]
fn the_journal_has_the_changes_of_everyone_in_order() {
    let cluster = cluster();
    cluster.run(painter);
    let journal = cluster.journal();
    cluster.apply(&app("red"));
    cluster.settle();
    cluster.delete::<App>("a");
    let lines: Vec<_> = journal.take().iter().map(ToString::to_string).collect();
    let (app, paint) = ("App default/a", "ConfigMap default/paint");
    assert_eq!(
        lines,
        [
            format!("created {app}"),
            format!("created {paint}"),
            format!("deleted {app}"),
            format!("deleted {paint}")
        ]
    );
}

#[test]
fn the_kit_says_when_the_same_input_renders_differently_twice() {
    let converge = |entries| {
        let cluster = cluster();
        cluster.apply(&app("red"));
        cluster.run(move || listing(entries)).assert_converged();
    };
    converge(1);
    for entries in [2, 2, 2, 2, 12] {
        let message = failure(|| converge(entries));
        assert_says(&message, "the same input renders differently twice: patch ConfigMap default/list");
        assert_says(&message, "only the order differs: is a HashMap or HashSet iterated?");
    }
}

#[test]
fn with_its_declared_rights_an_undeclared_read_is_refused() {
    async fn peek(cx: &Context, _: &mut App) -> Result {
        cx.get_uncached::<ConfigMap>("settings").await.map(drop)
    }
    let first_pass = |declares: bool| {
        let cluster = cluster();
        cluster.apply(&app("red"));
        let peek =
            move || if declares { step("peek", peek).reads::<ConfigMap>() } else { step("peek", peek) };
        let operator = cluster.launch(move || Controller::new("app", peek())).declared_rights().run();
        cluster.advance(Duration::ZERO);
        operator.passes()[0]
    };
    assert_eq!([first_pass(true), first_pass(false)], [PassResult::Success, PassResult::Error]);
}

#[test]
fn a_controller_that_stores_no_conditions_is_pointed_out() {
    let cluster = cluster();
    cluster.run(painter);
    cluster.create(&app("red"));
    cluster.settle();
    assert_says(&failure(|| cluster.ready::<App>("a")), "`Controller::conditions` says where");
}
