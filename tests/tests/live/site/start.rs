use std::fs;

use kelson_tests::live::{ControlPlane, Kubeconfig, Process, examples_binary};

async fn failure(kubeconfig: &Kubeconfig) -> String {
    let mut operator = Process::examples(kubeconfig, &["run", "--only", "site"]);
    let (status, log) = (operator.exit().await, operator.log());
    assert!(status.code() == Some(1) && !log.contains("panicked"), "{status}: {log}");
    log
}

#[tokio::test]
async fn a_missing_crd_is_named() {
    let log = failure(&ControlPlane::with_controllers("none").operator()).await;
    assert!(log.contains("demo.kelson.example/v1") && log.contains("is its CRD installed?"), "{log}");
}

#[tokio::test]
async fn an_unreachable_server_is_named() {
    let proxy = ControlPlane::shared().proxy().await;
    let (kubeconfig, addr) = (ControlPlane::shared().operator().through(&proxy), proxy.addr());
    drop(proxy);
    let log = failure(&kubeconfig).await;
    assert!(log.contains(&addr.to_string()) && log.contains("refused"), "{log}");
}

#[tokio::test]
async fn a_token_that_the_server_rejects_is_named() {
    let log = failure(&ControlPlane::shared().operator().with_token("expired")).await;
    assert!(log.contains("Unauthorized"), "{log}");
}

#[tokio::test]
async fn a_kubeconfig_that_cannot_be_read_is_named() {
    let file = ControlPlane::shared().operator().file();
    fs::write(&file, "clusters: [unclosed").unwrap();
    let mut command = tokio::process::Command::new(examples_binary());
    command.arg("run").env("KUBECONFIG", &file).env_remove("KUBERNETES_SERVICE_HOST");
    let output = command.output().await.unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && log.contains(file.to_str().unwrap()) && log.contains("malformed"),
        "{log}"
    );
}
