//! Which changes to a managed object cannot alter what a pass would do.

use std::collections::BTreeMap;

use kube_core::ObjectMeta;
use serde_json::value::RawValue;

use crate::{
    manage::once,
    object::{
        RawObject,
        mark::{Provenance, is_under},
    },
    step::Env,
};

/// Whether the object is one of an `Objects` list, and only its status changed, or labels and annotations that are not
/// ours. A child's or a node's functions may read anything, but the function of a list is not shown its objects.
pub(super) fn is_irrelevant(env: &Env, old: &RawObject, new: &RawObject) -> bool {
    let is_listed = || {
        let path = Provenance::of(new).mark.map(|mark| env.former.current_path(&mark.path));
        // The rule of a list that waits for readiness may read anything too.
        let waits = |path: &str| env.description.waiting_lists.iter().any(|list| is_under(path, list));
        path.is_some_and(|path| env.description.is_in_a_list(&path) && !waits(&path))
    };
    // A list waits until a CRD is established, and records the result of what runs once.
    let reads_status = new.kind().is("apiextensions.k8s.io", "CustomResourceDefinition")
        || (once::runs(new.kind()) && once::key_on(new).is_some());
    // Whoever changes or removes a field of ours takes it out of our `managedFields` entry.
    env.description.has_lists()
        && old.has_same_applied_fields(new)
        && is_listed()
        && metadata(old).is_some_and(|old| Some(old) == metadata(new))
        && content(&old.json(), reads_status)
            .is_some_and(|old| Some(old) == content(&new.json(), reads_status))
}

fn metadata(object: &RawObject) -> Option<ObjectMeta> {
    let mut metadata = ObjectMeta { resource_version: None, generation: None, ..object.metadata().ok()? };
    for entries in [&mut metadata.labels, &mut metadata.annotations] {
        entries.get_or_insert_default().retain(|key, _| key.starts_with("kelson.dev/"));
    }
    Some(metadata)
}

fn content(json: &str, with_status: bool) -> Option<Vec<(&str, &str)>> {
    let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(json).ok()?;
    let counts = |(name, _): &(&str, &RawValue)| *name != "metadata" && (with_status || *name != "status");
    Some(fields.into_iter().filter(counts).map(|(name, value)| (name, value.get())).collect())
}
