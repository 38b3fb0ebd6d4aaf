use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kelson::{
    object::{Identity, Kind, Served},
    port::{Connection, Operation, Patch, Propagation, Query, Reason, Request, WatchEvent, WatchStream},
};
use parking_lot::Mutex;
use serde_json::json;

use crate::{Cluster, Effect, Fault, Match, Process, Verb};

const SECOND: Duration = Duration::from_secs(1);

fn maps() -> Served {
    Served::new(Kind::of::<ConfigMap>(), "configmaps", true)
}

fn write(name: &str, value: usize) -> Request {
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"n": value.to_string()}});
    Request::new(&maps(), ("default", name), Operation::Patch(Patch::Apply(body))).manager("writer")
}

fn connect(process: &Process, identity: &Identity) -> Arc<dyn Connection> {
    process.connector().connect(identity).now_or_never().unwrap().unwrap()
}

fn start() -> (Cluster, Process, Arc<dyn Connection>) {
    let cluster = Cluster::new();
    let process = cluster.process("a");
    let connection = connect(&process, &Identity::Operator);
    (cluster, process, connection)
}

fn watch(cluster: &Cluster, connection: &Arc<dyn Connection>) -> WatchStream {
    cluster.block_on(async {
        let query = Query::new(&maps());
        let version = connection.list(&query, 0, None).await.unwrap().version;
        connection.watch(&query, &version, 90 * SECOND).await.unwrap()
    })
}

#[test]
fn a_deployment_from_yaml_gets_defaults_and_can_be_edited() {
    let cluster = Cluster::new();
    cluster.apply_yaml(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
          template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web}]}}}}",
    );
    assert_eq!(cluster.list::<Deployment>()[0].spec.replicas, Some(1));
    cluster.edit("web", |web: &mut Deployment| web.spec.replicas = Some(3));
    let web =
        cluster.edit_status("web", |web: &mut Deployment| web.status.as_mut().unwrap().replicas = Some(2));
    assert_eq!((web.metadata.generation, web.status.unwrap().replicas), (Some(2), Some(2)));
}

#[test]
fn the_same_seed_gives_the_same_cluster() {
    let made =
        |seed| Cluster::seeded(seed).objects("v1/Secret").create(json!({"metadata": {"generateName": "s-"}}));
    assert_eq!(made(1).unwrap(), made(1).unwrap());
    assert_ne!(made(1).unwrap()["metadata"]["name"], made(2).unwrap()["metadata"]["name"]);
}

#[test]
fn an_error_strikes_only_the_calls_that_it_is_aimed_at() {
    let (cluster, _, connection) = start();
    cluster.inject(Match::writes().named("b").nth(2), Fault::error(Reason::Internal));
    let failed =
        ["a", "b", "a", "b", "b"].map(|name| cluster.block_on(connection.send(&write(name, 0))).is_err());
    assert_eq!(failed, [false, false, false, true, false]);
    assert_eq!(cluster.calls(Match::any().nth(4))[0].to_string(), "patch ConfigMap default/b: Internal");
}

#[test]
fn a_write_whose_reply_is_lost_takes_effect() {
    let (cluster, _, connection) = start();
    cluster.inject(Match::writes(), Fault::lost_reply());
    assert_eq!(cluster.block_on(connection.send(&write("a", 0))).unwrap_err().reason(), Reason::Unavailable);
    assert_eq!(cluster.take_calls()[0].effect(), Effect::Created);
}

#[test]
fn hooks_change_the_cluster_and_the_object() {
    let (cluster, _, connection) = start();
    cluster
        .inject(Match::writes().once(), Fault::before(|cluster, _| drop(cluster.send(&write("first", 0)))));
    cluster.inject(Match::writes(), Fault::mutate(|object| object["data"]["added"] = json!("yes")));
    let reply = cluster.block_on(connection.send(&write("a", 0))).unwrap().unwrap();
    assert_eq!(reply.decode::<ConfigMap>().unwrap().data.unwrap()["added"], "yes");
    assert!(cluster.get::<ConfigMap>("first").is_some());
}

