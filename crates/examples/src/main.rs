//! The `kelson-examples` command.

mod command;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;
use command::Cli;

/// A pass makes many small allocations, which take about a sixth of its time with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = Cli::parse().execute().await else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}
