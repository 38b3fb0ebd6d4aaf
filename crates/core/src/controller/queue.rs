//! Which owner gets the next pass. It has no clock and no lock: callers pass the monotonic time.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

/// After this many fresh keys in a row, a waiting backlog gets a turn.
const FRESH_STREAK: u8 = 7;

/// How soon a due key should run. The more urgent one is the lesser.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// Something changed.
    Fresh,
    /// A start-up list or a resync.
    Backlog,
}

/// A deduplicating queue that never hands out a key while it runs.
///
/// It is made of trees, which give memory back as they empty, so an idle key costs nothing.
pub(crate) struct Queue<K> {
    /// The due keys in the order of their places, each with the time that it became due.
    line: BTreeMap<Place, (K, Duration)>,
    places: BTreeMap<K, Place>,
    /// For each running key, the priority at which it must run again, if it must.
    running: BTreeMap<K, Option<Priority>>,
    timers: BTreeMap<K, (Duration, Priority)>,
    agenda: BTreeSet<(Duration, K)>,
    tickets: u64,
    streak: u8,
}

type Place = (Priority, u64);

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self {
            line: BTreeMap::new(),
            places: BTreeMap::new(),
            running: BTreeMap::new(),
            timers: BTreeMap::new(),
            agenda: BTreeSet::new(),
            tickets: 0,
            streak: 0,
        }
    }
}

impl<K: Clone + Ord> Queue<K> {
    /// Makes `key` due, and says whether it newly is. A running key becomes due at [`done`](Self::done).
    pub(crate) fn add(&mut self, key: K, priority: Priority, now: Duration) -> bool {
        if let Some(again) = self.running.get_mut(&key) {
            *again = Some(again.map_or(priority, |marked| marked.min(priority)));
            return false;
        }
        let promoted = match self.places.get(&key) {
            Some((held, _)) if *held <= priority => return false,
            Some(place) => self.line.remove(place),
            None => None,
        };
        self.tickets += 1;
        let place = (priority, self.tickets);
        self.places.insert(key.clone(), place);
        self.line.insert(place, (key, promoted.as_ref().map_or(now, |(_, since)| *since)));
        promoted.is_none()
    }

    /// Makes `key` due at `due`, unless a pass for it starts first. Of two timers, the earlier stays.
    pub(crate) fn add_at(&mut self, key: K, due: Duration, priority: Priority) {
        if self.timers.get(&key).is_none_or(|timer| (due, priority) < *timer) {
            self.forget(&key);
            self.agenda.insert((due, key.clone()));
            self.timers.insert(key, (due, priority));
        }
    }

    /// Starts the next key, and says for how long it was due.
    pub(crate) fn pop(&mut self, now: Duration) -> Option<(K, Duration)> {
        self.fire(now);
        let backlog = self.line.range((Priority::Backlog, 0)..).next().map(|(place, _)| *place);
        let place = match backlog {
            Some(place) if self.streak >= FRESH_STREAK => place,
            _ => *self.line.first_key_value()?.0,
        };
        self.streak = if backlog.is_some_and(|waiting| waiting != place) { self.streak + 1 } else { 0 };
        let (key, since) = self.line.remove(&place)?;
        self.places.remove(&key);
        self.forget(&key);
        self.running.insert(key.clone(), None);
        Some((key, now.saturating_sub(since)))
    }

    /// Ends the pass for `key`.
    pub(crate) fn done(&mut self, key: &K, now: Duration) {
        if let Some((key, Some(priority))) = self.running.remove_entry(key) {
            self.add(key, priority, now);
        }
    }

    /// When the first timer is due. Only [`pop`](Self::pop) fires timers, so this may be in the past.
    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.agenda.first().map(|(due, _)| *due)
    }

    /// How many keys are due and not started.
    pub(crate) fn depth(&self) -> usize {
        self.line.len()
    }

    /// Drops the timer of `key`.
    pub(crate) fn forget(&mut self, key: &K) {
        if let Some((key, (due, _))) = self.timers.remove_entry(key) {
            self.agenda.remove(&(due, key));
        }
    }

    fn fire(&mut self, now: Duration) {
        while self.next_due().is_some_and(|due| due <= now)
            && let Some((_, key)) = self.agenda.pop_first()
            && let Some((due, priority)) = self.timers.remove(&key)
        {
            self.add(key, priority, due);
        }
    }
}

/// The delay after `failures` failures in a row: `first` after one, then doubling, up to `max`.
pub(crate) fn backoff(first: Duration, max: Duration, failures: u32) -> Duration {
    // A hundred doublings take one nanosecond past the longest duration.
    (1..failures.min(100)).fold(first, |delay, _| delay.saturating_mul(2)).min(max)
}

#[cfg(test)]
mod tests;
