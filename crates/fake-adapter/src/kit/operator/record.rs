//! What an operator has done, gathered through its ports.

use std::{fmt, sync::Arc};

use kelson::{
    Key, Kind,
    object::Selector,
    port::{Event, Events, PassResult},
};
use parking_lot::Mutex;

use crate::{Call, kit::tap::Tap};

/// A read that wakes its owner on a change. It prints as `ConfigMap default/settings`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Track {
    /// The owner that is woken.
    pub owner: Key,
    /// The kind that was read.
    pub kind: Kind,
    /// The namespace, unless it is all of them.
    pub namespace: Option<String>,
    /// The name, unless it is a list.
    pub name: Option<String>,
    /// The selector of a list.
    pub selector: Selector,
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Key::new(self.namespace.as_deref(), self.name.as_deref().unwrap_or("*"));
        write!(f, "{} {key}", self.kind.name())?;
        if self.selector.is_empty() { Ok(()) } else { write!(f, " with {}", self.selector) }
    }
}

/// It outlasts restarts.
pub(super) struct Record {
    pub(super) process: String,
    pub(super) entries: Mutex<Entries>,
}

#[derive(Default)]
pub(super) struct Entries {
    pub(super) calls: Vec<Call>,
    pub(super) events: Vec<Event>,
    pub(super) passes: Vec<PassResult>,
    pub(super) tracks: Vec<Track>,
    pub(super) measures: Vec<String>,
}

impl Record {
    pub(super) fn new(process: String) -> Arc<Self> {
        Arc::new(Self { process, entries: Mutex::default() })
    }
}

impl Tap for Record {
    fn called(&self, call: &Call) {
        if call.process() == self.process {
            self.entries.lock().calls.push(call.clone());
        }
    }
}

impl Events for Record {
    fn record(&self, event: Event) {
        self.entries.lock().events.push(event);
    }
}
