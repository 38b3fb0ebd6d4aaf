//! What is left under each entry of a step, by the cache and then by the server.

use std::sync::Arc;

use super::{
    Keeper,
    keeper::{Owned, Place, is_unknown_kind},
    ledger::{Entry, Ledger},
};
use crate::{
    object::{Identity, Kind, Selector, Served, marks},
    port::{Measure, Query, Reason},
    step::{Error, Result},
};

/// One entry, and those of its objects that this pass has not kept.
pub(super) struct Survey {
    pub(super) entry: Entry,
    pub(super) place: Arc<Place>,
    pub(super) rest: Vec<Arc<Owned>>,
    /// Whether `rest` comes from the server.
    pub(super) confirmed: bool,
}

impl Keeper<'_> {
    /// The step's entries, without those that its policy does not allow: someone has edited them in.
    pub(super) fn trusted_entries(&self) -> Vec<Entry> {
        let (trusted, refused): (Vec<_>, Vec<_>) =
            Ledger::under(self.cx, self.scopes).into_iter().partition(|entry| self.cx.trusts(&entry.account));
        for entry in refused {
            self.cx.warn(
                "InventoryRefused",
                format!("Dropped an inventory entry: {} may not act as {}", entry.step, entry.account),
            );
            Ledger::retire(self.cx, &entry);
        }
        trusted
    }

    /// Looks in the cache. `None` if there is nothing more to do for the entry.
    pub(super) async fn survey(&self, entry: Entry) -> Result<Option<Survey>> {
        let mut place = self.place(&entry).await.map(Some);
        if is_unknown_kind(&place) {
            place = self.in_another_version(&entry).await;
        }
        let Some(place) = self.unless_gone(&entry, place).await? else { return Ok(None) };
        Ok(Some(Survey { rest: self.not_kept(&place), entry, place, confirmed: false }))
    }

    /// Asks the server, which alone can prove that nothing is left.
    pub(super) async fn confirm(&self, Survey { entry, place, .. }: Survey) -> Result<Option<Survey>> {
        let mut listed = self.list(&entry, &place).await.map(Some);
        if is_unknown_kind(&listed) {
            listed = match self.in_another_version(&entry).await {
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
            .cloned()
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
    async fn in_another_version(&self, entry: &Entry) -> Result<Option<Arc<Place>>> {
        let (identity, Some(kind)) = (self.cx.identity_of(&entry.account).await?, &entry.kind) else {
            return Ok(None);
        };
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
            Err(error) => {
                let kind = entry.kind.as_ref().map(Kind::to_string).unwrap_or_default();
                let what = format!("{kind} in {}", entry.namespace.as_deref().unwrap_or("the cluster"));
                self.abandon(&what, error).await.map(|()| None)?
            }
            Ok(place) => place,
        };
        if place.is_none() && !self.state.lock().wanted.contains(entry) {
            Ledger::retire(self.cx, entry);
        }
        Ok(place)
    }

    /// Gives up on `what` if its account has lost its rights and can never get them back. Otherwise returns `error`.
    pub(super) async fn abandon(&self, what: &str, error: Error) -> Result {
        let (cx, env) = (self.cx, self.cx.env());
        let refused = matches!(error.api_reason(), Some(Reason::Forbidden | Reason::Unauthorized));
        let Some(namespace) = cx.key().namespace().filter(|_| refused && cx.is_terminating()) else {
            return Err(error);
        };
        let namespaces = Served::new(Kind::new("v1", "Namespace"), "namespaces", false);
        match cx.read_live(&Identity::Operator, &namespaces, &namespace.into()).await {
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
