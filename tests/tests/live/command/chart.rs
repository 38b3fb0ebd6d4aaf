use std::{fs, path::PathBuf};

use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Pod},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kelson_tests::live::{ControlPlane, Kubeconfig, examples_output};
use kube::{Api, api::PostParams};
use serde_json::{Value, json};

use super::programs::{command, printed};

/// A Lease's name cannot hold it, but a kubeconfig's context can: text that Helm, YAML or the kubelet might read.
const AWKWARD: &str = r#"--context={{ fail "x" }} $(HOME) # ": \ é"#;

async fn helm(admin: &Kubeconfig, arguments: &[&str]) -> String {
    let home = admin.file().with_extension("helm");
    let homes = ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|name| (name, &home));
    printed(command("helm", admin).envs(homes).args(arguments)).await
}

async fn chart(admin: &Kubeconfig, flags: &[&str]) -> String {
    let directory: PathBuf = admin.file().with_extension("chart");
    let directory = directory.to_str().unwrap();
    examples_output(&[&["manifests", "--helm", directory], flags].concat(), None).await;
    directory.into()
}

/// Without what a chart spells out and plain manifests leave unsaid.
fn without_blanks(value: &Value) -> Value {
    let is_blank = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
    match value {
        Value::Array(items) => items.iter().map(without_blanks).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(name, _)| *name != "helm.sh/resource-policy");
            let fields = fields.map(|(name, value)| (name.clone(), without_blanks(value)));
            fields.filter(|(_, value)| !is_blank(value)).collect()
        }
        other => other.clone(),
    }
}

fn objects(yaml: &str) -> Vec<Value> {
    let mut objects: Vec<_> = serde_saphyr::from_multiple(yaml).unwrap().iter().map(without_blanks).collect();
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

#[tokio::test]
async fn the_chart_renders_the_plain_manifests_and_text_stays_text() {
    let admin = ControlPlane::shared().admin();
    let flags = ["--image", "registry.example:5000/operator:1.10@sha256:ab", "--", AWKWARD];
    let chart = chart(&admin, &flags).await;
    helm(&admin, &["lint", "--strict", &chart]).await;

    let rendered = objects(&helm(&admin, &["template", "release", &chart, "--namespace", "no"]).await);
    let plain =
        examples_output(&[&["manifests", "-n", "no", "--no-namespace"], &flags[..]].concat(), None).await;
    assert_eq!(rendered, objects(&plain));
    let args = &rendered.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"]
        ["containers"][0]["args"];
    assert_eq!(args[3], AWKWARD.replace('$', "$$"));
}

#[tokio::test]
async fn the_chart_installs_and_upgrades_and_its_crds_outlive_it() {
    let plane = ControlPlane::with_controllers("serviceaccount");
    let (admin, namespace) = (plane.admin(), plane.namespace_named("operators").await);
    let restricted =
        json!({"name": "operators", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    plane.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": restricted})).await;
    let chart = chart(&admin, &["--image", "operator:1"]).await;
    helm(&admin, &["install", "release", &chart, "--namespace", "operators"]).await;

    let values = admin.file().with_extension("values.json");
    let changes = json!({"image": {"tag": 2}, "replicas": 3, "extraArgs": ["--resync", 60], "nodeSelector": {"pool": "a"}});
    fs::write(&values, changes.to_string()).unwrap();
    helm(&admin, &["upgrade", "release", &chart, "--namespace", "operators", "-f", values.to_str().unwrap()])
        .await;
    let deployment = json!(namespace.api::<Deployment>().get("kelson-examples").await.unwrap());
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(
        json!([
            deployment["spec"]["replicas"],
            pod["nodeSelector"],
            container["image"],
            container["args"][5]
        ]),
        json!([3, {"pool": "a"}, "operator:2", "60"])
    );
    let pod: Pod = serde_json::from_value(json!({"metadata": {"name": "trial"}, "spec": pod})).unwrap();
    namespace.api().create(&PostParams { dry_run: true, ..PostParams::default() }, &pod).await.unwrap();

    helm(&admin, &["uninstall", "release", "--namespace", "operators"]).await;
    assert!(namespace.api::<Deployment>().get_opt("kelson-examples").await.unwrap().is_none());
    let crds = Api::<CustomResourceDefinition>::all(plane.client());
    assert!(crds.get("sites.demo.kelson.example").await.unwrap().metadata.deletion_timestamp.is_none());
}
