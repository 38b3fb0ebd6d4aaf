//! What a watch has shown, with the replies to our writes laid over it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use kelson::{
    object::{Key, RawObject},
    port::Indexer,
};

use super::{
    table::{Table, place},
    version::{has_reached, is_before, is_opaque},
};

/// A watch that lags may yet add an object that we have deleted, or may never: so the latest UIDs are kept.
const REMEMBERED_DELETIONS: usize = 64;

/// One change in what the watch shows.
pub(crate) struct Seen {
    pub(crate) old: Option<RawObject>,
    /// The object now or, if it is gone, as it was last.
    pub(crate) object: RawObject,
    pub(crate) gone: bool,
    /// Whether it comes from a list, and so may stand for many changes.
    pub(crate) listed: bool,
}

impl Seen {
    /// A list lacks an object that only the reply to a write has shown.
    pub(super) fn vanished(object: &RawObject) -> Self {
        Self { old: Some(object.clone()), object: object.clone(), gone: true, listed: true }
    }
}

/// The table holds what readers see, so that reads pay nothing for overlays; what these hide is kept aside.
#[derive(Default)]
pub(crate) struct Contents {
    table: Table,
    overlays: BTreeMap<Key, Overlay>,
    deletions: VecDeque<Box<str>>,
    /// How far the watch has come.
    version: String,
    /// Set from a restore of the cluster to the next list: an equal version then does not mean equal content.
    versions_repeat: bool,
}

struct Overlay {
    /// What the watch shows in this place.
    watched: Option<RawObject>,
    /// The version of our write.
    version: Box<str>,
    reached: bool,
    /// The UID that we deleted. A deletion's version is unknown, so the watch must also have shown it go.
    deleted: Option<Box<str>>,
    /// Whether the latest list began after the write, and so reflects it.
    precedes_list: bool,
}

impl Overlay {
    fn is_spent(&mut self, watch: &str) -> bool {
        let watched = self.watched.as_ref();
        self.reached |= has_reached(watch, &self.version)
            || watched.is_some_and(|object| object.resource_version() == &*self.version);
        self.reached && watched.is_none_or(|object| Some(object.uid()) != self.deleted.as_deref())
    }
}

impl Contents {
    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    pub(crate) fn version(&self) -> &str {
        &self.version
    }

    /// The latest version that the server is known to have had, by the watch or by a reply.
    pub(crate) fn latest_version(&self) -> String {
        let replies = self.overlays.values().map(|overlay| &*overlay.version);
        replies
            .fold(&*self.version, |latest, next| if is_before(latest, next) { next } else { latest })
            .into()
    }

    /// Drops all that rests on the order of versions. Our writes may have been undone, deletions too.
    pub(crate) fn forget_versions(&mut self) {
        self.lift(|_, _| true);
        self.deletions.clear();
        (self.version, self.versions_repeat) = (String::new(), true);
    }

    fn is_unchanged(&self, stored: &RawObject, listed: &RawObject) -> bool {
        is_same(stored, listed) && (!self.versions_repeat || stored.json() == listed.json())
    }

    pub(crate) fn index(&mut self, name: Arc<str>, indexer: Indexer) {
        self.table.index(name, indexer);
    }

    /// Takes one event of the watch.
    pub(crate) fn observe(&mut self, object: RawObject, gone: bool) -> Seen {
        object.resource_version().clone_into(&mut self.version);
        Seen { old: self.record(&object, gone), object, gone, listed: false }
    }

    /// Takes the news that nothing else happened up to `version`.
    pub(crate) fn advance(&mut self, version: String) {
        self.version = version;
        self.lift(|overlay, watch| overlay.is_spent(watch));
    }

    /// Notes that a list begins. A failed store is not read until one ends, so its overlays need not pile up.
    pub(crate) fn begin_list(&mut self, failed: bool) {
        self.overlays.values_mut().for_each(|overlay| overlay.precedes_list = true);
        self.lift(|_, _| failed);
    }

    /// The stored copy of `object` if there is one, so that a relist does not hold everything twice.
    pub(crate) fn reuse(&self, object: RawObject) -> RawObject {
        self.table
            .at(place(&object))
            .filter(|stored| self.is_unchanged(stored, &object))
            .cloned()
            .unwrap_or(object)
    }

