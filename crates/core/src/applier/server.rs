//! The questions that the applier puts to the server, where the cache proves nothing.

use futures::future::try_join_all;

use super::{snapshot::Place, unanswered::confirm_doubtful};
use crate::{
    object::{Identity, Kind, RawObject, Selector, Served, mark::Provenance, marks, shard},
    port::{Query, Reason},
    step::{Context, Error, Result},
};

pub(super) fn is_refusal(error: &Error) -> bool {
    matches!(error.api_reason(), Some(Reason::Forbidden | Reason::Unauthorized))
}

/// `None` if a teardown's account may not read. Its removals will be refused too, and it knows when to give those up.
pub(super) fn unless_refused_in_teardown<T>(cx: &Context, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if cx.is_terminating() && is_refusal(&error) => Ok(None),
        result => result.map(Some),
    }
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

pub(super) async fn list_labelled(cx: &Context, place: &Place) -> Result<Vec<RawObject>> {
    Ok(try_join_all(selectors(cx).map(|labels| list(cx, place, labels))).await?.concat())
}

/// The owner's objects that have lost both labels. Of strangers' objects it reads only the metadata.
pub(super) async fn list_unlabelled(cx: &Context, place: &Place) -> Result<Vec<RawObject>> {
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
    Box::pin(confirm_doubtful(cx)).await?;
    let (mut stored, ours) =
        (stored_owner(cx).await?.map(|owner| owner.metadata()).transpose()?, cx.metadata());
    stored.iter_mut().for_each(shard::hide_labels);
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
