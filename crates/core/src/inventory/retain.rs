//! Objects that outlive their owner: making them so, and finding them again.

use std::sync::Arc;

use serde_json::json;

use super::{Keeper, Slot, keeper::Owned};
use crate::{
    manage::Subject,
    object::{
        Key, Kind, RawObject,
        mark::{Mark, Provenance, is_under},
        marks, name,
    },
    port::{Operation, Patch, Request},
    step::Result,
};

impl Keeper<'_> {
    /// Has the sweep release the objects at and below `path`, also those that were written before that was wished.
    pub(crate) fn spare(&self, kind: &Kind, path: &str) {
        self.state.lock().retained.push((kind.clone(), path.into()));
    }

    /// Whether its mark, or this pass, says that it is retained.
    pub(super) fn is_retained(&self, Owned { object, provenance, path }: &Owned) -> bool {
        let covers = |(kind, scope): &(Kind, String)| {
            object.kind().is(kind.group(), kind.name()) && is_under(path, scope)
        };
        provenance.mark.as_ref().is_some_and(|mark| mark.retain)
            || self.state.lock().retained.iter().any(covers)
    }

    /// Marks the objects at and below `path` as retained, and changes nothing else. A wish to retain must hold even
    /// when the rest of an object cannot be written. If `is_written`, those that the pass has kept have the mark.
    pub(crate) async fn retain(&self, kind: &Kind, path: &str, is_written: bool) -> Result {
        self.spare(kind, path);
        // What cannot be read cannot be deleted either, and the sweep says why.
        for owned in self.find(kind, path, true).await.unwrap_or_default() {
            let Some(mark) = owned.provenance.mark.clone().filter(|mark| !mark.retain) else { continue };
            if is_written && self.state.lock().kept.contains(owned.object.uid()) {
                continue;
            }
            if let Err(error) = Box::pin(self.mark_retained(&owned, mark)).await {
                self.abandon(&owned.object.to_string(), error.until_admitted()).await?;
            }
        }
        Ok(())
    }

    async fn mark_retained(&self, Owned { object, path, .. }: &Owned, mark: Mark) -> Result {
        let (cx, mark) = (self.cx, Mark { retain: true, referenced: false, ..mark });
        let patch = json!({"metadata": {
            "resourceVersion": object.resource_version(),
            "annotations": {marks::MARK_ANNOTATION: mark.to_json()},
            "ownerReferences": self.other_references(object)?,
        }});
        let request = Request::new(
            &cx.resolve(object.kind()).await?,
            object.key(),
            Operation::Patch(Patch::Merge(patch)),
        );
        let stored = cx.store_object(&cx.identity().await?, request, path).await?;
        let marked = Owned { provenance: Provenance::of(&stored), object: stored, path: path.clone() };
        self.state.lock().marked.insert(version_of(object), Arc::new(marked));
        Ok(())
    }

    /// A released object that has the default name of one of the slot's former paths.
    pub(super) async fn retained_under_former_name(
        &self,
        subject: &Subject<'_>,
        slot: &Slot<'_>,
        mark: &Mark,
    ) -> Result<Option<Arc<Owned>>> {
        let default_name = |path: &str| name::default_name(slot.kind, self.cx.key().name(), path);
        if subject.key.name() != default_name(slot.path) {
            return Ok(None);
        }
        for former in self.cx.env().former.paths_of(slot.path) {
            let key = Key::new(subject.key.namespace(), &default_name(&former));
            let Some(object) = self.cx.read_live(subject.identity, subject.served, &key).await? else {
                continue;
            };
            let provenance = Provenance::of(&object);
            if provenance.mark.as_ref().is_some_and(|old| old.retain)
                && self.may_adopt(subject, &object, &provenance, mark)
            {
                return Ok(Some(Arc::new(Owned { object, provenance, path: slot.path.into() })));
            }
        }
        Ok(None)
    }
}

pub(super) fn version_of(object: &RawObject) -> (String, String) {
    (object.uid().into(), object.resource_version().into())
}
