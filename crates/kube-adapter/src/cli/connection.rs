use std::path::PathBuf;

use super::Result;
use crate::{Runner, connect::choose_config};

// The way to the cluster, with kubectl's names.
#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub(super) struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the Pod's account].
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Act as this user, such as system:serviceaccount:NAMESPACE:NAME.
    #[arg(long = "as", value_name = "USER")]
    impersonate: Option<String>,
}

impl Connection {
    pub(super) async fn runner(&self) -> Result<Runner> {
        let mut config = choose_config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        if let Some(user) = &self.impersonate {
            (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(user.clone()), None);
        }
        Ok(Runner::new(config))
    }
}
