//! Blocks against the real server, through the Shop operator.

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace as NamespaceObject, PersistentVolumeClaim, Secret, Service},
};
use kelson_examples::{blocks::Database, shop::Shop};
use kelson_tests::live::{Audit, AuditEntry, ControlPlane, Namespace, Process, wait};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::{Value, json};

fn redis() -> Value {
    json!({"image": "redis:7", "storage": "1Gi"})
}

async fn apply_shop(namespace: &Namespace, name: &str, mut spec: Value) {
    spec["image"] = json!("shop:1");
    namespace.apply(json!({"apiVersion": "demo.kelson.example/v1", "kind": "Shop", "metadata": {"name": name}, "spec": spec})).await;
}

async fn operator(home: &Namespace, watched: &Namespace) -> Process {
    ControlPlane::shared()
        .run_examples(home, &["--only", "shop", "--no-events", "--namespace", watched.name()])
        .await
}

async fn settled(shops: &Api<Shop>, name: &str) {
    let is_current = |shop: &Shop| {
        shop.status.as_ref().is_some_and(|status| status.observed_generation == shop.metadata.generation)
    };
    wait::object(shops, name, |shop| is_current(shop) && wait::has_condition(shop, "Ready", "True")).await;
}

async fn says(shops: &Api<Shop>, condition: &str, text: &str) {
    let conditions = |shop: &Shop| shop.status.clone().unwrap_or_default().conditions;
    wait::object(shops, "s", |shop| {
        conditions(shop).iter().any(|found| found.type_ == condition && found.message.contains(text))
    })
    .await;
}

/// The operator's successful writes to objects other than the Shop, as `verb name`, once there are `count`.
async fn writes(namespace: &Namespace, (audit, since): &(Audit, Timestamp), count: usize) -> Vec<String> {
    let is_ours = |entry: &AuditEntry| {
        entry.is_write()
            && entry.received >= *since
            && entry.code < 300
            && entry.user == namespace.user_name("operator")
            && entry.resource != "shops"
    };
    let logged = || async { Some(audit.matching(is_ours)).filter(|entries| entries.len() >= count) };
    let mut entries = wait::polling("the operator's writes", logged).await;
    entries.sort_by_key(|entry| entry.received);
    entries.iter().map(|entry| format!("{} {}", entry.verb, entry.name)).collect()
}

