//! Who holds a name that we want, and whether we may take the object over.

use std::{collections::BTreeSet, sync::Arc};

use super::{Keeper, Slot, Usage, keeper::Owned, name_clash};
use crate::{
    manage::Subject,
    object::{
        Identity, RawObject,
        mark::{Mark, Provenance},
    },
    port::Query,
    step::{Context, Error, Result},
};

pub(super) enum Holder {
    Nobody,
    Ours(Arc<Owned>),
    /// Another step has it, at this path, and has yet to say in this pass whether it still wants it.
    Step(String),
    Stranger,
}

/// The UIDs of the owner's objects whose names another path has asked for in this pass.
#[derive(Default)]
struct Awaited(BTreeSet<String>);

impl Keeper<'_> {
    /// Asks the server. `mark` is the one that the object would get, and `reads_own` says that its form was derived
    /// from an object that the slot has under another name.
    pub(super) async fn holder(
        &self,
        subject: &Subject<'_>,
        slot: &Slot<'_>,
        mark: &Mark,
        reads_own: bool,
    ) -> Result<Holder> {
        let Some(object) = self.cx.read_live(subject.identity, subject.served, subject.key).await? else {
            return Ok(Holder::Nobody);
        };
        let (env, mut provenance) = (self.cx.env(), Provenance::of(&object));
        if !provenance.belongs_to(&mark.controller, &mark.uid)
            && !self.may_adopt(subject, &object, &provenance, mark)
        {
            return Ok(Holder::Stranger);
        }
        if let Some(old) = &mut provenance.mark
            && let path = env.former.current_path(&old.path)
            && path != slot.path
        {
            let is_own = self.scope_of(&path).is_some();
            let in_use = match if is_own { (slot.usage)(&path) } else { self.usage_elsewhere(&path) } {
                Usage::Wanted => true,
                // The slot would trade its own values for another's, or write over what was to be retained.
                // Within a block, it may pass to a node that retains it too.
                Usage::Spare => reads_own || (old.retain && !(is_own && mark.retain)),
                Usage::Free => false,
            };
            if in_use && old.uid == mark.uid && !object.is_terminating() {
                self.cx.in_pass(|awaited: &mut Awaited| awaited.0.insert(object.uid().into()));
                if is_own {
                    return Err(name_clash(slot.kind, subject.key, &path, slot.path));
                }
                // An error would keep a later step from running, and so from ever giving the name up.
                self.wait_for(slot, &path, reads_own);
                return Ok(Holder::Step(path));
            }
            // It moves to this path by its name, and brings no default name of its own.
            (old.path, old.born) = (slot.path.into(), None);
        }
        Ok(Holder::Ours(Arc::new(Owned { object, provenance, path: slot.path.into() })))
    }

    /// Whether a path has asked for the name of one of these objects. The pass's own removal of it wakes no one.
    pub(super) fn is_awaited(&self, uids: &BTreeSet<&str>) -> bool {
        self.cx.in_pass(|awaited: &mut Awaited| awaited.0.iter().any(|uid| uids.contains(uid.as_str())))
    }

    /// An object to adopt in place of one with a generated name, which no conflict would reveal.
    pub(super) async fn adopt_any(&self, subject: &Subject<'_>, mark: &Mark) -> Result<Option<Arc<Owned>>> {
        if subject.options.adopt.is_none() && !mark.retain {
            return Ok(None);
        }
        let accepts =
            |object: &RawObject| subject.options.adopt.as_ref().is_some_and(|accepts| accepts(object));
        let query = Query::new(subject.served).within(subject.key.namespace());
        Ok(self.cx.list_live(subject.identity, &query).await?.into_iter().find_map(|object| {
            let provenance = Provenance::of(&object);
            let inherited = provenance.mark.is_none() && provenance.belongs_to(&mark.controller, &mark.uid);
            let wanted =
                (inherited && accepts(&object)) || self.may_adopt(subject, &object, &provenance, mark);
            wanted.then(|| Arc::new(Owned { object, provenance, path: mark.path.clone() }))
        }))
    }

    pub(super) fn may_adopt(
        &self,
        subject: &Subject<'_>,
        object: &RawObject,
        provenance: &Provenance,
        mark: &Mark,
    ) -> bool {
        let accepted = || subject.options.adopt.as_ref().is_some_and(|accepts| accepts(object));
        provenance.controller.is_none()
            && !object.is_terminating()
            && match &provenance.mark {
                Some(old) if old.retain => {
                    old.same_owner_name(mark) && self.cx.env().former.current_path(&old.path) == mark.path
                }
                Some(old) => {
                    old.uid != mark.uid
                        && (provenance.is_orphaned() || old.same_owner_name(mark))
                        && accepted()
                }
                None => accepted(),
            }
    }

    /// The error for a name that a stranger holds. The owner is woken when that object changes or goes.
    pub(super) async fn wait_for_stranger(&self, subject: &Subject<'_>) -> Error {
        let error = match self.cx.track_alone(subject.identity, subject.served.kind(), subject.key).await {
            Ok(Some(_)) => {
                Error::terminal(format!("{subject} already exists, and does not belong to this owner"))
            }
            Ok(None) => return Error::conflict(format!("{subject} has just gone")),
            Err(error) => return error,
        };
        self.cx.write_failed("CreateFailed", error.with_reason("AlreadyExists"))
    }
}

impl Owned {
    /// The path that its default name and selector come from.
    pub(super) fn born(&self) -> Option<&str> {
        self.provenance.mark.as_ref().map(|mark| mark.born.as_deref().unwrap_or(&mark.path))
    }
}

/// Asks the server whether the owner lives on. The cache may show an object orphaned or collected before it shows
/// the deletion that caused it. A new reference would doom the one, and the other would be made again.
pub(super) async fn confirm_owner(cx: &Context) -> Result {
    let owner = cx.read_live(&Identity::Operator, &cx.env().owners, cx.key()).await?;
    // A plan's owner may not be stored yet.
    if cx.is_planning() || owner.is_some_and(|owner| owner.uid() == cx.uid() && !owner.is_terminating()) {
        return Ok(());
    }
    Err(Error::conflict("the owner is being deleted"))
}

/// Whether this pass has seen that the server has the owner as the cache does.
#[derive(Default)]
struct IsCurrent(bool);

/// Asks the server, once in a pass, before something is removed for a living owner. A watch that has fallen silent
/// shows an old spec, which does not want what another leader has made for the new one.
pub(super) async fn confirm_spec(cx: &Context) -> Result {
    if cx.is_terminating() || cx.is_planning() || cx.in_pass(|known: &mut IsCurrent| known.0) {
        return Ok(());
    }
    let stored = cx.read_live(&Identity::Operator, &cx.env().owners, cx.key()).await?;
    let ours = cx.metadata();
    // Some kinds have no generation, and the pass's own patches raise that of others.
    let is_same = |stored: &RawObject| {
        ours.resource_version.as_deref() == Some(stored.resource_version())
            || (ours.generation.is_some() && ours.generation == stored.generation())
    };
    if !stored.is_some_and(|stored| stored.uid() == cx.uid() && is_same(&stored)) {
        return Err(Error::conflict("the owner has changed"));
    }
    cx.in_pass(|known: &mut IsCurrent| known.0 = true);
    Ok(())
}
