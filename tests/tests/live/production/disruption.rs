use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Service},
};
use kelson_examples::site::{ACCEPTS_MIRRORS, Site};
use kelson_tests::live::{ControlPlane, Namespace, wait};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::sites::{is_observed, shows, site, store};

const OWNERS: usize = 500;

/// The second version changes every Site. It switches some children off and others on, and has some Jobs replaced.
fn version(index: usize, version: usize) -> Value {
    let mut site = site(&format!("s{index}"), &format!("v{version}"));
    site["spec"]["image"] = json!(format!("nginx:{version}"));
    site["spec"]["expose"] = json!(index % 10 == version);
    site["spec"]["warmup"] = json!(index.is_multiple_of(5));
    if index % 7 == version || index % 7 == 3 {
        site["spec"]["mirrorTo"] = json!("archive");
    }
    site
}

fn survives(index: &usize) -> bool {
    !index.is_multiple_of(9)
}

/// Stores a version of every Site, and rides out a restart of the server.
async fn change_all(namespace: &Namespace, number: usize) {
    let change = async |index| {
        let attempt = || async {
            let result = match number == 1 || survives(&index) {
                true => store(namespace, &version(index, number)).await.map(drop),
                false => {
                    namespace.api::<Site>().delete(&format!("s{index}"), &Default::default()).await.map(drop)
                }
            };
            // Only a server that is down or starting is waited for.
            let is_invalid =
                matches!(&result, Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422));
            assert!(!is_invalid, "{result:?}");
            result.ok()
        };
        wait::polling("a Site to be stored", attempt).await;
    };
    stream::iter(0..OWNERS).for_each_concurrent(4, change).await;
}

fn names<K: ResourceExt>(objects: &[&K]) -> BTreeSet<String> {
    objects.iter().map(|object| object.name_any()).collect()
}

#[tokio::test]
async fn changing_owners_converge_after_a_server_restart_and_a_kill() {
    let plane = ControlPlane::private();
    let (home, archive) = (plane.namespace_named("sites").await, plane.namespace_named("archive").await);
    let labelled = json!({"name": "archive", "labels": {ACCEPTS_MIRRORS: "true"}});
    plane.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": labelled})).await;
    let mut operator = plane.run_examples(&home, &["--only", "site"]).await;
    let contents = home.api::<ConfigMap>();
    // In stages, so that the deadline is on progress and not on the speed of the machine.
    let published = async |page, count: usize| {
        for stage in (0..count).step_by(100).skip(1).chain([count]) {
            wait::all(&contents, |all| all.iter().filter(|content| shows(content, page)).count() >= stage)
                .await;
        }
    };

    tokio::join!(change_all(&home, 1), async {
        published("v1", OWNERS / 5).await;
        plane.restart_api_server().await;
    });
    published("v1", OWNERS).await;
    assert!(operator.is_running());

    let ((), _successor) = tokio::join!(change_all(&home, 2), async {
        published("v2", OWNERS / 5).await;
        operator.kill();
        plane.run_examples(&home, &["--only", "site"]).await
    });

    let having = |field: &str, prefix: &str| -> BTreeSet<_> {
        let is_on =
            |index: &usize| !matches!(version(*index, 2)["spec"][field], Value::Null | Value::Bool(false));
        (0..OWNERS).filter(survives).filter(is_on).map(|index| format!("{prefix}s{index}")).collect()
    };
    let (sites, exposed, warmed) = (having("image", ""), having("expose", ""), having("warmup", ""));
    let mirrors = having("mirrorTo", "sites-");
    published("v2", sites.len()).await;
    let is_current =
        |workload: Value| workload["spec"]["template"]["spec"]["containers"][0]["image"] == "nginx:2";
    let hold = |all: &[&ConfigMap], wanted: &BTreeSet<String>| {
        let pages: Vec<_> = all.iter().copied().filter(|map| map.name_any() != "kube-root-ca.crt").collect();
        pages.len() == wanted.len() && pages.iter().all(|map| shows(map, "v2")) && names(&pages) == *wanted
    };
    wait::all::<Site>(&home.api(), |all| names(all) == sites && all.iter().all(|site| is_observed(site)))
        .await;
    wait::all(&contents, |all| hold(all, &sites)).await;
    wait::all(&archive.api(), |all| hold(all, &mirrors)).await;
    wait::all::<Service>(&home.api(), |all| names(all) == exposed).await;
    wait::all::<Deployment>(&home.api(), |all| {
        names(all) == sites && all.iter().all(|one| is_current(json!(one)))
    })
    .await;
    wait::all::<Job>(&home.api(), |all| {
        let owners: BTreeSet<_> = all.iter().map(|job| job.owner_references()[0].name.clone()).collect();
        all.len() == warmed.len() && owners == warmed && all.iter().all(|job| is_current(json!(job)))
    })
    .await;
}
