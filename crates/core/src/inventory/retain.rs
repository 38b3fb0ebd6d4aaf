//! Objects that outlive their owner: making them so, and finding them again.

use std::sync::Arc;

use serde_json::json;

use super::{Keeper, Slot, keeper::Owned};
use crate::{
    manage::Subject,
    object::{
        Key, Kind,
        mark::{Mark, Provenance},
        marks, name,
    },
    port::{Operation, Patch, Request},
    step::Result,
};

impl Keeper<'_> {
    /// Marks the objects at and below `path` as retained, and changes nothing else. A wish to retain must hold even
    /// when the rest of an object cannot be written.
    pub(crate) async fn retain(&self, kind: &Kind, path: &str) -> Result {
        // What cannot be read cannot be deleted either, and the sweep says why.
        for owned in self.find(kind, path, true).await.unwrap_or_default() {
            let Some(mark) = owned.provenance.mark.clone().filter(|mark| !mark.retain) else { continue };
            if let Err(error) = self.mark_retained(&owned, mark).await {
                self.abandon(&owned.object.to_string(), error).await?;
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
        cx.send(&cx.identity().await?, request, path).await?;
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
