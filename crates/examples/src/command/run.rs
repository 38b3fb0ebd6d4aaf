use std::{
    net::SocketAddr,
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use clap::Args;
use kelson::{controller::LeaderElection, object::Selector};
use kelson_examples::operators::{self, Example};
use kelson_kube::Runner;
use tracing::Level;

use super::{Result, output};

#[derive(Args)]
pub(super) struct Run {
    /// Run only these operators.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true, value_enum)]
    #[arg(default_values_t = Example::ALL.to_vec())]
    only: Vec<Example>,
    /// Reconcile only the owners in this namespace. It may be repeated.
    #[arg(long, short, value_name = "NS")]
    namespace: Vec<String>,
    /// Reconcile only the owners whose labels match, such as `shard=a`.
    #[arg(long, short = 'l')]
    selector: Option<Selector>,
    /// How many passes each operator runs at a time [default: 16].
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// Give every owner a pass at least this often [default: ten hours].
    #[arg(long, value_name = "SECONDS")]
    resync: Option<NonZeroU32>,
    /// Record no events.
    #[arg(long)]
    no_events: bool,
    /// Write only while holding the Lease, so that several replicas can run.
    #[arg(long)]
    leader_elect: bool,
    /// The Lease's name. Deployments that split a cluster need one each.
    #[arg(long, value_name = "NAME", default_value = operators::NAME, requires = "leader_elect")]
    lease_name: String,
    /// The Lease's namespace [default: the kubeconfig's, or the Pod's].
    #[arg(long, value_name = "NS", requires = "leader_elect")]
    lease_namespace: Option<String>,
    /// Serve /metrics, /healthz and /readyz on this address, such as 127.0.0.1:8080.
    #[arg(long, value_name = "ADDR")]
    metrics_addr: Option<SocketAddr>,
}

impl Run {
    pub(super) async fn execute(self) -> Result {
        output::start_logging(Level::INFO)?;
        let mut operator = operators::operator(&self.only).namespaces(self.namespace).events(!self.no_events);
        if let Some(selector) = self.selector {
            operator = operator.selector(selector);
        }
        if let Some(passes) = self.concurrency {
            operator = operator.concurrency(passes.get());
        }
        if let Some(seconds) = self.resync {
            operator = operator.resync(Duration::from_secs(seconds.get().into()));
        }
        if self.leader_elect {
            let election = LeaderElection::new(self.lease_name);
            operator = operator
                .leader_election(self.lease_namespace.into_iter().fold(election, LeaderElection::namespace));
        }
        operator.check()?;

        let mut runner = Runner::infer().await?;
        if let Some(addr) = self.metrics_addr {
            runner = runner.metrics_addr(addr);
        }
        // The `Debug` form of this error is the one with its causes.
        runner.run(operator).await.map_err(|error| format!("{error:?}").into())
    }
}
