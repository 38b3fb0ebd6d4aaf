//! The real controller loop on a cluster in memory, with only the rights of its generated role.

use {{crate_name}}::{api, controller};
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use kelson_fake::{Cluster, Explorer, Launch};

#[test]
fn the_service_follows_the_servers_rollout() {
    let cluster = Cluster::new();
    cluster.install::<api::{{kind}}>();
    let operator = cluster.launch(controller).declared_rights().run();

    cluster.apply_yaml(include_str!("../sample.yaml"));
    cluster.settle();
    assert_eq!(cluster.ready::<api::{{kind}}>("web"), "False Waiting");
    assert!(cluster.get::<core::Service>("web-service").is_none());

    cluster.make_ready::<apps::Deployment>("web-server");
    cluster.settle();
    assert_eq!(cluster.ready::<api::{{kind}}>("web"), "True");
    assert!(cluster.get::<core::Service>("web-service").is_some());
    operator.assert_converged();
}

/// Plays histories of edits, deletions, tampering, crashes and failed calls, drawn from the CRD.
#[test]
fn the_explorer_finds_no_fault() {
    Explorer::new(controller)
        .launch(Launch::declared_rights)
        .run();
}
