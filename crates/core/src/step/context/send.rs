//! The one place where a pass writes: fenced by leadership, and turned into a dry run by a plan.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::Context;
use crate::{
    object::{Identity, Key, Kind, RawObject},
    port::{ApiError, Operation, Reason, Request},
    step::{Action, Error, FieldChange, Planned, Result},
};

impl Context {
    /// Sends any request, as the step's account and under the controller's field manager: for subresources,
    /// reviews, and kinds without a Rust type. [`resolve`](Self::resolve) gives what a [`Request`] needs.
    pub async fn request(&self, request: Request) -> Result<Option<RawObject>> {
        Ok(self.send(&self.identity().await?, request, self.path()).await?)
    }

    /// How the cluster serves `kind`.
    pub async fn resolve(&self, kind: &Kind) -> Result<crate::object::Served> {
        self.served(&self.identity().await?, kind).await
    }

    pub(crate) async fn send(
        &self,
        identity: &Identity,
        mut request: Request,
        path: &str,
    ) -> Result<Option<RawObject>, ApiError> {
        let env = self.env();
        request.manager.get_or_insert_with(|| env.manager.clone());
        let reply = if request.operation == Operation::Get {
            env.ports.cache.send(identity, &request, None).await
        } else if self.is_planning() {
            request.dry_run = true;
            Box::pin(self.rehearse(identity, &request, path)).await
        } else {
            self.fenced(env.ports.cache.send(identity, &request, Some(&self.pass.holder))).await
        };
        reply.map_err(|error| without_secrets(error, &request))
    }

    /// As [`send`](Self::send), for a request whose reply is an object.
    pub(crate) async fn store_object(
        &self,
        identity: &Identity,
        request: Request,
        path: &str,
    ) -> Result<RawObject, ApiError> {
        self.send(identity, request, path)
            .await?
            .ok_or_else(|| ApiError::new(Reason::Internal, "the reply was empty"))
    }

    async fn fenced<T>(&self, write: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let Some(fence) = &self.env().fence else { return write.await };
        let mut write = std::pin::pin!(write);
        while let Some(remaining) = fence() {
            if let Some(reply) = self.env().ports.runtime.timeout(remaining, &mut write).await {
                return reply;
            }
        }
        Err(ApiError::new(Reason::Unavailable, "this process is not the leader"))
    }

    async fn rehearse(
        &self,
        identity: &Identity,
        request: &Request,
        path: &str,
    ) -> Result<Option<RawObject>, ApiError> {
        let (cache, kind) = (&self.env().ports.cache, request.served.kind());
        let mut read = Request::new(&request.served, &request.key, Operation::Get);
        read.subresource.clone_from(&request.subresource);
        let before = match request.operation {
            Operation::Create(_) | Operation::Delete(_) => None,
            _ => cache.send(identity, &read, None).await.ok().flatten(),
        };
        let reply = cache.send(identity, request, None).await?;
        let json = |object: &Option<RawObject>| {
            object.as_ref().and_then(|object| object.decode().ok()).unwrap_or_default()
        };
        let changes = FieldChange::between(kind, &json(&before), &json(&reply));
        let action = match request.operation {
            Operation::Delete(_) => Action::Delete,
            _ if before.is_none() => Action::Create(changes),
            _ => Action::Change(changes),
        };
        self.plan(path, Some((kind, &request.key)), action);
        Ok(reply)
    }

    /// Whether the pass is only planned. Its writes are then dry runs, and nothing else may have an effect.
    pub fn is_planning(&self) -> bool {
        self.pass.state.lock().plan.is_some()
    }

    /// Adds an entry to the plan, if the pass is one.
    pub(crate) fn plan(&self, path: &str, object: Option<(&Kind, &Key)>, action: Action) {
        if let Some(plan) = &mut self.pass.state.lock().plan {
            plan.push(Planned {
                path: path.into(),
                object: object.map(|(kind, key)| (kind.clone(), key.clone())),
                action,
            });
        }
    }

    /// Whether something with outside effects must not run. The plan says so.
    pub(crate) fn skips_in_plan(&self, path: &str) -> bool {
        self.plan(path, None, Action::Skipped);
        self.is_planning()
    }

    /// Records the failure of a write as an event, unless it will be retried quietly.
    pub(crate) fn write_failed(&self, reason: &str, error: Error) -> Error {
        if !error.is_conflict() {
            self.warn(reason, error.message());
        }
        error
    }
}

/// A server or webhook may quote what it rejects.
fn without_secrets(error: ApiError, request: &Request) -> ApiError {
    /// Masking anything shorter would garble the message and hide nothing.
    const SHORTEST: usize = 4;
    let Some(body) = request.body().filter(|_| request.served.kind().is("", "Secret")) else { return error };
    let entries = ["data", "stringData"].into_iter().filter_map(|field| body[field].as_object()).flatten();
    let values =
        entries.map(|(_, value): (_, &Value)| value.as_str().map_or_else(|| value.to_string(), String::from));
    let mut secrets: Vec<_> = values
        .flat_map(|text| {
            [BASE64_STANDARD.decode(&text).ok().and_then(|bytes| String::from_utf8(bytes).ok()), Some(text)]
        })
        .flatten()
        .filter(|text| text.len() >= SHORTEST)
        .collect();
    secrets.sort_by_key(|text| std::cmp::Reverse(text.len()));
    let mask =
        |text: &str| secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "(secret)"));
    error.causes().iter().fold(ApiError::new(error.reason(), mask(error.message())), |masked, cause| {
        masked.with_cause(&cause.field, &cause.reason, &mask(&cause.message))
    })
}
