use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, PersistentVolumeClaim, Secret},
};
use kelson::port::Propagation;
use kelson_examples::{
    blocks::{Database, DatabaseRef, DatabaseSpec, External, RedisSpec},
    shop::{self, Shop},
    site::{self, Site, SiteSpec},
};
use kelson_fake::{Cluster, Match};
use serde_json::{Value, json};

use super::{managed, names, redis_spec, with_shop};

fn env(cluster: &Cluster, deployment: &str, name: &str) -> Value {
    let deployment = json!(cluster.get::<Deployment>(deployment));
    let all = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    all.into_iter()
        .find(|variable| variable["name"] == name)
        .map_or(Value::Null, |variable| variable["value"].clone())
}

#[test]
fn a_shop_comes_up_wave_by_wave_on_status_changes_alone() {
    let cluster = with_shop(|spec| spec.database = Some(DatabaseRef { name: "orders".into() }));
    let _operator = cluster.run(shop::controller);
    cluster.settle();
    assert_eq!(managed(&cluster), ["s-cache-config", "s-cache-data", "s-cache-password", "s-cache-server"]);
    let waits_for = |condition| cluster.condition::<Shop>("s", condition).message;
    assert_eq!(
        waits_for("CacheReady"),
        "cache/server: Deployment default/s-cache-server: its controller has not seen the latest change"
    );
    assert_eq!(waits_for("DatabaseReady"), "database/instance: Database orders does not exist");
    assert!(waits_for("WebReady").starts_with("waiting for cache/server: Deployment default/s-cache-server"));

    cluster.make_ready::<Deployment>("s-cache-server");
    cluster.create(&Database::new("orders", DatabaseSpec::default()));
    cluster.settle();
    assert_eq!(cluster.condition::<Shop>("s", "CacheReady"), "True");
    assert_eq!(
        waits_for("WebReady"),
        "waiting for database/instance: Database default/orders: it has no status yet"
    );

    cluster.make_ready::<Database>("orders");
    cluster.edit_status::<Database>("orders", |database| {
        database.status.as_mut().unwrap().host = Some("db".into())
    });
    cluster.settle();
    assert_eq!(
        [env(&cluster, "s-web", "CACHE_HOST"), env(&cluster, "s-web", "DATABASE_HOST")],
        ["s-cache-service.default.svc", "db"]
    );
    cluster.make_ready::<Deployment>("s-web");
    cluster.settle();
    let conditions = cluster.get::<Shop>("s").unwrap().status.unwrap().conditions;
    let conditions: Vec<_> =
        conditions.iter().map(|condition| format!("{}={}", condition.type_, condition.status)).collect();
    assert_eq!(conditions, ["Ready=True", "CacheReady=True", "DatabaseReady=True", "WebReady=True"]);
}

#[test]
fn a_restart_writes_nothing_and_so_keeps_the_passwords() {
    let cluster = with_shop(|spec| spec.sessions = Some(redis_spec()));
    cluster.auto_ready(Duration::from_secs(1));
    let operator = cluster.run(shop::controller);
    cluster.settle();
    assert_eq!(cluster.ready::<Shop>("s"), "True");
    let password = |name| cluster.get::<Secret>(name).unwrap().data.unwrap()["password"].clone();
    assert_ne!(password("s-cache-password"), password("s-sessions-password"));
    operator.clear();
    operator.restart();
    cluster.settle();
    assert_eq!(operator.writes(), [""; 0]);
}

#[test]
fn a_swap_or_a_dropped_mount_rewrites_the_consumer_before_anything_goes() {
    let cluster = with_shop(|spec| spec.sessions = Some(redis_spec()));
    cluster.auto_ready(Duration::from_secs(1));
    let _operator = cluster.run(shop::controller);
    cluster.settle();
    let change = |change: fn(&mut Shop)| {
        let journal = cluster.journal();
        cluster.edit::<Shop>("s", change);
        cluster.settle();
        let lines = journal.take().into_iter().map(|change| change.to_string());
        lines.filter(|line| !line.contains("Shop")).collect::<Vec<_>>()
    };

    let lines = change(|shop| shop.spec.sessions = None);
    assert_eq!(lines[0], "updated Deployment default/s-web");
    assert_eq!(names(&lines, "deleted")[..2], ["s-sessions-service", "s-sessions-server"]);
    assert_eq!(env(&cluster, "s-web", "SESSIONS_HOST"), Value::Null);

    let lines =
        change(|shop| shop.spec.cache.external = Some(External { host: "elsewhere".into(), port: 1 }));
    assert_eq!(lines[0], "updated Deployment default/s-web");
    assert_eq!(
        (managed(&cluster), env(&cluster, "s-web", "CACHE_HOST")),
        (vec!["s-web".into()], json!("elsewhere"))
    );

    change(|shop| shop.spec.cache.external = None);
    assert_eq!(
        (managed(&cluster).len(), env(&cluster, "s-web", "CACHE_HOST")),
        (6, json!("s-cache-service.default.svc"))
    );
}

#[test]
fn a_dropped_mount_stays_while_its_consumer_cannot_be_rewritten() {
    let cluster = with_shop(|spec| spec.sessions = Some(redis_spec()));
    cluster.auto_ready(Duration::from_secs(1));
    let _operator = cluster.run(shop::controller);
    cluster.settle();
    let before = managed(&cluster);
    cluster.edit::<Shop>("s", |shop| {
        (shop.spec.sessions, shop.spec.database) = (None, Some(DatabaseRef { name: "missing".into() }))
    });
    cluster.settle();
    assert_eq!(managed(&cluster), before);
    cluster.edit::<Shop>("s", |shop| shop.spec.database = None);
    cluster.settle();
    assert_eq!(managed(&cluster).len(), 6);
}

