//! Standard output.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use serde::Serialize;

use super::Result;

/// The forms in which a command prints its findings.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Form {
    Text,
    Json,
}

pub(super) fn print(text: impl Display) -> Result {
    write_to(io::stdout().lock(), text)
}

/// A reader that has had enough, such as `head`, is no error.
pub(super) fn write_to(mut stream: impl Write, text: impl Display) -> Result {
    match write!(stream, "{text}").and_then(|()| stream.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot print: {error}").into()),
        _ => Ok(()),
    }
}

pub(super) fn print_json(value: &impl Serialize) -> Result {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// One YAML document for each object.
pub(super) fn yaml(objects: &[impl Serialize]) -> Result<String> {
    let documents = objects.iter().map(|object| Ok(serde_saphyr::to_string(object)?));
    Ok(documents.collect::<Result<Vec<_>>>()?.join("---\n"))
}

/// Escapes control characters, so that the cluster's text can neither forge a line nor drive a terminal.
pub(super) fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
