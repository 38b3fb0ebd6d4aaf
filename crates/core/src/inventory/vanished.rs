//! A watch under our label cannot tell a deleted object from one that lost the label.

use serde_json::json;

use super::adopt::confirm_owner;
use crate::{
    manage::count_deletion,
    object::{Identity, Key, Kind, mark::Provenance, marks},
    port::{Operation, Patch, Reason, Request},
    step::{Context, Result},
};

/// A managed object that left the cache without our deleting it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Vanished {
    pub(crate) identity: Identity,
    pub(crate) kind: Kind,
    pub(crate) key: Key,
}

impl Vanished {
    /// Settles what became of each object, and leaves in `all` those that a failure or a pause keeps it from.
    pub(crate) async fn settle_all(cx: &Context, all: &mut Vec<Self>) -> Result {
        while let Some(object) = all.pop_if(|_| !cx.is_annotated(marks::PAUSED_ANNOTATION)) {
            let Err(error) = object.settle(cx).await else { continue };
            let is_remote = !matches!(object.identity, Identity::Operator | Identity::ServiceAccount(_));
            // Another cluster may be gone for good, and the owner may have moved on from it.
            if is_remote && matches!(error.api_reason(), Some(Reason::Unavailable | Reason::Timeout)) {
                tracing::warn!("cannot tell what became of {} {}: {error}", object.kind.name(), object.key);
                all.retain(|other| other.identity != object.identity);
            } else {
                all.push(object);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Asks the server, and puts the label back if the object is still there and still ours.
    async fn settle(&self, cx: &Context) -> Result {
        match self.relabel(cx).await {
            // Whatever step wants the object will meet the same refusal, and report it.
            Err(error)
                if matches!(
                    error.api_reason(),
                    Some(Reason::UnknownKind | Reason::Forbidden | Reason::Unauthorized | Reason::NotFound)
                ) =>
            {
                Ok(())
            }
            result => result,
        }
    }

    async fn relabel(&self, cx: &Context) -> Result {
        let env = cx.env();
        let served = env.ports.cache.resolve(&self.identity, &self.kind).await?;
        let Some(object) = cx.read_live(&self.identity, &served, &self.key).await? else {
            // The garbage collector may have taken it, for an owner whose deletion the cache has yet to show.
            if !cx.is_terminating() {
                confirm_owner(cx).await?;
            }
            count_deletion(cx, &self.kind, &self.key);
            return Ok(());
        };
        if env.managed.matches(&object.labels()) || !Provenance::of(&object).belongs_to(&env.name, cx.uid()) {
            return Ok(());
        }
        let labels = json!({marks::CONTROLLER_LABEL: &*env.name, marks::OWNER_LABEL: cx.uid()});
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "labels": labels}});
        cx.send(&self.identity, Request::new(&served, &self.key, Operation::Patch(Patch::Merge(patch))), "")
            .await?;
        Ok(())
    }
}
