//! Every write of the applier, with the events that go with it. In a plan, each is a dry run.

use std::{fmt, time::Duration};

use kube_core::ObjectMeta;
use serde_json::{Value, json};

use super::snapshot::Place;
use crate::{
    manage::{Drift, Options, apply, breaker, dry_run, immutable, merge},
    object::{Identity, Key, RawObject, Served, digest, mark::Mark, marks},
    planner::{Found, Inventory, Retention},
    port::{ApiError, Delete, Measure, Operation, Patch, Reason, Request},
    step::{Context, Error, Result},
};

/// Stores the inventory as it now is, with our finalizer, and whatever `also` does to the owner's metadata.
pub(super) async fn store_inventory(cx: &Context, also: impl FnOnce(&mut ObjectMeta) + Send) -> Result {
    let (controller, mut entries) = (&cx.env().name, Default::default());
    cx.patch_metadata(|metadata| {
        let (inventory, finalizer) = (cx.pass.inventory.lock(), Inventory::finalizer(controller));
        let text = inventory.text();
        entries = inventory.contents.entries.clone();
        // The finalizer goes with the last entry, since one without an inventory is how an erasure is recognised.
        match text {
            Some(_) => Context::insert_finalizer(metadata, &finalizer),
            None => metadata.finalizers.get_or_insert_default().retain(|name| *name != finalizer),
        }
        Context::set_entry(&mut metadata.annotations, &Inventory::annotation(controller), text.as_deref());
        also(metadata);
    })
    .await?;
    cx.pass.inventory.lock().was_stored(entries);
    remember_inventory(cx);
    Ok(())
}

pub(super) fn remember_inventory(cx: &Context) {
    let remembered = cx.pass.inventory.lock().to_remember();
    match remembered {
        Some(_) => cx.remember(|memory| memory.inventory = remembered),
        None => _ = cx.recall(|memory| memory.inventory.take()),
    }
}

/// The one object that is being written, and how.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) cx: &'a Context,
    pub(super) identity: &'a Identity,
    pub(super) served: &'a Served,
    pub(super) key: &'a Key,
    pub(super) path: &'a str,
    pub(super) options: &'a Options,
}

pub(super) enum Updated {
    /// It has its desired form.
    Stored(RawObject),
    /// Another field manager keeps reverting it. Why, and when to try again.
    Throttled(String, Duration),
    /// It is no longer as it was read.
    Stale(Error),
    /// It differs in an immutable field.
    Immutable(Error),
}

impl<'a> Target<'a> {
    pub(super) fn of(
        cx: &'a Context,
        place: &'a Place,
        found: &'a Found,
        key: &'a Key,
        options: &'a Options,
    ) -> Self {
        Self { cx, identity: &place.identity, served: &place.served, key, path: &found.path, options }
    }

    /// Creates the stamped object, harmonized with the one that it `replaces`. `None` if the name is taken.
    pub(super) async fn create(
        &self,
        desired: Value,
        replaces: Option<&RawObject>,
    ) -> Result<Option<RawObject>> {
        self.log("creating", &desired);
        let harmonized = replaces.map(|old| self.options.harmonized(&desired, old)).transpose()?;
        let merged = self.options.merges().then(|| desired.clone());
        let operation = match merged {
            Some(_) => Operation::Create(harmonized.unwrap_or(desired)),
            None => apply::creation(desired, harmonized),
        };
        match self.write(operation).await {
            Ok(reply) => {
                self.cx.event("Created", format!("Created {self}"));
                merged.iter().try_for_each(|desired| self.learn(desired, &reply))?;
                Ok(Some(reply))
            }
            Err(error) if matches!(error.reason(), Reason::Conflict | Reason::AlreadyExists) => Ok(None),
            Err(error) => Err(self.failed("CreateFailed", "create", error.into())),
        }
    }

    /// Fails unless the server would create `desired` if its name, which `old` has, were free. The server validates
    /// and admits an object before it looks at the name.
    pub(super) async fn check_creation(&self, desired: &Value, old: &RawObject, verb: &str) -> Result {
        let request = Request::new(self.served, self.key, Operation::Create(desired.clone())).dry_run();
        match self.cx.send(self.identity, request, self.path).await {
            Err(error) if !dry_run::would_succeed(&error, &old.decode()?) => {
                Err(self.failed("CreateFailed", verb, error.into()))
            }
            _ => Ok(()),
        }
    }

