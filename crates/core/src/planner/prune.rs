//! What to do with the objects that a step has not written in this pass, and with its inventory entries.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Account, Entry, Found, Name, Names, Owner, PathMap, Retention, Want};
use crate::object::{Kind, mark::Mark};

/// One entry, and the place of the snapshot that has its objects.
#[derive(Debug, Clone)]
pub(crate) struct Location {
    pub(crate) entry: Entry,
    pub(crate) place: usize,
    /// Whether it is in the inventory, and the step no longer needs it there.
    pub(crate) is_spare: bool,
    /// Whether the server has confirmed its objects.
    pub(crate) is_confirmed: bool,
}

/// An external node that is in the inventory.
pub(crate) struct External<'a> {
    pub(crate) path: &'a str,
    /// Its teardown order; none if its clean-up has left the code.
    pub(crate) order: Option<u32>,
}

/// What one step has in the cluster and outside it.
pub(crate) struct Facts<'a, 'e> {
    pub(crate) owner: &'a Owner<'a>,
    pub(crate) locations: &'a [Location],
    /// The objects of those locations that this pass has not written.
    pub(crate) objects: &'a [Arc<Found>],
    pub(crate) externals: &'a [External<'e>],
    /// The paths whose objects something may still use.
    pub(crate) in_use: &'a PathMap<bool>,
    /// The paths for which the inventory has a wish to retain.
    pub(crate) retained: &'a BTreeSet<String>,
    /// The steps and nodes that manage a kind.
    pub(crate) others: &'a (dyn Fn(&Kind) -> Vec<String> + Sync),
    /// The teardown order of an object.
    pub(crate) order: fn(&Found) -> u32,
}

#[derive(Debug, Clone)]
pub(crate) enum Removal<'a> {
    Delete(Arc<Found>),
    /// Take our marks off. What is or may be retained keeps enough of them to be adopted again.
    Release(Arc<Found>, Retention),
    CleanUp(&'a str),
    /// Drop an external node from the inventory, and leave what it made.
    Forget(&'a str),
}

impl Removal<'_> {
    pub(crate) fn object(&self) -> Option<&Found> {
        match self {
            Self::Delete(found) | Self::Release(found, _) => Some(found),
            Self::CleanUp(_) | Self::Forget(_) => None,
        }
    }

    pub(crate) fn released(&self) -> Option<&Arc<Found>> {
        if let Self::Release(found, _) = self { Some(found) } else { None }
    }

    /// Whether it only has to be waited for.
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self, Self::Delete(found) if found.object.is_terminating())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Plan<'a> {
    /// Each wave is gone before the next starts.
    pub(crate) waves: Vec<Vec<Removal<'a>>>,
    /// Why something that is unwanted stays for now.
    pub(crate) waiting: Option<String>,
    /// The objects that another step might want: their UIDs and names, and those steps.
    pub(crate) offers: Vec<(String, Name, Vec<String>)>,
}

#[derive(Debug)]
pub(crate) enum Decision<'a> {
    /// Ask the server for the objects of these locations first. It alone can prove that none is left.
    Confirm(Vec<usize>),
    Remove(Plan<'a>),
}

pub(crate) fn decide<'e>(facts: &Facts<'_, 'e>, names: &Names) -> Decision<'e> {
    let is_unwanted = |path: &str| names.want(path) != Want::Pending && facts.in_use.get(path) != Some(true);
    let (mut plan, mut waves) = (Plan::default(), BTreeMap::<u32, Vec<_>>::new());
    let (mut seen, mut staying, mut floor) = (BTreeSet::new(), BTreeSet::new(), 0);
    for found in facts.objects {
        let why = is_unwanted(&found.path).then(|| withholds(facts, names, found, &mut plan));
        match why {
            // Two entries may lead to one object.
            Some(None) if !seen.insert(found.object.uid()) => {}
            Some(None) => waves.entry((facts.order)(found)).or_default().push(removal(facts, names, found)),
            Some(Some(why)) => {
                // What it needs stays with it, so the last in order says why, whatever is known of the others.
                if plan.waiting.is_none() || (facts.order)(found) > floor {
                    (floor, plan.waiting) = ((facts.order)(found), Some(why));
                }
                staying.insert(found.place);
            }
            None => _ = staying.insert(found.place),
        }
    }
    for external in facts.externals.iter().filter(|external| names.want(external.path) == Want::Unwanted) {
        let (order, removal) = match external.order {
            _ if !is_unwanted(external.path) => continue,
            _ if names.unreadable.is_some() && !facts.owner.is_terminating => {
                plan.waiting.clone_from(&names.unreadable);
                continue;
            }
            Some(order) if !facts.owner.is_orphaning => (order, Removal::CleanUp(external.path)),
            _ => (u32::MAX, Removal::Forget(external.path)),
        };
        waves.entry(order).or_default().push(removal);
    }
    plan.waves = waves.split_off(&floor).into_values().rev().collect();

    // The watch will say when they have gone, so waiting costs no request.
    if plan.waves.first().is_some_and(|wave| wave.iter().all(Removal::is_under_way)) {
        plan.waves.truncate(1);
        return Decision::Remove(plan);
    }
    let may_empty = |at: &Location| at.is_spare && !at.is_confirmed && !staying.contains(&at.place);
    let unsure: Vec<_> =
        (0..facts.locations.len()).filter(|index| may_empty(&facts.locations[*index])).collect();
    if unsure.is_empty() { Decision::Remove(plan) } else { Decision::Confirm(unsure) }
}

