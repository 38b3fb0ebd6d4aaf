use std::{fs, net::TcpListener};

use kelson_tests::live::{ControlPlane, Process, http_get};
use serde_json::{Value, json};

use super::programs::refusal;

#[tokio::test]
async fn logs_can_be_json_and_the_process_has_its_series() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("json").await;
    let flags =
        ["--only", "site", "-n", namespace.name(), "--log-format", "json", "--metrics-addr", "127.0.0.1:0"];
    let operator: Process = plane.run_examples(&namespace, &flags).await;

    let log = operator.log();
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines: Vec<Value> = whole.map(|line| serde_json::from_str(line).unwrap()).collect();
    let serving = lines.iter().find(|line| line["message"] == "serving metrics and probes").unwrap();
    assert_eq!(serving["level"], "INFO");
    let (_, metrics) =
        http_get(serving["addr"].as_str().unwrap().parse().unwrap(), "/metrics").await.unwrap();
    for series in ["process_cpu_seconds_total ", "process_resident_memory_bytes "] {
        let value: f64 = metrics.lines().find_map(|line| line.strip_prefix(series)).unwrap().parse().unwrap();
        assert!(value > 0.0, "{series}");
    }
}

#[tokio::test]
async fn missing_rights_or_an_unreachable_cluster_are_one_line_from_every_command() {
    let plane = ControlPlane::shared();
    plane.install_example_crds().await;
    let namespace = plane.namespace("refused").await;
    let nobody = namespace.service_account("nobody").await;
    let site = json!({"apiVersion": "demo.kelson.example/v1", "kind": "Site", "metadata": {"name": "web"}, "spec": {"image": "a"}});
    let (owner, elsewhere) = (nobody.file().with_extension("json"), nobody.file());
    fs::write(&owner, site.to_string()).unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut unreachable: Value = serde_json::from_str(&nobody.text()).unwrap();
    unreachable["clusters"][0]["cluster"]["server"] = json!(format!("https://{closed}"));
    fs::write(&elsewhere, unreachable.to_string()).unwrap();

    for command in
        [&["crds", "--check"][..], &["status", "site/web"], &["plan", "-f", owner.to_str().unwrap()]]
    {
        let message = refusal(&nobody, command).await;
        assert!(
            message.contains("forbidden") && message.contains(&namespace.user_name("nobody")),
            "{message}"
        );
        let message = refusal(&plane.admin(), &[command, &["--as", "stranger"]].concat()).await;
        assert!(message.contains(r#"User "stranger" cannot"#), "{message}");
        let message =
            refusal(&nobody, &[command, &["--kubeconfig", elsewhere.to_str().unwrap()]].concat()).await;
        assert!(message.contains("Connection refused"), "{message}");
        let message = refusal(&nobody, &[command, &["--context", "other"]].concat()).await;
        assert!(message.contains(r#"has no context "other""#), "{message}");
    }
}
