//! One step's objects during one pass: where they are, and which of them it has kept.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::ledger::{Entry, Ledger};
use crate::{
    object::{
        Identity, Kind, RawObject, Served,
        mark::{Provenance, is_under},
    },
    port::Reason,
    step::{Context, Result},
    watch_set::WatchKey,
};

/// How many objects of one step are written at a time.
pub(crate) const AT_ONCE: usize = 8;

/// The outputs of `futures`, in order, a bounded number running at a time.
pub(crate) async fn concurrently<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    stream::iter(futures).buffered(AT_ONCE).collect().await
}

/// An object that provably belongs to the owner.
pub(crate) struct Owned {
    pub(crate) object: RawObject,
    pub(super) provenance: Provenance,
    /// Its path in today's tree.
    pub(crate) path: String,
}

/// The step's objects under one entry, by path; those of one path with the one to keep first.
pub(super) struct Place {
    pub(super) identity: Identity,
    pub(super) served: Served,
    pub(super) objects: ByPath,
}

type ByPath = BTreeMap<String, Vec<Arc<Owned>>>;

type Filter<'a> = &'a (dyn Fn(&RawObject) -> bool + Sync);

/// Keeps, prunes and tears down the objects whose paths lie under a step's scopes.
pub(crate) struct Keeper<'a> {
    pub(super) cx: &'a Context,
    pub(super) scopes: &'a [String],
    /// Without a record, the garbage collector is what deletes the objects of an owner that goes.
    pub(super) recorded: bool,
    pub(super) finalizer: Option<&'a str>,
    /// Which objects that have the owner as their controller, but no mark, are this step's.
    unmarked: Option<Filter<'a>>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Each is read once, so the whole step works from one snapshot.
    places: BTreeMap<Entry, Arc<Place>>,
    /// The owner's objects in each watch, which many entries may share.
    watched: BTreeMap<Vec<WatchKey>, Arc<ByPath>>,
    /// The entries that the step still needs.
    pub(super) wanted: BTreeSet<Entry>,
    /// Where objects are that need no record.
    pub(super) implied: BTreeSet<Entry>,
    /// The UIDs of the objects that must stay.
    pub(super) kept: BTreeSet<String>,
    /// The paths that are on hold. Their objects stay, also those under another account's entry.
    pub(super) held: BTreeSet<String>,
    /// The kinds and paths whose objects are retained, whatever their marks say.
    pub(super) retained: Vec<(Kind, String)>,
    /// The objects that have been marked as retained since the snapshot, by UID and former version.
    pub(super) marked: BTreeMap<(String, String), Arc<Owned>>,
}

impl<'a> Keeper<'a> {
    /// A keeper whose objects are inventoried.
    pub(crate) fn new(cx: &'a Context, scopes: &'a [String]) -> Self {
        Self { cx, scopes, recorded: true, finalizer: None, unmarked: None, state: Mutex::default() }
    }

    /// Also puts this finalizer on the owner before the first write.
    pub(crate) fn with_finalizer(self, finalizer: Option<&'a str>) -> Self {
        Self { finalizer, ..self }
    }

    /// The objects are of this kind and have owner references, so they need no record.
    pub(crate) fn unrecorded(mut self, kind: &Kind, unmarked: Filter<'a>) -> Self {
        let home = self.entry(&self.scopes[0], Some(kind), self.cx.key().namespace());
        self.state.get_mut().implied.insert(home);
        Self { recorded: false, unmarked: Some(unmarked), ..self }
    }

    pub(super) fn scope_of(&self, path: &str) -> Option<&String> {
        self.scopes.iter().find(|scope| is_under(path, scope))
    }

    pub(super) fn entry(&self, path: &str, kind: Option<&Kind>, namespace: Option<&str>) -> Entry {
        let step = self.scope_of(path).filter(|_| kind.is_some()).map_or(path, String::as_str).into();
        Entry {
            step,
            kind: kind.cloned(),
            namespace: namespace.map(String::from),
            account: self.cx.account().clone(),
        }
    }

    /// Watches each kind in its namespace (the owner's, if none is given), and records in one patch those that can
    /// be watched. A node that needs one of the others meets the error when it runs.
    pub(crate) async fn reserve(&self, wanted: Vec<(&str, &Kind, Option<&str>)>) -> Result {
        let distinct: BTreeSet<_> =
            wanted.into_iter().map(|(path, kind, at)| self.entry(path, Some(kind), at)).collect();
        let opened = distinct.into_iter().map(|mut entry| async move {
            let served = self.cx.served(&self.cx.identity().await.ok()?, entry.kind.as_ref()?).await.ok()?;
            let namespace = entry.namespace.as_deref().or(self.cx.key().namespace());
            entry.namespace = if served.is_namespaced() { Some(namespace?.into()) } else { None };
            self.place(&entry).await.ok().map(|_| entry)
        });
        let entries: Vec<_> = futures::future::join_all(opened).await.into_iter().flatten().collect();
        self.record(&entries).await
    }

    /// Records that the external node at `path` is about to run.
    pub(crate) async fn reserve_external(&self, path: &str) -> Result {
        self.record(&[self.entry(path, None, None)]).await
    }

    pub(super) async fn record(&self, entries: &[Entry]) -> Result {
        if !self.recorded || entries.is_empty() {
            return Ok(());
        }
        self.state.lock().wanted.extend(entries.iter().cloned());
        Ledger::record(self.cx, entries, self.finalizer).await
    }

