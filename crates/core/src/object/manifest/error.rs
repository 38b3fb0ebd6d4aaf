use std::{fmt, sync::Arc};

/// Why manifests were refused, and where: the source, the document, the line and the item of a list.
///
/// It may name objects and keys, but shows no value, so it is fit for a condition or a log.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

/// What a parser refused.
pub(super) struct Fault {
    pub(super) document: usize,
    pub(super) line: usize,
    pub(super) cause: String,
}

impl Fault {
    pub(super) fn is_further_than(&self, other: &Self) -> bool {
        self.line > other.line
    }
}

/// A source, or a part of one. All numbers start at one.
#[derive(Clone)]
pub(super) struct Place {
    source: Arc<str>,
    document_and_line: Option<(usize, usize)>,
    items: Vec<usize>,
}

impl Place {
    pub(super) fn new(source: &str) -> Self {
        Self { source: source.into(), document_and_line: None, items: Vec::new() }
    }

    pub(super) fn document(&self, number: usize, line: usize) -> Self {
        Self { document_and_line: Some((number, line)), ..self.clone() }
    }

    pub(super) fn item(&self, number: usize) -> Self {
        let mut place = self.clone();
        place.items.push(number);
        place
    }

    pub(super) fn fault(&self, fault: Fault) -> ManifestError {
        self.document(fault.document, fault.line).refuse(fault.cause)
    }

    pub(super) fn refuse(&self, cause: impl fmt::Display) -> ManifestError {
        let place = self.to_string();
        ManifestError(if place.is_empty() { cause.to_string() } else { format!("{place}: {cause}") })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = (!self.source.is_empty()).then(|| self.source.to_string());
        let document = self.document_and_line.map(|(number, line)| format!("document {number}, line {line}"));
        let items = self.items.iter().map(|number| format!("item {number}"));
        f.write_str(&source.into_iter().chain(document).chain(items).collect::<Vec<_>>().join(", "))
    }
}

/// A key, fit for a message whatever it holds.
pub(super) fn quoted(key: &str) -> String {
    format!("{:?}", &key[..key.floor_char_boundary(100)])
}

pub(super) fn repeated(key: &str) -> String {
    format!("the key {} is repeated", quoted(key))
}
