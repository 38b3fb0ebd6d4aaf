use std::{fmt, io, iter, net::SocketAddr};

use kelson::controller::RunError;

/// Why an operator could not start, or stopped.
///
/// Its `Debug` form is the message with its causes, so it reads well when `main` returns it.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The way to a cluster is missing or cannot be used.
    #[error("{message}")]
    #[non_exhaustive]
    Config {
        /// What is wrong with it.
        message: String,
    },
    /// The address for metrics and probes could not be bound.
    #[error("cannot serve metrics and probes on {addr}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        addr: SocketAddr,
        /// What the system said.
        source: io::Error,
    },
    /// The signal handlers could not be installed.
    #[error("cannot listen for signals")]
    #[non_exhaustive]
    Signals {
        /// What the system said.
        source: io::Error,
    },
    /// The operator is invalid, or could not go on.
    #[error(transparent)]
    Run(RunError),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_causes(self))
    }
}

/// An error and its causes on one line, leaving out those that an outer message already quotes.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(
        error.to_string(),
        |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn returned_from_main_it_reads_as_a_sentence() {
        let error = Error::Listen { addr: ([127, 0, 0, 1], 80).into(), source: io::Error::other("in use") };
        assert_eq!(format!("{error:?}"), "cannot serve metrics and probes on 127.0.0.1:80: in use");
    }
}
