//! Replacing an object that cannot be updated, without losing what the new one derives from it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Applied, Applier,
    apply::{Round, Write},
    execute::{Target, store_inventory},
    observe::confirm_current,
};
use crate::{
    manage::stamp,
    object::{Key, Kind, RawObject, json::map_at, mark::Mark, name},
    planner::{
        Found,
        write::{Backup, Replacement},
    },
    port::Delete,
    step::{Action, Error, Outcome, Result},
};

impl Applier<'_> {
    pub(super) async fn replace(&self, write: Write<'_>, replacement: Replacement) -> Round {
        let (cx, Write { target, desired, holder, is_taken, .. }) = (self.cx, write);
        let (old, backup) = (&holder.object, holder.as_backup());
        let harmonized = if is_taken { desired.clone() } else { target.options.harmonized(desired, old)? };
        target.check_creation(&harmonized, Some(old)).await?;
        confirm_current(cx).await?;
        match replacement.backup(old.kind(), harmonized != *desired) {
            _ if cx.is_planning() => {}
            Backup::None => {}
            Backup::Copy => self.copy(write).await?,
            Backup::Inventory => self.store_backup(target, old).await?,
        }
        let options =
            Delete::new(replacement.propagation).if_uid(old.uid()).if_version(old.resource_version());
        let is_gone = target.delete(options).await?;
        if cx.is_planning() {
            let why = Action::Unknown("it is made anew once the old one is gone".into());
            cx.plan(target.path, Some((old.kind(), target.key)), why);
        }
        if !is_gone || cx.is_planning() {
            let why = format!("{old} is being deleted");
            return Ok(Some(Applied::held(Some(holder).filter(|_| !is_taken), why, Outcome::done())));
        }
        let mut snapshot = self.snapshot.lock();
        snapshot.remove(holder);
        let lead = snapshot.lead(target.path);
        (lead.holder, lead.shown) = (None, replacement.is_source.then(|| Arc::new(backup)));
        Ok(None)
    }

    /// The copy is a later object at the same path, so it is the current one until the replacement exists, and is
    /// pruned then.
    async fn copy(&self, Write { target, desired, holder, number, .. }: Write<'_>) -> Result {
        let (old, kind) = (&holder.object, holder.object.kind());
        let name =
            name::generated_name(kind, &format!("{}-", old.name()), old.uid(), old.resource_version(), 0);
        let key = Key::new(old.namespace(), &name);
        let (wanted, reference) = stamp::read_back(desired, self.owner.uid);
        let (moves, seal) =
            (holder.moves().saturating_add(1), Mark::seal_for(kind, key.namespace(), key.name()));
        let mut copy: Value = old.decode()?;
        stamp::content(&mut copy, target.served, &key);
        map_at(&mut copy, &["metadata"]).remove("finalizers");
        stamp::marks(&mut copy, &Mark { moves, seal, backup: true, ..wanted }, reference);
        let created = Target { key: &key, ..*target }.create(copy, None).await?;
        let created = created.ok_or_else(|| Error::conflict(format!("{old} already has a copy")))?;
        let copy = self.identify(created, number);
        self.snapshot.lock().insert(copy);
        Ok(())
    }

    async fn store_backup(&self, target: &Target<'_>, old: &RawObject) -> Result {
        let old = old.trimmed();
        if self.cx.has_secret_values(&old.json()) {
            let why = "its replacement derives from it, and it holds a Secret's value, which cannot be put on the owner";
            let error = Error::terminal(why).with_reason("Immutable");
            return Err(target.failed("UpdateFailed", "replace", error));
        }
        self.cx.pass.inventory.lock().contents.backups.insert(target.path.into(), old.decode()?);
        store_inventory(self.cx, |_| {}).await.inspect_err(|_| {
            self.cx.pass.inventory.lock().contents.backups.remove(target.path);
        })
    }

    /// The object that `path` had before it was deleted for its replacement.
    pub(super) fn stored_backup(&self, kind: &Kind, path: &str) -> Option<Arc<Found>> {
        let object = RawObject::from_value(self.cx.pass.inventory.lock().contents.backups.get(path)?).ok()?;
        let found = Some(self.identify(object, 0)).filter(|found| found.object.kind() == kind)?;
        Some(Arc::new(found.as_backup()))
    }
}
