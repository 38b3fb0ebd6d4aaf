use std::sync::Arc;

use kelson::Operator;
use kelson_tests::{
    live::{Audit, ControlPlane, Namespace},
    owners::{App, app},
};
use kube::{
    Api, CustomResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::Value;
use tokio::{sync::Notify, task::JoinHandle};

/// A namespace with an App, `a`, in it.
pub(super) struct Stage {
    pub home: Namespace,
    pub apps: Api<App>,
    pub audit: Audit,
}

pub(super) struct Running(Arc<Notify>, JoinHandle<()>);

impl Stage {
    pub(super) async fn new() -> Self {
        let plane = ControlPlane::shared();
        plane.apply(App::crd()).await;
        let home = plane.namespace("tree").await;
        let (apps, audit) = (home.api(), plane.audit());
        apps.create(&Default::default(), &app("a")).await.unwrap();
        Self { home, apps, audit }
    }

    /// Runs `operator` over this namespace.
    pub(super) fn run(&self, operator: impl Into<Operator>) -> Running {
        run(operator.into().namespaces([self.home.name()]))
    }

    pub(super) async fn patch(&self, patch: Value) {
        self.apps.patch("a", &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// The names that the operator has written to, with success or not.
    pub(super) fn writes(&self, resource: &str) -> Vec<String> {
        let writes = self.audit.matching(|entry| {
            (&*entry.user, &*entry.namespace, &*entry.resource) == ("operator", self.home.name(), resource)
                && entry.is_write()
        });
        writes.into_iter().map(|entry| entry.name).collect()
    }
}

pub(super) fn run(operator: Operator) -> Running {
    let (runner, stop) = (ControlPlane::shared().operator().runner(), Arc::new(Notify::new()));
    let run = runner.run_until(operator, stop.clone().notified_owned());
    Running(stop, tokio::spawn(async { run.await.unwrap() }))
}

impl Running {
    /// Returns once its passes have ended.
    pub(super) async fn stop(self) {
        self.0.notify_one();
        self.1.await.unwrap();
    }
}
