use std::{env, io};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{Result, output::Form};

/// What `RUST_LOG` lets through, or else all from `level` up.
pub(super) fn filter(level: Level) -> Result<Targets> {
    match env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty()) {
        Some(filter) => filter.parse().map_err(|error| format!("RUST_LOG={filter}: {error}").into()),
        None => Ok(Targets::new().with_default(level)),
    }
}

/// Logs to standard error. A subscriber that the program has installed stays.
pub(super) fn start(filter: Targets, form: Form) {
    let lines = fmt::layer().with_writer(io::stderr).with_ansi(false).log_internal_errors(false);
    let lines = match form {
        Form::Text => lines.boxed(),
        Form::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
}