    /// Brings `live` to the stamped form, with no request if it has it. The write is conditional on its version, so
    /// that it can undo neither an orphaning nor a change that `desired` should have been derived from.
    pub(super) async fn update(&self, desired: &Value, live: &Found) -> Result<Updated> {
        let (env, inherited) = (self.cx.env(), self.inherit_fields(&live.object).await?);
        let (stamped, live) = (live.provenance.digest.as_deref(), inherited.as_ref().unwrap_or(&live.object));
        let Some(Drift { operation, lost }) = self.drift(desired, live, stamped)? else {
            env.ports.metrics.observe(Measure::WriteSkipped { controller: &env.name });
            return Ok(Updated::Stored(live.clone()));
        };
        let content = digest::of_json(desired);
        if let Some((why, pause)) = self.throttled(live.uid(), &content, &lost).await {
            return Ok(Updated::Throttled(why, pause));
        }
        self.log("updating", desired);
        let reply = match self.write(operation).await {
            Ok(reply) => reply,
            Err(error) => return self.refused(error, desired, live),
        };
        if reply.resource_version() != live.resource_version() {
            self.cx.event("Updated", format!("Updated {self}"));
            let now = env.ports.runtime.elapsed();
            self.cx.remember(|memory| breaker::count(&mut memory.conflicts, live.uid(), content, now));
        }
        self.learn(desired, &reply)?;
        Ok(Updated::Stored(reply))
    }

    fn drift(&self, desired: &Value, live: &RawObject, stamped: Option<&str>) -> Result<Option<Drift>> {
        let (cx, env) = (self.cx, self.cx.env());
        if self.options.merges() {
            let now = env.ports.runtime.elapsed();
            let known = || cx.recall(|memory| merge::recall(&mut memory.mutations, live.uid(), desired, now));
            return merge::drift(desired, live, self.options, cx.uid(), known);
        }
        let settled = || cx.recall(|memory| memory.settled.get(live.uid()).cloned());
        apply::drift(desired, live, stamped, self.options, &env.manager, settled)
    }

    /// Remembers what the server made of a write, where that would look like drift in the next pass.
    fn learn(&self, desired: &Value, reply: &RawObject) -> Result {
        let (cx, env, uid) = (self.cx, self.cx.env(), reply.uid().to_owned());
        if self.options.merges() {
            let now = env.ports.runtime.elapsed();
            if let Some(mutation) = merge::mutation(desired, reply, self.options, cx.uid(), now)? {
                cx.remember(|memory| merge::remember(&mut memory.mutations, uid, mutation));
            }
        } else if let Some(fingerprint) = apply::still_drifted(desired, reply, &env.manager) {
            cx.remember(|memory| memory.settled.insert(uid, fingerprint));
        }
        Ok(())
    }

    fn refused(&self, error: ApiError, desired: &Value, live: &RawObject) -> Result<Updated> {
        // The server words a failed UID precondition as an immutable field.
        if error.reason() == Reason::NotFound
            || error.causes().iter().any(|cause| cause.field == "metadata.uid")
        {
            return Err(Error::conflict(format!("{self} was deleted or replaced")));
        }
        match (error.reason(), immutable::fields(&error, desired, &live.decode()?)) {
            (Reason::Conflict, _) => Ok(Updated::Stale(self.failed("UpdateFailed", "update", error.into()))),
            (Reason::Invalid, Some(fields)) => {
                let what = format!("cannot change {} of {self}", fields.join(", "));
                Ok(Updated::Immutable(Error::from(error).with_reason("Immutable").context(what)))
            }
            _ => Err(self.failed("UpdateFailed", "update", error.into())),
        }
    }

    /// Makes the fields of the controller's former managers ours, so that dropping one from desired removes it.
    async fn inherit_fields(&self, live: &RawObject) -> Result<Option<RawObject>> {
        let env = self.cx.env();
        if env.former.managers.is_empty() || self.options.merges() || live.was_applied_by(&env.manager) {
            return Ok(None);
        }
        let whole = self.cx.read_live(self.identity, self.served, self.key).await?;
        let entries =
            whole.map(|whole| whole.metadata()).transpose()?.and_then(|metadata| metadata.managed_fields);
        let Some(entries) = apply::inherit(entries.unwrap_or_default(), &env.former.managers, &env.manager)
        else {
            return Ok(None);
        };
        let reply = self.patch_metadata(live, json!({"managedFields": entries})).await?;
        // A dry run's reply is not what the next request will meet.
        Ok(Some(reply).filter(|_| !self.cx.is_planning()))
    }

    /// Why making the object once more must wait, and for how long.
    pub(super) async fn creation_throttled(&self) -> Option<(String, Duration)> {
        self.throttled(&breaker::name_of(self.served.kind(), self.key), "", &[]).await
    }

