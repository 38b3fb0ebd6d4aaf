//! The objects, their recent history, and who owns whom.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    ops::Bound,
    sync::{Arc, OnceLock},
};

use kelson::{
    object::{Key, Kind, RawObject},
    port::{ApiError, Reason},
};
use serde_json::Value;

use super::catalog::{Bucket, Resource};
use crate::{
    fields::Managers,
    json::{contains, items, set, take, text},
    rules::prepare::hidden_field,
};

/// How many changes to one kind a watch or a paged list can look back over.
const HISTORY: usize = 2000;

/// Versions start well above 1, which an apply uses to mean that the object must not exist.
const FIRST_VERSION: u64 = 100;

pub(super) type Address = (Bucket, Key);

/// One version of an object.
pub(super) struct Stored {
    /// What it was written through.
    pub(super) resource: Arc<Resource>,
    pub(super) key: Key,
    /// Without `managedFields`.
    pub(super) value: Value,
    pub(super) managers: Managers,
    raw: RawObject,
    trimmed: OnceLock<RawObject>,
}

fn unreadable(error: impl ToString) -> ApiError {
    ApiError::new(Reason::Internal, error.to_string())
}

impl Stored {
    pub(super) fn new(
        resource: &Arc<Resource>,
        mut value: Value,
        managers: Managers,
    ) -> Result<Arc<Self>, ApiError> {
        set(&mut value, "metadata.managedFields", serde_json::to_value(&managers).map_err(unreadable)?);
        let hidden = hidden_field(resource.kind(), &value).map(|path| (path, take(&mut value, path)));
        let json = serde_json::to_string(&value).map_err(unreadable)?;
        hidden.into_iter().for_each(|(path, field)| set(&mut value, path, field));
        let raw = RawObject::parse(resource.kind(), &json).map_err(unreadable)?;
        take(&mut value, "metadata.managedFields");
        let (resource, key) = (resource.clone(), raw.key());
        Ok(Arc::new(Self { resource, key, value, managers, raw, trimmed: OnceLock::new() }))
    }

    /// The whole object in one version of its kind. Versions differ in `apiVersion` alone.
    pub(super) fn whole(&self, kind: &Kind) -> Result<RawObject, ApiError> {
        if self.raw.kind() == kind {
            Ok(self.raw.clone())
        } else {
            RawObject::parse(kind, &self.raw.json()).map_err(unreadable)
        }
    }

    pub(super) fn trimmed(&self, kind: &Kind) -> Result<RawObject, ApiError> {
        if self.raw.kind() == kind {
            Ok(self.trimmed.get_or_init(|| self.raw.trimmed()).clone())
        } else {
            Ok(self.whole(kind)?.trimmed())
        }
    }

    /// The same object under a later version, as the event of its removal shows it.
    pub(super) fn restamped(&self, version: u64) -> Result<Arc<Self>, ApiError> {
        let mut value = self.value.clone();
        set(&mut value, "metadata.resourceVersion", version.to_string());
        Self::new(&self.resource, value, self.managers.clone())
    }

    pub(super) fn address(&self) -> Address {
        (self.resource.bucket.clone(), self.key.clone())
    }

    pub(super) fn uid(&self) -> &str {
        self.raw.uid()
    }

    pub(super) fn version(&self) -> &str {
        self.raw.resource_version()
    }

    pub(super) fn is_terminating(&self) -> bool {
        self.raw.is_terminating()
    }

    pub(super) fn has_finalizer(&self, name: &str) -> bool {
        contains(&self.value["metadata"]["finalizers"], name)
    }

    pub(super) fn references(&self) -> &[Value] {
        items(&self.value["metadata"]["ownerReferences"])
    }
}

/// One write that changed the store.
#[derive(Clone)]
pub(crate) struct Change {
    pub(super) version: u64,
    pub(super) address: Address,
    pub(super) old: Option<Arc<Stored>>,
    pub(super) new: Option<Arc<Stored>>,
}

impl Change {
    /// The object before and after.
    pub(crate) fn objects(&self) -> [Option<RawObject>; 2] {
        [&self.old, &self.new].map(|stored| stored.as_ref().map(|stored| stored.raw.clone()))
    }
}

