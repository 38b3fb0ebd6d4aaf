//! The `kelson-examples` command.

mod command;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;
use command::Cli;

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = Cli::parse().execute().await else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}
