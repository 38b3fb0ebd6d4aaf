//! The reads that fill a step's snapshot: from the cache, and from the server where a decision needs proof.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Applier,
    execute::Target,
    server::{if_served, is_refusal, list_labelled, list_unlabelled, unless_refused_in_teardown},
    snapshot::{Confirmed, Place},
};
use crate::{
    object::{
        Kind, RawObject,
        mark::{Provenance, is_under},
    },
    planner::{Account, Entry, Found},
    step::{Error, Result},
    watch_set::WatchKey,
};

impl Applier<'_> {
    pub(super) fn place(&self, number: usize) -> Arc<Place> {
        self.snapshot.lock().places[number].0.clone()
    }

    /// An object with its path. One without a mark has none, unless it is this step's.
    pub(super) fn identify(&self, object: RawObject, place: usize) -> Found {
        let provenance = Provenance::of(&object);
        let path = match &provenance.mark {
            Some(mark) => self.cx.env().former.current_path(&mark.path),
            None if self.plain.is_some_and(|is_ours| is_ours(&object)) => self.scopes[0].clone(),
            None => String::new(),
        };
        Found { object, provenance, path, place }
    }

    /// Reads the cached objects under `entry`, once. The step holds their watch from now on.
    pub(super) async fn open(&self, entry: &Entry) -> Result<usize> {
        if let Some(number) = self.snapshot.lock().number_of(entry) {
            return Ok(number);
        }
        let identity = self.cx.identity_of(&entry.account).await?;
        let kind = entry.kind.as_ref().ok_or_else(|| Error::terminal("an external node has no objects"))?;
        let served = self.cx.served(&identity, kind).await?;
        self.open_place(Place { entry: entry.clone(), identity, served }).await
    }

    async fn open_place(&self, place: Place) -> Result<usize> {
        let (watches, mut stores) = (self.watches(&place), Vec::new());
        for watch in &watches {
            stores.push(self.cx.store(watch).await?);
        }
        let known = self.watched.lock().get(&watches).cloned();
        let all = known.unwrap_or_else(|| {
            let all = stores.iter().flat_map(|store| store.owned_by(self.owner.uid));
            // While its shard label changes, an object can be in two stores.
            let mut keys = BTreeSet::new();
            let all = all.filter(|object| stores.len() == 1 || keys.insert(object.key()));
            let all = all.map(|object| self.identify(object, 0));
            Arc::new(all.filter(|found| self.owner.owns(&found.provenance)).collect())
        });
        self.watched.lock().insert(watches, all.clone());
        let mut snapshot = self.snapshot.lock();
        let known = snapshot.number_of(&place.entry);
        if let Some(number) = known.filter(|number| snapshot.places[*number].0.served == place.served) {
            return Ok(number);
        }
        let here: Vec<_> = all.iter().filter(|found| place.has(found)).collect();
        let place = snapshot.add(place);
        here.into_iter().for_each(|found| snapshot.insert(Found { place, ..found.clone() }));
        Ok(place)
    }

    pub(super) fn watches(&self, Place { entry, identity, served }: &Place) -> Vec<WatchKey> {
        self.cx.managed_watches(identity, served, entry.namespace.as_deref())
    }

    /// The entries that may lead to objects of `kind` at `path`, in the step's cluster.
    fn entries_of(&self, kind: &Kind, path: &str) -> Vec<Entry> {
        let mut entries = self.cx.pass.inventory.lock().under(self.scopes);
        entries.extend(self.home.clone());
        entries.retain(|entry| {
            is_under(path, &entry.step)
                && entry.kind.as_ref() == Some(kind)
                && entry.account.remote() == self.owner.account.remote()
                && self.cx.trusts(&entry.account)
        });
        entries
    }

    /// Reads all that the step's account has of `kind` in the scope of `path`.
    pub(super) async fn open_kind(&self, kind: &Kind, path: &str) -> Result {
        let scope = (self.scope_of(path).to_owned(), kind.clone());
        if !self.snapshot.lock().opened.contains(&scope) {
            for entry in
                self.entries_of(kind, path).iter().filter(|entry| entry.account == *self.owner.account)
            {
                // With no such kind there is no such object, and none may be wanted.
                if_served(self.open(entry).await)?;
            }
            self.snapshot.lock().opened.insert(scope);
        }
        Ok(())
    }

    /// The step's objects of `kind` at and below `path`, with their paths.
    pub(crate) async fn find(&self, kind: &Kind, path: &str) -> Result<Vec<Arc<Found>>> {
        self.open_kind(kind, path).await?;
        let snapshot = self.snapshot.lock();
        let paths: BTreeSet<_> = snapshot.below(path).into_iter().chain([path.into()]).collect();
        let all = paths.iter().flat_map(|path| snapshot.at(path, kind, self.owner.account));
        Ok(all.filter(|found| !found.is_backup()).collect())
    }

    /// As [`open`](Self::open), for an entry that an earlier pass made. `None` if its kind is no longer served.
    ///
    /// A step that has moved to another ServiceAccount looks as that one, since the recorded one may be gone, and goes
    /// back to the recorded one only if it is refused.
    pub(super) async fn reach(&self, entry: &Entry) -> Result<Option<usize>> {
        let Some(moved) = self.moved(entry) else { return self.in_any_version(entry).await };
        match self.in_any_version(&moved).await {
            Err(refusal) if is_refusal(&refusal) => self.in_any_version(entry).await.map_err(|_| refusal),
            place => place,
        }
    }

    pub(super) fn moved(&self, entry: &Entry) -> Option<Entry> {
        let own = self.owner.account;
        let are_peers =
            matches!((own, &entry.account), (Account::ServiceAccount { .. }, Account::ServiceAccount { .. }));
        (are_peers && *own != entry.account && self.cx.trusts(own))
            .then(|| Entry { account: own.clone(), ..entry.clone() })
    }

    async fn in_any_version(&self, entry: &Entry) -> Result<Option<usize>> {
        match if_served(self.open(entry).await)? {
            None => Box::pin(self.in_another_version(entry)).await,
            place => Ok(place),
        }
    }

    /// A version that is no longer served does not mean that the objects are gone. A kind that is not, does.
    async fn in_another_version(&self, entry: &Entry) -> Result<Option<usize>> {
        let (identity, Some(kind)) = (self.cx.identity_of(&entry.account).await?, &entry.kind) else {
            return Ok(None);
        };
        let Some(served) = self.cx.env().ports.cache.rediscover(&identity, kind).await? else {
            return Ok(None);
        };
        self.open_place(Place { entry: entry.clone(), identity, served }).await.map(Some)
    }

    /// Has the server confirm a place, and returns it, or the one that has its objects in a version that is served.
    pub(super) async fn confirm(&self, number: usize, depth: Confirmed) -> Result<Option<usize>> {
        if if_served(self.list_place(number, depth).await)?.is_some() {
            return Ok(Some(number));
        }
        let Some(number) = self.in_another_version(&self.place(number).entry).await? else { return Ok(None) };
        self.list_place(number, depth).await.map(|()| Some(number))
    }

    /// What only the cache has stays in the snapshot: it may have lost both labels, and a write to it will tell.
    async fn list_place(&self, number: usize, depth: Confirmed) -> Result {
        let (place, confirmed) = self.snapshot.lock().places[number].clone();
        if confirmed >= depth {
            return Ok(());
        }
        let listed = list_labelled(self.cx, &place).await?;
        let unlabelled =
            if depth == Confirmed::All { list_unlabelled(self.cx, &place).await? } else { Vec::new() };
        let mut keys = BTreeSet::new();
        let listed = listed.into_iter().chain(unlabelled).filter(|object| keys.insert(object.key()));
        let listed: Vec<_> = listed.map(|object| self.identify(object, number)).collect();
        let mut snapshot = self.snapshot.lock();
        let known: BTreeSet<_> = snapshot.all().map(|found| found.object.uid().to_owned()).collect();
        snapshot.remove_named(number, &keys);
        // One with neither a mark nor the controller's label is not Kelson's, although the owner may control it.
        let is_managed =
            |found: &Found| found.mark().is_some() || self.cx.env().managed.matches(&found.object.labels());
        let mut is_unseen = false;
        for found in listed.into_iter().filter(|it| self.owner.owns(&it.provenance) && is_managed(it)) {
            is_unseen |= place.has(&found)
                && !known.contains(found.object.uid())
                && self.cx.is_selected(&found.object);
            snapshot.insert(found);
        }
        snapshot.places[number].1 = depth;
        drop(snapshot);
        self.cx.pass.state.lock().has_unseen_object |= is_unseen;
        Ok(())
    }

    /// The entries that might have an object of `kind` at `path` that the snapshot lacks, and how far to ask.
    pub(super) fn unconfirmed(&self, kind: &Kind, path: &str) -> (Vec<Entry>, Confirmed) {
        // Without an edit there has hardly been a rename, and a list of strangers for each new owner would be dear.
        let depth =
            if self.cx.metadata().generation == Some(1) { Confirmed::Labelled } else { Confirmed::All };
        let mut entries = self.entries_of(kind, path);
        entries.retain(|entry| !self.cx.pass.inventory.lock().is_new(entry) || self.was_plain(entry, depth));
        entries.retain(|entry| !self.snapshot.lock().confirmed.contains(entry));
        (entries, depth)
    }

    fn was_plain(&self, entry: &Entry, depth: Confirmed) -> bool {
        depth == Confirmed::All && self.home.as_ref() == Some(entry)
    }

    pub(super) async fn confirm_kind(&self, kind: &Kind, path: &str) -> Result {
        let _turn = self.listing.lock().await;
        let (entries, depth) = self.unconfirmed(kind, path);
        for entry in entries {
            if let Some(number) = self.reach(&entry).await? {
                self.confirm(number, depth).await?;
            }
            self.snapshot.lock().confirmed.insert(entry);
        }
        Ok(())
    }

    /// Fails unless the server has the objects that make the `leaving` ones needless: the wanted one of their path, and
    /// a backup's original. If this pass has not written such an object, it may be there only in the cache.
    pub(super) async fn confirm_successors(&self, leaving: Vec<&Found>) -> Result {
        if self.cx.is_planning() {
            return Ok(());
        }
        let mut paths: BTreeSet<_> = leaving.iter().map(|found| &found.path).collect();
        let backed_up: BTreeSet<_> = leaving.iter().filter(|it| it.is_backup()).map(|it| &it.path).collect();
        // A run that is on record is done, whatever becomes of its object.
        paths.retain(|path| !self.cx.pass.inventory.lock().contents.runs.contains_key(*path));
        let unproven: Vec<_> = {
            let (snapshot, names) = (self.snapshot.lock(), self.cx.pass.names.lock());
            let is_open = |it: &&Arc<Found>| paths.contains(&it.path) && !snapshot.proven.contains(&it.path);
            let is_original =
                |it: &Found| backed_up.contains(&it.path) && !it.is_backup() && !it.object.is_terminating();
            let is_successor = |it: &&Arc<Found>| names.is_written(it.object.uid()) || is_original(it);
            snapshot.all().filter(is_open).filter(is_successor).cloned().collect()
        };
        for found in unproven {
            let (place, object) = (self.place(found.place), &found.object);
            let read = self.cx.read_live(&place.identity, &place.served, &object.key()).await;
            let Some(live) = unless_refused_in_teardown(self.cx, read)? else { continue };
            let live = live.filter(|live| live.uid() == object.uid() && !live.is_terminating());
            if live.is_none_or(|live| self.identify(live, found.place).path != found.path) {
                return Err(Error::conflict(format!("{object} is no longer as the cache shows it")));
            }
        }
        Ok(())
    }

    /// Asks the server who has the name of `target`, in place of what the snapshot had as `old`.
    pub(super) async fn read_holder(
        &self,
        &Target { identity, served, key, path, .. }: &Target<'_>,
        number: usize,
        old: Option<&Found>,
    ) -> Result<Option<Arc<Found>>> {
        let found = self.cx.read_live(identity, served, key).await?;
        let found = found.map(|object| self.identify(object.trimmed(), number));
        // One that the owner controls and no step has marked is the object of whichever step wants its name.
        let found = found.map(|found| match found.mark() {
            None if self.owner.owns(&found.provenance) => Arc::new(Found { path: path.into(), ..found }),
            _ => Arc::new(found),
        });
        let mut snapshot = self.snapshot.lock();
        old.into_iter().for_each(|old| _ = snapshot.remove(old));
        let own = found.as_ref().filter(|found| found.path == path && self.owner.owns(&found.provenance));
        own.into_iter().for_each(|own| snapshot.replace(Some(own), own));
        let is_unseen = own.is_some() && old.is_none();
        let lead = snapshot.lead(path);
        lead.holder = found.clone().filter(|_| own.is_none());
        lead.shown.take_if(|shown| shown.object.key() == *key && !shown.is_backup());
        drop(snapshot);
        self.cx.pass.state.lock().has_unseen_object |= is_unseen;
        Ok(found)
    }
}
