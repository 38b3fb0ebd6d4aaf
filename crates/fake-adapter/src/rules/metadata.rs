//! Validation of `metadata`, labels and label selectors.

use kelson::object::Kind;

use super::{
    Part,
    syntax::{self, Rule, label_value, qualified_name},
};
use crate::json::{entries, items, text};

const ANNOTATION_BYTES: usize = 256 * 1024;

fn name_rule(kind: &Kind) -> Rule {
    match (kind.group(), kind.name()) {
        ("rbac.authorization.k8s.io" | "certificates.k8s.io", _)
        | ("", "Event")
        | ("networking.k8s.io", "IPAddress") => syntax::path_segment,
        ("", "Service") => syntax::service_name,
        ("", "Namespace") | ("apps", "StatefulSet") => syntax::dns_label,
        _ => syntax::subdomain,
    }
}

pub(crate) fn check(kind: &Kind, metadata: Part<'_>) {
    let name = metadata.at("name");
    if name.require("name or generateName is required") {
        name.follows(name_rule(kind));
    }
    check_labels(metadata.at("labels"));
    check_annotations(metadata.at("annotations"));
    let (finalizers, references) = (metadata.at("finalizers"), metadata.at("ownerReferences"));
    items(finalizers.value).iter().for_each(|name| finalizers.text_follows(text(name), qualified_name));
    for reference in items(references.value) {
        for field in ["apiVersion", "kind", "name", "uid"].iter().filter(|f| text(&reference[f]).is_empty()) {
            references.called(field, &reference[field]).invalid("must not be empty");
        }
    }
    let controllers = items(references.value).iter().filter(|reference| reference["controller"] == true);
    let controllers = controllers.map(|owner| format!("{}/{}", text(&owner["kind"]), text(&owner["name"])));
    if let [first, second, ..] = &Vec::from_iter(controllers)[..] {
        references.invalid(&format!(
            r#"Only one reference can have Controller set to true. Found "true" in references for {first} and {second}"#
        ));
    }
}

/// Most built-in kinds, unlike custom ones, want a domain in every finalizer but their own.
pub(super) fn check_finalizer_domains(metadata: Part<'_>) {
    for finalizer in metadata.items("finalizers") {
        let name = finalizer.text();
        if !name.contains('/') && !matches!(name, "kubernetes" | "orphan" | "foregroundDeletion") {
            finalizer.invalid("name is neither a standard finalizer name nor is it fully qualified");
        }
    }
}

pub(crate) fn check_update(metadata: Part<'_>, old: &serde_json::Value) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        if metadata.value[field] != old[field] {
            metadata.at(field).invalid("field is immutable");
        }
    }
    let finalizers = metadata.at("finalizers");
    let added = items(finalizers.value).iter().filter(|name| !items(&old["finalizers"]).contains(name));
    let mut added = Vec::from_iter(added.map(ToString::to_string));
    added.sort();
    if !old["deletionTimestamp"].is_null() && !added.is_empty() {
        let why = "no new finalizers can be added if the object is being deleted";
        finalizers.forbidden(&format!("{why}, found new finalizers []string{{{}}}", added.join(", ")));
    }
}

pub(super) fn check_labels(labels: Part<'_>) {
    for (key, value) in entries(labels.value) {
        labels.text_follows(key, qualified_name);
        labels.text_follows(text(value), label_value);
    }
}

pub(super) fn check_annotations(annotations: Part<'_>) {
    let mut size = 0;
    for (key, value) in entries(annotations.value) {
        qualified_name(&key.to_lowercase()).iter().for_each(|why| annotations.invalid_text(key, why));
        size += key.len() + text(value).len();
    }
    if size > ANNOTATION_BYTES {
        annotations.too_long(ANNOTATION_BYTES);
    }
}

pub(super) fn check_selector(selector: Part<'_>) {
    check_labels(selector.at("matchLabels"));
    for expression in selector.items("matchExpressions") {
        let (operator, values) = (expression.at("operator"), expression.at("values"));
        match operator.text() {
            "In" | "NotIn" => _ = values.require("must be specified when `operator` is 'In' or 'NotIn'"),
            "Exists" | "DoesNotExist" => {
                values.forbid("may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
            }
            _ => operator.invalid("not a valid selector operator"),
        }
        expression.at("key").follows(qualified_name);
        expression.items("values").for_each(|value| value.follows(label_value));
    }
}
