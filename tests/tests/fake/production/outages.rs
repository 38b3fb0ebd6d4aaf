//! A control plane that is slow, restarts or is restored.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use k8s_openapi::api::core::v1::ConfigMap;
use kelson::{
    port::{Measure, Metrics, Reason},
    prelude::*,
};
use kelson_examples::{
    extension::Extension,
    operators::{Example, operator},
    site::Site,
};
use kelson_fake::{Cluster, Fault, Match, Running, Verb};
use kelson_tests::{
    bundles::object,
    owners::{App, AppSpec},
    tenants::{self, namespace, site, tenant, three_kinds},
};

use super::{
    sites::{page, seconds},
    tenants::{add, cluster_with},
};

/// Ready Sites that track a ConfigMap, ready Extensions, and two Extensions that fail, under the derived role.
fn converged() -> (Cluster, Running) {
    let failing = [object("v1/Service", "forbidden"), object("parts.example/v1/Widget", "unknown")];
    let cluster = cluster_with(
        (0..10)
            .map(tenants::with_settings)
            .chain((10..20).map(|number| tenants::with_extension(number, &three_kinds())))
            .chain((20..).zip(failing).map(|(number, object)| tenants::with_extension(number, &[object]))),
    );
    cluster.auto_ready(seconds(1));
    let running = cluster.launch(|| operator(Example::ALL)).declared_rights().run();
    cluster.advance(seconds(100));
    assert_eq!(cluster.ready::<Site>((&*namespace(9), "web")), "True");
    let reasons =
        [19, 20, 21].map(|number| cluster.ready::<Extension>((&*namespace(number), "bundle")).reason);
    assert_eq!(reasons, ["Ready", "Forbidden", "UnknownKind"]);
    running.clear();
    (cluster, running)
}

#[track_caller]
fn assert_quiet_and_working(cluster: &Cluster, operator: &Running) {
    assert_eq!(operator.writes(), [""; 0]);
    let is_of_a_healthy_owner = |event: &&kelson::port::Event| {
        ![20, 21].map(namespace).contains(&event.key.namespace().unwrap().into())
    };
    assert_eq!(operator.events().iter().find(is_of_a_healthy_owner), None);

    cluster.clear_faults();
    cluster.delete::<ConfigMap>((&*namespace(19), "map"));
    cluster.delete::<ConfigMap>((&*namespace(9), "settings"));
    cluster.settle();
    assert!(cluster.get::<ConfigMap>((&*namespace(19), "map")).is_some());
    assert_eq!(cluster.ready::<Site>((&*namespace(9), "web")), "False");
}

#[test]
fn a_restart_with_slow_lists_writes_nothing() {
    for delay in [4, 10, 25] {
        let (cluster, operator) = converged();
        cluster.slow_lists(seconds(delay));
        operator.restart();
        cluster.advance(seconds(300));
        assert_quiet_and_working(&cluster, &operator);
    }
}

#[test]
fn a_restart_while_tenants_calls_fail_for_a_moment_writes_nothing() {
    for verb in [Verb::Discover, Verb::List] {
        let (cluster, operator) = converged();
        let of_tenants = Match::verb(verb).when(|call| *call.identity() != Default::default());
        let outage = cluster.inject(of_tenants, Fault::error(Reason::Unavailable));
        operator.restart();
        cluster.advance(seconds(30));
        outage.remove();
        cluster.advance(seconds(30));
        assert_quiet_and_working(&cluster, &operator);
    }
}

#[test]
fn a_restart_of_the_api_server_changes_nothing() {
    for (down, starting) in [(2, 5), (20, 15)] {
        let (cluster, operator) = converged();
        cluster.restart_api_server(seconds(down), seconds(starting));
        for _ in 0..12 {
            cluster.advance(seconds(4));
            operator.wake::<Site>((&*namespace(9), "web"));
            operator.wake::<Extension>((&*namespace(19), "bundle"));
        }
        assert_quiet_and_working(&cluster, &operator);
    }
}

#[test]
fn a_failure_that_lasts_shows() {
    for (fault, reason) in
        [(Fault::stall(seconds(60)), "Timeout"), (Fault::error(Reason::Internal), "Internal")]
    {
        let (cluster, operator) = converged();
        cluster.inject(Match::verb(Verb::List).within(&namespace(19)), fault);
        operator.restart();
        let ready = || cluster.ready::<Extension>((&*namespace(19), "bundle"));
        cluster.advance(seconds(50));
        assert_eq!(ready(), "True");
        cluster.advance(seconds(60));
        assert_eq!(ready().reason, reason);
    }
}

#[test]
fn an_id_that_a_step_stores_is_written_although_a_later_read_is_slow() {
    let cluster = Cluster::new();
    cluster.install::<App>();
    cluster.inject(Match::verb(Verb::List).of::<ConfigMap>(), Fault::stall(seconds(20)));
    let _operator = cluster.run(|| {
        let work = step("work", async |cx, app: &mut App| {
            app.status.get_or_insert_default().note.get_or_insert_with(|| "id-7".into());
            cx.track_and_get::<ConfigMap>("settings").await.map(drop)
        });
        Controller::new("app", work).conditions(|app| &mut app.status.get_or_insert_default().conditions)
    });
    cluster.create(&App::new("a", AppSpec::default()));
    cluster.advance(seconds(5));
    let status = cluster.get::<App>("a").unwrap().status.unwrap();
    assert_eq!((status.note.as_deref(), status.conditions.len()), (Some("id-7"), 0));
}

#[test]
fn after_a_restore_of_etcd_the_lost_spec_is_not_written_again_and_later_changes_are_seen() {
    let (cluster, operator) = converged();
    let backup = cluster.snapshot_etcd();
    for round in 0..5 {
        add(&cluster, tenant(0, [site("web", &format!("lost {round}"))]));
        cluster.delete::<Extension>((&*namespace(10 + round), "bundle"));
        cluster.settle();
    }
    operator.clear();
    cluster.restore_etcd(&backup);
    cluster.advance(seconds(30));
    assert_eq!(page(&cluster, &namespace(0)).unwrap(), "hello");
    assert_quiet_and_working(&cluster, &operator);

    add(&cluster, tenant(0, [site("web", "later")]));
    cluster.delete::<ConfigMap>((&*namespace(10), "map"));
    cluster.settle();
    assert_eq!(page(&cluster, &namespace(0)).unwrap(), "later");
    assert!(cluster.get::<ConfigMap>((&*namespace(10), "map")).is_some());
}

#[derive(Default)]
struct Unhealthy(AtomicBool);

impl Metrics for Unhealthy {
    fn observe(&self, measure: Measure<'_>) {
        if let Measure::Healthy(healthy) = measure {
            self.0.store(!healthy, Relaxed);
        }
    }
}

#[test]
fn an_operator_is_unhealthy_only_while_no_controller_may_watch_its_owners() {
    let (cluster, unhealthy) = (cluster_with([]), Arc::new(Unhealthy::default()));
    let _operator = cluster.launch(|| operator(Example::ALL)).metrics(unhealthy.clone()).run();
    for (calls, reason, is_unhealthy) in [
        (Match::any(), Reason::Unavailable, false),
        (Match::any().of::<Site>(), Reason::Forbidden, false),
        (Match::any(), Reason::Forbidden, true),
    ] {
        cluster.inject(calls, Fault::error(reason));
        cluster.advance(seconds(420));
        assert_eq!(unhealthy.0.load(Relaxed), is_unhealthy, "{reason:?}");
        cluster.clear_faults();
        cluster.advance(seconds(30));
        assert!(!unhealthy.0.load(Relaxed));
    }
}
