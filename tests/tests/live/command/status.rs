use k8s_openapi::api::apps::v1::Deployment;
use kelson_examples::shop::Shop;
use kelson_tests::live::{ControlPlane, examples_binary, examples_output, wait};
use serde_json::{Value, json};

use super::programs::{command, printed, refusal};

pub(super) fn shop(name: &str) -> Value {
    json!({
        "apiVersion": "demo.kelson.example/v1", "kind": "Shop", "metadata": {"name": name},
        "spec": {"image": "shop:1", "cache": {"image": "redis:7", "storage": "1Gi"}},
    })
}

#[tokio::test]
async fn a_reader_of_one_namespace_sees_what_each_node_waits_for_and_sends_no_write() {
    let plane = ControlPlane::shared();
    plane.install_example_crds().await;
    let (namespace, audit) = (plane.namespace("status").await, plane.audit());
    let (reader, name) = (namespace.service_account("reader").await, namespace.name());
    namespace.apply(shop("s")).await;
    let read = |groups: Value, resources: Value| json!({"apiGroups": groups, "resources": resources, "verbs": ["get", "list", "watch"]});
    namespace.grant("reader", json!([read(json!(["demo.kelson.example"]), json!(["shops"]))])).await;
    let message = refusal(&reader, &["status", "shop/s"]).await;
    assert!(message.contains("forbidden") && message.contains("cannot list"), "{message}");

    namespace.grant("reader", json!([read(json!(["", "apps", "demo.kelson.example"]), json!(["*"]))])).await;
    let before = examples_output(&["status", "shop/s"], Some(&reader)).await;
    println!("{before}");
    assert!(before.contains(&format!("waiting  ConfigMap {name}/s-cache-config does not exist yet\n")));

    let mut operator = plane.run_examples(&namespace, &["--only", "shop", "-n", name]).await;
    wait::exists(&namespace.api::<Deployment>(), "s-cache-server").await;
    wait::condition(&namespace.api::<Shop>(), "s", "Ready", "False").await;
    operator.terminate().await;
    let shown = examples_output(&["status", "Shops.demo.kelson.example/s"], Some(&reader)).await;
    println!("{shown}");
    assert!(
        shown.starts_with(&format!("Shop {name}/s (controller shop): waiting\n")) && !shown.contains('\x1b')
    );
    assert!(shown.contains(&format!("ready    ConfigMap {name}/s-cache-config\n")));
    assert!(shown.contains(&format!("waiting for cache/server: Deployment {name}/s-cache-server")));
    let coloured =
        printed(command(examples_binary(), &reader).args(["status", "shop/s"]).env("CLICOLOR_FORCE", "1"))
            .await;
    assert!(coloured.contains("\x1b[32mready\x1b[0m") && coloured.contains("\x1b[33mwaiting\x1b[0m"));

    let json = examples_output(&["status", "shop/s", "-n", name, "-o", "json"], Some(&plane.admin())).await;
    let json: Value = serde_json::from_str(&json).unwrap();
    let web = json["trees"][0]["nodes"].as_array().unwrap().last().unwrap();
    assert_eq!(
        json!([web["path"], web["state"], web["waitsFor"]]),
        json!(["web", "waiting", "cache/server"])
    );

    assert_eq!(
        refusal(&reader, &["status", "shop/none"]).await,
        format!("error: Shop {name}/none does not exist\n")
    );
    assert!(refusal(&reader, &["status", "blog/s"]).await.contains("unknown kind or controller 'blog'"));
    let user = namespace.user_name("reader");
    audit.wait_for(|entry| entry.user == user && entry.name == "none").await;
    let sent =
        audit.matching(|entry| entry.user == user && !["get", "list", "watch"].contains(&&*entry.verb));
    assert!(sent.is_empty(), "{sent:#?}");
}

#[tokio::test]
async fn a_plan_as_json_has_the_trees_order_every_time() {
    let plane = ControlPlane::shared();
    plane.install_example_crds().await;
    let admin = plane.admin().in_namespace(plane.namespace("order").await.name());
    let file = admin.file().with_extension("json");
    std::fs::write(&file, shop("s").to_string()).unwrap();
    for _ in 0..3 {
        let json = examples_output(&["plan", "-f", file.to_str().unwrap(), "-o", "json"], Some(&admin)).await;
        let json: Value = serde_json::from_str(&json).unwrap();
        let entries = json["plans"][0]["entries"].as_array().unwrap();
        let steps = entries.iter().map(|entry| {
            format!("{} {}", entry["action"].as_str().unwrap(), entry["path"].as_str().unwrap())
        });
        assert_eq!(
            steps.collect::<Vec<_>>().join(", "),
            "create cache/config, create cache/password, create cache/data, create cache/server, \
             unknown cache/service, unknown web, change "
        );
        assert!(
            entries[1]["fields"]
                .as_array()
                .unwrap()
                .contains(&json!({"field": "data.password", "before": null, "after": "(secret)"}))
        );
    }
}
