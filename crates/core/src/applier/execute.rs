//! The writes of the applier, with the events that go with them. In a plan, each is a dry run.

use std::{fmt, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube_core::ObjectMeta;
use serde_json::{Value, json};

use super::snapshot::Place;
use crate::{
    manage::{Options, apply, breaker, cede, dry_run, managers, repair},
    object::{Identity, Key, RawObject, Served, json::map_at, mark::Mark, marks},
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
            Some(_) => {
                let mut body = harmonized.unwrap_or(desired);
                cede::drop_placeholders(&mut body);
                Operation::Create(body)
            }
            None => apply::creation(desired, harmonized),
        };
        match self.cx.store_object(self.identity, self.request(operation), self.path).await {
            Ok(reply) => {
                self.note_written(Some(&reply));
                self.cx.event("Created", format!("Created {self}"));
                merged.iter().try_for_each(|desired| self.learn(desired, &reply))?;
                Ok(Some(reply))
            }
            Err(error) if matches!(error.reason(), Reason::Conflict | Reason::AlreadyExists) => Ok(None),
            // The server fails on the stored object before it looks at the precondition.
            Err(error) if repair::has_keyless_items(&error) => Ok(None),
            Err(error) => Err(self.failed("CreateFailed", "create", error.into())),
        }
    }

    /// Fails unless the server would create `desired` if its name, which `old` has, were free.
    pub(super) async fn check_creation(&self, desired: &Value, old: &RawObject, verb: &str) -> Result {
        let refusal = self.creation_refusal(desired, old).await?;
        refusal.map_or(Ok(()), |error| Err(self.failed("CreateFailed", verb, error.into())))
    }

    /// The server validates and admits an object before it looks at the name.
    pub(super) async fn creation_refusal(
        &self,
        desired: &Value,
        old: &RawObject,
    ) -> Result<Option<ApiError>> {
        let (mut body, old) = (desired.clone(), old.decode()?);
        cede::drop_placeholders(&mut body);
        let request = self.request(Operation::Create(body)).dry_run();
        let refusal = self.cx.send(self.identity, request, self.path).await.err();
        Ok(refusal.filter(|error| !dry_run::would_succeed(error, &old)))
    }

    /// The object's `managedFields`, if they can be read. The cache drops those of other managers.
    pub(super) async fn managed_fields(&self) -> Vec<ManagedFieldsEntry> {
        let whole = self.cx.read_live(self.identity, self.served, self.key).await.ok().flatten();
        whole.as_ref().map(managers::entries).unwrap_or_default()
    }

    /// Why making the object once more must wait, and for how long.
    pub(super) async fn creation_throttled(&self) -> Option<(String, Duration)> {
        self.throttled(&breaker::name_of(self.served.kind(), self.key), "", &[]).await
    }

    /// Why writing `content` to the object `id` must wait, and for how long.
    pub(super) async fn throttled(
        &self,
        id: &str,
        content: &str,
        lost: &[String],
    ) -> Option<(String, Duration)> {
        let (cx, env) = (self.cx, self.cx.env());
        let (pause, report) = cx.recall(|memory| {
            let conflict = memory.conflicts.get(id)?;
            Some((breaker::pause(conflict, content, env.ports.runtime.elapsed())?, conflict.report.clone()))
        })?;
        env.ports.metrics.observe(Measure::WriteThrottled { controller: &env.name });
        if let Some(report) = report {
            return Some((report, pause));
        }
        let entries = self.managed_fields().await;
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
        let version = options.resource_version.clone();
        let request = Request::new(self.served, self.key, Operation::Delete(options));
        let reply = self.cx.send(self.identity, request, self.path).await;
        match reply.inspect_err(|error| self.note_failure(version.as_deref(), error)) {
            Ok(lingering) => {
                self.note_written(None);
                self.cx.event("Deleted", format!("Deleted {self}"));
                Ok(lingering.is_none())
            }
            Err(error) if error.reason() == Reason::NotFound => Ok(true),
            Err(error) => Err(self.failed("DeleteFailed", "delete", error.into()).until_admitted()),
        }
    }

    /// Makes sure that the owner is woken when a terminating object goes, and says whether it has gone already. No watch
    /// under our label would show that of one that has lost it.
    pub(super) async fn has_gone(&self, object: &RawObject) -> Result<bool> {
        Ok(!self.cx.is_selected(object)
            && Box::pin(self.cx.track_alone(self.identity, object.kind(), self.key)).await?.is_none())
    }

    /// Takes our marks off. A retained object keeps enough of them for its owner's successor to adopt it.
    pub(super) async fn release(&self, found: &Found, retention: Retention) -> Result {
        let mark = found.mark().filter(|_| retention != Retention::No);
        let mark = mark.map(|mark| Mark { uid: String::new(), ..mark.retained() }.to_json());
        let mut metadata = json!({
            "labels": {marks::CONTROLLER_LABEL: Value::Null, marks::OWNER_LABEL: Value::Null},
            "annotations": {marks::MARK_ANNOTATION: mark, marks::DIGEST_ANNOTATION: Value::Null},
            "ownerReferences": self.other_references(&found.object)?,
        });
        if found.object.labels().contains_key(marks::SHARD_LABEL) {
            metadata["labels"][marks::SHARD_LABEL] = Value::Null;
        }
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
        let mut labels =
            json!({marks::CONTROLLER_LABEL: &*self.cx.env().name, marks::OWNER_LABEL: self.cx.uid()});
        if let Some(hash) = self.cx.shard_hash() {
            labels[marks::SHARD_LABEL] = hash.to_string().into();
        }
        self.patch_metadata(object, json!({"labels": labels})).await
    }

    /// The object's owner references without the one to our owner, as a merge patch takes them.
    fn other_references(&self, object: &RawObject) -> Result<Value> {
        let mut references = object.metadata()?.owner_references.unwrap_or_default();
        references.retain(|reference| reference.uid != self.cx.uid());
        Ok(json!(Some(references).filter(|references| !references.is_empty())))
    }

    pub(super) async fn patch_metadata(
        &self,
        object: &RawObject,
        mut metadata: Value,
    ) -> Result<RawObject, ApiError> {
        metadata["resourceVersion"] = object.resource_version().into();
        self.write(Operation::Patch(Patch::Merge(json!({"metadata": metadata})))).await
    }

    pub(super) async fn write(&self, operation: Operation) -> Result<RawObject, ApiError> {
        let request = self.request(operation);
        let version = request.expected_version().map(String::from);
        let reply = self.cx.store_object(self.identity, request, self.path).await;
        reply
            .inspect(|_| self.note_written(None))
            .inspect_err(|error| self.note_failure(version.as_deref(), error))
    }

    fn note_written(&self, created: Option<&RawObject>) {
        self.note_answer();
        self.cx.note_written(self.path, self.served.kind(), self.key, created);
    }

    /// A whole object gets its shard label here, which keeps that out of every digest.
    fn request(&self, mut operation: Operation) -> Request {
        if let Operation::Create(whole)
        | Operation::Update(whole)
        | Operation::Patch(Patch::ForceApply(whole)) = &mut operation
            && let Some(hash) = self.cx.shard_hash()
        {
            map_at(whole, &["metadata", "labels"]).insert(marks::SHARD_LABEL.into(), hash.to_string().into());
        }
        Request::new(self.served, self.key, operation)
    }

    pub(super) fn failed(&self, reason: &str, verb: &str, error: Error) -> Error {
        self.cx.write_failed(reason, error.context(format_args!("cannot {verb} {self}")))
    }

    pub(super) fn log(&self, doing: &str, desired: &Value) {
        tracing::debug!(desired = self.options.sanitized(desired), "{doing} {self}");
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.served.kind().name(), self.key)
    }
}
