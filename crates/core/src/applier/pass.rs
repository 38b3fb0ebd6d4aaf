//! What is done once for an owner, before and after its steps.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    Applier, containers,
    execute::{remember_inventory, store_inventory},
    labels, name_clash,
    orphaning::{ORPHANING, protect_all, settle_orphaning},
    server::{is_refusal, stored_owner},
    snapshot::Place,
    unanswered::find_doubtful,
};
use crate::{
    object::{Identity, Kind, RawObject, marks},
    planner::{Account, Entry, Inventory, Names, Want},
    port::Reason,
    status::{ConditionRules, condition_of},
    step::{Context, Env, Error, Outcome, Result, Trust},
};

/// Notes what a watch shows of an owner and a later pass could not tell: an orphaning, which may be over by then, and
/// in the `initial` list, an edit that no operator saw. `previous` is the version just before, if none can lie between.
pub(crate) fn note_owner(env: &Env, owner: &RawObject, previous: Option<&RawObject>, initial: bool) {
    let holder = || env.holder.for_owner(owner.key(), owner.uid());
    if owner.is_terminating() {
        let finalizers = owner.metadata().ok().and_then(|metadata| metadata.finalizers).unwrap_or_default();
        let has = |finalizer: &str| finalizers.iter().any(|name| name == finalizer);
        env.remember(&holder(), |memory| {
            memory.orphaned = memory.orphaned.max(has(ORPHANING).then_some(true));
            memory.is_cascade_known |=
                has("foregroundDeletion") || previous.is_some_and(|it| !it.is_terminating());
            memory.is_deletion_watched = true;
        });
    }
    if initial && was_edited_unseen(owner) {
        env.remember(&holder(), |memory| memory.was_edited_unseen = true);
    }
}

/// Reads the inventory, and settles what all steps must agree on.
pub(crate) async fn begin(cx: &Context) -> Result {
    // The garbage collector would take each object as it is made. Only a restore of etcd brings the owner back.
    if cx.recall(|memory| memory.is_gone.then_some(())).is_some() {
        Box::pin(stored_owner(cx)).await?.ok_or_else(|| Error::conflict("the owner has gone"))?;
        cx.remember(|memory| memory.is_gone = false);
    }
    let (env, metadata) = (cx.env(), cx.metadata());
    let (remembered, handover, orphaned, is_behind) = cx
        .recall(|memory| {
            let handover =
                memory.handover.take().filter(|(generation, _)| *generation == metadata.generation);
            Some((memory.inventory.clone(), handover, memory.orphaned, memory.was_edited_unseen))
        })
        .unwrap_or_default();
    let scopes = &env.description.scopes;
    *cx.pass.names.lock() =
        Names::new(scopes.clone(), handover.map(|(_, handover)| handover).unwrap_or_default());

    let text = metadata.annotations.as_ref().and_then(|all| all.get(&Inventory::annotation(&env.name)));
    let has_finalizer = cx.has_finalizer(&Inventory::finalizer(&env.name));
    let current_path = |path: &str| env.former.current_path(path);
    let mut inventory =
        Inventory::read(text.map(String::as_str), has_finalizer, remembered, scopes, current_path)
            .map_err(|why| Error::terminal(why).with_reason("InventoryTooNew"))?;
    let stored = inventory.contents.orphaned;
    let known = stored.max(orphaned).max(cx.has_finalizer(ORPHANING).then_some(true));
    inventory.contents.orphaned = known.filter(|known| cx.is_terminating() && (*known || stored.is_some()));
    let has_inventory = cx.is_terminating() && inventory.text().is_some();
    *cx.pass.inventory.lock() = inventory;

    find_doubtful(cx);
    if has_inventory && stored != Some(true) {
        Box::pin(settle_orphaning(cx, known)).await?;
    }
    if !cx.is_annotated(marks::PAUSED_ANNOTATION) {
        Box::pin(cx.restore_state()).await?;
        labels::settle_vanished(cx).await?;
        if is_behind {
            Box::pin(labels::find_unlabelled(cx)).await?;
            cx.remember(|memory| memory.was_edited_unseen = false);
        }
    }
    Ok(())
}

