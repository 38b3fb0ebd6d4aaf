use std::sync::Arc;

use async_trait::async_trait;

use super::{ApiError, ExecOutput, ExecRequest, Page, Query, Request};
use crate::{
    object::{Identity, Key, Kind, RawObject, Scheme, Served},
    watch_set::{WatchKey, WatchSet},
};

/// The core's one way to a cluster: pooled informers, and the requests whose replies they must reflect.
///
/// Each [`Holder`] has one managed cache. Each of its steps holds a set of watches, the holder holds their
/// union, and an informer runs for as long as any holder has its key. An informer that fails stays held and
/// retries by itself.
///
/// An adapter gets one from `kelson_cache::Informers::new`. Do not implement it: its methods join Kelson's crates
/// to each other, and change from release to release.
#[async_trait]
pub trait Cache: Send + Sync {
    /// How `kind` is served. A found kind is remembered until a request finds it gone; a missing one
    /// ([`UnknownKind`](super::Reason::UnknownKind)) is asked for again.
    #[doc(hidden)]
    async fn resolve(&self, identity: &Identity, kind: &Kind) -> Result<Served, ApiError>;

    /// How `kind` is served now, in its own version or else in another. Always asks the server.
    #[doc(hidden)]
    async fn rediscover(&self, identity: &Identity, kind: &Kind) -> Result<Option<Served>, ApiError>;

    /// Replaces the set that one step of `holder` holds. New keys start informers, keys that no one holds any
    /// more stop theirs, and kept ones are untouched. It does not wait.
    #[doc(hidden)]
    fn hold(&self, holder: &Holder, step: &str, wanted: &WatchSet);

    /// Adds one key to the set that one step of `holder` holds. It does not wait.
    #[doc(hidden)]
    fn add(&self, holder: &Holder, step: &str, key: &WatchKey);

    /// Lets go of all that `holder` holds.
    #[doc(hidden)]
    fn free(&self, holder: &Holder);

    /// The store of a held key, or why it does not serve. `None` while its first list is under way.
    #[doc(hidden)]
    fn try_store(&self, key: &WatchKey) -> Option<Result<Arc<dyn Store>, ApiError>>;

    /// The store of a held key, once its first list is complete. It fails at once while the informer is
    /// [`Failed`](WatchState::Failed), which one also becomes, provisionally, when its first list is slow.
    #[doc(hidden)]
    async fn store(&self, key: &WatchKey) -> Result<Arc<dyn Store>, ApiError>;

    /// What `holder` holds, in one step or in all, and the state of each. Sorted.
    #[doc(hidden)]
    fn held(&self, holder: &Holder, step: Option<&str>) -> Vec<(WatchKey, WatchState)>;

    /// The kinds of the watches of `holder` that discovery has found.
    #[doc(hidden)]
    fn scheme(&self, holder: &Holder) -> Scheme;

    /// Every running informer. Sorted.
    #[doc(hidden)]
    fn watches(&self) -> Vec<WatchStatus>;

    /// Adds an index to every store of `kind`, present and future.
    #[doc(hidden)]
    fn index(&self, kind: &Kind, name: &str, indexer: Indexer);

    /// Lets many watches of single objects share one over the whole cluster. A controller that is restricted to some
    /// namespaces does not call it.
    #[doc(hidden)]
    fn allow_cluster_wide_watches(&self) {}

    /// Tells `listener` of every change from now on.
    #[doc(hidden)]
    fn subscribe(&self, listener: Arc<dyn Listener>);

    /// Sends a request. The reply to a write overlays the stores of `identity` until their watches catch up,
    /// and its echo is [attributed](Change::echo_of) to `writer`.
    #[doc(hidden)]
    async fn send(
        &self,
        identity: &Identity,
        request: &Request,
        writer: Option<&Holder>,
    ) -> Result<Option<RawObject>, ApiError>;

    /// Runs a command in a Pod.
    #[doc(hidden)]
    async fn exec(&self, identity: &Identity, request: &ExecRequest) -> Result<ExecOutput, ApiError> {
        let _ = (identity, request);
        Err(ApiError::new(super::Reason::Unsupported, "this cache cannot run commands"))
    }

