//! What is left under each entry of a step, by the cache and then by the server.

use std::sync::Arc;

use futures::future::join_all;

use super::{
    Keeper,
    keeper::{Owned, Place, is_unknown_kind},
    ledger::{Entry, Ledger},
    retain::version_of,
};
use crate::{
    object::{Identity, Kind, Selector, Served, marks},
    port::{Measure, Query, Reason},
    step::{Account, Error, Result},
    watch_set::WatchKey,
};

/// One entry, and those of its objects that this pass has not kept.
pub(super) struct Survey {
    pub(super) entry: Entry,
    pub(super) place: Arc<Place>,
    pub(super) rest: Vec<Arc<Owned>>,
    /// Whether `rest` comes from the server.
    pub(super) confirmed: bool,
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.api_reason(), Some(Reason::Forbidden | Reason::Unauthorized))
}

fn namespaces() -> Served {
    Served::new(Kind::new("v1", "Namespace"), "namespaces", false)
}

impl Keeper<'_> {
    /// The step's entries, without those that its policy does not allow: someone has edited them in.
    pub(super) fn trusted_entries(&self) -> Vec<Entry> {
        let cx = self.cx;
        for entry in Ledger::under(cx, self.scopes).into_iter().filter(|entry| !cx.trusts(&entry.account)) {
            cx.warn(
                "InventoryRefused",
                format!("Dropped an inventory entry: {} may not act as {}", entry.step, entry.account),
            );
            Ledger::refuse(cx, &entry);
        }
        Ledger::under(cx, self.scopes)
    }

    /// As [`assume`](Self::assume), in every namespace, or in the owner's if the account may not see them all.
    pub(crate) async fn assume_anywhere(&self, path: &str, kind: &Kind) {
        let is_confined = !self.cx.account().is_operator()
            && self.place(&self.entry(path, Some(kind), None)).await.is_err_and(|error| is_refusal(&error));
        self.assume(path, Some(kind), self.cx.key().namespace().filter(|_| is_confined));
    }

    /// Holds the watches of the step's entries, in a pass that cannot prune.
    pub(crate) async fn keep_watching(&self) {
        let entries = self.trusted_entries().into_iter().filter(|entry| entry.kind.is_some());
        let entries: Vec<_> = entries.map(|entry| self.moved(&entry).unwrap_or(entry)).collect();
        join_all(entries.iter().map(|entry| self.in_any_version(entry))).await;
    }

    /// Looks in the cache, and leaves out the entries for which there is nothing more to do.
    pub(super) async fn survey_all(&self, entries: Vec<Entry>) -> Result<Vec<Survey>> {
        let (mut surveys, mut leaving) = (Vec::new(), Vec::new());
        for entry in entries {
            if self.needs(&entry) {
                surveys.extend(self.survey(entry).await?);
            } else {
                leaving.push(entry);
            }
        }
        if !leaving.is_empty() {
            surveys.extend(Box::pin(self.survey_leaving(leaving)).await?);
        }
        Ok(surveys)
    }

    pub(super) fn needs(&self, entry: &Entry) -> bool {
        let state = self.state.lock();
        state.wanted.contains(entry) || state.implied.contains(entry)
    }

    /// Their watches may have to start, so they are opened together.
    async fn survey_leaving(&self, entries: Vec<Entry>) -> Result<Vec<Survey>> {
        let mut needed = self.cx.asked_for();
        let results = join_all(entries.into_iter().map(|entry| self.survey(entry))).await;
        if let Some(error) =
            results.iter().filter_map(|result| result.as_ref().err().cloned()).reduce(Error::and)
        {
            return Err(error);
        }
        let surveys: Vec<_> = results.into_iter().flatten().flatten().collect();
        // What was tried on the way would otherwise go on failing until the next pass.
        needed.extend(surveys.iter().flat_map(|survey| self.watches_of(survey)));
        let tried = self.cx.asked_for();
        let managed = tried.difference(&needed).filter(|watch| *watch.selector() == self.cx.env().managed);
        managed.for_each(|watch| self.cx.let_go(watch));
        Ok(surveys)
    }

    pub(super) fn watches_of(&self, Survey { entry, place, .. }: &Survey) -> Vec<WatchKey> {
        self.cx.env().managed_watches(&place.identity, &place.served, entry.namespace.as_deref())
    }

    async fn survey(&self, entry: Entry) -> Result<Option<Survey>> {
        let place = self.reach(&entry).await;
        let Some(place) = self.unless_gone(&entry, place).await? else { return Ok(None) };
        Ok(Some(Survey { rest: self.not_kept(&place), entry, place, confirmed: false }))
    }

    /// The cached objects under `entry`. A step that has moved to another ServiceAccount looks as that one, since
    /// the recorded one may be gone, and goes back to the recorded one only if it is refused.
    async fn reach(&self, entry: &Entry) -> Result<Option<Arc<Place>>> {
        let Some(moved) = self.moved(entry) else { return self.in_any_version(entry).await };
        match self.in_any_version(&moved).await {
            Err(refusal) if is_refusal(&refusal) => self.in_any_version(entry).await.map_err(|_| refusal),
            place => place,
        }
    }

    fn moved(&self, entry: &Entry) -> Option<Entry> {
        let own = self.cx.account();
        let are_peers =
            matches!((own, &entry.account), (Account::ServiceAccount { .. }, Account::ServiceAccount { .. }));
        (are_peers && *own != entry.account && self.cx.trusts(own))
            .then(|| Entry { account: own.clone(), ..entry.clone() })
    }

    async fn in_any_version(&self, entry: &Entry) -> Result<Option<Arc<Place>>> {
        let place = self.place(entry).await.map(Some);
        if !is_unknown_kind(&place) {
            return place;
        }
        Box::pin(async { self.in_another_version(entry, self.cx.identity_of(&entry.account).await?).await })
            .await
    }

    /// Asks the server, which alone can prove that nothing is left.
    pub(super) async fn confirm(&self, Survey { entry, place, .. }: Survey) -> Result<Option<Survey>> {
        let mut listed = self.list(&entry, &place).await.map(Some);
        if is_unknown_kind(&listed) {
            listed = match self.in_another_version(&entry, place.identity.clone()).await {
                Ok(Some(place)) => self.list(&entry, &place).await.map(Some),
                nothing => nothing,
            };
        }
        let Some(place) = self.unless_gone(&entry, listed).await? else { return Ok(None) };
        Ok(Some(Survey { rest: self.not_kept(&place), entry, place, confirmed: true }))
    }

    fn not_kept(&self, place: &Place) -> Vec<Arc<Owned>> {
        let state = self.state.lock();
        place
            .objects
            .values()
            .flatten()
            .filter(|owned| !state.kept.contains(owned.object.uid()))
            .map(|owned| state.marked.get(&version_of(&owned.object)).unwrap_or(owned).clone())
            .collect()
    }

    async fn list(&self, entry: &Entry, Place { identity, served, .. }: &Place) -> Result<Arc<Place>> {
        let env = self.cx.env();
        let labels: Selector = env.managed.clone().equals(marks::OWNER_LABEL, self.cx.uid());
        let mut objects = Vec::new();
        for watch in env.watches_over(identity, served, entry.namespace.as_deref()) {
            let query = Query::new(served).within(entry.namespace.as_deref().or(watch.namespace()));
            objects.extend(self.cx.list_live(identity, &query.matching(labels.clone())).await?);
        }
        Ok(Arc::new(Place {
            identity: identity.clone(),
            served: served.clone(),
            objects: self.sort(entry, objects),
        }))
    }

    /// A version that is no longer served does not mean that the objects are gone. A kind that is not, does.
    async fn in_another_version(&self, entry: &Entry, identity: Identity) -> Result<Option<Arc<Place>>> {
        let Some(kind) = &entry.kind else { return Ok(None) };
        match self.cx.env().ports.cache.rediscover(&identity, kind).await? {
            Some(served) => self.read_place(entry, served, identity).await.map(Some),
            None => Ok(None),
        }
    }

    async fn unless_gone(
        &self,
        entry: &Entry,
        place: Result<Option<Arc<Place>>>,
    ) -> Result<Option<Arc<Place>>> {
        let place = match place {
            Ok(place) => place,
            Err(error) => Box::pin(self.give_up(entry, error)).await.map(|()| None)?,
        };
        if place.is_some() {
            Ledger::prove(self.cx, entry);
        } else if !self.state.lock().wanted.contains(entry) {
            Ledger::retire(self.cx, entry);
        }
        Ok(place)
    }

    /// Returns `error`, unless there is no point in waiting to be let in.
    async fn give_up(&self, entry: &Entry, error: Error) -> Result {
        if is_refusal(&error) && self.has_no_namespace(entry).await {
            return Ok(());
        }
        let kind = entry.kind.as_ref().map(Kind::to_string).unwrap_or_default();
        self.abandon(&format!("{kind} in {}", entry.namespace.as_deref().unwrap_or("the cluster")), error)
            .await
    }

    /// A namespace takes its RoleBindings with it, but the objects too.
    async fn has_no_namespace(&self, entry: &Entry) -> bool {
        let moved = self.moved(entry);
        let identity = self.cx.identity_of(&moved.as_ref().unwrap_or(entry).account).await;
        let (Ok(identity), Some(namespace)) = (identity, &entry.namespace) else { return false };
        matches!(self.cx.read_live(&identity, &namespaces(), &namespace.into()).await, Ok(None))
    }

    /// Gives up on `what` if its account has lost its rights and can never get them back. Otherwise returns `error`.
    pub(super) async fn abandon(&self, what: &str, error: Error) -> Result {
        let (cx, env) = (self.cx, self.cx.env());
        let Some(namespace) = cx.key().namespace().filter(|_| is_refusal(&error) && cx.is_terminating())
        else {
            return Err(error);
        };
        match cx.read_live(&Identity::Operator, &namespaces(), &namespace.into()).await {
            Ok(found) if found.as_ref().is_none_or(|namespace| namespace.is_terminating()) => {
                tracing::warn!("abandoning {what}, since the namespace {namespace} is terminating: {error}");
                cx.warn("Abandoned", format!("Abandoned {what}: {}", error.message()));
                env.ports.metrics.observe(Measure::Abandoned { controller: &env.name });
                Ok(())
            }
            _ => Err(error),
        }
    }
}
