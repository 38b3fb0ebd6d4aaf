//! The record of what processes asked of a cluster.

use std::{fmt, sync::Arc, time::Duration};

use kelson::{
    object::{Identity, Key, Kind, RawObject},
    port::{ApiError, Query, Request},
};
use serde_json::Value;

/// What a [`Call`] asks for. An apply is a patch, whether or not it creates the object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Reads one object.
    Get,
    /// Reads one page of a list.
    List,
    /// Opens a watch.
    Watch,
    /// POST.
    Create,
    /// PUT.
    Update,
    /// A merge patch, a JSON Patch or an apply.
    Patch,
    /// DELETE.
    Delete,
    /// Asks which kinds or versions are served.
    Discover,
}

impl Verb {
    /// Whether it is a create, update, patch or delete.
    pub fn is_write(self) -> bool {
        matches!(self, Self::Create | Self::Update | Self::Patch | Self::Delete)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What a [`Call`] did to the object that it named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Effect {
    /// Nothing: a read, a refusal, a dry run, or a write that changed nothing.
    None,
    /// It came to exist.
    Created,
    /// It got a new version. A delete that leaves it terminating does this.
    Updated,
    /// It is gone, by a delete or by the loss of its last finalizer.
    Deleted,
}

#[derive(Clone)]
pub(crate) enum Subject {
    Object(Arc<Request>),
    /// A query, and whether this is a page after the first.
    Collection(Arc<Query>, bool),
    Discovery(Arc<str>),
}

/// One request from a process, and how it ended. It prints as one line, without its body.
#[derive(Clone)]
pub struct Call {
    pub(crate) time: Duration,
    pub(crate) process: Arc<str>,
    pub(crate) identity: Identity,
    pub(crate) verb: Verb,
    pub(crate) subject: Subject,
    pub(crate) effect: Effect,
    pub(crate) result: Result<Option<RawObject>, ApiError>,
}

impl Call {
    /// When it reached the server, counted from the start of the simulation.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// The name of the process that sent it.
    pub fn process(&self) -> &str {
        &self.process
    }

    /// Who the process acted as.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// What it asked for.
    pub fn verb(&self) -> Verb {
        self.verb
    }

    /// The kind. Discovery has none.
    pub fn kind(&self) -> Option<&Kind> {
        match &self.subject {
            Subject::Object(request) => Some(request.served.kind()),
            Subject::Collection(query, _) => Some(query.served.kind()),
            Subject::Discovery(_) => None,
        }
    }

    /// The object, for a call on a single one.
    pub fn key(&self) -> Option<&Key> {
        self.request().map(|request| &request.key)
    }

    /// The namespace of the object, list or watch.
    pub fn namespace(&self) -> Option<&str> {
        self.key().and_then(Key::namespace).or_else(|| self.query()?.namespace.as_deref())
    }

    /// The subresource, such as `status`.
    pub fn subresource(&self) -> Option<&str> {
        self.request()?.subresource.as_deref()
    }

    /// The JSON that it sent.
    pub fn body(&self) -> Option<&Value> {
        self.request()?.body()
    }

    /// The whole request, for a call on a single object.
    pub fn request(&self) -> Option<&Request> {
        match &self.subject {
            Subject::Object(request) => Some(request),
            _ => None,
        }
    }

    /// The query of a list or watch.
    pub fn query(&self) -> Option<&Query> {
        match &self.subject {
            Subject::Collection(query, _) => Some(query),
            _ => None,
        }
    }

    /// What it did to the object, even if the reply was lost.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// The object that the server answered with.
    pub fn reply(&self) -> Option<&RawObject> {
        self.result.as_ref().ok()?.as_ref()
    }

    /// The error that the server answered with, injected or not.
    pub fn error(&self) -> Option<&ApiError> {
        self.result.as_ref().err()
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Object(request) => write!(f, "{request:?}")?,
            Subject::Discovery(what) => write!(f, "discover {what}")?,
            Subject::Collection(query, _) => {
                write!(f, "{} {}", self.verb, query.served.kind().name())?;
                query.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))?;
            }
        }
        if self.identity != Identity::Operator {
            write!(f, " as {}", self.identity)?;
        }
        self.error().iter().try_for_each(|error| write!(f, ": {:?}", error.reason()))
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
