//! What the sweep tries, what it allows for, and what it prints.

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kelson::prelude::*;
use kelson_fake::Sweep;

use super::{
    faulty::{forgetful, lifecycle},
    rig::{App, assert_says, failure, named, paint},
};

fn painter() -> Controller<App> {
    Controller::new("app", paint())
}

#[test]
fn it_strikes_each_write_five_ways_each_read_once_and_each_watch_two_ways() {
    let expected = [
        "crash after write 1",
        "write 1 fails",
        "reply to write 1 is lost",
        "crash before write 1",
        "owner is edited before write 1",
        "crash after write 2",
        "write 2 fails",
        "reply to write 2 is lost",
        "crash before write 2",
        "owner is edited before write 2",
        "read 1 fails",
        "read 2 fails",
        "watch of kit.example/v1/App lags",
        "watch of kit.example/v1/App relists",
        "watch of v1/ConfigMap lags",
        "watch of v1/ConfigMap relists",
    ];
    assert_eq!(lifecycle(painter).run().faults(), expected);
}

#[test]
fn it_allows_for_generated_names_secrets_times_and_what_is_made_from_them() {
    let login = |cx: &Context, _: &App| {
        let fresh = || [("password".into(), k8s_openapi::ByteString(cx.random_text(24).into()))].into();
        let data = cx.live::<Secret>()?.and_then(|live| live.data).unwrap_or_else(fresh);
        Ok(Secret { metadata: named("login"), data: Some(data), ..Default::default() })
    };
    let ticket = |cx: &Context, _: &App| {
        let fresh = || [("issued".into(), format!("{} for {}", cx.now(), cx.random_text(12)))].into();
        let data = cx.live::<ConfigMap>()?.and_then(|live| live.data).unwrap_or_else(fresh);
        let mut ticket = ConfigMap { data: Some(data), ..Default::default() };
        ticket.metadata.generate_name = Some("ticket-".into());
        Ok(ticket)
    };
    let tree =
        move || sequence![Child::new("login", login), Child::new("one", ticket), Child::new("two", ticket)];
    lifecycle(move || Controller::new("app", tree())).run();
}

#[test]
fn it_allows_for_services_that_get_each_others_addresses() {
    let services = |_: &Context, _: &App| {
        let spec = serde_json::json!({"type": "NodePort", "ports": [{"port": 80}]});
        let service = Service { spec: Some(serde_json::from_value(spec)?), ..Default::default() };
        Ok([("one", service.clone()), ("two", service)])
    };
    lifecycle(move || Controller::new("app", ChildSet::new("services", services))).run();
}

#[test]
fn it_waits_for_the_lease_of_a_crashed_leader() {
    let elected =
        || Operator::from(painter()).leader_election(kelson::controller::LeaderElection::new("app"));
    Sweep::new(elected)
        .given(|cluster| cluster.install::<App>())
        .stage("create", |cluster| cluster.apply(&super::rig::app("red")))
        .expect(|cluster| assert_eq!(cluster.list::<ConfigMap>().len(), 1))
        .run();
}

#[test]
fn a_report_names_the_fault_and_shows_the_trace() {
    let report = failure(|| lifecycle(forgetful).run());
    for part in [
        "the sweep fails under 4 of 13 faults\n\n",
        "crash after write 1 (create ConfigMap default/), after stage \"create\":\n    it leaks ConfigMap",
        "-- stage \"create\"\n",
        "  1  create ConfigMap default/: created  <== crash after write 1\n    -- the operator restarts\n",
        "to replay it, add .only(\"crash after write 1\") to the sweep",
        "and also:\n  write 2 fails (patch App default/a (status)), after stage \"create\": it leaks",
    ] {
        assert_says(&report, part);
    }
}

#[test]
fn all_cores_find_the_same_as_one() {
    let found = Sweep::try_run_parallel(|| lifecycle(forgetful)).unwrap_err();
    assert_eq!(found, lifecycle(forgetful).try_run().unwrap_err());
    assert_eq!(Sweep::run_parallel(|| lifecycle(painter)), lifecycle(painter).run());
}

#[test]
fn one_run_replays_exactly() {
    for finding in lifecycle(forgetful).try_run().unwrap_err().all() {
        let again = lifecycle(forgetful).only(finding.fault()).try_run().unwrap_err();
        assert_eq!(again.all(), std::slice::from_ref(finding));
    }
}

#[test]
fn a_failed_expectation_is_a_finding() {
    let found =
        lifecycle(painter).expect(|cluster| assert!(cluster.get::<App>("a").is_some(), "it has gone"));
    let found = found.try_run().unwrap_err();
    assert_eq!((found.all()[0].stage(), found.all()[0].problem()), ("delete", "it has gone"));
}

#[test]
fn a_sweep_that_could_prove_nothing_fails() {
    assert_says(&failure(|| Sweep::new(painter).run()), "is its CRD installed?");
    let idle = Sweep::new(painter).given(|cluster| cluster.install::<App>());
    assert_says(&failure(|| idle.run()), "the operator writes nothing");
    let unknown = lifecycle(painter).only("crash after write 9");
    assert_says(&failure(|| unknown.run()), "is not a fault of this scenario, which has 2 writes");
    assert_says(&failure(|| lifecycle(painter).ignore::<App>("status.note")), "is not a JSON Pointer");
}
