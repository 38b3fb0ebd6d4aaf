//! Objects grouped by owner, or by what a user's function says of them. Every group is sorted by key.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    panic::{AssertUnwindSafe, catch_unwind},
};

use hashbrown::HashTable;
use kelson::{object::RawObject, port::Indexer};

use super::table::place;

/// Groups are never empty, so each is keyed by the owner of its first object and no UID is stored twice.
#[derive(Default)]
pub(super) struct OwnerIndex {
    groups: HashTable<Vec<RawObject>>,
    hasher: RandomState,
}

impl OwnerIndex {
    pub(super) fn get(&self, uid: &str) -> &[RawObject] {
        self.groups.find(self.hasher.hash_one(uid), |group| owner(group) == uid).map_or(&[], Vec::as_slice)
    }

    /// Adds `object`, in place of any of the same name and owner.
    pub(super) fn insert(&mut self, object: &RawObject) {
        let Some(uid) = object.owner_uid() else { return };
        let hash = |uid: &str| self.hasher.hash_one(uid);
        let entry = self.groups.entry(hash(uid), |group| owner(group) == uid, |group| hash(owner(group)));
        join(entry.or_insert_with(|| Vec::with_capacity(1)).into_mut(), object);
    }

    pub(super) fn remove(&mut self, object: &RawObject) {
        let Some(uid) = object.owner_uid() else { return };
        let hash = |uid: &str| self.hasher.hash_one(uid);
        let Ok(mut entry) = self.groups.find_entry(hash(uid), |group| owner(group) == uid) else { return };
        leave(entry.get_mut(), object);
        if entry.get().is_empty() {
            entry.remove();
            if self.groups.len() <= self.groups.capacity() / 8 {
                self.groups.shrink_to_fit(|group| hash(owner(group)));
            }
        }
    }
}

fn owner(group: &[RawObject]) -> &str {
    group.first().and_then(RawObject::owner_uid).unwrap_or_default()
}

pub(super) struct UserIndex {
    indexer: Indexer,
    groups: BTreeMap<String, Vec<RawObject>>,
}

impl UserIndex {
    pub(super) fn new(indexer: Indexer) -> Self {
        Self { indexer, groups: BTreeMap::new() }
    }

    pub(super) fn get(&self, value: &str) -> &[RawObject] {
        self.groups.get(value).map_or(&[], Vec::as_slice)
    }

    pub(super) fn insert(&mut self, object: &RawObject) {
        for value in self.values(object) {
            join(self.groups.entry(value).or_insert_with(|| Vec::with_capacity(1)), object);
        }
    }

    pub(super) fn remove(&mut self, object: &RawObject) {
        for value in self.values(object) {
            let Some(group) = self.groups.get_mut(&value) else { continue };
            leave(group, object);
            if group.is_empty() {
                self.groups.remove(&value);
            }
        }
    }

    fn values(&self, object: &RawObject) -> Vec<String> {
        catch_unwind(AssertUnwindSafe(|| (self.indexer)(object))).unwrap_or_else(|_| {
            tracing::error!(%object, "an indexer panicked, so its index leaves the object out");
            Vec::new()
        })
    }
}

fn join(group: &mut Vec<RawObject>, object: &RawObject) {
    match group.binary_search_by_key(&place(object), place) {
        Ok(at) => group[at] = object.clone(),
        Err(at) => group.insert(at, object.clone()),
    }
}

fn leave(group: &mut Vec<RawObject>, object: &RawObject) {
    if let Ok(at) = group.binary_search_by_key(&place(object), place) {
        group.remove(at);
    }
}
