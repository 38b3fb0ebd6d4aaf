//! The Event object that stands for a run of identical events.

use jiff::Timestamp;
use serde_json::json;

use super::buffer::{Batch, fingerprint};
use crate::{
    object::Key,
    port::{Event, Operation, Patch, Severity},
};

// The limits, in bytes, of the events.k8s.io view of the same objects.
const MAX_REASON: usize = 128;
const MAX_MESSAGE: usize = 1024;

/// What the longest name leaves for the owner's, after a dot and sixteen digits.
const MAX_STEM: usize = 253 - 17;

/// The event with its texts cut to size.
pub(super) fn clipped(mut event: Event) -> Event {
    for (text, limit) in [(&mut event.reason, MAX_REASON), (&mut event.message, MAX_MESSAGE)] {
        if text.len() > limit {
            *text = format!("{}...", &text[..text.floor_char_boundary(limit - 3)]);
        }
    }
    event
}

pub(super) struct Series {
    first: Timestamp,
    count: i32,
}

impl Series {
    pub(super) fn new(batch: &Batch) -> Self {
        Self { first: batch.first, count: 0 }
    }

    /// Counts `batch`, and says whether any came before it.
    pub(super) fn add(&mut self, batch: &Batch) -> bool {
        let before = self.count;
        self.count = before.saturating_add(batch.count);
        before > 0
    }

    /// A valid name, also for an owner such as the ClusterRole `system:node`.
    pub(super) fn key(&self, event: &Event) -> Key {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let stem: String = event.key.name().chars().map(plain).take(MAX_STEM).collect();
        let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("event");
        let name = format!("{stem}.{:016x}", fingerprint(&(event, self.first)));
        Key::new(Some(event.key.namespace().unwrap_or("default")), &name)
    }

    pub(super) fn create(&self, key: &Key, batch: &Batch) -> Operation {
        let event = &batch.event;
        let mut owner = json!({"apiVersion": event.kind.api_version(), "kind": event.kind.name(),
            "name": event.key.name(), "uid": event.uid});
        if let Some(namespace) = event.key.namespace() {
            owner["namespace"] = namespace.into();
        }
        Operation::Create(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": key.namespace(), "name": key.name()},
            "involvedObject": owner,
            "type": match event.severity {
                Severity::Normal => "Normal",
                Severity::Warning => "Warning",
            },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": event.controller},
            "reportingComponent": event.controller,
            "count": self.count,
            "firstTimestamp": format!("{:.0}", self.first),
            "lastTimestamp": format!("{:.0}", batch.last),
        }))
    }

    pub(super) fn patch(&self, batch: &Batch) -> Operation {
        let last = format!("{:.0}", batch.last);
        Operation::Patch(Patch::Merge(json!({"count": self.count, "lastTimestamp": last})))
    }
}