#[tokio::test]
async fn a_shop_comes_up_in_order_is_rearranged_and_goes_down_in_reverse() {
    let namespace = ControlPlane::shared().namespace("shop").await;
    let mut process = operator(&namespace, &namespace).await;
    let (shops, deployments, secrets) =
        (namespace.api::<Shop>(), namespace.api::<Deployment>(), namespace.api::<Secret>());
    let database = json!({"name": "orders"});
    apply_shop(&namespace, "s", json!({"cache": redis(), "sessions": redis(), "database": database})).await;

    says(&shops, "CacheReady", &format!("cache/server: Deployment {}/s-cache-server", namespace.name()))
        .await;
    says(&shops, "DatabaseReady", "Database orders does not exist").await;
    assert!(namespace.api::<Service>().get_opt("s-cache-service").await.unwrap().is_none());
    let _ready = namespace.keep_workloads_ready();
    says(&shops, "WebReady", "waiting for database/instance").await;
    wait::condition(&shops, "s", "SessionsReady", "True").await;
    assert!(deployments.get_opt("s-web").await.unwrap().is_none());
    namespace.apply(json!({"apiVersion": "db.vendor.example/v1", "kind": "Database", "metadata": {"name": "orders"}, "spec": {}})).await;
    let ready = json!({"type": "Ready", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = Patch::Merge(json!({"status": {"host": "db", "conditions": [ready]}}));
    namespace.api::<Database>().patch_status("orders", &PatchParams::default(), &status).await.unwrap();
    settled(&shops, "s").await;

    let password = secrets.get("s-cache-password").await.unwrap().data;
    process.terminate().await;
    let audit = (ControlPlane::shared().audit(), Timestamp::now());
    let _process = operator(&namespace, &namespace).await;
    apply_shop(&namespace, "s", json!({"cache": redis(), "database": database})).await;
    settled(&shops, "s").await;
    assert_eq!(secrets.get("s-cache-password").await.unwrap().data, password);
    let dropped = writes(&namespace, &audit, 6).await;
    assert_eq!(dropped[..3], ["patch s-web", "delete s-sessions-service", "delete s-sessions-server"]);
    assert_eq!(dropped.len(), 6, "{dropped:?}");

    let audit = (ControlPlane::shared().audit(), Timestamp::now());
    apply_shop(
        &namespace,
        "s",
        json!({"cache": {"external": {"host": "elsewhere", "port": 6379}}, "database": database}),
    )
    .await;
    settled(&shops, "s").await;
    assert_eq!(writes(&namespace, &audit, 6).await[..2], ["patch s-web", "delete s-cache-service"]);
    assert_eq!(deployments.list(&Default::default()).await.unwrap().items.len(), 1);
    apply_shop(&namespace, "s", json!({"cache": redis(), "database": database})).await;
    settled(&shops, "s").await;
    assert!(json!(deployments.get("s-web").await.unwrap()).to_string().contains("s-cache-service."));

    let audit = (ControlPlane::shared().audit(), Timestamp::now());
    shops.delete("s", &DeleteParams::default()).await.unwrap();
    wait::gone(&shops, "s").await;
    let mut deleted = writes(&namespace, &audit, 6).await;
    deleted[3..].sort();
    let expected = ["web", "cache-service", "cache-server", "cache-config", "cache-data", "cache-password"];
    assert_eq!(deleted, expected.map(|name| format!("delete s-{name}")));
    assert!(namespace.api::<Database>().get_opt("orders").await.unwrap().is_some());
}

#[tokio::test]
async fn a_retained_claim_survives_every_way_of_deleting_its_owner() {
    let namespace = ControlPlane::shared().namespace("retain").await;
    let (mut process, _ready) = (operator(&namespace, &namespace).await, namespace.keep_workloads_ready());
    let (shops, claims, secrets) =
        (namespace.api::<Shop>(), namespace.api::<PersistentVolumeClaim>(), namespace.api::<Secret>());
    let spec = json!({"cache": {"image": "redis:7", "storage": "1Gi", "retain": true}});
    let ways = [
        ("background", DeleteParams::background()),
        ("foreground", DeleteParams::foreground()),
        ("orphan", DeleteParams::orphan()),
        ("forced", DeleteParams::default()),
    ];
    for (name, way) in ways {
        let kept = async || {
            let claim = claims.get(&format!("{name}-cache-data")).await.unwrap();
            (
                claim.uid(),
                claim.metadata.deletion_timestamp,
                secrets.get(&format!("{name}-cache-password")).await.unwrap().data,
            )
        };
        apply_shop(&namespace, name, spec.clone()).await;
        settled(&shops, name).await;
        let before = kept().await;
        if name == "forced" {
            process.kill();
            shops
                .patch(
                    name,
                    &PatchParams::default(),
                    &Patch::Merge(json!({"metadata": {"finalizers": null}})),
                )
                .await
                .unwrap();
        }
        shops.delete(name, &way).await.unwrap();
        wait::gone(&shops, name).await;
        let (maps, config) = (namespace.api::<ConfigMap>(), format!("{name}-cache-config"));
        if name == "orphan" {
            assert_eq!((maps.get(&config).await.unwrap().labels().len(), kept().await), (0, before));
            continue;
        }
        wait::gone(&maps, &config).await;
        if name == "forced" {
            process = operator(&namespace, &namespace).await;
        }
        apply_shop(&namespace, name, spec.clone()).await;
        settled(&shops, name).await;
        assert_eq!(kept().await, before, "{name}");
    }
}

#[tokio::test]
async fn a_namespace_full_of_shops_is_deleted_without_hanging() {
    let plane = ControlPlane::shared();
    let (home, doomed) = (plane.namespace("shop-home").await, plane.namespace("shop-doomed").await);
    let _process = operator(&home, &doomed).await;
    for n in 0..5 {
        apply_shop(&doomed, &format!("s{n}"), json!({"cache": redis()})).await;
    }
    wait::all(&doomed.api::<Deployment>(), |all| all.len() == 5).await;
    let namespaces = Api::<NamespaceObject>::all(plane.client());
    namespaces.delete(doomed.name(), &DeleteParams::default()).await.unwrap();
    wait::gone(&namespaces, doomed.name()).await;
    assert_eq!(doomed.api::<Shop>().list(&Default::default()).await.unwrap().items.len(), 0);
}
