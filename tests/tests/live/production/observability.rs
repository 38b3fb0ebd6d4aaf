use std::net::SocketAddr;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Event};
use kelson_examples::site::Site;
use kelson_tests::live::{ControlPlane, Namespace, Process, http_get, wait};
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::sites::publish;

async fn start(prefix: &str) -> (Namespace, Process, SocketAddr) {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace(prefix).await;
    let flags =
        ["--only=site", "--leader-elect", "--metrics-addr=127.0.0.1:0", "--namespace", namespace.name()];
    let operator = plane.run_examples(&namespace, &flags).await;
    let addr = operator.metrics_addr().await;
    (namespace, operator, addr)
}

/// The value of the first series that starts with `series`.
fn sample(metrics: &str, series: &str) -> f64 {
    let line = metrics.lines().find(|line| line.starts_with(series));
    line.unwrap_or_else(|| panic!("no {series} in\n{metrics}")).rsplit(' ').next().unwrap().parse().unwrap()
}

async fn event(namespace: &Namespace, reason: &str) -> Event {
    let is_it = |event: &Event| event.reason.as_deref() == Some(reason);
    let events = wait::all(&namespace.api(), |events| events.iter().any(|event| is_it(event))).await;
    events.into_iter().find(is_it).unwrap()
}

#[tokio::test]
async fn passes_show_in_events_and_in_metrics_with_the_names_of_controller_runtime() {
    let audit = ControlPlane::shared().audit();
    let (namespace, _operator, addr) = start("metrics").await;
    let _ready = namespace.keep_workloads_ready();
    publish(&namespace, "hello").await;
    let site = wait::condition::<Site>(&namespace.api(), "web", "Ready", "True").await;
    assert_eq!(event(&namespace, "Created").await.involved_object.uid, site.metadata.uid);

    let idle = r#"controller_runtime_active_workers{controller="site"}"#;
    let scrape = || async { http_get(addr, "/metrics").await.filter(|(_, text)| sample(text, idle) == 0.0) };
    let (_, metrics) = wait::polling("the last pass to be counted", scrape).await;
    for series in [
        r#"controller_runtime_reconcile_total{controller="site",result="success"}"#,
        r#"controller_runtime_reconcile_time_seconds_count{controller="site"}"#,
        r#"controller_runtime_max_concurrent_reconciles{controller="site"}"#,
        r#"workqueue_adds_total{controller="site",name="site"}"#,
        r#"workqueue_queue_duration_seconds_count{controller="site",name="site"}"#,
        r#"workqueue_work_duration_seconds_count{controller="site",name="site"}"#,
        r#"rest_client_requests_total{code="200",host="127.0.0.1:"#,
        r#"leader_election_master_status{name="kelson-examples"}"#,
        r#"kelson_step_time_seconds_count{controller="site",step="server"}"#,
        r#"kelson_writes_skipped_total{controller="site"}"#,
        "kelson_informers",
        "kelson_cached_bytes",
    ] {
        assert!(sample(&metrics, series) > 0.0, "{series}");
    }
    assert_eq!(sample(&metrics, r#"controller_runtime_reconcile_panics_total{controller="site"}"#), 0.0);
    assert!(!metrics.contains("web") && !metrics.contains(namespace.name()), "a label names an owner");
    let user = namespace.user_name("operator");
    let refused = audit.matching(|entry| entry.user == user && entry.code == 403);
    assert!(refused.is_empty(), "{refused:#?}");
}

#[tokio::test]
async fn a_fight_is_throttled_and_reported_and_won_once_the_rival_stops() {
    let (namespace, _operator, addr) = start("fight").await;
    publish(&namespace, "hello").await;
    let servers = namespace.api::<Deployment>();
    let is_ours = |server: &Deployment| {
        json!(server)["spec"]["template"]["spec"]["containers"][0]["image"] == "nginx:1"
    };
    let revert = async || {
        wait::object(&servers, "web", is_ours).await;
        let patch =
            json!({"spec": {"template": {"spec": {"containers": [{"name": "server", "image": "rival:1"}]}}}});
        let options = PatchParams { field_manager: Some("rival".into()), ..PatchParams::default() };
        servers.patch("web", &options, &Patch::Strategic(patch)).await.unwrap();
    };
    let fight = async {
        loop {
            revert().await;
        }
    };
    let warning = tokio::select! {
        warning = event(&namespace, "WriteThrottled") => warning,
        () = fight => unreachable!(),
    };
    assert!(warning.message.unwrap().starts_with(r#"field manager "rival" keeps reverting Deployment"#));

    // The last revert comes during a pause, and nothing follows it that could wake the owner.
    revert().await;
    wait::object(&servers, "web", is_ours).await;
    let (_, metrics) = http_get(addr, "/metrics").await.unwrap();
    assert!(sample(&metrics, r#"kelson_writes_throttled_total{controller="site"}"#) > 0.0);
}
