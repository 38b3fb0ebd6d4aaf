//! Work follows the change.

use k8s_openapi::api::apps::v1::Deployment;
use kelson::port::Patch;
use kelson_examples::{extension, site::Site};
use kelson_fake::{Cluster, Match};
use kelson_tests::{
    bundles::{map, object, with},
    tenants::{self, namespace, site, tenant},
};
use serde_json::json;

use super::{
    sites::{operator, seconds},
    tenants::{add, cluster_with},
};

#[test]
fn a_change_to_a_listed_object_costs_a_pass_only_if_it_may_matter() {
    let mut labelled = map("m");
    labelled["metadata"]["labels"] = json!({"ours": "yes"});
    let cluster = cluster_with([tenants::with_extension(
        0,
        &[labelled, with(object("v1/Secret", "s"), "type", json!("Opaque"))],
    )]);
    let operator = cluster.run(extension::controller);
    cluster.settle();
    for (patch, passes, writes) in [
        (json!({"metadata": {"annotations": {"note": "a"}, "labels": {"theirs": "a"}}}), false, 0),
        (json!({"metadata": {"annotations": {"note": null}, "labels": {"theirs": "b"}}}), false, 0),
        (json!({"data": {"theirs": "a"}}), true, 0),
        (json!({"metadata": {"labels": {"ours": "no"}}}), true, 1),
        (json!({"metadata": {"labels": {"ours": null}}}), true, 1),
        (json!({"metadata": {"annotations": {"kelson.dev/digest": "other"}}}), true, 1),
        (json!({"data": {"colour": "blue"}}), true, 1),
    ] {
        operator.clear();
        cluster.objects("v1/ConfigMap").patch((&*namespace(0), "m"), Patch::Merge(patch.clone())).unwrap();
        cluster.settle();
        assert_eq!((!operator.passes().is_empty(), operator.writes().len()), (passes, writes), "{patch}");
    }
}

fn roll(cluster: &Cluster, updated: i32) {
    cluster.edit_status((&*namespace(0), "web"), |server: &mut Deployment| {
        let status = json!({"observedGeneration": server.metadata.generation, "replicas": 10,
            "updatedReplicas": updated, "readyReplicas": 10, "availableReplicas": 10});
        server.status = serde_json::from_value(status).unwrap();
    });
}

fn deploy(cluster: &Cluster, image: &str) {
    let mut site = site("web", "page");
    (site["spec"]["image"], site["spec"]["replicas"]) = (json!(image), json!(10));
    add(cluster, tenant(0, [site]));
    cluster.settle();
}

#[test]
fn a_rollout_of_ten_pods_takes_few_writes_of_status_and_events() {
    let cluster = cluster_with([]);
    let operator = cluster.launch(operator).store_events().run();
    deploy(&cluster, "nginx:1");
    roll(&cluster, 10);
    cluster.settle();
    operator.clear();

    deploy(&cluster, "nginx:2");
    for updated in 1..=10 {
        roll(&cluster, updated);
        cluster.advance(seconds(5));
    }
    assert_eq!(cluster.ready::<Site>((&*namespace(0), "web")), "True");
    let writes =
        |kind| operator.calls(Match::writes().when(move |call| call.kind().unwrap().name() == kind)).len();
    assert_eq!((writes("Site"), writes("Event")), (4, 3));
}

#[test]
fn the_latest_message_is_written_within_half_a_minute() {
    let cluster = cluster_with([]);
    let _operator = cluster.run(operator);
    deploy(&cluster, "nginx:1");
    let message = || cluster.ready::<Site>((&*namespace(0), "web")).message;
    for updated in 1..=7 {
        roll(&cluster, updated);
        cluster.advance(seconds(1));
    }
    assert!(message().contains("1 of 10"), "{}", message());
    cluster.advance(seconds(23));
    assert!(message().contains("7 of 10"), "{}", message());
}
