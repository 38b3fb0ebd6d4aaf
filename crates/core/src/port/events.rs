use std::sync::Arc;

use crate::object::{Key, Kind};

/// Where events about owners go.
pub trait Events: Send + Sync {
    /// Takes an event. It never blocks and never fails; it may drop the event.
    fn record(&self, event: Event);
}

/// An event's `type`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// Things go as they should.
    Normal,
    /// Something needs attention.
    Warning,
}

/// Something that happened to an owner.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Event {
    /// The controller that reports it.
    pub controller: Arc<str>,
    /// The owner's kind.
    pub kind: Kind,
    /// The owner.
    pub key: Key,
    /// The owner's UID.
    pub uid: Arc<str>,
    /// Normal or Warning.
    pub severity: Severity,
    /// A short word in UpperCamelCase.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
}
