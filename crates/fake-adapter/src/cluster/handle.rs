use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use kelson::{
    object::Key,
    port::{Connector, Runtime},
};

use crate::{
    Process,
    server::User,
    simulation::{Executor, Host, World, write_kubeconfig},
};

/// A Kubernetes cluster in memory, on virtual time. Clones are handles on the same one.
///
/// It is driven from a plain `#[test]`: it has a runtime of its own, so letting time pass inside `#[tokio::test]`
/// panics.
///
/// Its methods act at once, as an administrator, in the namespace `default`
/// unless told another, and are neither logged nor struck by faults. Those that return no `Result` panic with
/// the server's message. [Processes](Process) run only during [`settle`](Self::settle),
/// [`advance`](Self::advance) and [`block_on`](Self::block_on).
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kelson_fake::Cluster;
///
/// let cluster = Cluster::new();
/// cluster.apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red}}");
/// cluster.edit("settings", |map: &mut ConfigMap| map.data = None);
/// assert_eq!(cluster.get::<ConfigMap>("settings").unwrap().data, None);
/// ```
#[derive(Clone)]
pub struct Cluster {
    pub(super) executor: Arc<Executor>,
    pub(crate) world: Arc<World>,
    pub(crate) host: Arc<Host>,
    pub(super) manager: Arc<str>,
    operator: Arc<OnceLock<Process>>,
}

impl Cluster {
    /// A cluster with the built-in kinds and the namespace `default`. Every run of it is the same.
    pub fn new() -> Self {
        Self::seeded(0)
    }

    /// A cluster whose UIDs, generated names and random bytes follow from `seed`.
    pub fn seeded(seed: u64) -> Self {
        let (executor, world) = World::new(seed);
        let host = Host::new(&world, "");
        Self::on(executor, world, host)
    }

    fn on(executor: Arc<Executor>, world: Arc<World>, host: Arc<Host>) -> Self {
        Self { executor, world, host, manager: "test".into(), operator: Arc::default() }
    }

    /// Gives a hook a handle. A stored one would keep the simulation alive for ever.
    pub(crate) fn lend(world: &Arc<World>, host: &Arc<Host>, hook: impl FnOnce(&Self)) {
        if let Some(executor) = world.executor.upgrade() {
            hook(&Self::on(executor, world.clone(), host.clone()));
        }
    }

    /// A handle whose writes use this field manager in place of `test`.
    #[must_use]
    pub fn as_manager(&self, name: &str) -> Self {
        Self { manager: name.into(), ..self.clone() }
    }

    /// Another cluster on the same clock, made when first asked for. Processes reach it as
    /// `Identity::Cluster(name)`, or through its [`kubeconfig`](Self::kubeconfig).
    #[must_use]
    pub fn remote(&self, name: &str) -> Self {
        Self::on(self.executor.clone(), self.world.clone(), self.world.remote_or_new(name))
    }

    /// The text of a kubeconfig that leads here, as an administrator.
    pub fn kubeconfig(&self) -> String {
        write_kubeconfig(&self.host.name, &User::administrator())
    }

    /// The text of a kubeconfig that leads here, as a ServiceAccount.
    pub fn kubeconfig_as(&self, account: impl Into<Key>) -> String {
        write_kubeconfig(&self.host.name, &service_account(account.into()))
    }

    /// A new process with every right. A restart is a crash, and then a new process.
    pub fn process(&self, name: &str) -> Process {
        Process::new(&self.world, &self.host, name, User::administrator())
    }

    /// A new process with only the rights that are bound to a ServiceAccount.
    pub fn process_as(&self, name: &str, account: impl Into<Key>) -> Process {
        Process::new(&self.world, &self.host, name, service_account(account.into()))
    }

    /// The connector of a process named `operator`, for tests that need only one.
    pub fn connector(&self) -> Arc<dyn Connector> {
        self.operator().connector()
    }

    /// The runtime of the process that [`connector`](Self::connector) belongs to.
    pub fn runtime(&self) -> Arc<dyn Runtime> {
        self.operator().runtime()
    }

    fn operator(&self) -> &Process {
        self.operator.get_or_init(|| self.process("operator"))
    }
}

fn service_account(key: Key) -> User {
    User::service_account(&Key::new(key.namespace().or(Some("default")), key.name()))
}

impl Default for Cluster {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("name", &self.host.name)
            .field("now", &self.now())
            .finish_non_exhaustive()
    }
}
