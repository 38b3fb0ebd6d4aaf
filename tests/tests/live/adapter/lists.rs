use std::time::Duration;

use futures::StreamExt;
use kelson::{
    object::{Kind, Served},
    port::{Operation, Query, Reason, Request, WatchEvent},
};
use kelson_tests::live::{ControlPlane, wait::DEADLINE};
use serde_json::{Value, json};

use super::{connect, core};

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[tokio::test]
async fn the_pages_of_a_list_are_one_snapshot_and_a_watch_goes_on_from_it() {
    let plane = ControlPlane::shared();
    let (namespace, api) = (plane.namespace("pages").await, connect(&plane.admin()).await);
    for name in ["a", "b", "c"] {
        namespace.apply(config_map(name)).await;
    }
    let query = Query::new(&core("ConfigMap")).within(Some(namespace.name()));

    let first = api.list(&query, 2, None).await.unwrap();
    namespace.apply(config_map("d")).await;
    let second = api.list(&query, 2, first.next.as_deref()).await.unwrap();
    let items = [first.items, second.items].concat();
    assert_eq!(items.iter().map(|item| item.name()).collect::<Vec<_>>(), ["a", "b", "c"]);
    assert_eq!((&second.version, second.next), (&first.version, None));
    let item: Value = items[0].decode().unwrap();
    assert_eq!((&item["kind"], &item["metadata"]["managedFields"]), (&json!("ConfigMap"), &Value::Null));

    let events = api.watch(&query, &first.version, Duration::from_secs(3)).await.unwrap();
    let events =
        tokio::time::timeout(DEADLINE, events.collect::<Vec<_>>()).await.expect("the server ends it");
    let changes: Vec<_> =
        events.iter().filter(|event| !matches!(event, Ok(WatchEvent::Bookmark(_)))).collect();
    assert!(matches!(&changes[..], [Ok(WatchEvent::Added(object))] if object.name() == "d"), "{changes:?}");
}

#[tokio::test]
async fn a_watch_from_too_long_ago_ends_as_expired() {
    let api = connect(&ControlPlane::shared().admin()).await;
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "relics.adapter.example"},
        "spec": {"group": "adapter.example", "scope": "Cluster", "names": {"kind": "Relic", "plural": "relics"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]},
    });
    // The server's history of a kind starts when the kind does.
    ControlPlane::shared().apply(crd).await;
    let query = Query::new(&api.kinds("adapter.example/v1").await.unwrap()[0]);
    let events: Vec<_> = api.watch(&query, "1", DEADLINE).await.unwrap().collect().await;
    assert!(matches!(&events[..], [Err(error)] if error.reason() == Reason::Expired), "{events:?}");
}

#[tokio::test]
async fn a_field_value_is_matched_as_text() {
    let plane = ControlPlane::shared();
    let (namespace, api) = (plane.namespace("fields").await, connect(&plane.admin()).await);
    let roles = Served::new(Kind::new("rbac.authorization.k8s.io/v1", "Role"), "roles", true);
    let odd = r"a,b=c\d&e!=f";
    for name in ["a", odd] {
        let role = Operation::Create(json!({"metadata": {"name": name}}));
        api.send(&Request::new(&roles, (namespace.name(), name), role)).await.unwrap();
    }
    let query = Query::new(&roles).within(Some(namespace.name())).field("metadata.name", odd);
    let page = api.list(&query, 10, None).await.unwrap();
    assert_eq!(page.items.iter().map(|item| item.name()).collect::<Vec<_>>(), [odd]);
}

#[tokio::test]
async fn discovery_gives_resource_scope_and_status() {
    let api = connect(&ControlPlane::shared().admin()).await;
    let kinds = api.kinds("v1").await.unwrap();
    for served in [core("ConfigMap"), core("Pod").with_status(true), core("Namespace").with_status(true)] {
        assert_eq!(kinds.iter().filter(|found| found.kind() == served.kind()).collect::<Vec<_>>(), [&served]);
    }
    assert_eq!(api.versions("").await.unwrap(), ["v1"]);
    assert_eq!(api.versions("autoscaling").await.unwrap(), ["autoscaling/v2", "autoscaling/v1"]);
    assert_eq!(api.versions("absent.example").await.unwrap(), [""; 0]);
    assert_eq!(api.kinds("apps/v9").await.unwrap(), []);
}
