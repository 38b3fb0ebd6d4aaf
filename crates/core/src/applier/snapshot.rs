//! What one step has read in a pass. It works from this alone, so its decisions agree with each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    object::{Identity, Key, Kind, Served, mark::is_under},
    planner::{Account, Entry, Found},
};

/// Where the objects of one entry are read and written.
pub(super) struct Place {
    pub(super) entry: Entry,
    pub(super) identity: Identity,
    pub(super) served: Served,
}

impl Place {
    pub(super) fn has(&self, found: &Found) -> bool {
        let namespaces = self.entry.namespace.as_deref().zip(found.object.namespace());
        namespaces.is_none_or(|(here, there)| here == there) && is_under(&found.path, &self.entry.step)
    }
}

/// How far the server has been asked for a place's objects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Confirmed {
    No,
    /// For those with either of our labels.
    Labelled,
    /// Also for those that have lost both.
    All,
}

/// What the server has said of the name that one path wants.
#[derive(Clone, Default)]
pub(super) struct Lead {
    /// The object that has the name, if that is not at this path.
    pub(super) holder: Option<Arc<Found>>,
    /// What the desired function is shown in place of the path's current object.
    pub(super) shown: Option<Arc<Found>>,
    /// How many generated names strangers hold.
    pub(super) attempt: u32,
    /// Whether it has been searched for an object to adopt under another name.
    pub(super) is_sought: bool,
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) places: Vec<(Arc<Place>, Confirmed)>,
    numbers: BTreeMap<Entry, usize>,
    /// The owner's objects by path, each list by rank. One that two places show is in it twice.
    objects: BTreeMap<String, Vec<Arc<Found>>>,
    pub(super) leads: BTreeMap<String, Lead>,
    /// The scopes and kinds whose entries have all been read.
    pub(super) opened: BTreeSet<(String, Kind)>,
    /// The entries that have been searched for an object whose values are in use.
    pub(super) confirmed: BTreeSet<Entry>,
    /// The paths whose wanted object the server has shown in this pass, and not only the cache.
    pub(super) proven: BTreeSet<String>,
}

impl Snapshot {
    pub(super) fn number_of(&self, entry: &Entry) -> Option<usize> {
        self.numbers.get(entry).copied()
    }

    /// Adds a place, with no objects yet.
    pub(super) fn add(&mut self, place: Place) -> usize {
        self.numbers.insert(place.entry.clone(), self.places.len());
        self.places.push((Arc::new(place), Confirmed::No));
        self.places.len() - 1
    }

    /// Adds one of the owner's objects, unless it lies outside its place.
    pub(super) fn insert(&mut self, found: Found) {
        if self.places[found.place].0.has(&found) {
            let objects = self.objects.entry(found.path.clone()).or_default();
            objects.push(Arc::new(found));
            objects.sort_by(|a, b| a.rank().cmp(&b.rank()));
        }
    }

    /// Forgets an object that has gone or changed, and returns the places that showed it.
    pub(super) fn remove(&mut self, old: &Found) -> Vec<usize> {
        let is_old = |found: &Arc<Found>| found.object.uid() == old.object.uid();
        let objects = self.objects.get_mut(&old.path).into_iter();
        objects
            .flat_map(|objects| objects.extract_if(.., |found| is_old(found)))
            .map(|found| found.place)
            .collect()
    }

    /// Puts a later version of an object wherever `old` was.
    pub(super) fn replace(&mut self, old: Option<&Found>, new: &Found) {
        let mut places = old.map(|old| self.remove(old)).unwrap_or_default();
        places.retain(|place| *place != new.place);
        places.into_iter().chain([new.place]).for_each(|place| self.insert(Found { place, ..new.clone() }));
    }

    /// Forgets what a place shows under these names, which a list has just answered for.
    pub(super) fn remove_named(&mut self, place: usize, keys: &BTreeSet<Key>) {
        for objects in self.objects.values_mut() {
            objects.retain(|found| found.place != place || !keys.contains(&found.object.key()));
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Found>> {
        self.objects.values().flatten()
    }

    pub(super) fn all_below(&self, path: &str) -> impl Iterator<Item = &Arc<Found>> {
        self.objects.range(format!("{path}/")..format!("{path}0")).flat_map(|(_, objects)| objects)
    }

    /// The paths below `path` that have an object, or one to show.
    pub(super) fn below(&self, path: &str) -> Vec<String> {
        // `0` is the character after `/`.
        let range = format!("{path}/")..format!("{path}0");
        let (own, leads) = (self.objects.range(range.clone()), self.leads.range(range));
        own.map(|(path, _)| path).chain(leads.map(|(path, _)| path)).cloned().collect()
    }

    /// The objects of `kind` at `path` in the cluster of `account`, by rank.
    pub(super) fn at(&self, path: &str, kind: &Kind, account: &Account) -> Vec<Arc<Found>> {
        let mut own: Vec<Arc<Found>> = Vec::new();
        for found in self.objects.get(path).into_iter().flatten() {
            let entry = &self.places[found.place].0.entry;
            let is_new = !own.iter().any(|other| other.object.uid() == found.object.uid());
            if is_new && entry.kind.as_ref() == Some(kind) && entry.account.remote() == account.remote() {
                own.push(found.clone());
            }
        }
        own
    }

    pub(super) fn lead(&mut self, path: &str) -> &mut Lead {
        self.leads.entry(path.into()).or_default()
    }
}
