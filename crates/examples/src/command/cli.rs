use clap::{Parser, Subcommand};
use kelson_examples::operators;

use super::{Result, output, run::Run};

/// Example operators built on Kelson.
///
/// Logs go to standard error. RUST_LOG sets their level, as in `debug` or `info,kelson=debug`.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print every CRD as YAML.
    Crds,
    /// Run the operators against the current kubeconfig, or the Pod's account.
    Run(Run),
}

impl Cli {
    pub(crate) async fn execute(self) -> Result {
        match self.command {
            Command::Crds => output::yaml(&operators::crds()),
            Command::Run(run) => run.execute().await,
        }
    }
}
