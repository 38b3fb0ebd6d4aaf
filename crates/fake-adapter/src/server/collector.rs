//! The garbage collector.

use std::sync::Arc;

use kelson::{
    object::{Key, Kind},
    port::{ApiError, Propagation},
};
use serde_json::Value;

use super::{
    routing::Server,
    store::{Address, Stored},
};
use crate::json::{set, text};

pub(super) const FOREGROUND: &str = "foregroundDeletion";
pub(super) const ORPHAN: &str = "orphan";

#[derive(PartialEq)]
enum Owner {
    Present,
    Gone,
    /// It is being deleted in the foreground.
    Waiting,
}

impl Server {
    /// Does whatever the object's references, or its dependents, call for.
    pub(super) fn collect(&mut self, object: &Arc<Stored>) -> Result<(), ApiError> {
        if !object.is_terminating() {
            return self.collect_dependent(object);
        }
        if object.has_finalizer(ORPHAN) {
            for dependent in Vec::from_iter(self.store.dependents(object.uid()).cloned()) {
                self.keep_references(&dependent, |reference| reference["uid"] != object.uid())?;
            }
            return self.release(object, ORPHAN);
        }
        let blocks =
            |reference: &Value| reference["uid"] == object.uid() && reference["blockOwnerDeletion"] == true;
        if object.has_finalizer(FOREGROUND)
            && !self.store.dependents(object.uid()).any(|d| d.references().iter().any(blocks))
        {
            return self.release(object, FOREGROUND);
        }
        Ok(())
    }

    fn collect_dependent(&mut self, object: &Arc<Stored>) -> Result<(), ApiError> {
        // A reference that cannot be resolved stops the collector, rather than count as a missing owner.
        let owners: Option<Vec<_>> =
            object.references().iter().map(|r| Some((r, self.owner(object, r)?))).collect();
        let Some(owners) = owners.filter(|all| all.iter().any(|(_, owner)| *owner != Owner::Present)) else {
            return Ok(());
        };
        let present: Vec<_> =
            owners.iter().filter(|(_, owner)| *owner == Owner::Present).map(|(r, _)| *r).collect();
        if !present.is_empty() {
            return self.keep_references(object, |reference| present.contains(&reference));
        }
        let awaited = owners.iter().any(|(_, owner)| *owner == Owner::Waiting);
        let propagation = if awaited && self.store.dependents(object.uid()).next().is_some() {
            Propagation::Foreground
        } else if object.has_finalizer(ORPHAN) {
            Propagation::Orphan
        } else if object.has_finalizer(FOREGROUND) {
            Propagation::Foreground
        } else {
            Propagation::Background
        };
        self.remove(object, propagation)
    }

    fn owner(&self, dependent: &Stored, reference: &Value) -> Option<Owner> {
        let (bucket, key) = self.owner_address(dependent, reference)?;
        Some(match self.store.get(&bucket, &key).filter(|owner| reference["uid"] == owner.uid()) {
            None => Owner::Gone,
            Some(owner) if owner.is_terminating() && owner.has_finalizer(FOREGROUND) => Owner::Waiting,
            Some(_) => Owner::Present,
        })
    }

    pub(super) fn owner_address(&self, dependent: &Stored, reference: &Value) -> Option<Address> {
        let resource =
            self.catalog.get(&Kind::new(text(&reference["apiVersion"]), text(&reference["kind"]))).ok()?;
        let namespace = if resource.served.is_namespaced() { Some(dependent.key.namespace()?) } else { None };
        Some((resource.bucket.clone(), Key::new(namespace, text(&reference["name"]))))
    }

    fn keep_references(
        &mut self,
        object: &Arc<Stored>,
        keep: impl Fn(&Value) -> bool,
    ) -> Result<(), ApiError> {
        let kept: Vec<_> = object.references().iter().filter(|reference| keep(reference)).cloned().collect();
        self.amend(object, "", |value| set(value, "metadata.ownerReferences", kept))
    }
}
