use kelson::Operator;

use super::{Result, names, output};

// The flags that change which rights the operator needs. `run`, `rbac` and `manifests` all take them.
#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Scope {
    /// Only these controllers, by name or kind [default: all].
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// Record no events.
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new())]
    no_events: bool,
    /// The Lease's name. Deployments that split a cluster need one each [default: the program's name].
    #[arg(long, value_name = "NAME")]
    pub(super) lease_name: Option<String>,
}

impl Scope {
    pub(super) fn apply(&self, operator: Operator) -> Result<Operator> {
        let operator = names::only(operator, &self.only)?;
        Ok(if self.no_events { operator.events(false) } else { operator })
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Rbac {
    #[command(flatten)]
    scope: Scope,
}

impl Rbac {
    pub(super) fn execute(self, operator: Operator, name: &str) -> Result {
        let operator = self.scope.apply(operator)?.elected(name, self.scope.lease_name.as_deref(), None);
        output::print(output::yaml(&[operator.cluster_role(name)?])?)
    }
}
