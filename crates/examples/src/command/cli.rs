use std::io::ErrorKind;

use clap::{Parser, Subcommand};
use kelson_examples::{demo, operators};

use super::{Result, graph::Graph, output, plan::Plan, rbac::Rbac, run::Run};

/// Example operators built on Kelson.
///
/// Logs go to standard error. RUST_LOG sets their level, as in `debug` or `info,kelson=debug`.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the operators at work on an in-memory cluster. This is the default.
    Demo,
    /// Print every CRD as YAML.
    Crds,
    /// Run the operators against the current kubeconfig, or the Pod's account.
    Run(Run),
    /// Print the least-privilege ClusterRole, derived from the trees.
    Rbac(Rbac),
    /// Print an operator's tree and its blocks.
    Graph(Graph),
    /// Show what reconciling the owners in a file would do. It changes nothing.
    Plan(Plan),
}

impl Cli {
    pub(crate) async fn execute(self) -> Result {
        match self.command.unwrap_or(Command::Demo) {
            // The fake cluster has a runtime of its own, which cannot run inside a task.
            Command::Demo => match tokio::task::spawn_blocking(demo::run).await? {
                Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                    Err(format!("cannot print: {error}").into())
                }
                _ => Ok(()),
            },
            Command::Crds => output::yaml(&operators::crds()),
            Command::Run(run) => run.execute().await,
            Command::Rbac(rbac) => rbac.execute(),
            Command::Graph(graph) => graph.execute(),
            Command::Plan(plan) => plan.execute().await,
        }
    }
}
