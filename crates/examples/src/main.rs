//! The `kelson-examples` command.

use std::{io::ErrorKind, process::ExitCode};

use kelson_examples::{
    demo,
    operators::{self, Example},
};
use kelson_kube::Cli;

/// A pass makes many small allocations, which take about a sixth of its time with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Show the operators at work on an in-memory cluster. This is the default.
#[derive(clap::Args)]
struct Demo {}

async fn show_demo(_: Demo) -> Result<(), Box<dyn std::error::Error>> {
    // The fake cluster has a runtime of its own, which cannot run inside a task.
    match tokio::task::spawn_blocking(demo::run).await? {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    Cli::new(operators::operator(Example::ALL))
        .name(operators::NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Example operators built on Kelson")
        .install_namespace("kelson-system")
        .command("demo", show_demo)
        .default_command("demo")
        .main()
}
