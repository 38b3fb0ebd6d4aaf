//! Bringing one object, or a set of them, to its desired form: observe, decide, execute, until that is done.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    Applier, concurrently,
    execute::Target,
    name_clash,
    observe::{confirm_alive, confirm_current},
    update::Updated,
};
use crate::{
    manage::{Desired, Options, apply::is_current, once, stamp},
    object::{
        Key, Kind, RawObject,
        mark::{Mark, is_under, join},
    },
    planner::{
        Found, Intent, Name, Ownership, Want, text,
        write::{self, Decision, Facts},
    },
    status::Readiness,
    step::{Error, Outcome, Result, View},
};

/// Enough for a search, a stranger or two under a generated name, an adoption, a conflict and a replacement.
const MOST_ROUNDS: u32 = 16;

/// Ids, and the desired form of the object under each.
pub(crate) type Members = Vec<(String, Desired<Value>)>;

/// What became of one wanted object.
pub(crate) enum Applied {
    /// It has its desired form.
    Stored(RawObject),
    /// None is wanted.
    Absent,
    /// Nothing was written, for this reason. The outcome says when to try again, if no watch will.
    Held { live: Option<RawObject>, why: String, outcome: Outcome },
}

impl Applied {
    pub(crate) fn object(&self) -> Option<&RawObject> {
        match self {
            Self::Stored(object) => Some(object),
            Self::Absent => None,
            Self::Held { live, .. } => live.as_ref(),
        }
    }

    /// Its readiness, naming the object. `rule` judges one that has its desired form.
    pub(crate) fn readiness(&self, rule: impl FnOnce(&RawObject) -> Result<Readiness>) -> Result<Readiness> {
        Ok(match self {
            Self::Stored(object) => rule(object)?.about(object),
            Self::Absent => Readiness::Ready,
            Self::Held { why, .. } => Readiness::waiting(why),
        })
    }

    pub(super) fn held(live: Option<&Found>, why: String, outcome: Outcome) -> Self {
        Self::Held {
            live: live.filter(|live| !live.is_backup()).map(|live| live.object.clone()),
            why,
            outcome,
        }
    }
}

/// One object in one round, and what its desired function was shown.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) intent: Intent<'a>,
    pub(super) options: &'a Options,
    pub(super) set: &'a str,
    pub(super) shown: Option<&'a Found>,
    pub(super) reads_live: bool,
    /// If not, an object that is missing or being deleted counts as absent.
    pub(super) may_create: bool,
}

/// What a round came to. `None` if it learned something that the desired function must see.
pub(super) type Round = Result<Option<Applied>>;

