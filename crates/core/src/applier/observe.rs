//! The reads that fill a step's snapshot: from the cache, and from the server where a decision needs proof.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::{join_all, try_join_all};

use super::{
    Applier,
    execute::Target,
    snapshot::{Confirmed, Place},
};
use crate::{
    object::{
        Identity, Key, Kind, RawObject, Selector, Served,
        mark::{Mark, Provenance, is_under},
        marks, name,
    },
    planner::{Account, Entry, Found, Intent},
    port::{Query, Reason},
    step::{Context, Error, Result},
    watch_set::WatchKey,
};

/// How many digits end a generated name.
const GENERATED_SUFFIX: usize = 8;

pub(super) fn is_refusal(error: &Error) -> bool {
    matches!(error.api_reason(), Some(Reason::Forbidden | Reason::Unauthorized))
}

/// `None` if the cluster does not serve the kind.
pub(super) fn if_served<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.api_reason() == Some(Reason::UnknownKind) => Ok(None),
        result => result.map(Some),
    }
}

/// Asks the server for the objects of a place that have these labels.
pub(super) async fn list(cx: &Context, place: &Place, labels: Selector) -> Result<Vec<RawObject>> {
    query(cx, place, Query::new(&place.served).matching(labels)).await
}

async fn query(cx: &Context, place: &Place, query: Query) -> Result<Vec<RawObject>> {
    let (namespace, mut objects) = (place.entry.namespace.as_deref(), Vec::new());
    for watch in cx.env().watches_over(&place.identity, &place.served, namespace) {
        objects.extend(
            cx.list_live(&place.identity, &query.clone().within(namespace.or(watch.namespace()))).await?,
        );
    }
    Ok(objects)
}

/// The two selectors that between them find the owner's objects that have either of our labels.
pub(super) fn selectors(cx: &Context) -> [Selector; 2] {
    [
        Selector::default().equals(marks::OWNER_LABEL, cx.uid()),
        cx.env().managed.clone().absent(marks::OWNER_LABEL),
    ]
}

async fn list_labelled(cx: &Context, place: &Place) -> Result<Vec<RawObject>> {
    Ok(try_join_all(selectors(cx).map(|labels| list(cx, place, labels))).await?.concat())
}

/// The owner's objects that have lost both labels. Of strangers' objects it reads only the metadata.
async fn list_unlabelled(cx: &Context, place: &Place) -> Result<Vec<RawObject>> {
    let labels = Selector::default().absent(marks::OWNER_LABEL).absent(marks::CONTROLLER_LABEL);
    let (owner, mut objects) = (cx.as_owner(), Vec::new());
    for object in query(cx, place, Query::new(&place.served).matching(labels).metadata_only()).await? {
        let provenance = Provenance::of(&object);
        if provenance.mark.is_some() && owner.owns(&provenance) {
            objects.extend(cx.read_live(&place.identity, &place.served, &object.key()).await?);
        }
    }
    Ok(objects)
}

/// Asks the server for the owner. `None` if it has gone, or another has its name.
pub(super) async fn stored_owner(cx: &Context) -> Result<Option<RawObject>> {
    let stored = cx.read_live(&Identity::Operator, &cx.env().owners, cx.key()).await?;
    Ok(stored.filter(|stored| stored.uid() == cx.uid()))
}

/// Asks the server whether the owner lives on. The cache may show an object orphaned or collected before it shows
/// the deletion that caused it. A new reference would have the one collected, and the other would be made again.
pub(super) async fn confirm_alive(cx: &Context) -> Result {
    // A plan's owner may not be stored yet.
    if cx.is_planning() || stored_owner(cx).await?.is_some_and(|owner| !owner.is_terminating()) {
        return Ok(());
    }
    Err(Error::conflict("the owner is being deleted"))
}

/// Asks the server, once in a pass, before something is removed or taken over. A watch that has fallen silent shows
/// an old owner, which lacks a wish to retain, or does not want what another leader has made for the new one.
pub(super) async fn confirm_current(cx: &Context) -> Result {
    if cx.is_planning() || cx.pass.state.lock().is_confirmed {
        return Ok(());
    }
    let (stored, ours) = (stored_owner(cx).await?.map(|owner| owner.metadata()).transpose()?, cx.metadata());
    // Some kinds have no generation, and the pass's own patches raise that of others.
    let is_same = stored.is_some_and(|stored| {
        ours.resource_version == stored.resource_version
            || (ours.generation.is_some()
                && (ours.generation, &ours.deletion_timestamp)
                    == (stored.generation, &stored.deletion_timestamp)
                && Context::editable(&ours) == Context::editable(&stored))
    });
    cx.pass.state.lock().is_confirmed = is_same;
    if is_same { Ok(()) } else { Err(Error::conflict("the owner has changed")) }
}