/// Why an unwanted object must stay for now.
fn withholds(facts: &Facts<'_, '_>, names: &Names, found: &Found, plan: &mut Plan<'_>) -> Option<String> {
    let (object, kind) = (&found.object, found.object.kind());
    if facts.owner.is_terminating || object.is_terminating() {
        return None;
    }
    if names.unreadable.is_some() {
        return names.unreadable.clone();
    }
    let location = facts.locations.iter().find(|location| location.place == found.place);
    let name = Name::new(location.map_or(&Account::Operator, |at| &at.entry.account), kind, object.key());
    let others = if is_irreplaceable(names, found) { (facts.others)(kind) } else { Vec::new() };
    let why = names.withholds(found, &name, &others);
    if why.is_some() || names.was_found_removable(object.uid()) {
        plan.offers.push((object.uid().into(), name, others));
    }
    why
}

/// Whether deleting an object and making it anew would lose something. It waits for the paths that it may move to.
pub(crate) fn is_irreplaceable(names: &Names, found: &Found) -> bool {
    let is_secret = found.object.kind().is("", "Secret") && !found.is_backup();
    found.holds_data() || (is_secret && names.want(&found.path) != Want::Written)
}

fn removal<'a>(facts: &Facts<'_, '_>, names: &Names, found: &Arc<Found>) -> Removal<'a> {
    let is_original =
        |other: &Arc<Found>| other.path == found.path && !other.is_backup() && !other.object.is_terminating();
    match retention(names, facts.retained, found) {
        // A backup is worth keeping only while it alone has the values.
        _ if found.is_backup()
            && (names.want(&found.path) == Want::Written || facts.objects.iter().any(is_original)) =>
        {
            Removal::Delete(found.clone())
        }
        // Someone who takes the reference away means to keep the object.
        Retention::No if !facts.owner.is_orphaning && !found.provenance.is_orphaned() => {
            Removal::Delete(found.clone())
        }
        retention => Removal::Release(found.clone(), retention),
    }
}

/// Whether an object is retained: by its mark, by this pass's wish, or else by the last wish that was seen.
pub(crate) fn retention(names: &Names, stored: &BTreeSet<String>, found: &Found) -> Retention {
    match names.retention(&found.path) {
        _ if found.is_retained() || stored.contains(&found.path) => Retention::Yes,
        Retention::No if found.provenance.is_unsure() && names.want(&found.path) != Want::Written => {
            Retention::Unknown
        }
        wish => wish,
    }
}

/// The mark that an object that was not written needs at once, so that the garbage collector cannot take it. The
/// patch that stores it also removes the owner reference.
pub(crate) fn protection(
    owner: &Owner<'_>,
    names: &Names,
    stored: &BTreeSet<String>,
    found: &Found,
) -> Option<Mark> {
    let (mark, retention) = (found.mark()?, retention(names, stored, found));
    let is_referenced = found.provenance.controller.is_some();
    match retention {
        Retention::Yes if is_referenced || !mark.retain => Some(mark.retained()),
        // A teardown has settled by now whether it is an orphaning.
        Retention::Unknown if is_referenced || !(mark.referenced || mark.unsure || owner.is_terminating) => {
            Some(Mark { referenced: false, unsure: mark.unsure || !owner.is_terminating, ..mark.clone() })
        }
        Retention::No if is_referenced && owner.is_orphaning => {
            Some(Mark { referenced: false, ..mark.clone() })
        }
        _ => None,
    }
}

/// Whether a location's entry can leave the inventory, once the objects with the UIDs `gone` have gone.
pub(crate) fn is_empty(location: &Location, objects: &[Arc<Found>], gone: &BTreeSet<String>) -> bool {
    let mut left = objects.iter().filter(|found| found.place == location.place);
    location.is_spare && location.is_confirmed && left.all(|found| gone.contains(found.object.uid()))
}

/// The teardown order in an object's mark.
pub(crate) fn marked_order(found: &Found) -> u32 {
    found.mark().map_or(0, |mark| mark.order)
}
