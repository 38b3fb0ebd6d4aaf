//! Slows our writes down when someone keeps reverting or refusing them, or deleting their object.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;

use crate::{
    object::{Key, Kind},
    step::{Conflict, Refusals},
};

/// How many times the same content may be written in quick succession before the breaker trips.
const FREE_WRITES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Reset the backoff after this long without a conflicting write.
const QUIET: Duration = Duration::from_secs(5);
/// The same for deletions, which may come from a job that runs every night.
const QUIET_AFTER_DELETION: Duration = Duration::from_hours(48);
const FIRST_RETRY: Duration = Duration::from_secs(10);
const SLOWEST_RETRY: Duration = Duration::from_mins(5);

fn resumes(conflict: &Conflict) -> Duration {
    let doublings = conflict.writes.checked_sub(FREE_WRITES);
    conflict.last + doublings.map_or(Duration::ZERO, |n| LONGEST_PAUSE.min(FIRST_PAUSE * (1 << n.min(8))))
}

/// How long another write of `content` must wait.
pub(crate) fn pause(conflict: &Conflict, content: &str, now: Duration) -> Option<Duration> {
    resumes(conflict).checked_sub(now).filter(|pause| conflict.content == content && !pause.is_zero())
}

/// Counts a write of `content` to the object `id` or, with no content, its deletion by someone else. Counting our
/// creates instead would cost memory for every object.
pub(crate) fn count(conflicts: &mut BTreeMap<String, Conflict>, id: &str, content: String, now: Duration) {
    conflicts.retain(|other, conflict| {
        let quiet = if conflict.content.is_empty() { QUIET_AFTER_DELETION } else { QUIET };
        now <= resumes(conflict) + quiet && (other != id || conflict.content == content)
    });
    let conflict = conflicts.entry(id.into()).or_insert(Conflict { content, ..Conflict::default() });
    (conflict.writes, conflict.last) = (conflict.writes.saturating_add(1), now);
}

/// How long to wait before a refused write is tried again: as long as the refusals have lasted, within limits.
/// Nothing that we can watch says when a webhook relents, or a port comes free.
pub(crate) fn retry(refusals: &mut Option<Refusals>, generation: Option<i64>, now: Duration) -> Duration {
    let goes_on = |run: &Refusals| run.generation == generation && now <= run.last + 2 * SLOWEST_RETRY;
    let first = refusals.take().filter(goes_on).map_or(now, |run| run.first);
    *refusals = Some(Refusals { generation, first, last: now });
    now.saturating_sub(first).clamp(FIRST_RETRY, SLOWEST_RETRY)
}

/// The id of an object that keeps being deleted, and so has no lasting UID.
pub(crate) fn name_of(kind: &Kind, key: &Key) -> String {
    format!("{kind} {key}")
}

/// The manager that owns the most of the way to the field that we lost; of equals, the latest to write.
pub(crate) fn other_manager<'a>(
    entries: &'a [ManagedFieldsEntry],
    ours: &str,
    lost: &[String],
) -> Option<&'a str> {
    let others = entries.iter().filter(|entry| {
        entry.manager.as_deref() != Some(ours) && entry.subresource.as_deref() != Some("status")
    });
    let depth = |entry: &ManagedFieldsEntry| {
        let mut fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
        let steps = lost.iter().map_while(|key| {
            fields = fields?.get(key);
            fields
        });
        steps.count()
    };
    others.max_by_key(|entry| (depth(entry), entry.time.as_ref().map(|time| time.0)))?.manager.as_deref()
}
