use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Event},
};
use kelson::{port::Reason, prelude::*};
use kelson_examples::site::Site;
use kelson_fake::{Call, Cluster, Fault, Match, Running, Verb};

use super::sites::{cluster, elected, operator, page, seconds, site};

fn replicas(cluster: &Cluster) -> [Running; 2] {
    ["a", "b"].map(|name| {
        let replica = cluster.launch(|| elected(operator())).named(name).store_events().run();
        cluster.advance(Duration::from_millis(1300));
        replica
    })
}

/// Changes the Site four times a second, and checks each time that there are not two leaders.
fn churn(cluster: &Cluster, replicas: [&Running; 2], duration: Duration) {
    let end = cluster.elapsed() + duration;
    while cluster.elapsed() < end {
        cluster.apply_json(site("default", &format!("{:?}", cluster.elapsed())));
        cluster.advance(Duration::from_millis(250));
        assert!(!replicas.iter().all(|replica| replica.is_leading()));
    }
}

fn accepted(replica: &Running, writes: Match) -> Vec<Duration> {
    replica.calls(writes.when(|call| call.error().is_none())).iter().map(Call::time).collect()
}

fn last_renewal(replica: &Running) -> Duration {
    accepted(replica, Match::writes().of::<Lease>()).pop().unwrap()
}

#[test]
fn a_leader_whose_renewals_are_blocked_stops_writing_before_another_starts() {
    for fault in [Fault::error(Reason::Internal), Fault::stall(seconds(3600))] {
        let cluster = cluster();
        let [a, b] = replicas(&cluster);
        churn(&cluster, [&a, &b], seconds(3));
        let block = cluster.inject(Match::any().of::<Lease>().process("a"), fault);
        let renewed = last_renewal(&a);
        churn(&cluster, [&a, &b], seconds(20));
        block.remove();
        churn(&cluster, [&a, &b], seconds(6));

        assert_eq!((a.is_leading(), b.is_leading()), (false, true));
        let work = accepted(&a, Match::writes().when(|call| call.kind().unwrap().name() != "Lease"));
        let stopped = *work.last().unwrap() - renewed;
        assert!(seconds(9) < stopped && stopped <= seconds(10), "{stopped:?}");
        let started = accepted(&b, Match::writes())[0] - renewed;
        assert!(seconds(15) <= started && started <= Duration::from_millis(15_500), "{started:?}");
        cluster.apply_json(site("default", "last"));
        cluster.settle();
        assert_eq!(page(&cluster, "default").unwrap(), "last");
    }
}

#[test]
fn a_standby_takes_over_with_a_warm_cache_and_does_what_was_missed() {
    let cluster = cluster();
    cluster.apply_json(site("default", "one"));
    let [a, b] = replicas(&cluster);
    assert!(b.calls(Match::writes()).is_empty() && b.passes().is_empty());

    a.crash();
    b.clear();
    cluster.apply_json(site("default", "two"));
    cluster.advance(seconds(16));
    assert_eq!(page(&cluster, "default").unwrap(), "two");
    assert!(b.calls(Match::verb(Verb::List)).is_empty());
}

#[test]
fn a_lone_replica_that_lost_the_lease_resumes_when_it_has_it_again() {
    let cluster = cluster();
    let only = cluster.run(|| elected(operator()));
    cluster.settle();
    let block = cluster.inject(Match::any().of::<Lease>(), Fault::error(Reason::Internal));
    cluster.advance(seconds(11));
    cluster.apply_json(site("default", "late"));
    cluster.advance(seconds(30));
    assert_eq!((only.is_leading(), page(&cluster, "default")), (false, None));

    block.remove();
    cluster.advance(seconds(3));
    assert_eq!(page(&cluster, "default").unwrap(), "late");
}

#[test]
fn losing_the_lease_stops_a_pass_that_works_outside_the_cluster() {
    async fn call_out(calls: &Arc<AtomicUsize>, _: &Context, _: &mut Site) -> Result {
        loop {
            calls.fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(seconds(1)).await;
        }
    }
    let (cluster, calls) = (cluster(), Arc::new(AtomicUsize::new(0)));
    cluster.apply_json(site("default", "one"));
    let counter = calls.clone();
    let leader =
        cluster.run(move || elected(Controller::new("site", stateful("dns", counter.clone(), call_out))));
    cluster.advance(seconds(1));
    leader.cut_off();
    cluster.advance(seconds(10));
    let before = calls.load(Ordering::Relaxed);
    cluster.advance(seconds(60));
    assert!(before > 5);
    assert_eq!(calls.load(Ordering::Relaxed), before);
}

#[test]
fn events_that_wait_when_the_lease_is_lost_are_not_written() {
    let cluster = cluster();
    let [a, _b] = replicas(&cluster);
    cluster.inject(Match::writes().of::<Event>().process("a"), Fault::delayed_reply(seconds(9)));
    cluster.inject(Match::any().of::<Lease>().process("a"), Fault::error(Reason::Internal));
    cluster.apply_json(site("default", "one"));
    cluster.advance(seconds(60));

    assert_eq!(a.calls(Match::writes().of::<ConfigMap>()).len(), 1);
    let last_event = accepted(&a, Match::writes().of::<Event>()).pop().unwrap();
    assert!(last_event < last_renewal(&a) + seconds(10));
    assert!(a.measured("EventDropped") > 0);
}
