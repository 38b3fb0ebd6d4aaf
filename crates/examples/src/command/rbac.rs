use clap::Args;
use kelson::controller::LeaderElection;
use kelson_examples::operators::{self, Example};

use super::{Result, output};

#[derive(Args)]
pub(super) struct Rbac {
    /// Give the rights of only these operators.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true, value_enum)]
    #[arg(default_values_t = Example::ALL.to_vec())]
    only: Vec<Example>,
    /// Leave out the right to record events.
    #[arg(long)]
    no_events: bool,
    /// The one Lease that it may read and renew.
    #[arg(long, value_name = "NAME", default_value = operators::NAME)]
    lease_name: String,
}

impl Rbac {
    pub(super) fn execute(self) -> Result {
        let election = LeaderElection::new(self.lease_name);
        let operator = operators::operator(&self.only).events(!self.no_events).leader_election(election);
        output::yaml(&[operator.cluster_role(operators::NAME)?])
    }
}
