use std::time::Duration;

use kelson::{
    object::{Identity, Kind, Served},
    port::{Delete, Operation, Patch, Reason, Request},
};
use kelson_tests::live::ControlPlane;
use serde_json::{Value, json};

use super::{connect, core};

fn named(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

#[tokio::test]
async fn each_refusal_has_its_reason_and_the_servers_message() {
    let plane = ControlPlane::shared();
    let (namespace, api) = (plane.namespace("errors").await, connect(&plane.admin()).await);
    namespace.apply(named("ConfigMap", "a")).await;
    let on = |name, operation| Request::new(&core("ConfigMap"), (namespace.name(), name), operation);
    let create = |name| Operation::Create(named("ConfigMap", name));
    let merge = |patch| Operation::Patch(Patch::Merge(patch));
    let unserved = |version| Served::new(Kind::new(version, "Widget"), "widgets", true);

    for (request, reason, message) in [
        (on("b", Operation::Get), Reason::NotFound, "\"b\" not found"),
        (on("a b?c#d", Operation::Get), Reason::NotFound, "\"a b?c#d\" not found"),
        (
            Request::new(&core("ConfigMap"), ("absent", "a"), create("a")),
            Reason::NotFound,
            "\"absent\" not found",
        ),
        (Request::new(&unserved("v1"), ("n", "a"), Operation::Get), Reason::UnknownKind, "could not find"),
        (
            Request::new(&unserved("x.example/v1"), ("n", "a"), Operation::Get),
            Reason::UnknownKind,
            "could not find",
        ),
        (on("a", create("a")), Reason::AlreadyExists, "already exists"),
        (
            on("a", merge(json!({"metadata": {"resourceVersion": "1"}}))),
            Reason::Conflict,
            "has been modified",
        ),
        (on("a", Operation::Delete(Delete::default().if_uid("other"))), Reason::Conflict, "UID"),
        (on("B", create("B")), Reason::Invalid, "metadata.name"),
        (on("a", Operation::Update(named("ConfigMap", "b"))), Reason::BadRequest, "does not match"),
        (on("", Operation::Delete(Delete::default())), Reason::BadRequest, "not a valid name"),
        (on("..", Operation::Delete(Delete::default())), Reason::BadRequest, "not a valid name"),
        (Request::new(&core("ConfigMap"), "a", Operation::Get), Reason::BadRequest, "needs a namespace"),
    ] {
        let error = api.send(&request).await.unwrap_err();
        assert_eq!(error.reason(), reason, "{request:?}: {error}");
        assert!(error.message().contains(message), "{request:?}: {error}");
    }
    assert_eq!(api.send(&on("B", create("B"))).await.unwrap_err().causes()[0].field, "metadata.name");
    let stranger = connect(&plane.admin().with_token("wrong")).await;
    assert_eq!(stranger.send(&on("a", Operation::Get)).await.unwrap_err().reason(), Reason::Unauthorized);
}

#[tokio::test]
async fn a_delete_returns_the_object_only_if_it_lingers() {
    let plane = ControlPlane::shared();
    let (namespace, api) = (plane.namespace("deletes").await, connect(&plane.admin()).await);
    namespace.service_account("default").await;
    let pod = |name, node: Option<&str>| {
        let spec = json!({"nodeName": node, "containers": [{"name": "a", "image": "a"}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    };
    let mut held = named("ConfigMap", "held");
    held["metadata"]["finalizers"] = json!(["test.example/hold"]);

    for (object, lingers) in [
        (named("ConfigMap", "plain"), false),
        (named("ServiceAccount", "echoed"), false),
        (pod("unscheduled", None), false),
        (pod("scheduled", Some("node")), true),
        (held, true),
        (named("Namespace", namespace.name()), true),
    ] {
        namespace.apply(&object).await;
        let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        let request = |operation| Request::new(&core(kind), (namespace.name(), name), operation);
        let delete = request(Operation::Delete(Delete::default()));
        api.send(&delete.clone().dry_run()).await.unwrap();
        assert!(!api.send(&request(Operation::Get)).await.unwrap().unwrap().is_terminating());
        assert_eq!(api.send(&delete).await.unwrap().is_some(), lingers, "{name}");
        assert_eq!(api.send(&request(Operation::Get)).await.is_ok(), lingers, "{name}");
    }
}

#[tokio::test]
async fn an_apply_stores_any_text_as_it_is() {
    let plane = ControlPlane::shared();
    let (namespace, api) = (plane.namespace("text").await, connect(&plane.admin()).await);
    let mut object = named("ConfigMap", "a");
    object["data"] =
        json!({"text": "a/b \0\t\n\u{7f} \u{85} \u{9f}\u{a0} \u{2028} \u{feff}\u{ffff} é 🦀 # {x}: <y>"});
    let apply = Operation::Patch(Patch::Apply(object.clone()));
    let request = Request::new(&core("ConfigMap"), (namespace.name(), "a"), apply).manager("a&b=c");
    let stored: Value = api.send(&request).await.unwrap().unwrap().decode().unwrap();
    assert_eq!(stored["data"], object["data"]);
    assert_eq!(stored["metadata"]["managedFields"][0]["manager"], "a&b=c");
}

#[tokio::test]
async fn an_error_about_a_secret_quotes_none_of_its_values() {
    let plane = ControlPlane::shared();
    let (namespace, api) = (plane.namespace("secrets").await, connect(&plane.admin()).await);
    let with = |data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": data});
    namespace.apply(with(json!({"old": "aHVudGVy"}))).await;
    for data in [json!({"new": 31337}), json!({"new": "31337!"})] {
        let patches = [Patch::Merge(with(data.clone())), Patch::Apply(with(data.clone()))];
        for operation in patches.map(Operation::Patch).into_iter().chain([Operation::Update(with(data))]) {
            let request = Request::new(&core("Secret"), (namespace.name(), "a"), operation).manager("m");
            let error = format!("{:?}", api.send(&request).await.unwrap_err());
            assert!(!error.contains("31337") && !error.contains("aHVudGVy"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_subresource_answers_with_its_own_kind() {
    let plane = ControlPlane::shared();
    let (namespace, api) = (plane.namespace("tokens").await, connect(&plane.admin()).await);
    namespace.apply(named("ServiceAccount", "a")).await;
    let kind = Kind::new("authentication.k8s.io/v1", "TokenRequest");
    let create =
        Operation::Create(json!({"apiVersion": kind.api_version(), "kind": kind.name(), "spec": {}}));
    let request = Request::new(&core("ServiceAccount"), (namespace.name(), "a"), create).subresource("token");
    assert_eq!(api.send(&request).await.unwrap().unwrap().kind(), &kind);
}

#[tokio::test]
async fn a_silent_server_times_out_and_a_lost_one_is_named() {
    let plane = ControlPlane::shared();
    let proxy = plane.proxy().await;
    let kubeconfig = plane.admin().through(&proxy);
    let hasty = kubeconfig.runner().request_timeout(Duration::from_millis(200)).connector();
    let hasty = hasty.connect(&Identity::Operator).await.unwrap();

    proxy.black_hole();
    assert_eq!(hasty.versions("apps").await.unwrap_err().reason(), Reason::Timeout);
    proxy.restore();
    assert_eq!(connect(&kubeconfig).await.versions("apps").await.unwrap(), ["apps/v1"]);

    // Bound and not listening: connections are refused, and no one else can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (addr, mut config) = (closed.local_addr().unwrap(), kubeconfig.config());
    config.cluster_url = format!("https://{addr}").parse().unwrap();
    let lost = kelson_kube::Runner::new(config).connector().connect(&Identity::Operator).await.unwrap();
    let error = lost.versions("apps").await.unwrap_err();
    assert_eq!(error.reason(), Reason::Unavailable);
    assert!(
        error.message().starts_with(&format!("cannot reach the API server at {addr}: Connection refused")),
        "{error}"
    );
}
