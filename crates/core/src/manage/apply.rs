//! The default write strategy: server-side apply, skipped when it would change nothing.

use serde_json::{Value, json};

use super::{
    Options, cede, ownership,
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
    cede::drop_placeholders(&mut body);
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
    let mut body = body(desired, live, options, manager)?;
    if is_current && body != *desired {
        let Some(still_lost) = lost_field(&body, live, manager) else { return Ok(None) };
        lost = still_lost;
    }
    if is_current && settled().is_some_and(|hash| hash == fingerprint(desired, live)) {
        return Ok(None);
    }
    seal(&mut body, digest, Some(live.uid()), live.resource_version());
    Ok(Some(Drift { operation: Operation::Patch(Patch::ForceApply(body)), lost }))
}

/// What is applied to `live`: `desired`, harmonized, and with only our part of each ceded field.
pub(crate) fn body(desired: &Value, live: &RawObject, options: &Options, manager: &str) -> Result<Value> {
    options.adjusted(desired, live, || live.applied_fields(manager))
}

/// The apply to this version of `live`, whether or not it has drifted.
pub(crate) fn update(
    desired: &Value,
    live: &RawObject,
    options: &Options,
    manager: &str,
) -> Result<Operation> {
    let mut body = body(desired, live, options, manager)?;
    seal(&mut body, digest_of(desired), Some(live.uid()), live.resource_version());
    Ok(Operation::Patch(Patch::ForceApply(body)))
}

/// Whether an object that carries the digest `stamped` was last written from this same desired form.
pub(crate) fn is_current(desired: &Value, stamped: Option<&str>) -> bool {
    stamped == Some(&digest_of(desired))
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
