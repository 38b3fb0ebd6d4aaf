//! The default write strategy: server-side apply, skipped when it would change nothing.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Subject, ownership, stamp::digest_of, write::Drift};
use crate::{
    object::{
        RawObject, digest,
        json::{contains, map_at},
        marks,
    },
    port::{Operation, Patch, Request},
    step::Result,
};

/// For each object that an apply left as it was although it looked drifted: a hash of what was sent and found.
/// Without it, a shape that the ownership check cannot judge would be applied on every pass.
#[derive(Default)]
struct Settled(BTreeMap<String, String>);

impl Subject<'_> {
    /// The apply that creates the object, and fails if the name is taken.
    pub(super) fn apply_new(&self, mut desired: Value) -> Operation {
        let digest = digest_of(&desired, self.is_secret());
        seal(&mut desired, digest, None, Some(Request::CREATE_ONLY));
        Operation::Patch(Patch::ForceApply(desired))
    }

    /// The apply that `live` needs, if any. `stamped` is the digest that it carries.
    pub(super) fn apply_drift(
        &self,
        desired: &Value,
        live: &RawObject,
        stamped: Option<&str>,
        locked: bool,
    ) -> Result<Option<Drift>> {
        // Taken before harmonizing, so that it is the same as when there was no live object.
        let digest = digest_of(desired, self.is_secret());
        let is_current = stamped == Some(&digest);
        let Some(mut lost) = (if is_current { self.lost_field(desired, live) } else { Some(Vec::new()) })
        else {
            return Ok(None);
        };
        let mut body = match &self.options.harmonize {
            Some(harmonize) => harmonize(live, desired)?,
            None => desired.clone(),
        };
        if is_current && self.options.harmonize.is_some() {
            let Some(still_lost) = self.lost_field(&body, live) else { return Ok(None) };
            lost = still_lost;
        }
        let known = |settled: &mut Settled| settled.0.get(live.uid()).cloned();
        if is_current && self.cx.recall(known).is_some_and(|hash| hash == fingerprint(desired, live)) {
            return Ok(None);
        }
        let locked = locked || self.options.harmonize.is_some();
        seal(&mut body, digest, Some(live.uid()), locked.then(|| live.resource_version()));
        Ok(Some(Drift { operation: Operation::Patch(Patch::ForceApply(body)), lost }))
    }

    pub(super) fn after_apply(&self, desired: &Value, reply: &RawObject) {
        if self.lost_field(desired, reply).is_some() {
            let hash = fingerprint(desired, reply);
            self.cx.remember(|settled: &mut Settled| settled.0.insert(reply.uid().into(), hash));
        }
    }

    fn lost_field(&self, desired: &Value, live: &RawObject) -> Option<Vec<String>> {
        let decoded = || live.decode::<Value>().unwrap_or_default();
        let Some(fields) = live.applied_fields(&self.cx.env().manager) else { return Some(Vec::new()) };
        if self.is_secret() && !contains(&decoded()["data"], &desired["data"]) {
            return Some(vec!["f:data".into()]);
        }
        let owner = live.owner_uid().unwrap_or_default();
        ownership::first_lost(desired, &fields, owner, !live.kind().is_built_in(), decoded)
    }

    /// Makes the fields of the controller's former managers ours, so that dropping one from desired removes it.
    pub(super) async fn inherit_fields(&self, live: &RawObject) -> Result<Option<RawObject>> {
        let env = self.cx.env();
        if env.former.managers.is_empty() || self.options.merge.is_some() || live.was_applied_by(&env.manager)
        {
            return Ok(None);
        }
        let Some(whole) = self.cx.read_live(self.identity, self.served, self.key).await? else {
            return Ok(None);
        };
        let entries = whole.metadata()?.managed_fields.unwrap_or_default();
        let (former, mut kept): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| {
            let is_former = entry.manager.as_ref().is_some_and(|name| env.former.managers.contains(name));
            is_former && entry.subresource.as_deref().unwrap_or_default().is_empty()
        });
        let Some(mut ours) = former.first().cloned() else { return Ok(None) };
        (ours.manager, ours.operation) = (Some(env.manager.to_string()), Some("Apply".into()));
        let fields = &mut ours.fields_v1.get_or_insert_default().0;
        former
            .iter()
            .filter_map(|entry| entry.fields_v1.as_ref())
            .for_each(|more| json_patch::merge(fields, &more.0));
        kept.push(ours);
        let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": kept}});
        let reply = self.write(Operation::Patch(Patch::Merge(patch))).await?;
        // A dry run's reply is not what the next request will meet.
        Ok(Some(reply).filter(|_| !self.cx.is_planning()))
    }
}

/// Stamps the digest and the preconditions. With its UID, an apply cannot bring a deleted object back.
fn seal(body: &mut Value, digest: String, uid: Option<&str>, version: Option<&str>) {
    map_at(body, &["metadata", "annotations"]).insert(marks::DIGEST_ANNOTATION.into(), digest.into());
    let metadata = map_at(body, &["metadata"]);
    metadata.extend(uid.map(|uid| ("uid".into(), uid.into())));
    metadata.extend(version.map(|version| ("resourceVersion".into(), version.into())));
}

fn fingerprint(desired: &Value, live: &RawObject) -> String {
    let mut live: Value = live.trimmed().decode().unwrap_or_default();
    map_at(&mut live, &[]).remove("status");
    map_at(&mut live, &["metadata"]).remove("resourceVersion");
    digest::of_json(&json!([desired, live]))
}
