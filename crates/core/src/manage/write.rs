//! Creating, updating and deleting one object, with the events that go with it.

use std::{fmt, time::Duration};

use serde_json::Value;

use super::{Options, breaker, immutable};
use crate::{
    object::{Identity, Key, RawObject, Served, digest},
    port::{ApiError, Delete, Measure, Operation, Reason, Request},
    step::{Context, Error, Result},
};

/// The one object that is being written, and how.
pub(crate) struct Subject<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) identity: &'a Identity,
    pub(crate) served: &'a Served,
    pub(crate) key: &'a Key,
    pub(crate) path: &'a str,
    pub(crate) options: &'a Options,
}

/// The write that a live object needs.
pub(super) struct Drift {
    pub(super) operation: Operation,
    /// The `fieldsV1` keys of a field that someone took from us, where that is known.
    pub(super) lost: Vec<String>,
}

pub(crate) enum Converged {
    /// It has its desired form.
    Stored(RawObject),
    /// A rival keeps reverting it. Why, and when to try again.
    Throttled(String, Duration),
    /// It differs in an immutable field.
    Immutable(Error),
}

impl Subject<'_> {
    /// Creates the stamped object. `None` if the name is taken.
    pub(crate) async fn create(&self, desired: Value) -> Result<Option<RawObject>> {
        self.log("creating", &desired);
        let merged = self.options.merge.is_some().then(|| desired.clone());
        let operation = if merged.is_some() { Operation::Create(desired) } else { self.apply_new(desired) };
        match self.write(operation).await {
            Ok(reply) => {
                self.cx.event("Created", format!("Created {self}"));
                if let Some(desired) = &merged {
                    self.after_merge(desired, &reply)?;
                }
                Ok(Some(reply))
            }
            Err(error) if matches!(error.reason(), Reason::Conflict | Reason::AlreadyExists) => Ok(None),
            Err(error) => Err(self.failed("CreateFailed", "create", error.into())),
        }
    }

    /// Brings `live` to the stamped form, with no request if it has it. `stamped` is the digest on `live`, and
    /// `locked` makes the write conditional on its version.
    pub(crate) async fn update(
        &self,
        desired: &Value,
        live: &RawObject,
        stamped: Option<&str>,
        locked: bool,
    ) -> Result<Converged> {
        let (env, inherited) = (self.cx.env(), self.inherit_fields(live).await?);
        let live = inherited.as_ref().unwrap_or(live);
        let drift = match self.options.merge {
            Some(_) => self.merge_drift(desired, live)?,
            None => self.apply_drift(desired, live, stamped, locked)?,
        };
        let Some(Drift { operation, lost }) = drift else {
            env.ports.metrics.observe(Measure::WriteSkipped { controller: &env.name });
            return Ok(Converged::Stored(live.clone()));
        };
        let content = digest::of_json(desired);
        if let Some((why, pause)) = self.throttled(live.uid(), &content, &lost).await {
            return Ok(Converged::Throttled(why, pause));
        }
        self.log("updating", desired);
        let reply = match self.write(operation).await {
            Ok(reply) => reply,
            Err(error) => return self.refused(error, desired, live),
        };
        if reply.resource_version() != live.resource_version() {
            self.cx.event("Updated", format!("Updated {self}"));
            breaker::count_write(self.cx, live.uid(), content);
        }
        match self.options.merge {
            Some(_) => self.after_merge(desired, &reply)?,
            None => self.after_apply(desired, &reply),
        }
        Ok(Converged::Stored(reply))
    }

    fn refused(&self, error: ApiError, desired: &Value, live: &RawObject) -> Result<Converged> {
        // The server words a failed UID precondition as an immutable field.
        if error.reason() == Reason::NotFound
            || error.causes().iter().any(|cause| cause.field == "metadata.uid")
        {
            return Err(Error::conflict(format!("{self} was deleted or replaced")));
        }
        let fields =
            immutable::fields(&error, desired, &live.decode()?).filter(|_| error.reason() == Reason::Invalid);
        match fields {
            Some(fields) => {
                let error = Error::from(error).with_reason("Immutable");
                Ok(Converged::Immutable(
                    error.context(format_args!("cannot change {} of {self}", fields.join(", "))),
                ))
            }
            None => Err(self.failed("UpdateFailed", "update", error.into())),
        }
    }

    /// Deletes the object, and says whether it is gone.
    pub(crate) async fn delete(&self, options: Delete) -> Result<bool> {
        let request = Request::new(self.served, self.key, Operation::Delete(options));
        match self.cx.send(self.identity, request, self.path).await {
            Ok(lingering) => {
                self.cx.event("Deleted", format!("Deleted {self}"));
                Ok(lingering.is_none())
            }
            Err(error) if matches!(error.reason(), Reason::NotFound) => Ok(true),
            Err(error) => Err(self.failed("DeleteFailed", "delete", error.into()).until_admitted()),
        }
    }

    pub(crate) async fn write(&self, operation: Operation) -> Result<RawObject, ApiError> {
        self.cx.store_object(self.identity, Request::new(self.served, self.key, operation), self.path).await
    }

    pub(crate) fn failed(&self, reason: &str, verb: &str, error: Error) -> Error {
        self.cx.write_failed(reason, error.context(format_args!("cannot {verb} {self}")))
    }

    pub(super) fn is_secret(&self) -> bool {
        self.served.kind().is("", "Secret")
    }

    fn log(&self, doing: &str, desired: &Value) {
        let show = || match &self.options.sanitize {
            _ if self.is_secret() => "(secret)".into(),
            Some(sanitize) => sanitize(desired).unwrap_or_default(),
            None => desired.to_string(),
        };
        tracing::debug!(desired = show(), "{doing} {self}");
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.served.kind().name(), self.key)
    }
}
