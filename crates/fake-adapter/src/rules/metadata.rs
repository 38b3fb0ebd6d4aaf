//! Validation of names and of `metadata`.

use kelson::object::Kind;
use serde_json::Value;

use super::Findings;
use crate::json::{entries, items, text};

const ANNOTATION_BYTES: usize = 256 * 1024;

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

pub(super) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn is_qualified(text: &str) -> bool {
    text.split_once('/')
        .map_or(is_label_word(text), |(prefix, name)| is_subdomain(prefix) && is_label_word(name))
}

pub(super) const DNS_LABEL: &str = "a lowercase RFC 1123 label must consist of at most 63 lower case alphanumeric \
    characters or '-', and must start and end with an alphanumeric character";
const SUBDOMAIN: &str = "a lowercase RFC 1123 subdomain must consist of at most 253 lower case alphanumeric \
    characters, '-' or '.', and must start and end with an alphanumeric character";
const QUALIFIED: &str = "must be an optional DNS subdomain and '/', then at most 63 alphanumeric characters, '-', \
    '_' or '.', starting and ending with an alphanumeric character";
const LABEL_VALUE: &str = "a valid label must be empty or at most 63 alphanumeric characters, '-', '_' or '.', \
    and must start and end with an alphanumeric character";

fn name_fault(kind: &Kind, name: &str) -> Option<&'static str> {
    match (kind.group(), kind.name()) {
        ("rbac.authorization.k8s.io", _) | ("", "Event") => {
            (matches!(name, "." | "..") || name.contains(['/', '%'])).then_some("may not contain '/' or '%'")
        }
        ("", "Service") if name.starts_with(|c: char| c.is_ascii_digit()) => {
            Some("a DNS-1035 label must start with an alphabetic character")
        }
        ("", "Service" | "Namespace") | ("apps", "StatefulSet") => (!is_dns_label(name)).then_some(DNS_LABEL),
        ("batch", "CronJob") if name.len() > 52 => Some("must be no more than 52 characters"),
        _ => (!is_subdomain(name)).then_some(SUBDOMAIN),
    }
}

pub(crate) fn check(kind: &Kind, metadata: &Value, found: &mut Findings) {
    let name = &metadata["name"];
    if text(name).is_empty() {
        found.add("metadata.name", "FieldValueRequired", "Required value: name or generateName is required");
    } else if let Some(fault) = name_fault(kind, text(name)) {
        found.invalid("metadata.name", name, fault);
    }
    check_labels("metadata.labels", &metadata["labels"], found);
    check_annotations("metadata.annotations", &metadata["annotations"], found);
    let (finalizers, references) = (&metadata["finalizers"], &metadata["ownerReferences"]);
    for finalizer in items(finalizers).iter().filter(|finalizer| !is_qualified(text(finalizer))) {
        found.invalid("metadata.finalizers", finalizer, QUALIFIED);
    }
    for reference in items(references) {
        for field in ["apiVersion", "kind", "name", "uid"].iter().filter(|f| text(&reference[f]).is_empty()) {
            found.invalid(
                &format!("metadata.ownerReferences.{field}"),
                &reference[field],
                "must not be empty",
            );
        }
    }
    if items(references).iter().filter(|reference| reference["controller"] == true).count() > 1 {
        found.invalid(
            "metadata.ownerReferences",
            references,
            "Only one reference can have Controller set to true",
        );
    }
}

/// Most built-in kinds, unlike custom ones, want a domain in every finalizer but their own.
pub(super) fn check_finalizer_domains(metadata: &Value, found: &mut Findings) {
    for (index, finalizer) in items(&metadata["finalizers"]).iter().enumerate() {
        let name = text(finalizer);
        if !name.contains('/') && !matches!(name, "kubernetes" | "orphan" | "foregroundDeletion") {
            let why = "name is neither a standard finalizer name nor is it fully qualified";
            found.invalid(&format!("metadata.finalizers[{index}]"), finalizer, why);
        }
    }
}

pub(crate) fn check_update(metadata: &Value, old: &Value, found: &mut Findings) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        if metadata[field] != old[field] {
            found.invalid(&format!("metadata.{field}"), &metadata[field], "field is immutable");
        }
    }
    let is_new = |finalizer: &&Value| !items(&old["finalizers"]).contains(finalizer);
    let added: Vec<_> = items(&metadata["finalizers"]).iter().filter(is_new).map(text).collect();
    if !old["deletionTimestamp"].is_null() && !added.is_empty() {
        let why = "no new finalizers can be added if the object is being deleted";
        found.forbidden("metadata.finalizers", &format!("{why}, found new finalizers {added:?}"));
    }
}

pub(super) fn check_labels(path: &str, labels: &Value, found: &mut Findings) {
    for (key, value) in entries(labels) {
        if !is_qualified(key) {
            found.invalid(path, &key.as_str().into(), QUALIFIED);
        }
        if value != "" && !is_label_word(text(value)) {
            found.invalid(path, value, LABEL_VALUE);
        }
    }
}

pub(super) fn check_annotations(path: &str, annotations: &Value, found: &mut Findings) {
    for (key, _) in entries(annotations).filter(|(key, _)| !is_qualified(&key.to_lowercase())) {
        found.invalid(path, &key.as_str().into(), QUALIFIED);
    }
    if entries(annotations).map(|(key, value)| key.len() + text(value).len()).sum::<usize>()
        > ANNOTATION_BYTES
    {
        found.too_long(path, ANNOTATION_BYTES);
    }
}
