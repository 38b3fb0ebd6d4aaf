use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Service},
};
use kelson_examples::site::{ACCEPTS_MIRRORS, MIRROR_FINALIZER, Site};
use kelson_tests::live::{ControlPlane, Namespace, Process, http_get, wait};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

/// A namespace for Sites, with settings in it, and one that accepts their mirrors.
async fn namespaces() -> (Namespace, Namespace) {
    let plane = ControlPlane::shared();
    let (home, archive) = (plane.namespace("site").await, plane.namespace("archive").await);
    let metadata = json!({"name": archive.name(), "labels": {ACCEPTS_MIRRORS: "true"}});
    plane.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
    set_colour(&home, "red").await;
    (home, archive)
}

async fn set_colour(home: &Namespace, colour: &str) {
    let data = json!({"COLOUR": colour, "EMPTY": ""});
    home.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data}),
    )
    .await;
}

fn site(name: &str, archive: &Namespace) -> Value {
    json!({"apiVersion": "demo.kelson.example/v1", "kind": "Site", "metadata": {"name": name}, "spec": {
        "image": "nginx:1", "replicas": 2, "cpu": "0.5", "pages": {"index.html": "hello"}, "expose": true,
        "settingsFrom": "settings", "warmup": true, "mirrorTo": archive.name(),
    }})
}

fn container(deployment: &Deployment) -> Value {
    json!(deployment.spec.template.spec)["containers"][0].take()
}

fn says(page: &'static str) -> impl Fn(&ConfigMap) -> bool {
    move |map| json!(map.data)["index.html"] == page
}

#[tokio::test]
async fn a_site_with_every_field_is_created_updated_repaired_and_deleted() {
    let ((home, archive), options) = (namespaces().await, PatchParams::default());
    let flags = ["--only", "site", "--namespace", home.name()];
    let operator = ControlPlane::shared().run_examples(&home, &flags).await;
    let (sites, maps, servers) = (home.api::<Site>(), home.api::<ConfigMap>(), home.api::<Deployment>());
    let (services, jobs, mirrors) = (home.api::<Service>(), home.api::<Job>(), archive.api::<ConfigMap>());
    let mirror = format!("{}-web", home.name());

    let mut web = site("web", &archive);
    home.apply(&web).await;
    let waiting = wait::condition(&sites, "web", "ServerReady", "False").await;
    assert!(wait::has_condition(&waiting, "Ready", "False"));
    let _ready = home.keep_workloads_ready();
    wait::condition(&sites, "web", "WarmedUp", "True").await;
    let ready = wait::condition(&sites, "web", "Ready", "True").await;
    assert!(ready.finalizers().contains(&MIRROR_FINALIZER.into()));
    assert_eq!(ready.status.unwrap().observed_generation, Some(1));
    let server = servers.get("web").await.unwrap();
    assert_eq!(server.spec.replicas, Some(2));
    assert_eq!(container(&server)["resources"], json!({"limits": {"cpu": "500m"}}));
    assert_eq!(container(&server)["env"], json!([{"name": "COLOUR", "value": "red"}, {"name": "EMPTY"}]));
    assert_eq!(json!(services.get("web").await.unwrap().spec)["clusterIP"], "None");
    assert!(
        says("hello")(&maps.get("web").await.unwrap()) && says("hello")(&mirrors.get(&mirror).await.unwrap())
    );
    assert!(wait::all(&jobs, |jobs| jobs.len() == 1).await[0].name_any().starts_with("web-warmup-"));

    (web["spec"]["image"], web["spec"]["pages"]["index.html"]) = (json!("nginx:2"), json!("bye"));
    web["spec"]["expose"] = json!(false);
    home.apply(&web).await;
    wait::object(&servers, "web", |server| container(server)["image"] == "nginx:2").await;
    wait::object(&mirrors, &mirror, says("bye")).await;
    wait::gone(&services, "web").await;
    wait::all(&jobs, |jobs| jobs.len() == 1 && json!(jobs[0].spec).to_string().contains("nginx:2")).await;
    wait::condition(&sites, "web", "Ready", "True").await;

    servers.patch("web", &options, &Patch::Merge(json!({"spec": {"replicas": 9}}))).await.unwrap();
    wait::object(&servers, "web", |server| server.spec.replicas == Some(2)).await;
    maps.delete("web", &Default::default()).await.unwrap();
    wait::object(&maps, "web", says("bye")).await;
    let defaced =
        json!({"metadata": {"finalizers": ["test.example/hold"]}, "data": {"index.html": "defaced"}});
    mirrors.patch(&mirror, &options, &Patch::Merge(defaced)).await.unwrap();
    wait::object(&mirrors, &mirror, says("bye")).await;

    set_colour(&home, "blue").await;
    wait::object(&servers, "web", |server| container(server)["env"][0]["value"] == "blue").await;

    let audit = ControlPlane::shared().audit();
    sites.delete("web", &Default::default()).await.unwrap();
    let held =
        wait::object(&sites, "web", |site| json!(site.status).to_string().contains("Terminating")).await;
    assert!(held.finalizers().contains(&MIRROR_FINALIZER.into()));
    mirrors.patch(&mirror, &options, &Patch::Merge(json!({"metadata": {"finalizers": null}}))).await.unwrap();
    wait::gone(&sites, "web").await;
    wait::gone(&mirrors, &mirror).await;
    wait::gone(&maps, "web").await;
    wait::gone(&servers, "web").await;
    wait::all(&jobs, |jobs| jobs.is_empty()).await;
    assert_eq!(audit.matching(|entry| entry.verb == "delete" && entry.name == mirror).len(), 1);
    assert!(!operator.log().contains("WARN"), "{}", operator.log());
}