#[test]
fn an_input_that_fits_no_case_fails_and_deletes_nothing() {
    let cluster = with_shop(|_| {});
    cluster.auto_ready(Duration::from_secs(1));
    let _operator = cluster.run(shop::controller);
    cluster.settle();
    cluster.edit::<Shop>("s", |shop| shop.spec.cache = RedisSpec::default());
    cluster.settle();
    assert_eq!(cluster.ready::<Shop>("s"), "False NoCase: cache: give either image and storage, or external");
    assert_eq!(managed(&cluster).len(), 6);
}

#[test]
fn a_changed_password_restarts_what_uses_it() {
    let cluster = with_shop(|_| {});
    cluster.auto_ready(Duration::from_secs(1));
    let _operator = cluster.run(shop::controller);
    cluster.settle();
    let digests = || {
        ["s-cache-server", "s-web"]
            .map(|name| json!(cluster.get::<Deployment>(name))["spec"]["template"]["metadata"].take())
    };
    let before = digests();
    cluster.edit::<Secret>("s-cache-password", |secret| {
        secret.data.as_mut().unwrap().get_mut("password").unwrap().0 = b"chosen".into()
    });
    cluster.settle();
    assert_eq!(cluster.get::<Secret>("s-cache-password").unwrap().data.unwrap()["password"].0, b"chosen");
    assert!(digests().iter().zip(&before).all(|(after, before)| after != before));
}

#[test]
fn a_retained_claim_and_password_survive_every_deletion_and_are_adopted_again() {
    for propagation in
        [Some(Propagation::Background), Some(Propagation::Foreground), Some(Propagation::Orphan), None]
    {
        let cluster = with_shop(|spec| spec.cache.retain = true);
        cluster.auto_ready(Duration::from_secs(1));
        let operator = cluster.run(shop::controller);
        cluster.settle();
        let kept = || {
            (
                cluster.get::<PersistentVolumeClaim>("s-cache-data").unwrap().metadata.uid,
                cluster.get::<Secret>("s-cache-password").unwrap().data,
            )
        };
        let (before, spec) = (kept(), cluster.get::<Shop>("s").unwrap().spec);
        if propagation.is_none() {
            operator.crash();
            cluster.edit::<Shop>("s", |shop| shop.metadata.finalizers = None);
        }
        cluster.delete_with::<Shop>("s", propagation.unwrap_or_default());
        cluster.settle();
        assert!(cluster.get::<Shop>("s").is_none());
        assert_eq!(kept(), before);
        assert_eq!(
            cluster.get::<ConfigMap>("s-cache-config").is_some(),
            propagation == Some(Propagation::Orphan)
        );

        operator.restart();
        cluster.create(&Shop::new("s", spec));
        cluster.settle();
        assert_eq!(kept(), before);
        assert!(managed(&cluster).contains(&"s-cache-data".into()));
    }
}

#[test]
fn an_owner_that_does_not_use_a_mount_neither_watches_its_kinds_nor_gets_a_finalizer() {
    let cluster = Cluster::new();
    cluster.install::<Site>();
    cluster.auto_ready(Duration::from_secs(1));
    cluster.create(&Site::new("w", SiteSpec { image: "nginx".into(), ..SiteSpec::default() }));
    let operator = cluster.run(site::controller);
    let watches_secrets = || operator.watches().iter().any(|watch| watch.key.kind().name() == "Secret");
    let held = || cluster.get::<Site>("w").unwrap().metadata.finalizers.unwrap_or_default();
    cluster.settle();
    assert!(!watches_secrets() && held().is_empty());

    cluster.edit::<Site>("w", |site| site.spec.cache = Some(redis_spec()));
    cluster.settle();
    assert!(watches_secrets() && held() == ["kelson.dev/site"]);
    assert_eq!(env(&cluster, "w", "CACHE_HOST"), "w-cache-service.default.svc");

    let journal = cluster.journal();
    cluster.edit::<Site>("w", |site| site.spec.cache = None);
    cluster.settle();
    assert!(!watches_secrets() && held().is_empty());
    assert_eq!(managed(&cluster), ["w", "w"]);
    assert_eq!(names(&journal.take(), "deleted")[0], "w-cache-service");
}

#[test]
fn a_missing_crd_holds_back_only_what_needs_it_and_is_noticed_when_it_comes() {
    let cluster = with_shop(|spec| spec.database = Some(DatabaseRef { name: "orders".into() }));
    cluster
        .objects("apiextensions.k8s.io/v1/CustomResourceDefinition")
        .delete("databases.db.vendor.example", Propagation::Background)
        .unwrap();
    cluster.auto_ready(Duration::from_secs(1));
    let operator = cluster.run(shop::controller);
    cluster.advance(Duration::from_secs(60));
    assert_eq!(cluster.condition::<Shop>("s", "CacheReady"), "True");
    assert!(
        cluster
            .condition::<Shop>("s", "DatabaseReady")
            .message
            .ends_with("does not serve db.vendor.example/v1/Database")
    );
    assert_eq!(operator.calls(Match::writes().of::<Deployment>()).len(), 1);

    cluster.install::<Database>();
    cluster.create(&Database::new("orders", DatabaseSpec::default()));
    cluster.advance(Duration::from_secs(15));
    assert!(cluster.condition::<Shop>("s", "DatabaseReady").message.ends_with("it has no status yet"));
}