    /// An object that was not written may still lack its owner reference, so an earlier record of it has to stay.
    pub(super) fn keep_record(&self) {
        if !self.recorded {
            let entries = Ledger::under(self.cx, self.scopes);
            self.state.lock().wanted.extend(entries);
        }
    }

    /// For a teardown whose record was erased: look for this kind, or clean up the external node at `path`.
    pub(crate) fn assume(&self, path: &str, kind: Option<&Kind>, namespace: Option<&str>) {
        Ledger::assume(self.cx, self.entry(path, kind, namespace));
    }

    /// The step's objects of `kind` whose paths are `path` or lie below it, as the cache has them.
    pub(crate) async fn find(&self, kind: &Kind, path: &str, below: bool) -> Result<Vec<Arc<Owned>>> {
        let mut entries = Ledger::entries(self.cx, |step| is_under(path, step));
        entries.retain(|entry| entry.account == *self.cx.account());
        entries.extend(self.state.lock().implied.iter().cloned());
        let mut found = Vec::new();
        for entry in entries.iter().filter(|entry| entry.kind.as_ref() == Some(kind)) {
            let place = self.place(entry).await?;
            let at_path = under(&place.objects, path).take_while(|(at, _)| below || *at == path);
            found.extend(at_path.flat_map(|(_, objects)| objects).cloned());
        }
        Ok(found)
    }

    /// The object at `path`, for reporting on a slot that was not kept.
    pub(crate) async fn cached(&self, kind: &Kind, path: &str) -> Option<RawObject> {
        Some(self.find(kind, path, false).await.ok()?.first()?.object.clone())
    }

    /// The cached objects under `entry`. The step holds their watch from now on.
    pub(super) async fn place(&self, entry: &Entry) -> Result<Arc<Place>> {
        if let Some(place) = self.state.lock().places.get(entry) {
            return Ok(place.clone());
        }
        let (cx, kind) =
            (self.cx, entry.kind.as_ref().ok_or_else(|| crate::step::Error::terminal("no kind"))?);
        let identity = cx.identity_of(&entry.account).await?;
        let place = self.read_place(entry, cx.served(&identity, kind).await?, identity).await?;
        Ok(self.state.lock().places.entry(entry.clone()).or_insert(place).clone())
    }

    pub(super) async fn read_place(
        &self,
        entry: &Entry,
        served: Served,
        identity: Identity,
    ) -> Result<Arc<Place>> {
        let watches = self.cx.env().managed_watches(&identity, &served, entry.namespace.as_deref());
        let mut stores = Vec::new();
        for watch in &watches {
            stores.push(self.cx.store(watch).await?);
        }
        let known = self.state.lock().watched.get(&watches).cloned();
        let all = known.unwrap_or_else(|| {
            Arc::new(self.by_path(stores.iter().flat_map(|store| store.owned_by(self.cx.uid()))))
        });
        self.state.lock().watched.insert(watches, all.clone());
        Ok(Arc::new(Place { objects: within(&all, entry), identity, served }))
    }

    /// Picks out the objects that are this step's, under this entry.
    pub(super) fn sort(&self, entry: &Entry, objects: Vec<RawObject>) -> ByPath {
        within(&self.by_path(objects.into_iter()), entry)
    }

    fn by_path(&self, objects: impl Iterator<Item = RawObject>) -> ByPath {
        let mut owned: Vec<_> = objects.filter_map(|object| self.prove(object)).collect();
        owned.sort_by(|a, b| a.rank().cmp(&b.rank()));
        owned.into_iter().fold(BTreeMap::new(), |mut all, owned| {
            all.entry(owned.path.clone()).or_insert_with(Vec::new).push(Arc::new(owned));
            all
        })
    }

    fn prove(&self, object: RawObject) -> Option<Owned> {
        let (env, provenance) = (self.cx.env(), Provenance::of(&object));
        if !provenance.belongs_to(&env.name, self.cx.uid()) {
            return None;
        }
        let path = match &provenance.mark {
            Some(mark) => env.former.current_path(&mark.path),
            None => self.unmarked.filter(|is_ours| is_ours(&object)).and(self.scopes.first())?.clone(),
        };
        Some(Owned { object, provenance, path })
    }
}

fn under<'a>(objects: &'a ByPath, path: &'a str) -> impl Iterator<Item = (&'a String, &'a Vec<Arc<Owned>>)> {
    let at = objects.get_key_value(path);
    // `0` is the character after `/`.
    at.into_iter().chain(objects.range(format!("{path}/")..format!("{path}0")))
}

fn within(objects: &ByPath, entry: &Entry) -> ByPath {
    let here = |owned: &&Arc<Owned>| {
        entry.namespace.as_deref().zip(owned.object.namespace()).is_none_or(|(a, b)| a == b)
    };
    under(objects, &entry.step)
        .map(|(path, owned)| (path.clone(), owned.iter().filter(here).cloned().collect()))
        .collect()
}

impl Owned {
    /// Of duplicates, the one that stays is a living one, a marked one, and the oldest.
    fn rank(&self) -> (bool, bool, &str) {
        (self.object.is_terminating(), self.provenance.mark.is_none(), &self.provenance.created)
    }
}

/// Whether an error says that the cluster does not serve the kind.
pub(super) fn is_unknown_kind<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.api_reason() == Some(Reason::UnknownKind))
}
