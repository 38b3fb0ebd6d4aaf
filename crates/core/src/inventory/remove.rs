//! Deleting or releasing one object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::{
    Keeper,
    keeper::{Owned, Place},
};
use crate::{
    manage::{Options, Subject},
    object::{RawObject, mark::Mark, marks},
    port::{Delete, Operation, Patch, Propagation, Reason},
    step::{Outcome, Result},
};

impl Owned {
    /// Higher goes first. One that has lost its reference is released before all others: left for last, it would
    /// make the rest of a teardown look like an orphaning.
    pub(super) fn order(&self) -> u32 {
        if self.provenance.is_orphaned() {
            return u32::MAX;
        }
        self.provenance.mark.as_ref().map_or(0, |mark| mark.order)
    }

    pub(super) fn lingers(&self) -> Outcome {
        Outcome::wait(format!("{} is being deleted", self.object))
    }
}

impl Keeper<'_> {
    /// Waits until the object is gone, or is no longer the owner's.
    pub(super) async fn remove(&self, place: &Place, owned: &Owned, release: bool) -> Result<Outcome> {
        let (object, key, options) = (&owned.object, owned.object.key(), Options::default());
        let subject = Subject {
            cx: self.cx,
            identity: &place.identity,
            served: &place.served,
            key: &key,
            path: &owned.path,
            options: &options,
        };
        let gone = if release {
            self.release(&subject, owned).await.map(|()| true)
        } else if object.is_terminating() {
            Ok(false)
        } else {
            // Someone may have just taken the reference away to keep the object, or another step may have taken it.
            let delete = Delete::new(Propagation::Background).if_uid(object.uid());
            subject.delete(delete.if_version(object.resource_version())).await
        };
        match gone {
            Ok(gone) => Ok(if gone { Outcome::done() } else { owned.lingers() }),
            Err(error) => self.abandon(&object.to_string(), error).await.map(Outcome::from),
        }
    }

    /// The object's owner references without the one to our owner, as a merge patch takes them.
    pub(super) fn other_references(&self, object: &RawObject) -> Result<Option<Vec<OwnerReference>>> {
        let mut references = object.metadata()?.owner_references.unwrap_or_default();
        references.retain(|reference| reference.uid != self.cx.uid());
        Ok(Some(references).filter(|references| !references.is_empty()))
    }

    /// Takes our marks off. A retained object keeps enough of them for its owner's successor to adopt it.
    async fn release(&self, subject: &Subject<'_>, owned: &Owned) -> Result {
        let (object, retained) =
            (&owned.object, owned.provenance.mark.clone().filter(|_| self.is_retained(owned)));
        let mark = retained
            .map(|mark| Mark { uid: String::new(), retain: true, referenced: false, ..mark }.to_json());

        let patch = json!({"metadata": {
            "resourceVersion": object.resource_version(),
            "labels": {marks::CONTROLLER_LABEL: Value::Null, marks::OWNER_LABEL: Value::Null},
            "annotations": {marks::MARK_ANNOTATION: mark, marks::DIGEST_ANNOTATION: Value::Null},
            "ownerReferences": self.other_references(object)?,
        }});
        match subject.write(Operation::Patch(Patch::Merge(patch))).await {
            Ok(_) => self.cx.event("Released", format!("Released {subject}")),
            Err(error) if error.reason() == Reason::NotFound => {}
            Err(error) => {
                return Err(subject.failed("ReleaseFailed", "release", error.into()).until_admitted());
            }
        }
        Ok(())
    }
}
