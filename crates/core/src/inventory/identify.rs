//! The name, owner reference and mark that a slot's object gets.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Keeper, Ownership, Slot, keeper::Owned};
use crate::{
    object::{Key, RawObject, Served, mark::Mark, marks, name},
    step::{Error, Result},
};

impl Keeper<'_> {
    pub(super) fn name(
        &self,
        slot: &Slot<'_>,
        served: &Served,
        desired: &Value,
        born: &str,
        known: &[Arc<Owned>],
        attempt: u32,
    ) -> Result<Key> {
        let text = |field| text(desired, field);
        let locate = |name: &str| self.cx.locate(served, &Key::new(text("namespace"), name));
        match (text("name"), text("generateName")) {
            (Some(name), _) => locate(name),
            (None, Some(prefix)) => {
                let fresh =
                    locate(&name::generated_name(slot.kind, prefix, self.cx.uid(), slot.path, attempt))?;
                let existing = known
                    .iter()
                    .map(|owned| &owned.object)
                    .find(|object| object.namespace() == fresh.namespace());
                Ok(existing.map_or(fresh, RawObject::key))
            }
            (None, None) => locate(&name::default_name(slot.kind, self.cx.key().name(), born)),
        }
    }

    pub(super) fn reference(&self, slot: &Slot<'_>, key: &Key) -> Result<Option<Value>> {
        let (cx, owner) = (self.cx, self.cx.key());
        let is_legal =
            cx.account().is_local() && owner.namespace().is_none_or(|_| key.namespace() == owner.namespace());
        if slot.ownership == Ownership::Required && !is_legal {
            let why = "it is in another namespace, scope or cluster. Call `unowned` on the step to inventory it instead";
            let message = format!("{} {key} cannot refer to its owner {owner}: {why}", slot.kind.name());
            return Err(Error::terminal(message).with_reason("IllegalOwnerReference"));
        }
        let wanted = matches!(slot.ownership, Ownership::Required | Ownership::WhereLegal);
        Ok((wanted && is_legal && !cx.is_annotated(marks::ORPHAN_ANNOTATION)).then(|| {
            json!({
                "apiVersion": cx.owner_kind().api_version(), "kind": cx.owner_kind().name(),
                "name": owner.name(), "uid": cx.uid(), "controller": true,
                // Blocking needs a right on the owner that another account has no reason to hold.
                "blockOwnerDeletion": cx.account().is_operator(),
            })
        }))
    }

    pub(super) fn mark(&self, slot: &Slot<'_>, key: &Key, born: String, referenced: bool) -> Mark {
        let (cx, owner) = (self.cx, self.cx.key());
        Mark {
            version: None,
            controller: cx.env().name.to_string(),
            kind: Mark::kind_text(cx.owner_kind()),
            namespace: owner.namespace().map(String::from),
            name: owner.name().into(),
            uid: cx.uid().into(),
            path: slot.path.into(),
            born: Some(born).filter(|born| born != slot.path),
            order: slot.order,
            referenced,
            retain: slot.ownership == Ownership::Retained,
            seal: Mark::seal_for(slot.kind, key.namespace(), key.name()),
        }
    }
}

/// A field of the metadata. The server treats an empty one as missing.
pub(super) fn text<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object["metadata"][field].as_str().filter(|text| !text.is_empty())
}
