//! How the cluster's controllers wait.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{routing::Server, store::Address};

/// Whether a cluster in which something is waited for counts as quiet.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    /// Work is under way, as when a Pod starts.
    Busy,
    /// Nothing happens until then, as with a deadline.
    Idle,
}

#[derive(Default)]
pub(super) struct Timers {
    due: BTreeMap<Timestamp, BTreeSet<Address>>,
    /// Those that the simulation has yet to be told of.
    new: Vec<(Timestamp, Wait)>,
}

impl Server {
    /// Whether `time` has come. If not, the controllers look at the object again then.
    pub(super) fn has_reached(&mut self, time: Timestamp, address: Address, wait: Wait) -> bool {
        if time > self.clock && self.timers.due.entry(time).or_default().insert(address) {
            self.timers.new.push((time, wait));
        }
        time <= self.clock
    }

    /// The times at which [`wake`](Self::wake) must be called.
    pub(crate) fn take_timers(&mut self) -> Vec<(Timestamp, Wait)> {
        std::mem::take(&mut self.timers.new)
    }

    /// Lets the controllers do what has fallen due.
    pub(crate) fn wake(&mut self) {
        while let Some(due) = self.timers.due.first_entry().filter(|due| *due.key() <= self.clock) {
            due.remove().into_iter().for_each(|address| self.agenda.push(address));
        }
        self.run_controllers();
    }
}
