//! A pass that is traced, and one that only looks.

use std::cell::LazyCell;

use serde_json::{Value, json};

use super::Context;
use crate::{
    object::{Identity, RawObject, json::map_at},
    port::{ApiError, Operation, Patch, Reason, Request},
    step::{ObjectStatus, Seen, Trace, Write},
};

impl Context {
    pub(crate) fn begin_trace(&self, is_read_only: bool) {
        self.pass.state.lock().trace = Some(Box::new(Trace { is_read_only, ..Trace::default() }));
    }

    /// What has been traced, still unmasked.
    pub(crate) fn take_trace(&self) -> Trace {
        let mut state = self.pass.state.lock();
        // A pass that only looks stays one.
        let emptied = |trace: &mut Trace| {
            std::mem::replace(trace, Trace { is_read_only: trace.is_read_only, ..Trace::default() })
        };
        state.trace.as_deref_mut().map(emptied).unwrap_or_default()
    }

    /// Adds to the trace, if there is one. `note` runs under the pass's lock.
    pub(crate) fn trace(&self, note: impl FnOnce(&mut Trace)) {
        if let Some(trace) = &mut self.pass.state.lock().trace {
            note(trace);
        }
    }

    pub(crate) fn is_traced(&self) -> bool {
        self.pass.state.lock().trace.is_some()
    }

    /// Says how a node stands. `seen` is called only if the pass is traced.
    pub(crate) fn trace_node(&self, path: &str, seen: impl FnOnce() -> Seen) {
        if self.is_traced() {
            let seen = seen();
            self.trace(|trace| _ = trace.nodes.insert(path.into(), seen));
        }
    }

    /// Adds one object to those of the running step.
    pub(crate) fn trace_object(&self, object: &RawObject) {
        self.trace(|trace| {
            let seen = trace.nodes.entry(self.path().into()).or_default();
            seen.objects.push(ObjectStatus::new(object.kind(), &object.key()));
        });
    }

    /// Notes a request that was sent, if it is a write.
    pub(super) fn trace_write(&self, request: &Request, path: &str, error: Option<&ApiError>) {
        self.trace(|trace| {
            if request.operation != Operation::Get && !request.dry_run && !trace.is_read_only {
                trace.writes.push(Write { error: error.map(ToString::to_string), ..write(request, path) });
            }
        });
    }

    /// Hides the values of the owner's Secrets in a text. They are looked up at its first call.
    pub(crate) fn mask(&self) -> impl Fn(&str) -> String {
        let secrets = LazyCell::new(|| self.known_secrets());
        move |text| secrets.mask(text)
    }

    /// Whether the request is a write that this pass must not send. A review is a question in the form of a create.
    pub(super) fn only_looks_at(&self, request: &Request) -> bool {
        !matches!(request.served.kind().group(), "authentication.k8s.io" | "authorization.k8s.io")
            && self.pass.state.lock().trace.as_ref().is_some_and(|trace| trace.is_read_only)
    }

    /// Notes that a write is due, and answers it without sending it: with the object as it is or, for a new one,
    /// as it was asked for.
    pub(super) async fn withhold(
        &self,
        identity: &Identity,
        request: &Request,
        path: &str,
    ) -> Result<Option<RawObject>, ApiError> {
        let mut read = Request::new(&request.served, &request.key, Operation::Get);
        read.subresource.clone_from(&request.subresource);
        let stored = match request.key.name() {
            "" => Err(ApiError::new(Reason::NotFound, "it has no name yet")),
            _ => self.env().ports.cache.send(identity, &read, None).await,
        };
        let mut due = write(request, path);
        let is_apply = matches!(request.operation, Operation::Patch(Patch::Apply(_) | Patch::ForceApply(_)));
        let reply = match stored {
            Ok(_) if due.verb == "create" => {
                let reason = if is_apply { Reason::Conflict } else { Reason::AlreadyExists };
                return Err(ApiError::new(reason, format!("{} already exists", due.object)));
            }
            Err(error) if error.reason() == Reason::NotFound && (is_apply || due.verb == "create") => {
                (due.verb, due.object.exists) = ("create", false);
                Some(as_if_created(request)?)
            }
            stored => stored?,
        };
        self.trace(|trace| trace.writes.push(due));
        Ok(reply)
    }
}

fn write(request: &Request, path: &str) -> Write {
    let creates = matches!(request.operation, Operation::Patch(_))
        && request.expected_version() == Some(Request::CREATE_ONLY);
    Write {
        path: path.into(),
        verb: if creates { "create" } else { request.verb() },
        object: ObjectStatus::new(request.served.kind(), &request.key),
        subresource: request.subresource.as_deref().map(Into::into),
        error: None,
    }
}

fn as_if_created(request: &Request) -> Result<RawObject, ApiError> {
    let mut object: Value = request.body().cloned().unwrap_or_default();
    let metadata = map_at(&mut object, &["metadata"]);
    metadata.entry("name").or_insert(json!(request.key.name()));
    metadata.insert("uid".into(), json!(format!("unsent/{}/{}", request.served.kind(), request.key)));
    RawObject::parse(request.served.kind(), &object.to_string())
        .map_err(|error| ApiError::new(Reason::BadRequest, error.to_string()))
}
