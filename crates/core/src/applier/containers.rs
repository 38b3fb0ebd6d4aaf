//! Deleting a Namespace or a CRD deletes all that is in it. So one that holds a kept object is kept too.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    Applier,
    execute::Target,
    pass::{cached, for_all_steps, trusting_all, unless_refused},
    server::if_served,
};
use crate::{
    manage::Options,
    object::{
        Identity, Key, Kind, RawObject, Served,
        mark::{Mark, Provenance, is_under},
    },
    planner::{Account, Entry, Found, Retention, prune},
    step::{Context, Result},
    tree::defines,
};

const DEFINITIONS: &str = "apiextensions.k8s.io";

pub(super) fn is_container(kind: &Kind) -> bool {
    kind.is("", "Namespace") || kind.is(DEFINITIONS, "CustomResourceDefinition")
}

/// The kinds and names of the containers of an object.
fn containers(served: &Served, namespace: Option<&str>) -> impl Iterator<Item = (Kind, String)> + use<> {
    let definition = (!served.kind().is_built_in()).then(|| {
        let name = format!("{}.{}", served.plural(), served.kind().group());
        (Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition"), name)
    });
    namespace.map(|name| (Kind::new("v1", "Namespace"), name.into())).into_iter().chain(definition)
}

/// The entries of all steps that lead into the cluster of `account`.
fn entries(cx: &Context, account: &Account) -> Vec<Entry> {
    let mut entries = Vec::from_iter(cx.pass.inventory.lock().contents.entries.iter().cloned());
    entries.retain(|entry| entry.account.remote() == account.remote() && cx.trusts(&entry.account));
    entries
}

/// The entries of all steps that lead into `container`, which is in the cluster of `account`.
fn entries_inside(cx: &Context, account: &Account, container: &RawObject) -> Vec<Entry> {
    let mut entries = entries(&trusting_all(cx), account);
    if container.kind().is("", "Namespace") {
        entries.retain(|entry| entry.namespace.as_deref() == Some(container.name()));
    } else {
        let definition: Value = container.decode().unwrap_or_default();
        entries.retain(|entry| entry.kind.as_ref().is_some_and(|kind| defines(&definition, kind)));
    }
    entries
}

/// Whether some step has a retained object in `container`, which is in the cluster of `account`.
async fn holds_retained(cx: &Context, account: &Account, container: &RawObject) -> Result<bool> {
    holds(cx, account, container, is_retained).await
}

/// Whether one of the owner's objects in `container` passes `test`.
pub(super) async fn holds(
    cx: &Context,
    account: &Account,
    container: &RawObject,
    test: fn(&Context, RawObject) -> bool,
) -> Result<bool> {
    let cx = trusting_all(cx);
    for Entry { kind, namespace, account, .. } in entries_inside(&cx, account, container) {
        let (Some(kind), identity) = (kind, cx.identity_of(&account).await?) else { continue };
        let served = match if_served(cx.discover(&identity, &kind).await.map_err(Into::into))? {
            None => cx.env().ports.cache.rediscover(&identity, &kind).await?,
            served => served,
        };
        let Some(served) = served else { continue };
        for watch in cx.managed_watches(&identity, &served, namespace.as_deref()) {
            let objects = cx.store(&watch).await?.owned_by(cx.uid());
            let mut inside = objects.into_iter().filter(|object| object.namespace() == namespace.as_deref());
            if inside.any(|object| test(&cx, object)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether another pass would get further with a container that waited in this one.
pub(super) fn may_go_now(cx: &Context) -> bool {
    let (awaited, has_searched) = {
        let mut state = cx.pass.state.lock();
        (std::mem::take(&mut state.awaited), state.has_searched)
    };
    let (entries_have_gone, is_lost) = {
        let contents = &cx.pass.inventory.lock().contents;
        (awaited.iter().flatten().any(|entry| !contents.entries.contains(entry)), !contents.lost.is_empty())
    };
    if !is_lost {
        cx.recall(|memory| Some(std::mem::take(&mut memory.searched)));
    }
    entries_have_gone || (has_searched && awaited.contains(&None))
}

/// What becomes of an unwanted container.
pub(super) enum Fate {
    Delete,
    Release,
    Wait(String),
}

/// Whether it is retained, or is marked as one that may be.
fn is_retained(cx: &Context, object: RawObject) -> bool {
    let provenance = Provenance::of(&object);
    let Some(mark) = &provenance.mark else { return false };
    let found = Found { path: cx.env().former.current_path(&mark.path), object, provenance, place: 0 };
    let (inventory, names) = (cx.pass.inventory.lock(), cx.pass.names.lock());
    prune::retention(&names, &inventory.contents.retained, &found) == Retention::Yes
        || found.provenance.is_unsure()
}

/// Marks a container as retained for good, if it is or was this owner's.
async fn keep(cx: &Context, identity: &Identity, container: &RawObject) -> Result {
    let is_due = |mark: &Mark| cx.as_owner().is_named_in(mark) && !mark.holds && !container.is_terminating();
    let Some(mark) = Provenance::of(container).mark.filter(is_due) else { return Ok(()) };
    let (served, key) = (&cx.discover(identity, container.kind()).await?, &container.key());
    let target = Target { cx, identity, served, key, path: &mark.path, options: &Options::default() };
    target.protect(container, &Mark { holds: true, ..mark.retained() }).await?;
    Ok(())
}

/// Takes the owner reference from each container of a retained object, since a foreground deletion waits for no pass.
/// Only those of an owner without a namespace have one.
pub(super) async fn protect_referenced(cx: &Context) -> Result {
    if cx.is_planning() {
        return Ok(());
    }
    for (identity, container) in cached(cx, is_container) {
        if Provenance::of(&container).controller.is_some()
            && unless_refused(holds_retained(&for_all_steps(cx), &Account::Operator, &container).await)?
                == Some(true)
        {
            keep(cx, &identity, &container).await?;
        }
    }
    Ok(())
}

impl Applier<'_> {
    /// A later step may have a wish to retain that it has yet to state, so its objects leave the container first.
    pub(super) async fn fate_of(&self, account: &Account, container: &RawObject) -> Result<Fate> {
        let cx = self.cx;
        let is_of_another = |step: &str| {
            !self.scopes.iter().any(|scope| is_under(step, scope))
                && !cx.pass.names.lock().has_left_the_code(step)
        };
        let other =
            entries_inside(cx, account, container).into_iter().find(|entry| is_of_another(&entry.step));
        let lost = cx.pass.inventory.lock().contents.lost.clone();
        let searched = cx.recall(|memory| Some(memory.searched.clone())).unwrap_or_default();
        let is_unsearched = lost.iter().any(|scope| is_of_another(scope) && !searched.contains(scope));
        let why = match (holds_retained(cx, account, container).await, &other) {
            (Ok(true), _) => return Ok(Fate::Release),
            (_, Some(entry)) => format!("{container} stays while {} has objects in it", entry.step),
            _ if is_unsearched => format!("{container} stays until every step has looked for its objects"),
            (holds, None) => return holds.map(|_| Fate::Delete),
        };
        cx.pass.state.lock().awaited.push(other);
        Ok(Fate::Wait(why))
    }

    /// Keeps the containers of objects that are about to be released, since nothing will lead to those afterwards.
    pub(super) async fn keep_containers_of(&self, released: Vec<&Arc<Found>>) -> Result {
        let (cx, mut all) = (trusting_all(self.cx), BTreeSet::new());
        for found in released {
            let place = self.place(found.place);
            let containers = containers(&place.served, found.object.namespace());
            // The container's step may have left the code.
            let recorded = entries(&cx, &place.entry.account);
            let managed = containers.filter(|(kind, _)| {
                !cx.env().description.managers_of(kind).is_empty()
                    || recorded.iter().any(|entry| entry.kind.as_ref() == Some(kind))
            });
            all.extend(managed.map(|container| (container, place.entry.account.clone())));
        }
        for ((kind, name), own) in all {
            // Another step may manage the container, with rights that this one lacks.
            let others = entries(&cx, &own).into_iter().filter(|entry| entry.kind.as_ref() == Some(&kind));
            let plain = cx.env().description.children.contains(&kind) && own.is_local();
            let accounts = others.map(|entry| entry.account).chain(plain.then_some(Account::Operator));
            let mut kept = Ok(());
            let accounts: BTreeSet<_> = accounts.chain([own.clone()]).collect();
            // No entry leads to a container that has been released already.
            let last = Some(Account::Operator)
                .filter(|operator| own.is_local() && cx.trusts(operator) && !accounts.contains(operator));
            for account in accounts.into_iter().chain(last) {
                let read = async {
                    let identity = cx.identity_of(&account).await?;
                    let served = cx.discover(&identity, &kind).await?;
                    Ok((cx.read_live(&identity, &served, &Key::new(None, &name)).await?, identity))
                };
                // An account that may not read the container does not manage it.
                let Some((container, identity)) = unless_refused(read.await)? else { continue };
                kept = match container {
                    Some(container) => keep(&cx, &identity, &container).await,
                    None => Ok(()),
                };
                if kept.is_ok() {
                    break;
                }
            }
            if let Err(error) = kept {
                self.abandon(&format!("{} {name}", kind.name()), error).await?;
            }
        }
        Ok(())
    }
}
