//! What has happened in a run, in order. An index is a position among its changes.

use std::collections::{BTreeMap, HashMap};

use kelson::{RawObject, object::marks};
use serde::Deserialize;
use serde_json::Value;

use super::plan::Plan;
use crate::{
    Effect, Transition,
    json::{contains, text},
    kit::{operator::is_routine, state::Place},
};

/// What the checks need of a managed object's mark.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Mark {
    /// The owner's. It is empty once the object has been released.
    pub(super) uid: String,
    pub(super) controller: String,
    pub(super) path: String,
    pub(super) retain: bool,
}

impl Mark {
    pub(super) fn of(object: &RawObject) -> Option<Self> {
        serde_json::from_str(object.metadata().ok()?.annotations?.get(marks::MARK_ANNOTATION)?).ok()
    }

    pub(super) fn in_json(object: &Value) -> Option<Self> {
        serde_json::from_str(text(&object["metadata"]["annotations"][marks::MARK_ANNOTATION])).ok()
    }
}

/// Whether it has either of the labels that Kelson finds its objects by.
pub(super) fn is_labelled(object: &RawObject) -> bool {
    object.labels().keys().any(|label| [marks::CONTROLLER_LABEL, marks::OWNER_LABEL].contains(&&**label))
}

/// The inventory that each controller keeps on an owner.
pub(super) fn inventories(owner: &Value) -> impl Iterator<Item = Value> {
    let annotations = owner["metadata"]["annotations"].as_object().into_iter().flatten();
    let ours = annotations.filter(|(name, _)| name.starts_with("inventory.kelson.dev/"));
    ours.filter_map(|(_, inventory)| serde_json::from_str(text(inventory)).ok())
}

pub(super) fn place(object: &RawObject) -> Place {
    Place::of("", object)
}

/// One owner, from its creation to its deletion.
pub(super) struct Life {
    pub(super) uid: String,
    pub(super) born: usize,
    specs: Vec<(usize, Value)>,
    /// Where its deletion began.
    pub(super) ending: Option<usize>,
    pub(super) is_orphaning: bool,
    pub(super) is_gone: bool,
}

impl Life {
    /// The specs that it had at any time from one index to another.
    pub(super) fn specs(&self, from: usize, to: usize) -> impl Iterator<Item = &Value> {
        let first = self.specs.iter().rposition(|(index, _)| *index < from).unwrap_or(0);
        self.specs[first..].iter().take_while(move |(index, _)| *index <= to).map(|(_, spec)| spec)
    }

    pub(super) fn is_edited_after(&self, index: usize) -> bool {
        self.specs.iter().any(|(edit, _)| *edit > index)
    }

    pub(super) fn last_spec(&self) -> &Value {
        self.specs.last().map_or(&Value::Null, |(_, spec)| spec)
    }
}

#[derive(Default)]
pub(super) struct Past {
    pub(super) changes: Vec<Transition>,
    pub(super) lives: Vec<Life>,
    /// The objects that the operator has written, and that still exist, as they are now.
    pub(super) written: BTreeMap<Place, RawObject>,
    /// Where the operator created each object, by UID. Only ever looked up.
    created: HashMap<String, usize>,
}

impl Past {
    pub(super) fn extend(&mut self, plan: &Plan, changes: Vec<Transition>) {
        for change in changes.into_iter().filter(|change| !is_routine(change.object().kind())) {
            let (index, object) = (self.changes.len(), change.object());
            let (place, is_owner) = (place(object), plan.is_owner(object.kind(), &object.key()));
            if is_owner {
                self.follow_owner(index, &change);
            }
            if change.effect() == Effect::Created && change.process().is_some() {
                self.created.insert(object.uid().into(), index);
            }
            if change.effect() == Effect::Deleted {
                self.written.remove(&place);
            } else if is_owner || change.process().is_some() || self.written.contains_key(&place) {
                self.written.insert(place, object.clone());
            }
            self.changes.push(change);
        }
    }

    fn follow_owner(&mut self, index: usize, change: &Transition) {
        let (uid, mut owner) = (change.object().uid(), change.object().decode::<Value>().unwrap_or_default());
        if self.life(uid).is_none() {
            let (uid, specs) = (uid.into(), Vec::new());
            self.lives.push(Life {
                uid,
                born: index,
                specs,
                ending: None,
                is_orphaning: false,
                is_gone: false,
            });
        }
        let Some(life) = self.lives.last_mut() else { return };
        if life.specs.is_empty() || *life.last_spec() != owner["spec"] {
            life.specs.push((index, owner["spec"].take()));
        }
        life.ending = life.ending.or(change.begins_deletion().then_some(index));
        life.is_orphaning |= contains(&owner["metadata"]["finalizers"], "orphan")
            || life.ending.is_some() && owner["metadata"]["annotations"][marks::ORPHAN_ANNOTATION] == "true";
        life.is_gone = change.effect() == Effect::Deleted;
    }

    pub(super) fn life(&self, uid: &str) -> Option<&Life> {
        self.lives.iter().find(|life| life.uid == uid)
    }

    /// The owner that exists, unless it is being deleted.
    pub(super) fn living(&self) -> Option<&Life> {
        self.lives.last().filter(|life| life.ending.is_none())
    }

    /// Where the operator created the object, if it did.
    pub(super) fn creation(&self, object: &RawObject) -> Option<usize> {
        self.created.get(object.uid()).copied()
    }

    /// The owner that an object is marked for, or else the last one there was when the operator created it.
    pub(super) fn owner_of(&self, object: &RawObject) -> Option<&Life> {
        match Mark::of(object) {
            Some(mark) => self.life(&mark.uid),
            None => self.creation(object).and_then(|index| self.lives.iter().rfind(|life| life.born < index)),
        }
    }

    /// Whether an object that `life` has adopted is still being deleted. What an earlier owner orphaned may hold it, as a
    /// Pod holds its claim.
    pub(super) fn is_held_by_an_orphan(&self, life: &Life) -> bool {
        let is_adopted = |object: &RawObject| self.creation(object).is_some_and(|index| index < life.born);
        self.lives.iter().any(|earlier| earlier.born < life.born && earlier.is_orphaning)
            && self.written.values().any(|object| object.is_terminating() && is_adopted(object))
    }

    /// The changes from an index on, each with its own.
    pub(super) fn since(&self, from: usize) -> impl Iterator<Item = (usize, &Transition)> {
        self.changes.iter().enumerate().skip(from)
    }

    /// The object with this UID, as it was just before an index.
    pub(super) fn version_before(&self, uid: &str, index: usize) -> Option<&RawObject> {
        self.changes[..index].iter().map(Transition::object).rfind(|object| object.uid() == uid)
    }
}
