//! Keeping the one object at a path: finding it, naming it, recording it and writing it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Keeper, Usage,
    adopt::{Holder, confirm_owner, confirm_spec},
    identify::text,
    keeper::Owned,
};
use crate::{
    manage::{Converged, Desired, Options, Subject, stamp},
    object::{Kind, RawObject, mark::Mark},
    port::Delete,
    status::Readiness,
    step::{Action, Error, Outcome, Result, View},
};

/// Whether an object gets an owner reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// It does, and an illegal one is refused.
    Required,
    /// It does where that is legal.
    WhereLegal,
    /// It does not.
    None,
    /// It does not, and teardown releases it instead of deleting it.
    Retained,
}

/// The place of one object in the tree.
pub(crate) struct Slot<'a> {
    pub(crate) kind: &'a Kind,
    pub(crate) path: &'a str,
    pub(crate) order: u32,
    pub(crate) ownership: Ownership,
    pub(crate) options: &'a Options,
    /// What another path of the step's own scopes makes of its object.
    pub(crate) usage: &'a (dyn Fn(&str) -> Usage + Sync),
}

/// What became of a slot.
pub(crate) enum Kept {
    /// The object has its desired form.
    Stored(RawObject),
    /// None is wanted.
    Absent,
    /// Nothing was written, for this reason. The outcome says when to try again, if no watch will.
    Held { live: Option<RawObject>, why: String, outcome: Outcome },
}

impl Kept {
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

    fn held(live: Option<&RawObject>, why: String) -> Self {
        Self::Held { live: live.cloned(), why, outcome: Outcome::done() }
    }
}

/// Enough for a rename, a stranger or two under a generated name, and a recreation.
pub(super) const MOST_ROUNDS: u32 = 8;

