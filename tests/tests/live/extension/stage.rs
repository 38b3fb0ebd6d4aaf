use std::ops::Deref;

use k8s_openapi::api::core::v1::ConfigMap;
use kelson_examples::extension::Extension;
use kelson_tests::{
    bundles::{extension, rules},
    live::{Audit, AuditEntry, ControlPlane, Namespace, Process, wait},
};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

pub(super) const MAP: &str = "v1/ConfigMap";
pub(super) const SECRET: &str = "v1/Secret";
pub(super) const ACCOUNT: &str = "v1/ServiceAccount";

/// A namespace with the account `installer`, and an operator for it alone.
pub(super) struct Stage {
    home: Namespace,
    pub(super) plane: &'static ControlPlane,
    pub(super) audit: Audit,
    pub(super) operator: Process,
}

impl Deref for Stage {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.home
    }
}

impl Stage {
    /// The account may manage these resources in its namespace.
    pub(super) async fn new(resources: &[&str]) -> Self {
        let plane = ControlPlane::shared();
        let (home, audit) = (plane.namespace("extension").await, plane.audit());
        home.service_account("installer").await;
        home.grant("installer", rules(resources)).await;
        let flags = ["--only", "extension", "--namespace", home.name(), "--no-events"];
        Self { operator: plane.run_examples(&home, &flags).await, home, plane, audit }
    }

    /// Applies an Extension, and waits until it is ready.
    pub(super) async fn install(&self, name: &str, objects: &[Value]) -> Extension {
        self.apply(extension(name, objects)).await;
        wait::condition(&self.api(), name, "Ready", "True").await
    }

    /// Deletes an Extension, and waits until it is gone.
    pub(super) async fn remove(&self, name: &str) {
        self.api::<Extension>().delete(name, &Default::default()).await.unwrap();
        wait::gone(&self.api::<Extension>(), name).await;
    }

    /// Waits until an Extension is not ready for this reason, and returns its message and its watched kinds.
    pub(super) async fn fails(&self, name: &str, reason: &str) -> (String, Vec<String>) {
        let ready = |owner: &Extension| {
            let conditions = &owner.status.as_ref()?.common.conditions;
            conditions
                .iter()
                .find(|c| c.type_ == "Ready" && c.status == "False" && c.reason == reason)
                .cloned()
        };
        let owner = wait::object(&self.api(), name, |owner| ready(owner).is_some()).await;
        (ready(&owner).unwrap().message, owner.status.unwrap().watched_kinds)
    }

    pub(super) async fn annotate(&self, name: &str, key: &str, value: &str) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        self.api::<Extension>().patch(name, &PatchParams::default(), &patch).await.unwrap();
    }

    /// Changes a ConfigMap by hand.
    pub(super) async fn recolour(&self, name: &str) {
        let patch = Patch::Merge(json!({"data": {"colour": "blue"}}));
        self.api::<ConfigMap>().patch(name, &PatchParams::default(), &patch).await.unwrap();
    }

    pub(super) async fn repaired(&self, name: &str) {
        wait::object(&self.api::<ConfigMap>(), name, |map| json!(map.data)["colour"] == "red").await;
    }

    pub(super) fn is_installer(&self, entry: &AuditEntry) -> bool {
        entry.acting_as == self.user_name("installer")
    }

    /// The requests made as `installer`, such as `list secrets`, without discovery. A watch counts when it opens.
    pub(super) fn asked(&self, audit: &Audit) -> Vec<String> {
        let asked = audit.matching(|entry| {
            self.is_installer(entry) && !entry.resource.is_empty() && !entry.closes_watch()
        });
        asked.iter().map(|entry| format!("{} {}", entry.verb, entry.resource)).collect()
    }

    /// Waits until `installer` has one open watch for each of these resources, and no other.
    pub(super) async fn watching(&self, resources: &[&str]) {
        wait::polling(&format!("watches of exactly {resources:?}"), || async {
            let open = self.audit.open_watches().into_iter().filter(|entry| self.is_installer(entry));
            let mut open: Vec<_> = open.map(|entry| entry.resource).collect();
            open.sort();
            (open == resources).then_some(())
        })
        .await;
    }
}