impl Applier<'_> {
    /// Makes the object of `intent` match what `render` returns. `render` is given a view that shows the live object,
    /// and the path that its default name comes from. It runs again whenever another object turns out to be live.
    pub(crate) async fn apply<Fut>(
        &self,
        intent: Intent<'_>,
        options: &Options,
        render: impl Fn(Arc<View>, String) -> Fut,
    ) -> Result<Applied>
    where
        Fut: Future<Output = Result<Desired<Value>>>,
    {
        let path = intent.path;
        self.open_kind(intent.kind, path).await?;
        for round in 0..MOST_ROUNDS {
            if round > 0 {
                self.cx.pass.names.lock().withdraw(|claimant| claimant == path);
            }
            let shown = self.current(intent.kind, path, options);
            let view =
                self.cx.showing(shown.iter().map(|live| (String::new(), live.object.clone())).collect());
            let original_path = shown.as_ref().map_or(path, |live| live.original_path(path));
            let desired = render(view.clone(), original_path.into()).await?;
            let (shown, reads_live) = (shown.as_deref(), view.0.live_was_seen());
            let member = Member { intent, options, set: path, shown, reads_live, may_create: true };
            if let Some(applied) = self.advance(member, desired).await? {
                return Ok(applied);
            }
        }
        Err(unsettled(intent.kind))
    }

    /// As [`apply`](Self::apply), for each object that `render` returns, at `<path>/<id>`. Any other id is unwanted.
    pub(crate) async fn apply_set<Fut>(
        &self,
        intent: Intent<'_>,
        options: &Options,
        render: impl Fn(Arc<View>, String) -> Fut,
    ) -> Result<Vec<(String, Result<Applied>)>>
    where
        Fut: Future<Output = Result<Members>>,
    {
        let (set, mut done) = (intent.path, BTreeMap::<String, (Desired<Value>, Result<Applied>)>::new());
        self.open_kind(intent.kind, set).await?;
        for round in 0..MOST_ROUNDS {
            let shown = self.current_below(intent.kind, set, options);
            let live = shown.iter().map(|(path, live)| (path[set.len() + 1..].into(), live.object.clone()));
            let view = self.cx.showing(live.collect());
            let mut originals =
                shown.iter().map(|(path, live)| (live.original_path(path), &path[set.len()..]));
            let original_path = originals.find_map(|(original, id)| original.strip_suffix(id)).unwrap_or(set);
            let rendered =
                render(view.clone(), original_path.into()).await.and_then(|all| with_paths(set, all));
            let members = rendered.inspect_err(|_| self.cx.pass.names.lock().reset(set, Want::Pending))?;

            let forms: BTreeMap<_, _> = members.iter().map(|(path, desired)| (path, desired)).collect();
            done.retain(|path, (before, _)| forms.get(path) == Some(&&*before));
            self.want_only(set, members.iter().map(|(path, _)| &**path));
            if round > 0 {
                self.cx.pass.names.lock().withdraw(|path| is_under(path, set) && !done.contains_key(path));
                done.iter().for_each(|(path, (_, applied))| self.report(path, applied.as_ref().ok()));
            }
            let open: Vec<_> = members.iter().filter(|(path, _)| !done.contains_key(path)).collect();
            let rounds = open.iter().map(|(path, desired)| {
                let (shown, reads_live) = (shown.get(path).map(|live| &**live), view.0.live_was_seen());
                let member = Member {
                    intent: Intent { path, ..intent },
                    options,
                    set,
                    shown,
                    reads_live,
                    may_create: true,
                };
                async move { self.advance(member, desired.clone()).await }
            });
            let results = concurrently(rounds.collect()).await;
            for ((path, desired), result) in open.into_iter().zip(results) {
                done.extend(result.transpose().map(|applied| (path.clone(), (desired.clone(), applied))));
            }
            if done.len() == members.len() {
                let results = members.iter().filter_map(|(path, _)| done.remove_entry(path));
                return Ok(results
                    .map(|(path, (_, applied))| (path[set.len() + 1..].into(), applied))
                    .collect());
            }
        }
        self.cx.pass.names.lock().reset(set, Want::Pending);
        Err(unsettled(intent.kind))
    }

    /// The object that the desired function of `path` is to see.
    fn current(&self, kind: &Kind, path: &str, options: &Options) -> Option<Arc<Found>> {
        let snapshot = self.snapshot.lock();
        let shown = snapshot.leads.get(path).and_then(|lead| lead.shown.clone());
        let current = shown.or_else(|| snapshot.at(path, kind, self.owner.account).into_iter().next());
        drop(snapshot);
        current.or_else(|| options.recreate.and_then(|_| self.stored_backup(kind, path)))
    }

    fn current_below(&self, kind: &Kind, set: &str, options: &Options) -> BTreeMap<String, Arc<Found>> {
        let mut paths = self.snapshot.lock().below(set);
        let inventory = self.cx.pass.inventory.lock();
        paths.extend(
            inventory.contents.backups.keys().filter(|path| *path != set && is_under(path, set)).cloned(),
        );
        drop(inventory);
        paths
            .into_iter()
            .filter_map(|path| self.current(kind, &path, options).map(|live| (path, live)))
            .collect()
    }

    /// Tells the names table what became of `path`.
    fn report(&self, path: &str, applied: Option<&Applied>) {
        match applied {
            Some(Applied::Stored(object)) => self.cx.pass.names.lock().set_written(path, object.uid()),
            Some(Applied::Absent) => self.set_want(path, Want::Unwanted),
            Some(Applied::Held { .. }) | None => {}
        }
    }

    async fn advance(&self, member: Member<'_>, desired: Desired<Value>) -> Round {
        let applied = match desired {
            Desired::Object(desired) => match once::key(member.intent.kind, &desired, member.options.once) {
                Some(key) => Box::pin(self.write_once(member, desired, &key)).await?,
                None => self.write(member, desired).await?,
            },
            Desired::Absent => Some(Applied::Absent),
            Desired::Hold(why) => {
                // One that was about to be adopted does not have our label, so no watch of ours would see it change.
                let is_unwatched = |live: &&Found| !self.cx.env().managed.matches(&live.object.labels());
                if let Some(live) = member.shown.filter(|live| !live.is_backup()).filter(is_unwatched) {
                    self.cx
                        .track_alone(&self.cx.identity().await?, member.intent.kind, &live.object.key())
                        .await?;
                }
                Some(Applied::held(member.shown, why, Outcome::done()))
            }
        };
        self.report(member.intent.path, applied.as_ref());
        Ok(applied)
    }

    /// The object's name, if the path may have it.
    fn claim(&self, member: Member<'_>, served: &crate::object::Served, desired: &Value) -> Result<Key> {
        let (Member { intent, shown, .. }, owner) = (member, &self.owner);
        let snapshot = self.snapshot.lock();
        let attempt = snapshot.leads.get(intent.path).map_or(0, |lead| lead.attempt);
        let own = snapshot.at(intent.path, intent.kind, owner.account);
        drop(snapshot);
        let existing = shown.into_iter().chain(own.iter().map(|found| &**found));
        let original_path = shown.map_or(intent.path, |live| live.original_path(intent.path));
        let key =
            self.cx.locate(served, &owner.name_for(&intent, desired, original_path, existing, attempt))?;
        if intent.ownership == Ownership::Required && !intent.retain && !owner.can_own(&key) {
            let why = "it is in another namespace, scope or cluster. Call `unowned` on the step to inventory it instead";
            let message =
                format!("{} {key} cannot refer to its owner {}: {why}", intent.kind.name(), owner.key);
            return Err(Error::terminal(message).with_reason("IllegalOwnerReference"));
        }
        let name = Name::new(owner.account, intent.kind, key.clone());
        self.cx.pass.names.lock().claim(name, intent.path).map_err(name_clash)?;
        Ok(key)
    }

    pub(super) async fn write(&self, member: Member<'_>, mut desired: Value) -> Round {
        let (cx, owner, Member { intent, options, set, shown, reads_live, may_create }) =
            (self.cx, &self.owner, member);
        let (kind, path, identity) = (intent.kind, intent.path, cx.identity().await?);
        let served = cx.served(&identity, kind).await?;
        let key = self.claim(member, &served, &desired)?;
        let entry = self.entry(path, Some(kind), key.namespace());
        let number = self.open(self.home.as_ref().filter(|_| self.plain.is_some()).unwrap_or(&entry)).await?;
        let version =
            |found: &Found| (found.object.uid().to_owned(), found.object.resource_version().to_owned());
        if self.current(kind, path, options).as_deref().map(version) != shown.map(version) {
            return Ok(None);
        }
        self.record(&[entry]).await?;

        let (own, lead, cached) = {
            let snapshot = self.snapshot.lock();
            let own = snapshot.at(path, kind, owner.account);
            // A member that is being renamed may want the name of another, which saves asking the server.
            let is_renamed = set != path && own.first().is_some_and(|found| found.object.key() != key);
            let is_holder = |found: &&Arc<Found>| found.place == number && found.object.name() == key.name();
            let cached = is_renamed.then(|| snapshot.all().find(is_holder).cloned()).flatten();
            (own, snapshot.leads.get(path).cloned().unwrap_or_default(), cached)
        };
        let holder = own.iter().chain(&lead.holder).chain(&cached).find(|found| found.object.key() == key);
        let is_generated = text(&desired, "name").is_none() && text(&desired, "generateName").is_some();
        let mark = owner.mark(&intent, &key, shown.map_or(path, |live| live.original_path(path)));
        let accepts = |found: &Found| options.adopt.as_ref().is_some_and(|accepts| accepts(&found.object));
        let is_moving = reads_live && shown.is_none_or(|live| live.object.key() != key);
        let reference = owner.reference(&intent, &key, &desired);
        stamp::content(&mut desired, &served, &key);
        let is_confirmed = !is_moving || self.unconfirmed(kind, path).0.is_empty();
        let (decision, replacement) = {
            let (inventory, names) = (cx.pass.inventory.lock(), cx.pass.names.lock());
            let facts = Facts {
                owner,
                intent: &intent,
                set,
                key: &key,
                mark: &mark,
                desired: &desired,
                reads_live,
                current: shown,
                own: &own,
                holder: holder.map(|holder| &**holder),
                is_confirmed,
                inventory: &inventory.contents,
                accepts: &accepts,
            };
            let decision = write::decide(&facts, &names);
            let is_taken = matches!(decision, Decision::Update { is_taken: true, .. });
            (decision, write::Replacement::of(&facts, &names, is_taken, options.recreate))
        };

        if !may_create && matches!(decision, Decision::Create { .. } | Decision::Terminating) {
            return Ok(Some(Applied::Absent));
        }
        let target = Target { cx, identity: &identity, served: &served, key: &key, path, options };
        let (Decision::Create { moves } | Decision::Update { moves, .. } | Decision::Wait(_, moves)) =
            decision
        else {
            return Box::pin(self.stay(decision, member, &target, holder, is_generated)).await;
        };
        let mark = Mark { moves, ..mark };
        stamp::marks(&mut desired, &mark, reference);
        if options.only_repairs
            && !holder.is_some_and(|it| is_current(&desired, it.provenance.digest.as_deref()))
        {
            let why = format!("{target} waits for the objects that are installed before it");
            return Ok(Some(Applied::held(shown, why, Outcome::done())));
        }
        match (decision, holder) {
            (Decision::Update { is_taken, .. }, Some(holder)) => {
                let write = Write { target: &target, desired: &desired, holder, number, is_taken };
                self.update(write, replacement).await
            }
            (Decision::Wait(wait, _), Some(holder)) => {
                // Its object may be taken while it waits, so it must be able to make the new one.
                if !wait.carries_values {
                    Box::pin(target.check_creation(&desired, &holder.object, "create")).await?;
                }
                let why = format!("{path} wants {target}, which {} still has", wait.holder);
                cx.pass.names.lock().wait(path, *wait);
                Ok(Some(Applied::held(shown, why, Outcome::done())))
            }
            _ => {
                let was_renamed = || cx.env().former.paths_of(path).into_iter().next().is_some();
                if shown.is_none() && !lead.is_sought && (is_generated || intent.retain || was_renamed()) {
                    let accepts = options.adopt.as_ref().map(|_| &accepts as _);
                    let found =
                        Box::pin(self.seek(&intent, (number, &key), &mark, accepts, is_generated)).await?;
                    let (found, mut snapshot) = (found.map(Arc::new), self.snapshot.lock());
                    let lead = snapshot.lead(path);
                    lead.is_sought = true;
                    if found.is_some() {
                        (lead.holder, lead.shown) = (found.clone(), found);
                        return Ok(None);
                    }
                }
                self.create(&target, number, desired, shown).await
            }
        }
    }

    /// Carries out a decision that writes nothing.
    async fn stay(
        &self,
        decision: Decision,
        member: Member<'_>,
        target: &Target<'_>,
        holder: Option<&Arc<Found>>,
        is_generated: bool,
    ) -> Round {
        let Intent { kind, path, .. } = member.intent;
        match decision {
            Decision::Confirm => self.confirm_kind(kind, path).await?,
            Decision::Show => {
                // The function may hold or fail once it sees the object, which must then stay for it.
                let mut names = self.cx.pass.names.lock();
                names.expect(Name::new(self.owner.account, kind, target.key.clone()), path);
                holder.iter().for_each(|holder| names.begin_taking(holder.object.uid()));
                self.snapshot.lock().lead(path).shown = holder.cloned();
            }
            Decision::Stranger if is_generated => self.snapshot.lock().lead(path).attempt += 1,
            Decision::Terminating => {
                let why = format!("{target} is being deleted");
                let live = holder.filter(|holder| holder.path == path).map(|holder| &**holder);
                return Ok(Some(Applied::held(live.or(member.shown), why, Outcome::done())));
            }
            refusal => {
                // The owner is woken when that object changes or goes.
                if self.cx.track_alone(target.identity, kind, target.key).await?.is_none() {
                    return Err(Error::conflict(format!("{target} has just gone")));
                }
                let error = match member.shown.filter(|_| refusal == Decision::Discards) {
                    Some(own) => name_clash(format!(
                        "cannot adopt {target}: that would discard the values of {}, which are in use",
                        own.object
                    )),
                    None => {
                        Error::terminal(format!("{target} already exists, and does not belong to this owner"))
                            .with_reason("AlreadyExists")
                    }
                };
                return Err(self.cx.write_failed("CreateFailed", error));
            }
        }
        Ok(None)
    }

    async fn create(
        &self,
        target: &Target<'_>,
        number: usize,
        desired: Value,
        shown: Option<&Found>,
    ) -> Round {
        self.check_backup(target, shown)?;
        if let Some((why, pause)) = target.creation_throttled().await {
            return Ok(Some(Applied::held(None, why, Outcome::requeue_after(pause))));
        }
        // An owner that the cache shows late may lack the record of a run.
        if once::key_in(&desired).is_some() {
            Box::pin(confirm_current(self.cx)).await?;
        }
        let replaced = shown.filter(|live| live.is_backup()).map(|live| &live.object);
        match target.create(desired, replaced).await? {
            Some(created) => Ok(Some(self.stored(target, number, None, created))),
            // The cache shows only what has our label, so the server has to say who has the name.
            None => Box::pin(self.read_holder(target, number, None)).await.map(|_| None),
        }
    }

    async fn update(&self, write: Write<'_>, replacement: Option<write::Replacement>) -> Round {
        let (cx, Write { target, desired, holder, number, is_taken }) = (self.cx, write);
        if is_taken {
            cx.pass.names.lock().begin_taking(holder.object.uid());
            Box::pin(confirm_current(cx)).await?;
        }
        if stamp::adds_reference(desired, holder, self.owner.uid) {
            Box::pin(confirm_alive(cx)).await?;
        }
        let updated = match once::is_spent(desired, &holder.object) {
            true => {
                let why = format!("{target} has finished, so only a new one can run the change");
                Updated::Immutable(Error::terminal(why).with_reason("Immutable"))
            }
            false => target.update(desired, holder).await?,
        };
        match updated {
            Updated::Stored(stored) => Ok(Some(self.stored(target, number, Some(holder), stored))),
            Updated::Throttled(why, pause) => {
                Ok(Some(Applied::held(Some(holder), why, Outcome::requeue_after(pause))))
            }
            Updated::Stale(conflict) => {
                let (old, now) =
                    (&holder.object, Box::pin(self.read_holder(target, number, Some(holder))).await?);
                let has_moved_on = now.is_some_and(|now| {
                    now.object.uid() == old.uid() && now.object.resource_version() != old.resource_version()
                });
                if has_moved_on { Ok(None) } else { Err(conflict) }
            }
            Updated::Immutable(error) => match replacement {
                Some(replacement) => Box::pin(self.replace(write, replacement)).await,
                None => Err(cx.write_failed("UpdateFailed", error)),
            },
        }
    }

    /// Puts the result of a write into the snapshot.
    fn stored(&self, target: &Target<'_>, number: usize, old: Option<&Found>, object: RawObject) -> Applied {
        let is_known = old.is_some_and(|old| old.object.resource_version() == object.resource_version());
        // What a plan has written is not there to be read.
        if !is_known && !self.cx.is_planning() {
            let (new, mut snapshot) = (self.identify(object.clone(), number), self.snapshot.lock());
            snapshot.replace(old, &new);
            snapshot.leads.remove(target.path);
        }
        Applied::Stored(object)
    }
}

/// An update of the object that has the wanted name.
#[derive(Clone, Copy)]
pub(super) struct Write<'a> {
    pub(super) target: &'a Target<'a>,
    pub(super) desired: &'a Value,
    pub(super) holder: &'a Found,
    /// The place that the object is written in.
    pub(super) number: usize,
    pub(super) is_taken: bool,
}

fn with_paths(set: &str, members: Members) -> Result<Members> {
    let mut ids = std::collections::BTreeSet::new();
    if let Some((id, _)) = members.iter().find(|(id, _)| id.is_empty() || !ids.insert(id)) {
        let fault = if id.is_empty() { "empty" } else { "used twice" };
        return Err(Error::terminal(format!("the id {id:?} is {fault}")).with_reason("InvalidId"));
    }
    Ok(members.into_iter().map(|(id, desired)| (join(set, &id), desired)).collect())
}

fn unsettled(kind: &Kind) -> Error {
    Error::transient(format!("the name or the version of this {} keeps changing", kind.name()))
}
