//! The adapter as a running program shows it: probes, signals, and failures at start-up.

use std::fs;

use kelson_tests::live::{ControlPlane, Process, examples_binary, http_get, wait};
use serde_json::json;
use tokio::{net::TcpListener, process::Command};

const RUN: [&str; 3] = ["run", "--only", "site"];

#[tokio::test]
async fn probes_follow_the_operator_and_a_signal_stops_it_cleanly() {
    // On the shared control plane, an operator of all namespaces would act on other tests' Sites.
    let plane = ControlPlane::with_controllers("none");
    plane.install_example_crds().await;
    let serving = [&RUN[..], &["--metrics-addr", "127.0.0.1:0"]].concat();

    let proxy = plane.proxy().await;
    proxy.black_hole();
    let cut_off = Process::examples(&plane.operator().through(&proxy), &serving);
    let addr = cut_off.metrics_addr().await;
    assert_eq!(http_get(addr, "/healthz").await, Some((200, "ok\n".into())));
    assert_eq!(http_get(addr, "/readyz").await, Some((503, "not ready\n".into())));

    for signal in ["TERM", "INT"] {
        let mut operator = Process::examples(&plane.operator(), &serving);
        let addr = operator.metrics_addr().await;
        wait::polling("readiness", || async {
            http_get(addr, "/readyz").await.filter(|(code, _)| *code == 200)
        })
        .await;
        let (_, metrics) = http_get(addr, "/metrics").await.unwrap();
        for series in [
            r#"controller_runtime_max_concurrent_reconciles{controller="site"}"#,
            r#"rest_client_requests_total{code="200""#,
        ] {
            assert!(metrics.contains(series), "no {series} in\n{metrics}");
        }
        assert_eq!(http_get(addr, "/other").await.unwrap().0, 404);
        operator.signal(signal);
        assert_eq!(operator.exit().await.code(), Some(0), "after SIG{signal}");
    }
}

#[tokio::test]
async fn a_second_signal_does_not_wait_for_a_pass() {
    let plane = ControlPlane::with_controllers("none");
    // An admission webhook that never answers keeps the pass in its first write.
    let webhook = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hook = json!({
        "name": "silent.test.example", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{}", webhook.local_addr().unwrap())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["*"]}],
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    plane
        .apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, "webhooks": [hook]}))
        .await;
    plane.install_example_crds().await;
    let (version, spec) = ("demo.kelson.example/v1", json!({"image": "a"}));
    plane
        .apply(json!({"apiVersion": version, "kind": "Site", "metadata": {"name": "a"}, "spec": spec}))
        .await;

    let mut operator = Process::examples(&plane.operator(), &RUN);
    let _held = tokio::time::timeout(wait::DEADLINE, webhook.accept()).await.unwrap().unwrap();
    operator.signal("TERM");
    operator.wait_for_log("a second signal").await;
    assert_eq!(operator.terminate().await.code(), Some(1));
}

#[tokio::test]
async fn a_taken_metrics_address_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = taken.local_addr().unwrap().to_string();
    let powerless = ControlPlane::shared().admin().with_token("none");
    let mut operator = Process::examples(&powerless, &[&RUN[..], &["--metrics-addr", &addr]].concat());
    assert_eq!(operator.exit().await.code(), Some(1));
    assert!(operator.log().contains(&format!("cannot serve metrics and probes on {addr}: Address")));
}

#[tokio::test]
async fn a_missing_or_broken_kubeconfig_is_named_and_nothing_is_used_in_its_place() {
    let broken = ControlPlane::shared().admin().file();
    fs::write(&broken, "users: [{token: private").unwrap();
    let absent = broken.with_extension("absent");

    for (kubeconfig, cause) in [
        (
            broken.as_os_str(),
            format!("cannot use the kubeconfig {}: it is malformed at line 1", broken.display()),
        ),
        (absent.as_os_str(), format!("cannot use the kubeconfig {}: failed to read", absent.display())),
        ("".as_ref(), "no cluster: KUBECONFIG is unset".into()),
    ] {
        let mut command = Command::new(examples_binary());
        command.args(RUN).env_clear().env("KUBECONFIG", kubeconfig).env("HOME", &absent);
        let output = command.output().await.unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{message}");
        assert!(message.contains(&cause) && !message.contains("private"), "{message}");
    }
}