#[test]
fn an_event_overtakes_a_delayed_reply_and_a_late_one_waits() {
    let (cluster, process, connection) = start();
    let mut events = watch(&cluster, &connection);
    cluster.inject(Match::writes(), Fault::delayed_reply(5 * SECOND));
    cluster.inject(Match::any(), Fault::late_events(2 * SECOND));
    process.spawn(async move { drop(connection.send(&write("a", 0)).await) });
    assert!(matches!(cluster.block_on(events.next()), Some(Ok(WatchEvent::Added(_)))));
    assert_eq!(cluster.elapsed(), 2 * SECOND);
    cluster.settle();
    assert_eq!(cluster.elapsed(), 6 * SECOND);
}

#[test]
fn a_watch_gets_bookmarks_and_ends_on_time_unless_it_is_black_holed() {
    let (cluster, _, connection) = start();
    let events: Vec<_> = cluster.block_on(watch(&cluster, &connection).collect());
    assert!(matches!(events[..], [Ok(WatchEvent::Bookmark(_)), Ok(WatchEvent::Bookmark(_))]));
    assert_eq!(cluster.elapsed(), 90 * SECOND);

    let mut events = watch(&cluster, &connection);
    assert_eq!(cluster.black_hole_watches(Match::any()), 1);
    cluster.send(&write("a", 0)).unwrap();
    assert!(cluster.block_on(cluster.runtime().timeout(1000 * SECOND, events.next())).is_none());
    drop(events);
    assert!(cluster.open_watches().is_empty());
}

#[test]
fn compaction_expires_versions_and_continue_tokens() {
    let (cluster, _, connection) = start();
    ["a", "b"].iter().for_each(|name| drop(cluster.send(&write(name, 0))));
    let query = Query::new(&maps());
    let page = cluster.block_on(connection.list(&query, 1, None)).unwrap();
    cluster.compact();
    let next = cluster.block_on(connection.list(&query, 1, page.next.as_deref()));
    assert_eq!(next.unwrap_err().reason(), Reason::Expired);
    let events = cluster.block_on(connection.watch(&query, &page.version, SECOND)).unwrap();
    let events: Vec<_> = cluster.block_on(events.map(|event| event.unwrap_err().reason()).collect());
    assert_eq!(events, [Reason::Expired]);
}

#[test]
fn a_crash_stops_a_process_right_after_a_write() {
    let (cluster, process, connection) = start();
    cluster.inject(Match::writes().nth(2), Fault::crash());
    process.spawn(async move {
        for name in ["a", "b", "c"] {
            connection.send(&write(name, 0)).await.unwrap();
        }
    });
    cluster.settle();
    assert_eq!((cluster.list::<ConfigMap>().len(), process.is_crashed()), (2, true));
}

#[test]
fn a_process_that_is_cut_off_times_out_until_it_is_reconnected() {
    let (cluster, process, connection) = start();
    process.cut_off();
    assert_eq!(cluster.block_on(connection.send(&write("a", 0))).unwrap_err().reason(), Reason::Timeout);
    assert!(cluster.calls(Match::verb(Verb::Patch)).is_empty());
    process.reconnect();
    cluster.block_on(connection.send(&write("a", 0))).unwrap();
}

#[test]
fn advancing_runs_all_that_falls_due_at_the_last_instant() {
    let (cluster, process, connection) = start();
    let (runtime, done) = (process.runtime(), Arc::new(Mutex::new(0)));
    let count = done.clone();
    process.spawn(async move {
        runtime.sleep(10 * SECOND).await;
        for value in 0..20 {
            connection.send(&write("a", value)).await.unwrap();
            *count.lock() += 1;
        }
    });
    cluster.advance(10 * SECOND);
    assert_eq!((*done.lock(), cluster.now().to_string()), (20, "2030-01-01T00:00:10Z".into()));
}

#[test]
fn a_loop_of_writes_is_reported() {
    let (cluster, process, connection) = start();
    process.spawn(async move {
        for value in 0.. {
            connection.send(&write("a", value)).await.unwrap();
        }
    });
    let message = cluster.try_settle().unwrap_err().to_string();
    assert!(message.contains("its last calls were:\n  0ns a: patch ConfigMap default/a\n"), "{message}");
}