/// Waits until the operator has finished this many passes without an error.
async fn passes(operator: &Process, count: u64) {
    let addr = operator.metrics_addr().await;
    wait::polling("the passes", || async {
        let (_, metrics) = http_get(addr, "/metrics").await?;
        let line =
            metrics.lines().find(|line| line.contains("_total{") && line.contains(r#"result="success""#))?;
        (line.rsplit(' ').next()?.parse::<u64>().ok()? >= count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_restart_over_converged_sites_writes_nothing() {
    let (plane, (home, archive)) = (ControlPlane::shared(), namespaces().await);
    let flags = ["--only", "site", "--namespace", home.name(), "--metrics-addr", "127.0.0.1:0"];
    let (mut first, _ready) = (plane.run_examples(&home, &flags).await, home.keep_workloads_ready());
    for name in ["a", "b", "c"] {
        home.apply(site(name, &archive)).await;
    }
    let is_converged =
        |site: &&Site| ["Ready", "WarmedUp"].iter().all(|it| wait::has_condition(*site, it, "True"));
    wait::all(&home.api::<Site>(), |sites| sites.len() == 3 && sites.iter().all(is_converged)).await;
    assert!(first.terminate().await.success());

    // An account of its own, so that a late entry of the first process cannot be taken for one of the second.
    let (account, audit) = (home.examples_account("second").await, plane.audit());
    let mut second = Process::examples(&account, &[&["run", "--resync", "1"], &flags[..]].concat());
    passes(&second, 9).await;
    assert!(second.terminate().await.success());
    let requests =
        audit.matching(|entry| entry.user == home.user_name("second") && !entry.resource.is_empty());
    assert!(requests.iter().any(|entry| entry.resource == "sites"));
    let others: Vec<_> = requests.iter().filter(|entry| !matches!(&*entry.verb, "list" | "watch")).collect();
    assert!(others.is_empty(), "{others:#?}");
}

#[tokio::test]
async fn a_new_site_costs_four_writes_and_no_read() {
    let plane = ControlPlane::shared();
    let home = plane.namespace("cost").await;
    let (account, audit) = (home.examples_account("counted").await, plane.audit());
    plane.install_example_crds().await;
    let flags = ["run", "--only", "site", "--namespace", home.name(), "--metrics-addr", "127.0.0.1:0"];
    let spec = json!({"image": "nginx:1", "expose": true, "pages": {"index.html": "hello"}});
    home.apply(json!({"apiVersion": "demo.kelson.example/v1", "kind": "Site", "metadata": {"name": "a"}, "spec": spec}))
        .await;
    let mut operator = Process::examples(&account, &flags);
    passes(&operator, 1).await;
    assert!(operator.terminate().await.success());
    let requests = audit.matching(|entry| {
        entry.user == home.user_name("counted")
            && !matches!(&*entry.resource, "" | "events")
            && !matches!(&*entry.verb, "list" | "watch")
    });
    let requests: Vec<_> =
        requests.iter().map(|entry| format!("{} {}", entry.verb, entry.resource)).collect();
    assert_eq!(
        requests,
        ["configmaps", "deployments", "services", "sites"].map(|kind| format!("patch {kind}"))
    );
}
