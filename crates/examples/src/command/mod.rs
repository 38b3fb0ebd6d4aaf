//! The command line, with a file for each command that has options.

mod cli;
mod graph;
mod output;
mod plan;
mod rbac;
mod run;

pub(crate) use cli::Cli;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