impl Keeper<'_> {
    /// Makes the object at `slot` match what `render` returns. `render` is given a view that shows the live
    /// object, and the path that its default name comes from; it runs again whenever another object turns out
    /// to be the live one.
    pub(crate) async fn keep<F, Fut>(&self, slot: &Slot<'_>, render: F) -> Result<Kept>
    where
        F: Fn(Arc<View>, String) -> Fut + Sync,
        Fut: Future<Output = Result<Desired<Value>>> + Send,
    {
        self.keep_from(slot, None, |view, born, _| render(view, born)).await
    }

    /// As [`keep`](Self::keep), starting from an object that the snapshot lacks. `render` also gets the live object.
    pub(super) async fn keep_from<F, Fut>(
        &self,
        slot: &Slot<'_>,
        found: Option<Arc<Owned>>,
        render: F,
    ) -> Result<Kept>
    where
        F: Fn(Arc<View>, String, Option<&Arc<Owned>>) -> Fut + Sync,
        Fut: Future<Output = Result<Desired<Value>>> + Send,
    {
        let cx = self.cx;
        let known = self.find(slot.kind, slot.path, false).await;
        // With no such kind there is no such object, and none may be wanted.
        let mut known = if super::keeper::is_unknown_kind(&known) { Vec::new() } else { known? };
        found.into_iter().for_each(|found| known.insert(0, found));
        let (mut live, mut attempt, mut gone) = (known.first().cloned(), 0, None);
        for _ in 0..MOST_ROUNDS {
            let born = live.as_deref().and_then(Owned::born).unwrap_or(slot.path).to_owned();
            let view = cx.showing(live.iter().map(|live| (String::new(), live.object.clone())).collect());
            let mut desired = match render(view.clone(), born.clone(), live.as_ref()).await? {
                Desired::Object(desired) => desired,
                Desired::Absent => return Ok(Kept::Absent),
                Desired::Hold(why) => return self.hold(slot, &known, why).await,
            };
            let identity = cx.identity().await?;
            let served = cx.served(&identity, slot.kind).await?;
            let key = self.name(slot, &served, &desired, &born, &known, attempt)?;
            let generated = text(&desired, "name").is_none() && text(&desired, "generateName").is_some();

            let entry = self.entry(slot.path, Some(slot.kind), key.namespace());
            let reference = self.reference(slot, &key)?;
            self.claim(slot, &key)?;
            if self.recorded {
                let beside = self.place(&entry).await?.objects.get(slot.path).cloned().unwrap_or_default();
                known.extend(beside.into_iter().filter(|owned| Some(owned.object.key()) != gone));
            }
            let holder = known.iter().find(|owned| owned.object.key() == key).cloned();
            if holder.as_ref().is_some_and(|holder| {
                live.as_ref().is_none_or(|live| live.object.uid() != holder.object.uid())
            }) {
                live = holder;
                continue;
            }
            self.record(&[entry]).await?;

            let mark = self.mark(slot, &key, born, reference.is_some());
            stamp(&mut desired, &served, &key, &mark, reference);
            let subject = Subject {
                cx,
                identity: &identity,
                served: &served,
                key: &key,
                path: slot.path,
                options: slot.options,
            };
            let seen = view.0.live_was_seen();
            let next = match holder {
                Some(holder) => self.refresh(&subject, &desired, &holder, &mark, seen).await?,
                None => self.make(&subject, slot, desired, &mark, generated, seen && live.is_some()).await?,
            };
            match next {
                Round::Done(kept) => {
                    if matches!(kept, Kept::Held { .. }) {
                        self.keep_record();
                    }
                    self.state.lock().kept.extend(kept.object().map(|object| object.uid().to_owned()));
                    return Ok(kept);
                }
                Round::Found(found) => known.insert(0, live.insert(found).clone()),
                Round::Gone => {
                    known.retain(|owned| owned.object.key() != key);
                    gone = Some(key);
                }
                Round::NameTaken => attempt += 1,
                Round::Awaited(why) => return self.hold(slot, &known, why).await,
            }
        }
        Err(Error::transient(format!("the name of this {} does not settle", slot.kind.name())))
    }

    async fn hold(&self, slot: &Slot<'_>, known: &[Arc<Owned>], why: String) -> Result<Kept> {
        self.keep_record();
        self.state.lock().held.insert(slot.path.into());
        self.state.lock().kept.extend(known.iter().map(|owned| owned.object.uid().to_owned()));
        let entries =
            known.iter().map(|owned| self.entry(slot.path, Some(slot.kind), owned.object.namespace()));
        self.record(&entries.collect::<Vec<_>>()).await?;
        // One that was about to be adopted does not have our label, so no watch of ours would see it change.
        for Owned { object, .. } in known.iter().map(|owned| &**owned) {
            if !self.cx.env().managed.matches(&object.labels()) {
                self.cx.track_alone(&self.cx.identity().await?, slot.kind, &object.key()).await?;
            }
        }
        Ok(Kept::held(known.first().map(|owned| &owned.object), why))
    }

    async fn make(
        &self,
        subject: &Subject<'_>,
        slot: &Slot<'_>,
        desired: Value,
        mark: &Mark,
        generated: bool,
        reads_own: bool,
    ) -> Result<Round> {
        if generated && let Some(found) = self.adopt_any(subject, mark).await? {
            return Ok(Round::Found(found));
        }
        if let Some((why, pause)) = subject.creation_throttled().await {
            return Ok(Round::Done(Kept::Held { live: None, why, outcome: Outcome::requeue_after(pause) }));
        }
        if mark.retain
            && let Some(found) = self.retained_under_former_name(subject, slot, mark).await?
        {
            return Ok(Round::Found(found));
        }
        if let Some(created) = subject.create(desired).await? {
            return Ok(Round::Done(Kept::Stored(created)));
        }
        // The cache sees only what has our label, so the server has to say who holds the name.
        match self.holder(subject, slot, mark, reads_own).await? {
            Holder::Nobody => Ok(Round::Gone),
            Holder::Ours(found) => Ok(Round::Found(found)),
            Holder::Step(path) => {
                Ok(Round::Awaited(format!("{} wants {subject}, which {path} still has", slot.path)))
            }
            Holder::Stranger if generated => Ok(Round::NameTaken),
            Holder::Stranger => Err(self.wait_for_stranger(subject).await),
        }
    }

    async fn refresh(
        &self,
        subject: &Subject<'_>,
        desired: &Value,
        live: &Owned,
        mark: &Mark,
        locked: bool,
    ) -> Result<Round> {
        let Owned { object, provenance, .. } = live;
        let waiting = || Round::Done(Kept::held(Some(object), format!("{object} is being deleted")));
        if object.is_terminating() {
            return Ok(waiting());
        }
        if mark.referenced && provenance.controller.is_none() {
            confirm_owner(self.cx).await?;
        }
        // What made it ours to take must still hold when we take it.
        let locked = locked || provenance.mark.as_ref().is_none_or(|old| old.uid != mark.uid);
        let error = match subject.update(desired, object, provenance.digest.as_deref(), locked).await? {
            Converged::Stored(stored) => return Ok(Round::Done(Kept::Stored(stored))),
            Converged::Throttled(why, pause) => {
                return Ok(Round::Done(Kept::Held {
                    live: Some(object.clone()),
                    why,
                    outcome: Outcome::requeue_after(pause),
                }));
            }
            Converged::Immutable(error) => error,
        };
        let Some(propagation) = subject.options.recreate.filter(|_| !mark.retain) else {
            return Err(self.cx.write_failed("UpdateFailed", error));
        };
        confirm_spec(self.cx).await?;
        self.state.lock().kept.insert(object.uid().into());
        let gone = subject.delete(Delete::new(propagation).if_uid(object.uid())).await?;
        if self.cx.is_planning() {
            let why = Action::Unknown("it is made anew once the old one is gone".into());
            self.cx.plan(subject.path, Some((object.kind(), subject.key)), why);
            return Ok(waiting());
        }
        Ok(if gone { Round::Gone } else { waiting() })
    }
}

/// How one round of [`Keeper::keep`] ended.
enum Round {
    Done(Kept),
    /// The object exists after all, and is ours to keep.
    Found(Arc<Owned>),
    /// The object that held the name is gone.
    Gone,
    /// A stranger holds the generated name.
    NameTaken,
    /// Another step has the name, and may give it up.
    Awaited(String),
}