/// Whether the owner's status shows that no pass has seen its latest spec.
fn was_edited_unseen(owner: &RawObject) -> bool {
    let Some(generation @ 2..) = owner.generation() else { return false };
    let status = owner.status().unwrap_or_default();
    let seen = |holder: &Value| holder["observedGeneration"].as_i64();
    let conditions = || status["conditions"].as_array().into_iter().flatten();
    // A pass that fails shows its generation in `Ready` alone. Other conditions may be another controller's.
    let ours = conditions().filter(|condition| condition["type"] == ConditionRules::READY).chain([&status]);
    let latest = ours.filter_map(seen).max().or_else(|| conditions().filter_map(seen).max());
    latest.is_some_and(|seen| seen < generation)
}

/// `None` for an error that the step that needs the same will meet too, and report.
pub(super) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error)
            if is_refusal(&error)
                || matches!(error.api_reason(), Some(Reason::UnknownKind | Reason::NotFound)) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// A context that may act as any account that some step of today's tree accepts.
pub(super) fn trusting_all(cx: &Context) -> Context {
    cx.acting_as(Account::Operator, Arc::new(Trust::any_of(&cx.env().description.trusts)))
}

/// The same, for what belongs to no one step.
pub(super) fn for_all_steps(cx: &Context) -> Context {
    trusting_all(&cx.enter(&"".into(), &"#owner".into()))
}

/// Holds the watches that the stored inventory names, and writes nothing. One that cannot be had yet is left out, and
/// the owner is woken when that changes.
pub(crate) async fn watch_inventory(cx: &Context) {
    let (cx, env, metadata) = (for_all_steps(cx), cx.env(), cx.metadata());
    let text = metadata.annotations.as_ref().and_then(|all| all.get(&Inventory::annotation(&env.name)));
    let inventory =
        Inventory::read(text.map(String::as_str), false, None, &BTreeSet::new(), |path| path.into());
    for Entry { kind, namespace, account, .. } in inventory.unwrap_or_default().contents.entries {
        if let Some(kind) = kind
            && let Ok(identity) = cx.identity_of(&account).await
            && let Ok(served) = cx.served(&identity, &kind).await
        {
            cx.managed_watches(&identity, &served, namespace.as_deref())
                .iter()
                .for_each(|watch| cx.ask_for(watch));
        }
    }
    cx.renew();
}

/// Each kind and namespace of the owner's own cluster that may have objects of it.
pub(super) async fn everywhere(cx: &Context) -> Result<Vec<Place>> {
    let (cx, mut places) = (for_all_steps(cx), Vec::new());
    let entries = cx.pass.inventory.lock().contents.entries.clone();
    let home = |kind: &Kind| Entry {
        step: String::new(),
        kind: Some(kind.clone()),
        namespace: cx.key().namespace().map(String::from),
        account: Account::Operator,
    };
    let entries = entries.into_iter().map(|entry| Entry { step: String::new(), ..entry });
    let entries: BTreeSet<_> = entries.chain(cx.env().description.children.iter().map(home)).collect();
    for entry in entries.into_iter().filter(|entry| entry.account.is_local() && cx.trusts(&entry.account)) {
        let (Some(kind), Some(identity)) =
            (&entry.kind, unless_refused(cx.identity_of(&entry.account).await)?)
        else {
            continue;
        };
        let served = unless_refused(cx.discover(&identity, kind).await.map_err(Error::from))?;
        places.extend(served.map(|served| Place { entry: entry.clone(), identity, served }));
    }
    Ok(places)
}

