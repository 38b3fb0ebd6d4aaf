//! A cluster that many tenants share.

use std::time::Duration;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kelson_examples::site::Site;
use kelson_tests::{
    bundles::{map, within},
    live::{
        loads::{Shared, metric, until_idle},
        wait,
    },
    tenants::{self, neighbour, site},
};
use kube::Api;
use serde_json::json;

/// With three watches each, more than fit one connection.
const TENANTS: usize = 40;

#[tokio::test]
async fn many_accounts_take_few_sockets_and_survive_restarts_and_a_failover_without_a_write() {
    let (shared, flags) = (Shared::start().await, ["--leader-elect", "--no-events"]);
    let audit = shared.plane.audit();
    let leader = shared.run(&shared.account, &flags).await;
    leader.wait_for_log(": leading").await;
    let at_start = leader.descriptors();
    shared.add_extensions(0..TENANTS).await;
    assert!(leader.descriptors() <= at_start + 3, "{} after {at_start}", leader.descriptors());

    until_idle(&leader, 0.0).await;
    let writes = shared.restart_api_server(&leader, audit.open_watches().len()).await;
    assert!(writes.is_empty(), "{writes:#?}");

    let (mut successor, lists) = shared.fail_over(leader, TENANTS).await;
    assert!(lists.is_empty(), "{lists:#?}");

    successor.terminate().await;
    let writes = shared.start_with_slow_lists(Duration::from_secs(4), TENANTS).await;
    assert!(writes.is_empty(), "{writes:#?}");
}

#[tokio::test]
async fn tracked_objects_share_a_few_watches_and_their_neighbours_are_not_cached() {
    let (shared, last) = (Shared::start().await, tenants::namespace(TENANTS - 1));
    let audit = shared.plane.audit();
    let operator = shared.run(&shared.account, &[]).await;
    shared.add_sites(TENANTS).await;
    assert!(audit.open_watches().len() <= 20, "{:#?}", audit.open_watches());

    let cached = metric(&operator, "kelson_cached_bytes").await;
    for namespace in [&tenants::namespace(0), &last] {
        shared.plane.apply(within(namespace, neighbour(0, 900_000))).await;
    }
    let mut settings = within(&last, map("settings"));
    settings["data"]["colour"] = json!("blue");
    shared.plane.apply(settings).await;
    let servers = Api::<Deployment>::namespaced(shared.plane.client(), &last);
    wait::object(&servers, "web", |server| json!(server.spec).to_string().contains("blue")).await;
    assert!(metric(&operator, "kelson_cached_bytes").await < cached + 10_000.0);

    // A name that no object can have is simply missing.
    for (index, name) in ["a/b", "..", "a,b=c", "%", ""].into_iter().enumerate() {
        let mut odd = within(&last, site(&format!("odd-{index}"), "page"));
        odd["spec"]["settingsFrom"] = json!(name);
        shared.plane.apply(odd).await;
        let sites = Api::<Site>::namespaced(shared.plane.client(), &last);
        let status = json!(wait::condition(&sites, &format!("odd-{index}"), "Ready", "False").await.status);
        assert!(status.to_string().contains("does not exist"), "{name:?}: {status}");
    }
}

#[tokio::test]
async fn a_tenant_behind_a_hanging_webhook_leaves_workers_for_the_others() {
    let shared = Shared::start().await;
    let operator = shared.run(&shared.account, &[]).await;
    let (_, hanging) = shared.edit_beside_a_hanging_tenant(&operator, 100).await;
    assert!(hanging <= 12.0 && metric(&operator, "workqueue_depth").await > 0.0);
}

#[tokio::test]
async fn a_rollout_takes_few_writes_of_status_and_events() {
    let shared = Shared::start().await;
    let operator = shared.run(&shared.account, &[]).await;
    let [status, events] = shared.roll_out(&operator).await;
    assert!(status <= 4 && events <= 3, "{status} writes of the status and {events} of events");
}

#[tokio::test]
async fn after_a_restore_of_etcd_later_changes_are_seen_and_the_lost_spec_is_not_written_again() {
    let shared = Shared::start().await;
    let _operator = shared.run(&shared.account, &[]).await;
    shared.publish(0, "kept").await;
    shared.plane.back_up_etcd().await;
    // Far enough ahead that the restored cluster does not catch up by itself.
    shared.plane.apply_groups((0..300).map(|number| vec![within("default", neighbour(number, 1))])).await;
    shared.publish(0, "lost").await;

    shared.plane.restore_etcd().await;
    let maps = Api::<ConfigMap>::namespaced(shared.plane.client(), &tenants::namespace(0));
    let restored = maps.get("web").await.unwrap();
    shared.publish(1, "later").await;
    assert_eq!(json!(restored.data)["index.html"], "kept");
    assert_eq!(maps.get("web").await.unwrap(), restored);
    shared.publish(0, "later").await;
}
