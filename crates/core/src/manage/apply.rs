//! The default write strategy: server-side apply, skipped when it would change nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Value, json};

use super::{
    Options, ownership,
    stamp::{digest_of, is_secret},
};
use crate::{
    object::{
        RawObject, digest,
        json::{contains, map_at},
        marks,
    },
    port::{Operation, Patch, Request},
    step::Result,
};

/// The write that a live object needs.
pub(crate) struct Drift {
    pub(crate) operation: Operation,
    /// The `fieldsV1` keys of a field that someone took from us, where that is known.
    pub(crate) lost: Vec<String>,
}

/// The apply that creates the object, in its `harmonized` form if it has one, and fails if the name is taken.
pub(crate) fn creation(desired: Value, harmonized: Option<Value>) -> Operation {
    let (digest, mut body) = (digest_of(&desired), harmonized.unwrap_or(desired));
    seal(&mut body, digest, None, Request::CREATE_ONLY);
    Operation::Patch(Patch::ForceApply(body))
}

/// The apply that `live` needs, if any. `stamped` is the digest that it carries, and `settled` gives what
/// [`still_drifted`] said after the last apply.
pub(crate) fn drift(
    desired: &Value,
    live: &RawObject,
    stamped: Option<&str>,
    options: &Options,
    manager: &str,
    settled: impl FnOnce() -> Option<String>,
) -> Result<Option<Drift>> {
    // Taken before harmonizing, so that it is the same as when there was no live object.
    let digest = digest_of(desired);
    let is_current = stamped == Some(&digest);
    let Some(mut lost) = (if is_current { lost_field(desired, live, manager) } else { Some(Vec::new()) })
    else {
        return Ok(None);
    };
    let mut body = options.harmonized(desired, live)?;
    if is_current && options.harmonize.is_some() {
        let Some(still_lost) = lost_field(&body, live, manager) else { return Ok(None) };
        lost = still_lost;
    }
    if is_current && settled().is_some_and(|hash| hash == fingerprint(desired, live)) {
        return Ok(None);
    }
    seal(&mut body, digest, Some(live.uid()), live.resource_version());
    Ok(Some(Drift { operation: Operation::Patch(Patch::ForceApply(body)), lost }))
}

/// A hash of what was sent and found, if the reply to an apply still looks drifted. Without it, a shape that the
/// ownership check cannot judge would be applied on every pass.
pub(crate) fn still_drifted(desired: &Value, reply: &RawObject, manager: &str) -> Option<String> {
    lost_field(desired, reply, manager).map(|_| fingerprint(desired, reply))
}

fn lost_field(desired: &Value, live: &RawObject, manager: &str) -> Option<Vec<String>> {
    let decoded = || live.decode::<Value>().unwrap_or_default();
    let Some(fields) = live.applied_fields(manager) else { return Some(Vec::new()) };
    if is_secret(desired) && !contains(&decoded()["data"], &desired["data"]) {
        return Some(vec!["f:data".into()]);
    }
    let owner = live.owner_uid().unwrap_or_default();
    ownership::first_lost(desired, &fields, owner, !live.kind().is_built_in(), decoded)
}

/// `entries` with the fields of the `former` managers as ours; `None` if they have none.
pub(crate) fn inherit(
    entries: Vec<ManagedFieldsEntry>,
    former: &[String],
    manager: &str,
) -> Option<Vec<ManagedFieldsEntry>> {
    let (former, mut kept): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| {
        let is_former = entry.manager.as_ref().is_some_and(|name| former.contains(name));
        is_former && entry.subresource.as_deref().unwrap_or_default().is_empty()
    });
    let mut ours = former.first()?.clone();
    (ours.manager, ours.operation) = (Some(manager.into()), Some("Apply".into()));
    let fields = &mut ours.fields_v1.get_or_insert_default().0;
    former
        .iter()
        .filter_map(|entry| entry.fields_v1.as_ref())
        .for_each(|more| json_patch::merge(fields, &more.0));
    kept.push(ours);
    Some(kept)
}

/// Stamps the digest and the preconditions. With its UID, an apply cannot bring a deleted object back.
fn seal(body: &mut Value, digest: String, uid: Option<&str>, version: &str) {
    map_at(body, &["metadata", "annotations"]).insert(marks::DIGEST_ANNOTATION.into(), digest.into());
    let metadata = map_at(body, &["metadata"]);
    metadata.extend(uid.map(|uid| ("uid".into(), uid.into())));
    metadata.insert("resourceVersion".into(), version.into());
}

fn fingerprint(desired: &Value, live: &RawObject) -> String {
    let mut live: Value = live.trimmed().decode().unwrap_or_default();
    map_at(&mut live, &[]).remove("status");
    map_at(&mut live, &["metadata"]).remove("resourceVersion");
    digest::of_json(&json!([desired, live]))
}