#[test]
#[should_panic = "in a task"]
fn a_panic_in_a_task_fails_the_test() {
    let (cluster, process, _) = start();
    process.spawn(async { panic!("in a task") });
    cluster.settle();
}

#[test]
fn other_clusters_are_reached_by_name_and_by_kubeconfig() {
    let (cluster, process, _) = start();
    let edge = cluster.remote("edge");
    let by_text = |text: String| Identity::kubeconfig(("default", "edge"), text);
    let send = |identity, name| cluster.block_on(connect(&process, &identity).send(&write(name, 0)));
    send(Identity::Cluster("edge".into()), "a").unwrap();
    send(by_text(edge.kubeconfig()), "b").unwrap();
    assert_eq!(send(by_text(edge.kubeconfig_as("nobody")), "c").unwrap_err().reason(), Reason::Forbidden);
    assert_eq!((cluster.list::<ConfigMap>().len(), edge.list::<ConfigMap>().len()), (0, 2));

    let with_exec = by_text(edge.kubeconfig().replace("token", "exec"));
    let refusal = cluster.block_on(process.connector().connect(&with_exec)).err().unwrap();
    assert_eq!(refusal.message(), "the kubeconfig may not use exec");
}

#[test]
fn a_paused_collector_catches_up() {
    let cluster = Cluster::new();
    let maps = cluster.objects("v1/ConfigMap");
    let uid = &maps.create(json!({"metadata": {"name": "owner"}})).unwrap()["metadata"]["uid"];
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid});
    maps.create(json!({"metadata": {"name": "child", "ownerReferences": [reference]}})).unwrap();
    cluster.pause_garbage_collector();
    maps.delete("owner", Propagation::Background).unwrap();
    assert_eq!(maps.list().unwrap().len(), 1);
    cluster.resume_garbage_collector();
    assert_eq!(maps.list().unwrap().len(), 0);
}

#[test]
fn an_aggregated_role_comes_back_if_it_is_deleted_just_after_one_of_its_parts() {
    for (order, survives) in [(["a", "sum", "b"], true), (["sum", "a", "b"], false)] {
        let cluster = Cluster::new();
        let roles = cluster.objects("rbac.authorization.k8s.io/v1/ClusterRole");
        let aggregation = json!({"clusterRoleSelectors": [{"matchLabels": {"into": "sum"}}]});
        roles.apply(json!({"metadata": {"name": "sum"}, "aggregationRule": aggregation})).unwrap();
        for name in ["a", "b"] {
            let rules = json!([{"apiGroups": [name], "resources": ["*"], "verbs": ["get"]}]);
            roles
                .apply(json!({"metadata": {"name": name, "labels": {"into": "sum"}}, "rules": rules}))
                .unwrap();
        }
        cluster.settle();
        order.iter().for_each(|name| roles.delete(*name, Default::default()).unwrap());
        cluster.settle();
        let left = roles.get("sum").ok().map(|role| role["aggregationRule"].clone());
        assert_eq!(left, survives.then_some(serde_json::Value::Null));
    }
}

#[cfg(feature = "cel")]
#[test]
fn a_rule_that_cannot_be_evaluated_is_reported_and_nothing_is_stored() {
    for rule in ["self.nonsense() == 1", "self =="] {
        let cluster = Cluster::new();
        let size = json!({"type": "integer", "x-kubernetes-validations": [{"rule": rule}]});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"size": size}}});
        let spec = json!({"group": "a.test", "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
        let definitions = cluster.objects("apiextensions.k8s.io/v1/CustomResourceDefinition");
        definitions.create(json!({"metadata": {"name": "things.a.test"}, "spec": spec})).unwrap();
        let things = cluster.objects("a.test/v1/Thing");
        let error = things.create(json!({"metadata": {"name": "a"}, "size": 1})).unwrap_err();
        assert_eq!(error.reason(), kelson::port::Reason::Unsupported);
        assert!(error.message().contains(&format!("cannot evaluate the rule `{rule}` of .size")), "{error}");
        assert!(things.list().unwrap().is_empty());
    }
}