    /// Takes a complete list, and returns the changes that it implies: deletions first.
    pub(crate) fn replace(&mut self, mut listed: Vec<RawObject>, version: String) -> Vec<Seen> {
        Table::sort(&mut listed);
        let is_listed = |old: &&RawObject| {
            listed.binary_search_by_key(&place(old), place).is_ok_and(|at| listed[at].uid() == old.uid())
        };
        let plain = self.table.iter().filter(|object| self.overlay(object).is_none());
        let hidden = self.overlays.values().filter_map(|overlay| overlay.watched.as_ref());
        let mut gone: Vec<_> = plain.chain(hidden).filter(|old| !is_listed(old)).cloned().collect();
        Table::sort(&mut gone);

        self.version = version;
        // What we wrote can come and go between two lists. Readers have seen it, so they must hear that it went.
        let mut changes = Vec::new();
        for (key, overlay) in &self.overlays {
            let Some(ours) = self.table.get(key).filter(|ours| !is_listed(ours)) else { continue };
            if (overlay.precedes_list || has_reached(&self.version, &overlay.version))
                && overlay.watched.as_ref().is_none_or(|watched| watched.uid() != ours.uid())
            {
                changes.push(Seen::vanished(ours));
            }
        }
        let (gone, listed) = (gone.into_iter().map(|old| (old, true)), listed.into_iter());
        for (object, gone) in gone.chain(listed.map(|new| (new, false))) {
            if gone || !self.watched(&object).is_some_and(|old| self.is_unchanged(old, &object)) {
                changes.push(Seen { old: self.record(&object, gone), object, gone, listed: true });
            }
        }
        self.lift(|overlay, watch| overlay.precedes_list || overlay.is_spent(watch));
        self.versions_repeat = false;
        changes
    }

    pub(crate) fn is_overlaid(&self, key: &Key) -> bool {
        self.overlays.contains_key(key)
    }

    /// Whether an overlay remains that only a new list is sure to lift.
    pub(crate) fn has_opaque_overlay(&self) -> bool {
        self.overlays.values().any(|overlay| is_opaque(&overlay.version))
    }

    /// Shows the reply to a write, or nothing if it does not `match` the selector, unless something newer shows.
    pub(crate) fn overlay_reply(&mut self, reply: &RawObject, matches: bool) {
        let version = reply.resource_version();
        let superseded = has_reached(&self.version, version)
            || self.watched(reply).is_some_and(|watched| is_same(watched, reply))
            || self.overlay(reply).is_some_and(|overlay| {
                overlay.deleted.as_deref() == Some(reply.uid()) || has_reached(&overlay.version, version)
            });
        if !superseded {
            let deleted = self.is_deleted(reply.uid());
            self.cover(reply, matches && !deleted, deleted && matches);
        }
    }

    /// Hides the object with this UID, which is gone for good.
    pub(crate) fn overlay_deletion(&mut self, key: &Key, uid: &str) {
        if let Some(shown) = self.table.get(key).filter(|shown| shown.uid() == uid).cloned() {
            self.cover(&shown, false, true);
        }
        if self.deletions.len() == REMEMBERED_DELETIONS {
            self.deletions.pop_front();
        }
        self.deletions.push_back(uid.into());
    }

    pub(super) fn is_deleted(&self, uid: &str) -> bool {
        self.deletions.iter().any(|deleted| **deleted == *uid)
    }

    fn cover(&mut self, object: &RawObject, show: bool, deleted: bool) {
        let key = object.key();
        let shown = self.table.set(place(object), show.then_some(object));
        let overlay = Overlay {
            watched: self.overlays.remove(&key).map_or(shown, |earlier| earlier.watched),
            version: object.resource_version().into(),
            reached: false,
            deleted: deleted.then(|| object.uid().into()),
            precedes_list: false,
        };
        self.overlays.insert(key, overlay);
    }

    fn overlay(&self, object: &RawObject) -> Option<&Overlay> {
        if self.overlays.is_empty() { None } else { self.overlays.get(&object.key()) }
    }

    fn watched(&self, object: &RawObject) -> Option<&RawObject> {
        self.overlay(object).map_or_else(|| self.table.at(place(object)), |overlay| overlay.watched.as_ref())
    }

    /// Records what the watch shows in one place, and returns what it showed before.
    fn record(&mut self, object: &RawObject, gone: bool) -> Option<RawObject> {
        let (at, new) = (place(object), (!gone).then_some(object));
        let overlaid =
            if self.overlays.is_empty() { None } else { self.overlays.remove_entry(&object.key()) };
        let old = match overlaid {
            None => self.table.set(at, new),
            Some((key, mut overlay)) => {
                let old = std::mem::replace(&mut overlay.watched, new.cloned());
                overlay.reached |= gone && overlay.deleted.as_deref() == Some(object.uid());
                if overlay.is_spent(&self.version) {
                    self.table.set(at, new);
                } else {
                    self.overlays.insert(key, overlay);
                }
                old
            }
        };
        if self.is_deleted(object.uid()) && self.table.at(at).is_some_and(|shown| shown.uid() == object.uid())
        {
            self.cover(object, false, true);
        }
        old
    }

    /// Lets the watch show through the overlays that are `done`.
    fn lift(&mut self, done: impl Fn(&mut Overlay, &str) -> bool) {
        for (key, overlay) in self.overlays.extract_if(.., |_, overlay| done(overlay, &self.version)) {
            self.table.set((key.namespace(), key.name()), overlay.watched.as_ref());
        }
    }
}

fn is_same(a: &RawObject, b: &RawObject) -> bool {
    a.resource_version() == b.resource_version() && a.uid() == b.uid() && !a.resource_version().is_empty()
}
