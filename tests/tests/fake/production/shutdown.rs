use std::time::Duration;

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Event},
};
use kelson::prelude::*;
use kelson_examples::site::Site;
use kelson_fake::{Cluster, Running};

use super::sites::{cluster, elected, seconds, site};

/// A leader that is one second into a pass of this length, after which it makes a ConfigMap.
fn busy_leader(cluster: &Cluster, pass: Duration, grace: Duration) -> Running {
    async fn linger(pass: &Duration, _: &Context, _: &mut Site) -> Result {
        tokio::time::sleep(*pass).await;
        Ok(())
    }
    cluster.apply_json(site("default", "one"));
    let operator = move || {
        let result = Child::new("result", |_, _: &Site| Ok(ConfigMap::default()));
        let tree = sequence![stateful("slow", pass, linger), result];
        elected(Controller::new("site", tree)).concurrency(1).shutdown_grace(grace)
    };
    let leader = cluster.launch(operator).store_events().run();
    cluster.advance(seconds(1));
    leader
}

fn time_to_stop(cluster: &Cluster, operator: &Running) -> u64 {
    let start = cluster.elapsed();
    operator.stop();
    (cluster.elapsed() - start).as_secs_f64().round() as u64
}

fn is_held(cluster: &Cluster) -> bool {
    let lease = serde_json::json!(cluster.get::<Lease>("sites").unwrap());
    lease["spec"]["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty())
}

fn results(cluster: &Cluster) -> usize {
    cluster
        .list::<ConfigMap>()
        .iter()
        .filter(|map| map.metadata.name.as_deref() == Some("web-result"))
        .count()
}

#[test]
fn a_running_pass_finishes_under_the_lease_and_no_other_starts() {
    let cluster = cluster();
    let leader = busy_leader(&cluster, seconds(20), seconds(25));
    cluster.create_namespace("queued");
    cluster.apply_json(site("queued", "one"));

    assert_eq!(time_to_stop(&cluster, &leader), 19);
    assert_eq!((results(&cluster), leader.passes().len()), (1, 1));
    assert!(cluster.list::<Event>().iter().any(|event| event.reason.as_deref() == Some("Created")));
    assert!(!is_held(&cluster));
}

#[test]
fn a_pass_is_stopped_at_the_deadline_and_the_lease_is_left_to_run_out() {
    let cluster = cluster();
    let leader = busy_leader(&cluster, seconds(60), seconds(5));

    assert_eq!(time_to_stop(&cluster, &leader), 5);
    cluster.advance(seconds(120));
    assert_eq!(results(&cluster), 0);
    assert!(is_held(&cluster));
}

#[test]
fn a_standby_stops_at_once_and_leaves_the_lease_alone() {
    let cluster = cluster();
    let leader = busy_leader(&cluster, seconds(60), seconds(25));
    let standby = busy_leader(&cluster, seconds(60), seconds(25));

    assert_eq!(time_to_stop(&cluster, &standby), 0);
    assert!(is_held(&cluster) && leader.is_leading());
}

#[test]
fn a_leader_that_is_cut_off_still_stops() {
    let cluster = cluster();
    let leader = busy_leader(&cluster, seconds(2), seconds(25));
    leader.cut_off();
    assert!(time_to_stop(&cluster, &leader) <= 10);
}