/// Ends the work of a pass whose steps gave `result`. If it `is_complete`, every step has finished, so that none of
/// them will take over the objects of a step that has left the code.
pub(crate) async fn finish(cx: &Context, result: Result<Outcome>, is_complete: bool) -> Result<Outcome> {
    let strays = if is_complete { prune_strays(cx).await } else { Ok(Outcome::done()) };
    let is_orphaning = cx.as_owner().is_orphaning && !result.as_ref().is_err_and(Error::is_conflict);
    let protected = if is_orphaning {
        Box::pin(protect_all(cx)).await
    } else if cx.key().namespace().is_none() {
        Box::pin(containers::protect_referenced(cx)).await
    } else {
        Ok(())
    };
    let labelled = match cx.shard_hash() {
        Some(_) if !cx.is_terminating() => Box::pin(labels::give_shard_labels(cx)).await,
        _ => Outcome::done(),
    };
    let conclusion = cx.pass.names.lock().conclude();
    if conclusion.handover != Default::default() {
        cx.remember(|memory| memory.handover = Some((cx.metadata().generation, conclusion.handover)));
    }
    // The next pass gets further only with the inventory as this one leaves it.
    let container = match containers::may_go_now(cx) {
        true => Box::pin(store_inventory(cx, |_| {})).await.map(|()| Outcome::requeue()),
        false => Ok(Outcome::done()),
    };
    let progress = if conclusion.is_progress { Outcome::requeue() } else { Outcome::done() };
    // If it loses its label before the watch has shown it, no event will ever tell of it.
    let recheck = match cx.pass.state.lock().has_unseen_object && !cx.is_planning() {
        true => Outcome::requeue_after(Duration::from_secs(30)),
        false => Outcome::done(),
    };
    let refusals = super::gather_briefly(conclusion.refusals.into_iter().map(|why| Err(name_clash(why))));
    Error::gather([
        result,
        strays,
        protected.map(Outcome::from),
        refusals,
        container,
        Ok(progress.and(labelled).and(recheck).and(cx.repeat_if_outdated())),
    ])
}

async fn prune_strays(cx: &Context) -> Result<Outcome> {
    let description = &cx.env().description;
    let steps: BTreeSet<_> =
        cx.pass.inventory.lock().contents.entries.iter().map(|entry| entry.step.clone()).collect();
    let scopes: Vec<_> =
        steps.into_iter().filter(|step| cx.pass.names.lock().has_left_the_code(step)).collect();
    if scopes.is_empty() {
        cx.enter(&"".into(), &"#owner".into()).renew();
        return Ok(Outcome::done());
    }
    let conditions = scopes.iter().map(|scope| condition_of(scope));
    conditions
        .filter(|name| !description.conditions.contains(name))
        .for_each(|name| cx.remove_condition(&name));
    let cx = for_all_steps(cx);
    let applier = Applier::new(&cx, &scopes);
    // One of today's steps may lie below a former one.
    description.scopes.iter().for_each(|scope| applier.set_in_use(scope, true));
    let outcome = Box::pin(applier.prune(Default::default())).await?;
    cx.renew();
    Ok(outcome)
}

/// The owner's cached objects of some kinds, those of steps that did not run included.
pub(super) fn cached(cx: &Context, is_wanted: fn(&Kind) -> bool) -> Vec<(Identity, RawObject)> {
    let (env, mut seen, mut all) = (cx.env(), BTreeSet::new(), Vec::new());
    let watches = cx.watches().into_iter().map(|(watch, _)| watch).chain(cx.standing_watches().cloned());
    for watch in watches.filter(|watch| env.is_managed(watch) && is_wanted(watch.kind())) {
        let Some(Ok(store)) = env.ports.cache.try_store(&watch) else { continue };
        let objects =
            store.owned_by(cx.uid()).into_iter().filter(|object| seen.insert(object.uid().to_owned()));
        all.extend(objects.map(|object| (watch.identity().clone(), object)));
    }
    all
}

/// Stores the inventory as the pass leaves it. Former finalizers go only if the pass `is_complete`.
pub(crate) async fn end(cx: &Context, result: &Result<Outcome>, is_complete: bool) -> Result {
    let is_empty = {
        let (mut inventory, names) = (cx.pass.inventory.lock(), cx.pass.names.lock());
        let contents = &mut inventory.contents;
        contents.backups.retain(|path, _| names.want(path) == Want::Pending && !cx.is_terminating());
        contents.runs.retain(|path, _| names.want(path) != Want::Unwanted && !cx.is_terminating());
        contents.lost.retain(|scope| !is_complete && !names.has_left_the_code(scope));
        contents.is_empty()
    };
    remember_inventory(cx);
    let metadata = cx.metadata();
    let has_nothing = is_empty && metadata.finalizers.is_none() && metadata.annotations.is_none();
    // What a search has found is forgotten unless it is stored.
    let forget_searches = || _ = cx.recall(|memory| Some(std::mem::take(&mut memory.searched)));
    if has_nothing || result.as_ref().is_err_and(Error::is_conflict) {
        forget_searches();
        return Ok(());
    }
    let is_spent = |name: &String| is_complete && cx.env().former.finalizers.contains(name);
    store_inventory(cx, |metadata| metadata.finalizers.get_or_insert_default().retain(|name| !is_spent(name)))
        .await
        .inspect_err(|_| forget_searches())
}
