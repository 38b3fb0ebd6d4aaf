use std::{env, io};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{Failure, Result, output::Form};

/// Logs to standard error, at `level` unless `RUST_LOG` says otherwise. A subscriber that the program has
/// installed stays.
pub(super) fn start(level: Level, form: Form) -> Result {
    let filter = match env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty()) {
        Some(filter) => {
            filter.parse().map_err(|error| Failure::from(format!("RUST_LOG={filter}: {error}")))?
        }
        None => Targets::new().with_default(level),
    };
    let lines = fmt::layer().with_writer(io::stderr).with_ansi(false).log_internal_errors(false);
    let lines = match form {
        Form::Text => lines.boxed(),
        Form::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    _ = tracing_subscriber::registry().with(lines).with(filter).try_init();
    Ok(())
}