    /// One page of an uncached list.
    #[doc(hidden)]
    async fn list(&self, identity: &Identity, query: &Query, from: Option<&str>) -> Result<Page, ApiError>;

    /// Stops every informer, and drops the listeners.
    #[doc(hidden)]
    fn shut_down(&self);
}

/// The objects of one informer, with our own writes laid over them. Every list is sorted by key.
pub trait Store: Send + Sync {
    /// One object.
    fn get(&self, key: &Key) -> Option<RawObject>;

    /// The objects of one namespace, or all.
    fn list(&self, namespace: Option<&str>) -> Vec<RawObject>;

    /// The objects with this [`owner_uid`](RawObject::owner_uid).
    fn owned_by(&self, uid: &str) -> Vec<RawObject>;

    /// The objects for which the named index gives `value`; `None` if there is no such index.
    fn indexed(&self, index: &str, value: &str) -> Option<Vec<RawObject>>;
}

/// Gives the values under which an index files an object.
pub type Indexer = Arc<dyn Fn(&RawObject) -> Vec<String> + Send + Sync>;

/// Who holds watches: a controller, or one owner of a controller. Cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    controller: Arc<str>,
    owner: Option<(Key, Arc<str>)>,
}

impl Holder {
    /// The controller itself, for the watches that last as long as it does.
    pub fn new(controller: impl Into<Arc<str>>) -> Self {
        Self { controller: controller.into(), owner: None }
    }

    /// One owner of that controller. An owner made anew under the same name is another holder.
    #[must_use]
    pub fn for_owner(&self, key: Key, uid: &str) -> Self {
        Self { controller: self.controller.clone(), owner: Some((key, uid.into())) }
    }

    /// The controller's name.
    pub fn controller(&self) -> &str {
        &self.controller
    }

    /// The owner.
    pub fn owner(&self) -> Option<&Key> {
        self.owner.as_ref().map(|(key, _)| key)
    }

    /// The owner's UID.
    pub fn uid(&self) -> Option<&str> {
        self.owner.as_ref().map(|(_, uid)| &**uid)
    }
}

/// Is told what informers see. It is called with no lock held, may read stores, and must not block.
pub trait Listener: Send + Sync {
    /// An object changed. The store already shows the change, or something newer.
    fn changed(&self, change: &Change);

    /// An informer went into or came out of [`WatchState::Failed`], or now fails for another reason.
    fn state_changed(&self, status: &WatchStatus);
}

/// One change that an informer saw.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Change {
    /// The informer.
    pub watch: WatchKey,
    /// The object as the watch last showed it; none if it is new.
    pub old: Option<RawObject>,
    /// The object now; none if it is gone, or no longer matches.
    pub new: Option<RawObject>,
    /// Whether it comes from the informer's first list.
    pub initial: bool,
    /// Whose own write this is. Only a create, a delete, or a write that was conditional on a version and
    /// returned a new one is attributed: any other may hide someone else's change.
    pub echo_of: Option<Holder>,
    /// Whether it is one event of a watch. A change that a list shows may stand for several writes.
    #[doc(hidden)]
    pub is_event: bool,
}

impl Change {
    /// A change that is not initial, and no one's echo.
    pub fn new(watch: WatchKey, old: Option<RawObject>, new: Option<RawObject>) -> Self {
        Self { watch, old, new, initial: false, echo_of: None, is_event: false }
    }
}

/// How an informer is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum WatchState {
    /// Its first list is under way.
    Starting,
    /// Its store serves.
    Synced,
    /// Its store does not serve, for this reason. It keeps retrying.
    Failed(ApiError),
}

/// What an informer watches, for whom, and how it is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WatchStatus {
    /// What it watches.
    pub key: WatchKey,
    /// How it is doing.
    pub state: WatchState,
    /// Who holds it, sorted.
    pub holders: Vec<Holder>,
    /// How many objects its store has.
    pub objects: usize,
    /// How many bytes they take.
    pub bytes: usize,
}

impl WatchStatus {
    /// The status of an informer with an empty store.
    #[doc(hidden)]
    pub fn new(key: WatchKey, state: WatchState, holders: Vec<Holder>) -> Self {
        Self { key, state, holders, objects: 0, bytes: 0 }
    }
}
