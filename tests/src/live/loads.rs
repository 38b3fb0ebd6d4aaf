//! The loads of a big, slow, shared cluster. Tests run them small and assert counts; the benchmark runs them large.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kelson::port::{Connector, Measure, Metrics, PassResult, Ports};
use kelson_cache::Informers;
use kelson_examples::{
    extension::Extension,
    operators::{Example, operator},
    site::Site,
};
use kube::{Api, api::Patch};
use serde_json::json;

use super::{
    Audit, AuditEntry, ControlPlane, Kubeconfig, Namespace, Process, http_get, slow_lists::SlowLists, wait,
};
use crate::{
    bundles::{map, within},
    tenants::{self, site, tenant},
};

/// A private control plane, with an account for the example operators that has only the rights that `rbac` prints.
pub struct Shared {
    /// The control plane, which has no controllers.
    pub plane: ControlPlane,
    /// The operator's account.
    pub account: Kubeconfig,
    home: Namespace,
}

/// Counts the passes that end with nothing left to do.
#[derive(Default)]
struct Successes(AtomicUsize);

impl Metrics for Successes {
    fn observe(&self, measure: Measure<'_>) {
        self.0.fetch_add(
            matches!(measure, Measure::PassFinished { result: PassResult::Success, .. }).into(),
            Relaxed,
        );
    }
}

fn writes(audit: &Audit) -> Vec<AuditEntry> {
    audit.matching(|entry| entry.is_write() && entry.resource != "leases")
}

/// The sum of the series of the operator's metrics that start with `prefix`.
pub async fn metric(operator: &Process, prefix: &str) -> f64 {
    let (_, text) =
        http_get(operator.metrics_addr().await, "/metrics").await.expect("the metrics are served");
    let lines = text.lines().filter(|line| line.starts_with(prefix));
    lines.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok()).sum()
}

/// Waits until the operator has finished this many passes, and has no other due or running.
pub async fn until_idle(operator: &Process, passes: f64) {
    let is_idle = || async {
        let finished = metric(operator, "controller_runtime_reconcile_total").await;
        let busy = metric(operator, "workqueue_depth").await
            + metric(operator, "controller_runtime_active_workers").await;
        (finished >= passes && busy == 0.0).then_some(())
    };
    wait::polling("the operator to be idle", is_idle).await;
}

impl Shared {
    /// Starts one.
    pub async fn start() -> Self {
        let plane = ControlPlane::with_controllers("none");
        plane.install_example_crds().await;
        let home = plane.namespace_named("operator").await;
        Self { account: home.examples_account("first").await, home, plane }
    }

    /// Runs all the example operators with at most 256 open files, and waits until their caches have synced.
    pub async fn run(&self, account: &Kubeconfig, flags: &[&str]) -> Process {
        let flags = [&["run", "--metrics-addr", "127.0.0.1:0"], flags].concat();
        let operator = Process::examples_after("ulimit -n 256", account, &flags);
        operator.wait_for_log("the caches have synced").await;
        operator
    }

    /// Adds Extensions that each have their own account and three kinds, and waits until they are ready.
    pub async fn add_extensions(&self, numbers: std::ops::Range<usize>) {
        let content = tenants::three_kinds();
        self.plane
            .apply_groups(numbers.clone().map(|number| tenants::with_extension(number, &content)))
            .await;
        self.plane.until_owners::<Extension>(numbers.end, "True").await;
    }

    /// Adds Sites that each track a ConfigMap in their own namespace, and waits until they have a status.
    pub async fn add_sites(&self, count: usize) {
        self.plane.apply_groups((0..count).map(tenants::with_settings)).await;
        // No Pod runs here.
        self.plane.until_owners::<Site>(count, "False").await;
    }

    /// Hands over from `leader` to a new standby. Returns that, and its lists from then until every Extension has had a
    /// pass.
    pub async fn fail_over(&self, mut leader: Process, extensions: usize) -> (Process, Vec<AuditEntry>) {
        let (audit, user) = (self.plane.audit(), self.home.user_name("second"));
        let standby = self.run(&self.home.examples_account("second").await, &["--leader-elect"]).await;
        let tenants_watches =
            || audit.matching(|entry| entry.user == user && entry.acting_as != user && entry.opens_watch());
        wait::polling("a warm standby", || async {
            (tenants_watches().len() >= 3 * extensions).then_some(())
        })
        .await;

        let audit = self.plane.audit();
        leader.terminate().await;
        until_idle(&standby, extensions as f64).await;
        (standby, audit.matching(|entry| entry.user == user && entry.verb == "list"))
    }

