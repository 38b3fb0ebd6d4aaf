//! Nodes that want the name of another node's object.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::inventory::Usage;

pub(super) struct Contest {
    /// For each node, whether it is off or has been written, and so has claimed every name that it wants.
    settled: Vec<AtomicBool>,
    /// For each node that was refused a name, the nodes that had not settled when it asked.
    refused: Mutex<BTreeMap<usize, Vec<usize>>>,
}

impl Contest {
    pub(super) fn new(settled: impl Iterator<Item = bool>) -> Self {
        Self { settled: settled.map(AtomicBool::new).collect(), refused: Mutex::default() }
    }

    pub(super) fn settle(&self, node: usize) {
        self.settled[node].store(true, Relaxed);
    }

    /// What `holder` makes of an object whose name `node` has claimed.
    pub(super) fn ask(&self, node: usize, holder: usize) -> Usage {
        if self.settled[holder].load(Relaxed) {
            return Usage::Spare;
        }
        self.refused.lock().entry(node).or_default().push(holder);
        Usage::Wanted
    }

    pub(super) fn was_refused(&self, node: usize) -> bool {
        self.refused.lock().contains_key(&node)
    }

    /// Whether a holder has settled since it refused `node`. If so, the refusals are forgotten.
    pub(super) fn may_retry(&self, node: usize) -> bool {
        let mut refused = self.refused.lock();
        let has_settled =
            refused.get(&node).into_iter().flatten().any(|holder| self.settled[*holder].load(Relaxed));
        has_settled && refused.remove(&node).is_some()
    }
}
