//! One round for one object: name it, ask the planner, and do what that says.

use std::sync::{Arc, atomic::Ordering};

use serde_json::Value;

use super::{
    Applied, Applier,
    apply::{Member, Round},
    execute::Target,
    name_clash,
    server::{confirm_alive, confirm_current},
    update::Updated,
};
use crate::{
    manage::{apply::is_current, once, stamp},
    object::{Key, RawObject, Served, mark::Mark},
    planner::{
        Found, Intent, Name, Ownership, text,
        write::{self, Decision, Facts},
    },
    step::{Error, Outcome, Result},
};

impl Applier<'_> {
    /// The object's name, if the path may have it.
    fn claim(&self, member: Member<'_>, served: &Served, desired: &Value) -> Result<Key> {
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
        let holds = holder.and_then(|holder| holder.mark()).is_some_and(|mark| mark.holds);
        let intent = Intent { retain: intent.retain || holds, ..intent };
        let original_path = shown.map_or(path, |live| live.original_path(path));
        let mark = Mark { holds, ..owner.mark(&intent, &key, original_path) };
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
            return Ok(Some(behind_earlier_groups(&target, shown)));
        }
        if let Some(postponed) = &options.postponed
            && (own.iter().any(|found| !found.is_backup())
                || matches!(decision, Decision::Update { is_taken: true, .. }))
            && !matches!(decision, Decision::Wait(..))
            && holder.map_or(Ok(true), |holder| target.is_changed_by(&desired, holder))?
        {
            postponed.store(true, Ordering::Relaxed);
            self.postponed_takeovers.lock().extend(own.is_empty().then(|| intent.path.to_owned()));
            return Ok(Some(Applied::held(shown, format!("{target} waits for its turn"), Outcome::done())));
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
                if let Some(holder) = holder
                    && target.has_gone(&holder.object).await?
                {
                    return Err(Error::conflict(format!("{target} has just gone")));
                }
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
        if holder.provenance.is_unsure() || stamp::adds_reference(desired, holder, self.owner.uid) {
            Box::pin(confirm_alive(cx)).await?;
        }
        let updated = match once::is_spent(desired, &holder.object) {
            true => {
                let why = format!("{target} belongs to another run, so only a new one can run the change");
                Updated::Immutable(Error::terminal(why).with_reason("Immutable"))
            }
            false if holder.provenance.is_unsure() => Box::pin(self.update_unsure(write)).await?,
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
                Some(_) if target.options.only_repairs => {
                    Ok(Some(behind_earlier_groups(target, Some(holder))))
                }
                Some(replacement) if Box::pin(target.may_recreate(desired, &holder.object)).await? => {
                    Box::pin(self.replace(write, replacement)).await
                }
                _ => Err(cx.write_failed("UpdateFailed", error)),
            },
        }
    }

    /// A reference that comes back may be too late to show an orphaning. So one write brings it back, and a second
    /// clears `unsure` if the owner still lives.
    async fn update_unsure(
        &self,
        Write { target, desired, holder, number, .. }: Write<'_>,
    ) -> Result<Updated> {
        if self.cx.is_planning() || !stamp::adds_reference(desired, holder, self.owner.uid) {
            return target.update(desired, holder).await;
        }
        let ((mark, reference), mut flagged) = (stamp::read_back(desired, self.owner.uid), desired.clone());
        stamp::marks(&mut flagged, &Mark { unsure: true, ..mark }, reference);
        match target.update(&flagged, holder).await? {
            Updated::Stored(referenced) => {
                confirm_alive(self.cx).await?;
                target.update(desired, &self.identify(referenced, number)).await
            }
            other => Ok(other),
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
            snapshot.proven.insert(new.path);
        }
        Applied::Stored(object)
    }
}

fn behind_earlier_groups(target: &Target<'_>, live: Option<&Found>) -> Applied {
    Applied::held(
        live,
        format!("{target} waits for the objects that are installed before it"),
        Outcome::done(),
    )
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