    /// The writes of an operator that starts while each list takes `delay`, until this many owners have had a whole pass.
    pub async fn start_with_slow_lists(&self, delay: Duration, owners: usize) -> Vec<AuditEntry> {
        let (audit, runner, passes) =
            (self.plane.audit(), self.account.runner(), Arc::new(Successes::default()));
        let (slow, runtime) = (SlowLists::<dyn Connector>(runner.connector(), delay), runner.ports().runtime);
        let cache = Informers::new(Arc::new(slow), runtime.clone(), Arc::new(()));
        let all_done = async {
            for count in 1..=owners {
                wait::polling("a whole pass", || async { (passes.0.load(Relaxed) >= count).then_some(()) })
                    .await;
            }
        };
        let ports = Ports::new(cache, runtime, passes.clone());
        operator(Example::ALL).run(ports, all_done).await.expect("the operator starts");
        writes(&audit)
    }

    /// The writes from a restart of the API server until an operator has this many watches again, and is idle.
    pub async fn restart_api_server(&self, operator: &Process, watches: usize) -> Vec<AuditEntry> {
        let audit = self.plane.audit();
        self.plane.restart_api_server().await;
        wait::polling("the watches to resume", || async {
            (audit.open_watches().len() >= watches).then_some(())
        })
        .await;
        until_idle(operator, 0.0).await;
        writes(&audit)
    }

    /// Sets the page of one tenant's Site `web`, and says how long it took to be published.
    pub async fn publish(&self, number: usize, page: &str) -> Duration {
        self.plane.apply_groups([tenant(number, [])]).await;
        let namespace = tenants::namespace(number);
        let (start, maps) = (Instant::now(), Api::<ConfigMap>::namespaced(self.plane.client(), &namespace));
        tokio::join!(
            self.plane.apply(within(&namespace, site("web", page))),
            wait::object(&maps, "web", |content| json!(content.data)["index.html"] == page),
        );
        start.elapsed()
    }

    /// Puts this many Sites of one tenant behind a webhook that hangs. Returns how long another tenant's edit then takes,
    /// and how many passes hang afterwards.
    pub async fn edit_beside_a_hanging_tenant(&self, operator: &Process, sites: usize) -> (Duration, f64) {
        self.publish(0, "before").await;
        self.plane.apply_groups([tenant(1, [])]).await;
        let (hanging, webhook) =
            (tenants::namespace(1), self.plane.silent_webhook(&tenants::namespace(1)).await);
        let (maps, probe) = (Api::<ConfigMap>::namespaced(self.plane.client(), &hanging), map("probe"));
        let keep_probing = async {
            loop {
                _ = maps.patch("probe", &kube::api::PatchParams::apply("test"), &Patch::Apply(&probe)).await;
            }
        };
        tokio::select! {
            _ = webhook.called(1) => {}
            () = keep_probing => {}
        }
        self.plane
            .apply_groups(
                (0..sites).map(|number| vec![within(&hanging, site(&format!("s{number}"), "page"))]),
            )
            .await;
        let active = || metric(operator, "controller_runtime_active_workers");
        wait::polling("passes to hang", || async { (active().await >= 12.0).then_some(()) }).await;
        let took = self.publish(0, "after").await;
        (
            took,
            wait::polling("the other pass to end", || async {
                Some(active().await).filter(|count| *count <= 12.0)
            })
            .await,
        )
    }

    /// The writes of a Site's status, and of events, during a rollout of ten Pods that become ready one by one.
    pub async fn roll_out(&self, operator: &Process) -> [usize; 2] {
        let (namespace, client) = (tenants::namespace(0), self.plane.client());
        let (sites, servers) = (
            Api::<Site>::namespaced(client.clone(), &namespace),
            Api::<Deployment>::namespaced(client, &namespace),
        );
        let mut audit = self.plane.audit();
        for generation in [1, 2] {
            let mut site = site("web", "page");
            (site["spec"]["image"], site["spec"]["replicas"]) =
                (json!(format!("nginx:{generation}")), json!(10));
            self.plane.apply_groups([tenant(0, [site])]).await;
            wait::object(&servers, "web", |server| server.metadata.generation == Some(generation)).await;
            wait::condition(&sites, "web", "Ready", "False").await;
            for updated in 1..=10 {
                let passes = metric(operator, "controller_runtime_reconcile_total").await;
                let status = json!({"observedGeneration": generation, "replicas": 10, "updatedReplicas": updated,
                    "readyReplicas": 10, "availableReplicas": 10});
                let patch = Patch::Merge(json!({"status": status}));
                servers.patch_status("web", &Default::default(), &patch).await.expect("the status is valid");
                until_idle(operator, passes + 1.0).await;
            }
            wait::condition(&sites, "web", "Ready", "True").await;
            // Events are written in order, so all of this Site's precede those of the next.
            self.publish(generation as usize, "page").await;
            audit
                .wait_for(|entry| {
                    entry.resource == "events" && entry.namespace == tenants::namespace(generation as usize)
                })
                .await;
            if generation == 1 {
                audit = self.plane.audit();
            }
        }
        let count = |resource: &str| {
            writes(&audit).iter().filter(|it| it.namespace == namespace && it.resource == resource).count()
        };
        [count("sites"), count("events")]
    }
}