/// Asks the server for a namespace.
pub(super) async fn namespace(cx: &Context, identity: &Identity, name: &str) -> Result<Option<RawObject>> {
    cx.read_live(identity, &Served::new(Kind::new("v1", "Namespace"), "namespaces", false), &name.into())
        .await
}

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
        self.cx.env().managed_watches(identity, served, entry.namespace.as_deref())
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
        snapshot.remove_named(number, &keys);
        // One with neither a mark nor the controller's label is not Kelson's, although the owner may control it.
        let is_managed =
            |found: &Found| found.mark().is_some() || self.cx.env().managed.matches(&found.object.labels());
        listed
            .into_iter()
            .filter(|found| self.owner.owns(&found.provenance) && is_managed(found))
            .for_each(|found| snapshot.insert(found));
        snapshot.places[number].1 = depth;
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
        let lead = snapshot.lead(path);
        lead.holder = found.clone().filter(|_| own.is_none());
        lead.shown.take_if(|shown| shown.object.key() == *key && !shown.is_backup());
        Ok(found)
    }

    /// An object to adopt that no conflict would reveal: one in place of a generated name, or one that was retained
    /// or restored under the default name of a former path.
    pub(super) async fn seek(
        &self,
        intent: &Intent<'_>,
        (number, key): (usize, &Key),
        mark: &Mark,
        accepts: Option<&(dyn Fn(&Found) -> bool + Sync)>,
        is_generated: bool,
    ) -> Result<Option<Found>> {
        let (cx, place, mut objects) = (self.cx, self.place(number), Vec::new());
        let default_name = |path: &str| name::default_name(intent.kind, cx.key().name(), path);
        if is_generated && (intent.retain || accepts.is_some()) {
            objects =
                cx.list_live(&place.identity, &Query::new(&place.served).within(key.namespace())).await?;
        } else if intent.retain && key.name() == default_name(intent.path) {
            for former in cx.env().former.paths_of(intent.path) {
                let key = Key::new(key.namespace(), &default_name(&former));
                objects.extend(cx.read_live(&place.identity, &place.served, &key).await?);
            }
        }
        // A restored object has our label, so the cache has it. Only the suffix of a generated name depends on the UID.
        let former: Vec<_> =
            cx.env().former.paths_of(intent.path).into_iter().map(|path| default_name(&path)).collect();
        let prefix =
            key.name().get(..key.name().len().saturating_sub(GENERATED_SUFFIX)).filter(|_| is_generated);
        let is_like = |object: &RawObject| match prefix {
            Some(prefix) => object.name().starts_with(prefix) && object.name().len() == key.name().len(),
            None => {
                former.iter().any(|name| name == object.name()) && key.name() == default_name(intent.path)
            }
        };
        for watch in self.watches(&place).iter().filter(|_| is_generated || !former.is_empty()) {
            objects.extend(cx.store(watch).await?.list(key.namespace()).into_iter().filter(is_like));
        }
        Ok(objects.into_iter().map(|object| self.identify(object, number)).find_map(|found| {
            let is_accepted = || is_generated && accepts.is_some_and(|accepts| accepts(&found));
            match found.mark() {
                None if self.owner.owns(&found.provenance) => {
                    is_accepted().then(|| Found { path: intent.path.into(), ..found.clone() })
                }
                _ => self.owner.may_adopt(&found, mark, is_accepted).then(|| found.clone()),
            }
        }))
    }

    /// Rebuilds the step's erased entries. `kinds` has each path that may have objects, with their kind and likely
    /// namespace, and each external node, without a kind. Each kind is listed as widely as the account may.
    pub(crate) async fn recover(&self, kinds: Vec<(&str, Option<&Kind>, Option<&str>)>) -> Result {
        let guesses: BTreeSet<_> =
            kinds.into_iter().map(|(path, kind, at)| self.entry(path, kind, at)).collect();
        let (externals, guesses): (Vec<_>, Vec<_>) =
            guesses.into_iter().partition(|entry| entry.kind.is_none());
        // A clean-up for a node that never ran could destroy someone else's. A teardown has no other way to find out.
        // Until then their scope counts as lost, unless a complete pass has recorded them.
        let (mut found, unknown) =
            if self.owner.is_terminating { (externals, Vec::new()) } else { (Vec::new(), externals) };
        for (guess, result) in
            guesses.iter().zip(join_all(guesses.iter().map(|guess| self.look_for(guess))).await)
        {
            match if_served(result) {
                Ok(entries) => found.extend(entries.into_iter().flatten()),
                Err(error) => self.give_up(guess, error).await?,
            }
        }
        let contents = &mut self.cx.pass.inventory.lock().contents;
        contents.entries.extend(found);
        let has_unknown = |scope: &str| unknown.iter().any(|entry| is_under(&entry.step, scope));
        contents.lost.retain(|scope| !self.scopes.contains(scope) || has_unknown(scope));
        Ok(())
    }

    async fn look_for(&self, guess: &Entry) -> Result<Vec<Entry>> {
        let (cx, Some(kind)) = (self.cx, &guess.kind) else { return Ok(Vec::new()) };
        let identity = cx.identity().await?;
        let served = cx.served(&identity, kind).await?;
        let list_within = async |namespace: Option<&str>| {
            let entry = Entry { namespace: namespace.map(String::from), ..guess.clone() };
            let place = Place { entry, identity: identity.clone(), served: served.clone() };
            list_labelled(cx, &place).await
        };
        let objects = match list_within(None).await {
            Err(error) if is_refusal(&error) => {
                list_within(guess.namespace.as_deref().or(cx.key().namespace())).await
            }
            objects => objects,
        };
        let ours = objects?.into_iter().map(|object| self.identify(object, 0));
        let ours =
            ours.filter(|found| self.owner.owns(&found.provenance) && is_under(&found.path, &guess.step));
        Ok(ours.map(|found| self.entry(&found.path, Some(kind), found.object.namespace())).collect())
    }
}
