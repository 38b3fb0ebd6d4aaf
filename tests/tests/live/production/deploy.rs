use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kelson_tests::live::{ControlPlane, Process, http_get, wait};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::sites::publish;

const OPERATOR: &str = include_str!("../../../../deploy/operator.yaml");
const ROLE: &str = include_str!("../../../../deploy/role.yaml");

#[tokio::test]
async fn the_server_accepts_the_manifests_and_their_command_runs_as_their_account() {
    let plane = ControlPlane::shared();
    let system = plane.namespace_named("kelson-system").await;
    plane.apply_yaml(ROLE).await;
    plane.apply_yaml(OPERATOR).await;
    plane.install_example_crds().await;

    let manifest = serde_saphyr::from_multiple::<Value>(OPERATOR).unwrap().pop().unwrap();
    let strictly = PatchParams::apply("test").validation_strict();
    let stored: Deployment =
        system.api().patch("kelson-examples", &strictly, &Patch::Apply(manifest)).await.unwrap();
    assert_eq!(stored.spec.replicas, Some(2));

    // Only a Pod is held to the namespace's security standard.
    let metadata = ObjectMeta { name: Some("trial".into()), ..ObjectMeta::default() };
    let pod = Pod { metadata, spec: stored.spec.template.spec, status: None };
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let container = json!(system.api().create(&dry_run, &pod).await.unwrap())["spec"]["containers"][0].take();

    let sites = plane.namespace("deployed").await;
    let given = container["args"].as_array().unwrap().iter();
    let on_loopback: Vec<_> =
        given.map(|arg| arg.as_str().unwrap().replace("0.0.0.0:8080", "127.0.0.1:0")).collect();
    assert!(on_loopback.contains(&"--metrics-addr=127.0.0.1:0".into()));
    let arguments: Vec<_> =
        on_loopback.iter().map(String::as_str).chain(["--namespace", sites.name()]).collect();
    let account = system.service_account("kelson-examples").await;
    let owners = kube::Api::<kelson_examples::site::Site>::all(account.client());
    wait::polling("the binding to take effect", || async {
        owners.list_metadata(&Default::default()).await.ok()
    })
    .await;
    let operator = Process::examples(&account, &arguments);
    publish(&sites, "hello").await;
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = container[probe]["httpGet"]["path"].as_str().unwrap();
        assert_eq!(http_get(operator.metrics_addr().await, path).await.unwrap().0, 200, "{path}");
    }
}