    /// Why writing `content` to the object `id` must wait, and for how long.
    async fn throttled(&self, id: &str, content: &str, lost: &[String]) -> Option<(String, Duration)> {
        let (cx, env) = (self.cx, self.cx.env());
        let (pause, report) = cx.recall(|memory| {
            let conflict = memory.conflicts.get(id)?;
            Some((breaker::pause(conflict, content, env.ports.runtime.elapsed())?, conflict.report.clone()))
        })?;
        env.ports.metrics.observe(Measure::WriteThrottled { controller: &env.name });
        if let Some(report) = report {
            return Some((report, pause));
        }
        // The cache drops other managers' fields.
        let whole = cx.read_live(self.identity, self.served, self.key).await.ok().flatten();
        let entries = whole.and_then(|whole| whole.metadata().ok()?.managed_fields).unwrap_or_default();
        let who = breaker::other_manager(&entries, &env.manager, lost);
        let who = who.map_or("someone".into(), |name| format!("field manager {name:?}"));
        let deed = if content.is_empty() { "deleting" } else { "reverting" };
        let report = format!("{who} keeps {deed} {self}, so writes to it are throttled");
        tracing::warn!("{report}");
        cx.warn("WriteThrottled", &report);
        cx.recall(|memory| memory.conflicts.get_mut(id)?.report.replace(report.clone()));
        Some((report, pause))
    }

    /// Deletes the object, and says whether it is gone.
    pub(super) async fn delete(&self, options: Delete) -> Result<bool> {
        let request = Request::new(self.served, self.key, Operation::Delete(options));
        match self.cx.send(self.identity, request, self.path).await {
            Ok(lingering) => {
                self.cx.event("Deleted", format!("Deleted {self}"));
                Ok(lingering.is_none())
            }
            Err(error) if error.reason() == Reason::NotFound => Ok(true),
            Err(error) => Err(self.failed("DeleteFailed", "delete", error.into()).until_admitted()),
        }
    }

    /// Takes our marks off. A retained object keeps enough of them for its owner's successor to adopt it.
    pub(super) async fn release(&self, found: &Found, retention: Retention) -> Result {
        let mark = found.mark().filter(|_| retention != Retention::No).cloned();
        let mark =
            mark.map(|mark| Mark { uid: String::new(), retain: true, referenced: false, ..mark }.to_json());
        let metadata = json!({
            "labels": {marks::CONTROLLER_LABEL: Value::Null, marks::OWNER_LABEL: Value::Null},
            "annotations": {marks::MARK_ANNOTATION: mark, marks::DIGEST_ANNOTATION: Value::Null},
            "ownerReferences": self.other_references(&found.object)?,
        });
        match self.patch_metadata(&found.object, metadata).await {
            Ok(_) if retention == Retention::Unknown => {
                let message =
                    format!("Released {self}, since the input that says whether to retain it is missing");
                self.cx.warn("RetentionUnknown", message);
            }
            Ok(_) => self.cx.event("Released", format!("Released {self}")),
            Err(error) if error.reason() == Reason::NotFound => {}
            Err(error) => return Err(self.failed("ReleaseFailed", "release", error.into()).until_admitted()),
        }
        Ok(())
    }

    /// Gives the object this mark, and takes its owner reference away. It changes nothing else.
    pub(super) async fn protect(&self, object: &RawObject, mark: &Mark) -> Result<RawObject> {
        let annotations = json!({marks::MARK_ANNOTATION: mark.to_json()});
        let metadata = json!({"annotations": annotations, "ownerReferences": self.other_references(object)?});
        self.patch_metadata(object, metadata).await.map_err(|error| match error.reason() {
            Reason::NotFound => Error::conflict(format!("{self} was deleted")),
            _ => self.failed("UpdateFailed", "retain", error.into()).until_admitted(),
        })
    }

    pub(super) async fn relabel(&self, object: &RawObject) -> Result<RawObject, ApiError> {
        let labels =
            json!({marks::CONTROLLER_LABEL: &*self.cx.env().name, marks::OWNER_LABEL: self.cx.uid()});
        self.patch_metadata(object, json!({"labels": labels})).await
    }

    /// The object's owner references without the one to our owner, as a merge patch takes them.
    fn other_references(&self, object: &RawObject) -> Result<Value> {
        let mut references = object.metadata()?.owner_references.unwrap_or_default();
        references.retain(|reference| reference.uid != self.cx.uid());
        Ok(json!(Some(references).filter(|references| !references.is_empty())))
    }

    async fn patch_metadata(&self, object: &RawObject, mut metadata: Value) -> Result<RawObject, ApiError> {
        metadata["resourceVersion"] = object.resource_version().into();
        self.write(Operation::Patch(Patch::Merge(json!({"metadata": metadata})))).await
    }

    async fn write(&self, operation: Operation) -> Result<RawObject, ApiError> {
        self.cx.store_object(self.identity, Request::new(self.served, self.key, operation), self.path).await
    }

    pub(super) fn failed(&self, reason: &str, verb: &str, error: Error) -> Error {
        self.cx.write_failed(reason, error.context(format_args!("cannot {verb} {self}")))
    }

    fn log(&self, doing: &str, desired: &Value) {
        tracing::debug!(desired = self.options.sanitized(desired), "{doing} {self}");
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.served.kind().name(), self.key)
    }
}
