//! The merge write strategy, and its memory of what servers and webhooks change.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{Subject, write::Drift};
use crate::{
    object::{RawObject, digest, json::map_at, marks},
    port::Operation,
    step::Result,
};

const LIFETIME: Duration = Duration::from_secs(3600);
/// For each owner.
const MOST_OBJECTS: usize = 1024;
const MOST_OPERATIONS: usize = 512;

/// By UID.
#[derive(Default)]
struct Mutations(BTreeMap<String, Mutation>);

/// What the server made of one desired form.
struct Mutation {
    desired: String,
    /// Takes the merged object to the one that the server stored.
    patch: json_patch::Patch,
    used: Duration,
}

impl Subject<'_> {
    /// The update that `live` needs, if any.
    pub(super) fn merge_drift(&self, desired: &Value, live: &RawObject) -> Result<Option<Drift>> {
        let (current, merged) = self.merged(desired, live)?;
        let is_current = |candidate: &Value| match &self.options.equal {
            Some(equal) if *candidate != current => {
                Ok(marks_of(candidate) == marks_of(&current) && equal(&current, candidate)?)
            }
            _ => Result::<bool>::Ok(*candidate == current),
        };
        if is_current(&merged)? {
            return Ok(None);
        }
        let (now, digest) = (self.cx.env().ports.runtime.elapsed(), digest::of_json(desired));
        let mutated = self.cx.recall(|mutations: &mut Mutations| {
            let known = mutations.0.get_mut(live.uid());
            let known =
                known.filter(|known| known.desired == digest && now.saturating_sub(known.used) < LIFETIME)?;
            known.used = now;
            let mut mutated = merged.clone();
            json_patch::patch(&mut mutated, &known.patch).ok().map(|()| mutated)
        });
        if mutated.as_ref().map_or(Ok(false), is_current)? {
            return Ok(None);
        }
        Ok(Some(Drift { operation: Operation::Update(merged), lost: Vec::new() }))
    }

    /// Remembers what merging would undo in the server's reply.
    pub(super) fn after_merge(&self, desired: &Value, reply: &RawObject) -> Result {
        let (stored, merged) = self.merged(desired, reply)?;
        let (patch, now) = (json_patch::diff(&merged, &stored), self.cx.env().ports.runtime.elapsed());
        if !patch.is_empty() && patch.len() <= MOST_OPERATIONS {
            self.cx.remember(|Mutations(all): &mut Mutations| {
                all.retain(|uid, known| uid != reply.uid() && now.saturating_sub(known.used) < LIFETIME);
                if all.len() < MOST_OBJECTS {
                    all.insert(
                        reply.uid().into(),
                        Mutation { desired: digest::of_json(desired), patch, used: now },
                    );
                }
            });
        }
        Ok(())
    }

    /// The live object, and a copy with the user's merge and our marks on it.
    fn merged(&self, desired: &Value, live: &RawObject) -> Result<(Value, Value)> {
        let live = live.trimmed();
        let current: Value = live.decode()?;
        let harmonized =
            self.options.harmonize.as_ref().map(|harmonize| harmonize(&live, desired)).transpose()?;
        let mut merged = current.clone();
        if let Some(merge) = &self.options.merge {
            json_patch::merge(&mut merged, &merge(&live, harmonized.as_ref().unwrap_or(desired))?);
        }
        let (wanted, had) = (&desired["metadata"], &current["metadata"]);
        for label in [marks::CONTROLLER_LABEL, marks::OWNER_LABEL] {
            map_at(&mut merged, &["metadata", "labels"])
                .insert(label.into(), wanted["labels"][label].clone());
        }
        let annotations = map_at(&mut merged, &["metadata", "annotations"]);
        annotations
            .insert(marks::MARK_ANNOTATION.into(), wanted["annotations"][marks::MARK_ANNOTATION].clone());

        // However much the user's merge replaces, the update is for this version of this object.
        let metadata = map_at(&mut merged, &["metadata"]);
        for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp", "generation"] {
            metadata.extend(had.get(field).map(|value| (field.into(), value.clone())));
        }
        let list = |metadata: &Value| metadata["ownerReferences"].as_array().cloned().unwrap_or_default();
        let (mut references, ours) = (list(had), list(wanted));
        references.retain(|reference| reference["uid"] != self.cx.uid() || ours.contains(reference));
        let missing = ours.into_iter().filter(|ours| !references.iter().any(|had| had["uid"] == ours["uid"]));
        references.extend(missing.collect::<Vec<_>>());
        metadata.remove("ownerReferences");
        metadata.extend((!references.is_empty()).then(|| ("ownerReferences".into(), references.into())));
        Ok((current, merged))
    }
}

/// What must be written whatever the user's equality says.
fn marks_of(object: &Value) -> [&Value; 4] {
    let (metadata, labels) = (&object["metadata"], &object["metadata"]["labels"]);
    let mark = &metadata["annotations"][marks::MARK_ANNOTATION];
    [&labels[marks::CONTROLLER_LABEL], &labels[marks::OWNER_LABEL], mark, &metadata["ownerReferences"]]
}
