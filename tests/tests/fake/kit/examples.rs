//! The example operators pass the sweep.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Secret, Service},
};
use kelson::Object;
use kelson_examples::{
    blocks::Database,
    extension::{self, Extension},
    shop::{self, Shop},
    site::{self, Site},
};
use kelson_fake::{Cluster, Launch, Sweep};
use serde_json::json;

fn names<T: Object>(cluster: &Cluster) -> Vec<String> {
    cluster.list::<T>().iter().map(|object| kelson::Key::of(object).to_string()).collect()
}

fn owner(kind: &str, spec: &str) -> String {
    format!("{{apiVersion: demo.kelson.example/v1, kind: {kind}, metadata: {{name: a}}, spec: {{{spec}}}}}")
}

#[test]
fn site_passes_the_sweep() {
    let surroundings = "
apiVersion: v1
kind: Namespace
metadata: {name: archive, labels: {demo.kelson.example/accepts-mirrors: 'true'}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {COLOUR: red}}";
    let first = "image: 'web:1', pages: {index.html: hello}, expose: true, warmup: true, settingsFrom: shared, mirrorTo: archive";
    let second = "image: 'web:2', pages: {index.html: bye}, warmup: true, mirrorTo: archive, cache: {image: redis, storage: 1Gi}";
    let sweep = || {
        Sweep::new(site::controller)
            .launch(Launch::declared_rights)
            .given(|cluster| {
                cluster.install::<Site>();
                cluster.apply_yaml(surroundings);
                cluster.auto_ready(Duration::from_secs(2));
            })
            .stage("create", |cluster| cluster.apply_yaml(&owner("Site", first)))
            .expect(|cluster| assert_eq!(cluster.ready::<Site>("a"), "True"))
            .expect(|cluster| {
                assert_eq!(names::<ConfigMap>(cluster), ["archive/default-a", "default/a", "default/shared"])
            })
            .stage("change", |cluster| cluster.apply_yaml(&owner("Site", second)))
            .expect(|cluster| assert_eq!(cluster.ready::<Site>("a"), "True"))
            .expect(|cluster| assert_eq!(names::<Service>(cluster), ["default/a-cache-service"]))
            .expect(|cluster| assert_eq!(names::<Job>(cluster).len(), 1))
            .stage("delete", |cluster| cluster.delete::<Site>("a"))
            .expect(|cluster| assert!(cluster.list::<Site>().is_empty()))
            .expect(|cluster| assert_eq!(names::<ConfigMap>(cluster), ["default/shared"]))
    };
    Sweep::run_parallel(sweep);
}

#[test]
fn shop_passes_the_sweep() {
    let first = "image: 'shop:1', cache: {image: redis, storage: 1Gi}, database: {name: orders}";
    let second = "image: 'shop:2', cache: {external: {host: h, port: 6379}}, sessions: {image: redis, storage: 1Gi, retain: true}";
    let sweep = || {
        Sweep::new(shop::controller)
            .launch(Launch::declared_rights)
            .given(|cluster| {
                cluster.install::<Shop>();
                cluster.install::<Database>();
                cluster.auto_ready(Duration::from_secs(2));
                cluster.apply_yaml(
                    "{apiVersion: db.vendor.example/v1, kind: Database, metadata: {name: orders}, spec: {}}",
                );
                let status = json!({"status": {"host": "db"}});
                let databases = cluster.objects("db.vendor.example/v1/Database");
                databases.patch_status("orders", kelson::port::Patch::Merge(status)).unwrap();
                cluster.make_ready::<Database>("orders");
            })
            .stage("create", |cluster| cluster.apply_yaml(&owner("Shop", first)))
            .expect(|cluster| assert_eq!(cluster.ready::<Shop>("a"), "True"))
            .expect(|cluster| {
                assert_eq!(names::<Deployment>(cluster), ["default/a-cache-server", "default/a-web"])
            })
            .stage("change", |cluster| cluster.apply_yaml(&owner("Shop", second)))
            .expect(|cluster| assert_eq!(cluster.ready::<Shop>("a"), "True"))
            .expect(|cluster| {
                assert_eq!(names::<Deployment>(cluster), ["default/a-sessions-server", "default/a-web"])
            })
            .stage("delete", |cluster| cluster.delete::<Shop>("a"))
            .expect(|cluster| {
                assert!(cluster.list::<Shop>().is_empty() && cluster.list::<Deployment>().is_empty());
                assert_eq!(names::<PersistentVolumeClaim>(cluster), ["default/a-sessions-data"]);
                assert_eq!(names::<Secret>(cluster), ["default/a-sessions-password"]);
            })
    };
    Sweep::run_parallel(sweep);
}

/// An account with every right.
pub(super) const INSTALLER: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: installer}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: installer}
rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: installer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: installer}
subjects: [{kind: ServiceAccount, name: installer, namespace: default}]";

/// A bundle whose objects need each other.
pub(super) const WIDGETS: &str = "
{apiVersion: tools.example/v1, kind: Widget, metadata: {name: one, namespace: tools}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: low}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: tools}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.tools.example}
spec:
  group: tools.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";

#[test]
fn extension_passes_the_sweep() {
    let second = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: high}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: not-a-real-one}}";
    let install = |cluster: &Cluster, manifests: &str| {
        let spec = format!("serviceAccount: installer, manifests: {}", json!(manifests));
        cluster.apply_yaml(&owner("Extension", &spec));
    };
    let watched = |cluster: &Cluster| cluster.get::<Extension>("a").unwrap().status.unwrap().watched_kinds;
    let sweep = || {
        Sweep::new(extension::controller)
            .launch(Launch::declared_rights)
            .given(|cluster| {
                cluster.install::<Extension>();
                cluster.apply_yaml(INSTALLER);
            })
            .stage("create", |cluster| install(cluster, WIDGETS))
            .expect(|cluster| assert_eq!(cluster.ready::<Extension>("a"), "True"))
            .expect(|cluster| assert_eq!(watched(cluster).len(), 4))
            .stage("change", |cluster| install(cluster, second))
            .expect(|cluster| assert_eq!(cluster.ready::<Extension>("a"), "True"))
            .expect(|cluster| assert_eq!(watched(cluster), ["v1/ConfigMap", "v1/Secret"]))
            .stage("delete", |cluster| cluster.delete::<Extension>("a"))
            .expect(|cluster| {
                assert!(cluster.list::<Extension>().is_empty());
                assert!(cluster.list::<ConfigMap>().is_empty() && cluster.list::<Secret>().is_empty());
            })
    };
    Sweep::run_parallel(sweep);
}
