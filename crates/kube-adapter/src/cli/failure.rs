use std::{
    io::{self, Write},
    process::ExitCode,
};

use crate::error::with_causes;

pub(super) type Result<T = ()> = std::result::Result<T, Failure>;

/// Why a command failed, and the status that the process ends with.
#[derive(Debug)]
pub(super) struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    /// The command line itself is wrong. The status is clap's for that.
    pub(super) fn usage(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: 2 }
    }

    /// Prints it on one line. Control characters are escaped, since it may quote the cluster's text.
    pub(super) fn report(&self) -> ExitCode {
        let line = self.message.trim_end().replace(":\n", ": ").replace('\n', "; ");
        _ = writeln!(io::stderr(), "error: {}", super::output::plain(&line));
        self.status.into()
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { message: with_causes(&*error.into()), status: 1 }
    }
}
