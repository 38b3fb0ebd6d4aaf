//! Finding out whether the owner's objects are to outlive it, and seeing that they do.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    execute::{Target, store_inventory},
    pass::{cached, everywhere, unless_refused},
    server::{list, selectors},
};
use crate::{
    manage::Options,
    object::{RawObject, mark::Provenance},
    planner::{Entry, Found, Names, prune},
    step::{Context, Error, Result},
};

/// The finalizer that `--cascade=orphan` gives an owner until the garbage collector has removed every reference to it.
pub(crate) const ORPHANING: &str = "orphan";

/// Whether the cache shows the owner's deletion only through the reply to a write, by any controller of the process. The
/// watch then has yet to show the versions before that, which may be the only trace of an orphaning.
pub(crate) fn is_ahead_of_the_watch(cx: &Context) -> bool {
    cx.is_terminating() && cx.recall(|memory| memory.is_deletion_watched.then_some(())).is_none()
}

/// Finds out whether the owner was deleted with `--cascade=orphan`, and stores that before a teardown removes the
/// objects that show it.
pub(super) async fn settle_orphaning(cx: &Context, known: Option<bool>) -> Result {
    let Traces { orphaned, may_be_hidden, may_mislead } = match (known, &cx.metadata().deletion_timestamp) {
        (None, Some(deleted)) => traces(cx, deleted.0).await?,
        _ => Traces { orphaned: known, may_be_hidden: false, may_mislead: false },
    };
    // The watch may have shown the deletion meanwhile.
    let (seen, is_cascade_known) =
        cx.recall(|memory| Some((memory.orphaned, memory.is_cascade_known))).unwrap_or_default();
    let orphaned = orphaned.max(seen);
    let is_assumed = orphaned.is_none() && may_be_hidden && !is_cascade_known;
    if is_assumed {
        let why = "no object has an owner reference to show whether the deletion was with --cascade=orphan";
        cx.warn("OrphaningUnknown", format!("Releasing everything, since {why}"));
    }
    let is_orphaned = is_assumed || orphaned == Some(true);
    // "Yes" is remembered at once. A pass that remembers "no" does not look at the objects, so that is stored first.
    cx.remember(|memory| memory.orphaned = memory.orphaned.max(is_orphaned.then_some(true)));
    if is_orphaned || may_mislead {
        cx.pass.inventory.lock().contents.orphaned = Some(is_orphaned);
        store_inventory(cx, |_| {}).await?;
    }
    cx.remember(|memory| memory.orphaned = memory.orphaned.max(Some(is_orphaned)));
    Ok(())
}

/// What the owner's objects on the server show of its deletion.
struct Traces {
    /// `None` if no object had a reference then.
    orphaned: Option<bool>,
    /// Whether Kelson may itself have removed a reference that would have shown it.
    may_be_hidden: bool,
    /// Whether some object would look like an orphaning, once the others have gone.
    may_mislead: bool,
}

async fn traces(cx: &Context, deleted: Timestamp) -> Result<Traces> {
    let (owner, mut places) = (cx.as_owner(), everywhere(cx).await?);
    let can_refer =
        |entry: &Entry| owner.key.namespace().is_none_or(|own| entry.namespace.as_deref() == Some(own));
    places.retain(|place| can_refer(&place.entry));
    let (mut orphaned, mut objects, mut keys) = (None, Vec::new(), Vec::new());
    for labels in selectors(cx) {
        for place in places.iter().filter(|_| orphaned.is_none()) {
            let listed = unless_refused(list(cx, place, labels.clone()).await)?.unwrap_or_default();
            objects.extend(listed.iter().map(Provenance::of));
            keys.extend(listed.iter().map(|object| (place, object.key())));
        }
        orphaned = owner.was_orphaned(&objects, deleted);
    }
    let may_be_hidden = owner.may_hide_orphaning(&objects);
    let may_mislead = may_be_hidden || objects.iter().any(|it| owner.owns(it) && it.is_orphaned());
    // An update in flight may have given an old object its reference. Only a get says when that was.
    for (index, (place, key)) in keys.iter().enumerate().filter(|_| may_mislead) {
        if orphaned != Some(false) || objects[index].controller.is_none() || !owner.owns(&objects[index]) {
            continue;
        }
        let Some(live) = unless_refused(cx.read_live(&place.identity, &place.served, key).await)? else {
            break;
        };
        let live = live.filter(|live| Provenance::of(live).controller == objects[index].controller);
        let live = live.ok_or_else(|| {
            Error::conflict(format!("{key} has lost its owner reference since it was listed"))
        })?;
        if referenced_at(&live).is_none_or(|at| at < deleted) {
            break;
        }
        objects[index] = Provenance::default();
        orphaned = owner.was_orphaned(&objects, deleted);
    }
    Ok(Traces { orphaned, may_be_hidden, may_mislead })
}

/// When the field manager that owns the object's owner references last changed it.
fn referenced_at(object: &RawObject) -> Option<Timestamp> {
    let entries = object.metadata().ok()?.managed_fields?.into_iter();
    let ours = entries.filter(|entry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:metadata"]["f:ownerReferences"].is_object())
    });
    ours.filter_map(|entry| Some(entry.time?.0)).max()
}

/// Takes the owner reference from every cached object that still has it.
pub(super) async fn protect_all(cx: &Context) -> Result {
    let owner = cx.as_owner();
    for (identity, object) in cached(cx, |_| true) {
        let found = Found { provenance: Provenance::of(&object), object, path: String::new(), place: 0 };
        let mark = prune::protection(&owner, &Names::default(), &BTreeSet::new(), &found);
        let Some(mark) = mark.filter(|_| owner.owns(&found.provenance) && !cx.is_planning()) else {
            continue;
        };
        let (identity, key, options) = (&identity, &found.object.key(), &Options::default());
        let served = &cx.discover(identity, found.object.kind()).await?;
        Target { cx, identity, served, key, path: &mark.path, options }.protect(&found.object, &mark).await?;
    }
    Ok(())
}
