use std::{
    env,
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use serde::Serialize;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::Result;

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub(super) fn print(text: impl Display) -> Result {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
        _ => Ok(()),
    }
}

/// Prints one YAML document for each object.
pub(super) fn yaml(objects: &[impl Serialize]) -> Result {
    let documents =
        objects.iter().map(serde_saphyr::to_string).collect::<std::result::Result<Vec<_>, _>>()?;
    print(documents.join("---\n"))
}

/// Logs to standard error, at `level` unless `RUST_LOG` says otherwise.
pub(super) fn start_logging(level: Level) -> Result {
    let filter = match env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty()) {
        Some(filter) => filter.parse().map_err(|error| format!("RUST_LOG={filter}: {error}"))?,
        None => Targets::new().with_default(level),
    };
    let lines = fmt::layer().with_writer(io::stderr).with_ansi(false).log_internal_errors(false);
    Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
}
