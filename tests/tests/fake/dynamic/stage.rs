use std::{ops::Deref, time::Duration};

use kelson::{
    object::{Identity, Key},
    port::{Patch, Propagation},
};
use kelson_examples::extension::{self, Extension};
use kelson_fake::{Cluster, Match, Running};
use kelson_tests::bundles::{extension, grant, object, rules, text, within};
use serde_json::{Value, json};

pub(crate) const MAP: &str = "v1/ConfigMap";
pub(crate) const SECRET: &str = "v1/Secret";
pub(crate) const NAMESPACE: &str = "v1/Namespace";
pub(crate) const ACCOUNT: &str = "v1/ServiceAccount";
pub(crate) const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";
pub(crate) const GROUP: &str = "parts.example";
pub(crate) const WIDGET: &str = "parts.example/v1/Widget";

/// A cluster that runs the Extension operator, and has the account `installer` in `default`.
pub(crate) struct Stage {
    cluster: Cluster,
    pub(crate) operator: Running,
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn account(name: &str) -> Identity {
    Identity::ServiceAccount(("default", name).into())
}

/// The informers that owners hold as other identities than the operator's.
pub(crate) fn informers(operator: &Running) -> Vec<String> {
    let foreign = operator.watches().into_iter().filter(|watch| *watch.key.identity() != Identity::Operator);
    foreign.map(|watch| format!("{} as {}", watch.key.kind(), watch.key.identity())).collect()
}

impl Stage {
    /// The account may manage these resources in `default`.
    pub(crate) fn new(resources: &[&str]) -> Self {
        let cluster = Cluster::new();
        cluster.install::<Extension>();
        let stage = Self { operator: cluster.run(extension::controller), cluster };
        stage.allow("default", "installer", resources);
        stage
    }

    /// The account has these rights everywhere.
    pub(crate) fn cluster_wide(rules: Value) -> Self {
        let stage = Self::new(&["events"]);
        grant("ClusterRole", ("default", "installer"), rules)
            .into_iter()
            .for_each(|rbac| _ = stage.apply_json(rbac));
        stage
    }

    /// Makes an account, and sets what it may manage in its namespace.
    pub(crate) fn allow(&self, namespace: &str, name: &str, resources: &[&str]) {
        self.apply_json(within(namespace, object(ACCOUNT, name)));
        for rbac in grant("Role", (namespace, name), rules(resources)) {
            self.apply_json(within(namespace, rbac));
        }
    }

    /// Creates the Extension, or replaces its manifests.
    pub(crate) fn put(&self, name: &str, objects: &[Value]) {
        if self.get::<Extension>(name).is_some() {
            self.change(name, |extension| extension.spec.manifests = Some(text(objects)));
        } else {
            self.create(&extension(name, objects));
            self.settle();
        }
    }

    pub(crate) fn change(&self, name: &str, change: impl FnOnce(&mut Extension)) {
        self.edit(name, change);
        self.settle();
    }

    pub(crate) fn remove(&self, name: &str) {
        self.delete::<Extension>(name);
        self.settle();
    }

    pub(crate) fn destroy(&self, kind: &str, key: impl Into<Key>) {
        self.objects(kind).delete(key, Propagation::Background).unwrap();
    }

    pub(crate) fn merge(&self, kind: &str, key: impl Into<Key>, patch: Value) {
        self.objects(kind).patch(key, Patch::Merge(patch)).unwrap();
    }

    pub(crate) fn recolour(&self, name: &str) {
        self.merge(MAP, name, json!({"data": {"colour": "blue"}}));
    }

    pub(crate) fn colour(&self, name: &str) -> Value {
        self.objects(MAP).get(name).unwrap()["data"]["colour"].take()
    }

    pub(crate) fn has(&self, kind: &str, key: impl Into<Key>) -> bool {
        self.objects(kind).get(key).is_ok()
    }

    #[track_caller]
    pub(crate) fn assert_ready(&self, name: &str) {
        assert_eq!(self.ready::<Extension>(name), "True");
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, name: &str, reason: &str, message: &str) {
        let ready = self.ready::<Extension>(name);
        assert!(
            ready.status == "False" && ready.reason == reason && ready.message.contains(message),
            "{ready}"
        );
    }

    #[track_caller]
    pub(crate) fn assert_gone(&self, name: &str) {
        assert!(self.get::<Extension>(name).is_none(), "{}", self.ready::<Extension>(name));
    }

    pub(crate) fn watched_kinds(&self, name: &str) -> Vec<String> {
        self.get::<Extension>(name).unwrap().status.unwrap().watched_kinds
    }

    /// The operator's calls as `installer`, such as `list Secret`.
    pub(crate) fn asked(&self, calls: Match) -> Vec<String> {
        let calls = self.operator.calls(calls.identity(account("installer")));
        calls.iter().filter_map(|call| Some(format!("{} {}", call.verb(), call.kind()?.name()))).collect()
    }
}
