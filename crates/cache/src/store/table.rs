use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use hashbrown::HashTable;
use kelson::{
    object::{Key, RawObject},
    port::Indexer,
};

use super::index::{OwnerIndex, UserIndex};

/// A namespace and a name, borrowed. They sort as keys do.
pub(super) type Place<'a> = (Option<&'a str>, &'a str);

pub(super) fn place(object: &RawObject) -> Place<'_> {
    (object.namespace(), object.name())
}

/// The objects that readers see, and their indexes. An object is its own key, so an entry is one pointer.
#[derive(Default)]
pub(crate) struct Table {
    objects: HashTable<RawObject>,
    hasher: RandomState,
    owners: OwnerIndex,
    indexes: BTreeMap<Arc<str>, UserIndex>,
    bytes: usize,
}

impl Table {
    pub(crate) fn len(&self) -> usize {
        self.objects.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&RawObject> {
        self.at((key.namespace(), key.name()))
    }

    pub(super) fn at(&self, at: Place) -> Option<&RawObject> {
        self.objects.find(self.hasher.hash_one(at), |object| place(object) == at)
    }

    /// In no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &RawObject> {
        self.objects.iter()
    }

    pub(crate) fn sort(objects: &mut [RawObject]) {
        objects.sort_unstable_by(|a, b| place(a).cmp(&place(b)));
    }

    pub(crate) fn owned_by(&self, uid: &str) -> &[RawObject] {
        self.owners.get(uid)
    }

    pub(crate) fn indexed(&self, index: &str, value: &str) -> Option<Vec<RawObject>> {
        // An indexer that answers differently the second time leaves old versions behind, which must not show.
        let filed = self.indexes.get(index)?.get(value);
        Some(filed.iter().filter_map(|object| self.at(place(object))).cloned().collect())
    }

    pub(super) fn index(&mut self, name: Arc<str>, indexer: Indexer) {
        let mut objects: Vec<_> = self.iter().cloned().collect();
        Self::sort(&mut objects);
        let mut index = UserIndex::new(indexer);
        objects.iter().for_each(|object| index.insert(object));
        self.indexes.insert(name, index);
    }

    /// Puts `new` at its place, or empties the place, and returns what was there.
    pub(super) fn set(&mut self, at: Place, new: Option<&RawObject>) -> Option<RawObject> {
        let hash = self.hasher.hash_one(at);
        let rehash = |object: &RawObject| self.hasher.hash_one(place(object));
        let old = match (self.objects.find_entry(hash, |object| place(object) == at), new) {
            (Ok(entry), Some(new)) => Some(std::mem::replace(entry.into_mut(), new.clone())),
            (Ok(entry), None) => Some(entry.remove().0),
            (Err(absent), Some(new)) => {
                absent.into_table().insert_unique(hash, new.clone(), rehash);
                None
            }
            (Err(_), None) => None,
        };
        if let Some(old) = &old {
            self.bytes -= old.size();
            if new.is_none_or(|new| new.owner_uid() != old.owner_uid()) {
                self.owners.remove(old);
            }
            self.indexes.values_mut().for_each(|index| index.remove(old));
        }
        if let Some(new) = new {
            self.bytes += new.size();
            self.owners.insert(new);
            self.indexes.values_mut().for_each(|index| index.insert(new));
        } else if self.objects.len() <= self.objects.capacity() / 8 {
            self.objects.shrink_to_fit(rehash);
        }
        old
    }
}
