//! Which events are kept for writing. It has no clock and no lock.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::port::{Event, Severity};

/// How many distinct events may wait.
pub(super) const CAPACITY: usize = 1024;

/// How much of that is kept for warnings.
pub(super) const RESERVE: usize = 128;

/// What one owner may write of each severity, so that routine events cannot crowd out its warnings.
const PER_OWNER: Rate = Rate { burst: 25, every: Duration::from_secs(30) };

/// How many of the latest entries a [`Recent`] is sure to remember.
const REMEMBERED: usize = 2048;

/// Identical events that one write covers.
pub(super) struct Batch {
    pub(super) event: Event,
    pub(super) count: i32,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
}

#[derive(Default)]
pub(super) struct Buffer {
    waiting: IndexMap<Event, (i32, Timestamp, Timestamp)>,
    allowances: Recent<Duration>,
    writing: bool,
}

impl Buffer {
    /// Takes an event, unless the buffer is full or its owner is over the limit.
    pub(super) fn offer(&mut self, event: Event, now: Duration, wall: Timestamp) -> bool {
        if let Some((count, _, last)) = self.waiting.get_mut(&event) {
            (*count, *last) = (count.saturating_add(1), wall);
            return true;
        }
        let room = if event.severity == Severity::Warning { CAPACITY } else { CAPACITY - RESERVE };
        if self.waiting.len() >= room {
            return false;
        }
        let owner = (&event.controller, &event.key, &event.uid, event.severity);
        let allowed = PER_OWNER.spend(self.allowances.entry(&owner, Duration::default), now).is_ok();
        if allowed {
            self.waiting.insert(event, (1, wall, wall));
        }
        allowed
    }

    /// The oldest batch. Asking for one says that the one before is dealt with.
    pub(super) fn take(&mut self) -> Option<Batch> {
        let oldest = self.waiting.shift_remove_index(0);
        self.writing = oldest.is_some();
        oldest.map(|(event, (count, first, last))| Batch { event, count, first, last })
    }

    pub(super) fn is_drained(&self) -> bool {
        self.waiting.is_empty() && !self.writing
    }
}

/// A token bucket, whose whole state is the time at which it will be full again.
pub(super) struct Rate {
    pub(super) burst: u32,
    pub(super) every: Duration,
}

impl Rate {
    /// Takes a token, or says how long until there is one.
    pub(super) fn spend(&self, full_at: &mut Duration, now: Duration) -> Result<(), Duration> {
        let next = now.max(*full_at) + self.every;
        let wait = next.saturating_sub(now + self.every * self.burst);
        if !wait.is_zero() {
            return Err(wait);
        }
        *full_at = next;
        Ok(())
    }
}

/// A bounded map that forgets what was not used lately. It holds fingerprints, so a long key costs nothing.
pub(super) struct Recent<V> {
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self { young: HashMap::new(), old: HashMap::new() }
    }
}

impl<V> Recent<V> {
    pub(super) fn entry(&mut self, key: &impl Hash, new: impl FnOnce() -> V) -> &mut V {
        let key = fingerprint(key);
        let known = self.young.remove(&key).or_else(|| self.old.remove(&key));
        if self.young.len() >= REMEMBERED {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.entry(key).or_insert(known.unwrap_or_else(new))
    }
}

pub(super) fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_keeps_what_is_in_use() {
        let mut recent = Recent::default();
        for key in 0..10 * REMEMBERED {
            recent.entry(&key, || 0);
            *recent.entry(&"busy", || 0) += 1;
        }
        assert!(recent.young.len() + recent.old.len() <= 2 * REMEMBERED);
        assert_eq!(*recent.entry(&"busy", || 0), 10 * REMEMBERED);
    }
}