#[derive(Clone, Default)]
struct Shelf {
    objects: BTreeMap<Key, Arc<Stored>>,
    history: VecDeque<Change>,
    /// The version of the last change that left the history.
    forgotten: u64,
}

#[derive(Clone, Default)]
pub(super) struct Store {
    writes: u64,
    compacted: u64,
    shelves: BTreeMap<Bucket, Shelf>,
    /// By the UID in an owner reference. Only ever looked up.
    dependents: HashMap<String, BTreeSet<Address>>,
}

impl Store {
    pub(super) fn version(&self) -> u64 {
        FIRST_VERSION + self.writes
    }

    pub(super) fn get(&self, bucket: &str, key: &Key) -> Option<&Arc<Stored>> {
        self.shelves.get(bucket)?.objects.get(key)
    }

    pub(super) fn objects(&self, bucket: &str) -> Option<&BTreeMap<Key, Arc<Stored>>> {
        self.shelves.get(bucket).map(|shelf| &shelf.objects)
    }

    pub(super) fn buckets(&self) -> impl Iterator<Item = &Bucket> {
        self.shelves.keys()
    }

    /// The objects of a bucket in one namespace, or in all.
    pub(super) fn within<'a>(
        &'a self,
        bucket: &str,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Arc<Stored>> + use<'a> {
        self.objects(bucket).into_iter().flat_map(move |objects| range(objects, namespace, None))
    }

    pub(super) fn dependents(&self, uid: &str) -> impl Iterator<Item = &Arc<Stored>> {
        self.dependents.get(uid).into_iter().flatten().filter_map(|(bucket, key)| self.get(bucket, key))
    }

    /// Stores or removes an object under the next version.
    pub(super) fn put(&mut self, address: Address, new: Option<Arc<Stored>>) -> Change {
        self.writes += 1;
        let version = self.version();
        let shelf = self.shelves.entry(address.0.clone()).or_default();
        let old = match &new {
            Some(new) => shelf.objects.insert(address.1.clone(), new.clone()),
            None => shelf.objects.remove(&address.1),
        };
        for reference in old.iter().flat_map(|old| old.references()) {
            let uid = text(&reference["uid"]);
            if self.dependents.get_mut(uid).is_some_and(|all| all.remove(&address) && all.is_empty()) {
                self.dependents.remove(uid);
            }
        }
        for reference in new.iter().flat_map(|new| new.references()) {
            self.dependents.entry(text(&reference["uid"]).into()).or_default().insert(address.clone());
        }
        let change = Change { version, address, old, new };
        shelf.history.push_back(change.clone());
        if let Some(oldest) = (shelf.history.len() > HISTORY).then(|| shelf.history.pop_front()).flatten() {
            shelf.forgotten = oldest.version;
        }
        change
    }

    /// The changes to a bucket after `version`, oldest first.
    pub(super) fn since(&self, bucket: &str, version: u64) -> Result<Vec<&Change>, ApiError> {
        let shelf = self.shelves.get(bucket);
        let oldest = shelf.map_or(0, |shelf| shelf.forgotten).max(self.compacted);
        if version < oldest {
            return Err(ApiError::new(
                Reason::Expired,
                format!("too old resource version: {version} ({oldest})"),
            ));
        }
        let history = shelf.map(|shelf| &shelf.history).into_iter();
        Ok(history
            .flat_map(|all| all.range(all.partition_point(|change| change.version <= version)..))
            .collect())
    }

    /// Makes every version handed out so far too old.
    pub(super) fn compact(&mut self) {
        self.writes += 1;
        self.compacted = self.version();
        self.shelves.values_mut().for_each(|shelf| shelf.history.clear());
    }
}

/// The objects in one namespace, or in all, that follow the key `after`.
pub(super) fn range<'a>(
    objects: &'a BTreeMap<Key, Arc<Stored>>,
    namespace: Option<&'a str>,
    after: Option<Key>,
) -> impl Iterator<Item = &'a Arc<Stored>> {
    let start = after.unwrap_or_else(|| Key::new(namespace, ""));
    let rest = objects.range((Bound::Excluded(start), Bound::Unbounded));
    rest.take_while(move |(key, _)| namespace.is_none() || key.namespace() == namespace)
        .map(|(_, object)| object)
}
