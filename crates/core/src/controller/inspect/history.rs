//! The last passes of each owner, in bounded memory.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;

use super::OwnerState;
use crate::object::Key;

pub(super) const MOST_PASSES: usize = 10;
/// For the trees and passes of all owners together.
pub(super) const MOST_BYTES: usize = 32 << 20;
/// The records of owners that have gone are dropped when there may be this many, and as many as the others.
const SLACK: usize = 1024;

/// A controller's name, and one of its owners.
pub(super) type Id = (Arc<str>, Key);

/// What a pass leaves for the inspector. The larger parts are JSON, so their size is known and small.
pub(super) struct Entry {
    pub(super) pass: Box<str>,
    /// None if the pass saw nothing that is worth keeping.
    pub(super) tree: Option<(Box<str>, Summary)>,
}

/// What the list of owners shows. It is kept for as long as the owner is.
#[derive(Clone)]
pub(super) struct Summary {
    pub(super) state: OwnerState,
    pub(super) has_error: bool,
    pub(super) message: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Record {
    uid: Box<str>,
    pub(super) running_since: Option<Timestamp>,
    pub(super) summary: Option<Summary>,
    pub(super) tree: Option<Box<str>>,
    /// The latest first.
    pub(super) passes: VecDeque<Box<str>>,
    /// Its key in [`History::evictable`].
    turn: (bool, u64),
}

impl Record {
    fn bytes(&self) -> usize {
        self.passes.iter().chain(&self.tree).map(|json| json.len()).sum()
    }
}

pub(super) struct History {
    records: HashMap<Id, Record>,
    /// The owners that have a tree or passes: the ready ones first, and of those the longest without a pass.
    evictable: BTreeMap<(bool, u64), Id>,
    passes: u64,
    bytes: usize,
    budget: usize,
    prune_at: usize,
}

impl History {
    pub(super) fn new(budget: usize) -> Self {
        Self {
            records: HashMap::new(),
            evictable: BTreeMap::new(),
            passes: 0,
            bytes: 0,
            budget,
            prune_at: SLACK,
        }
    }

    /// The record of this owner, and not of an earlier one with its name.
    pub(super) fn get(&self, id: &Id, uid: &str) -> Option<&Record> {
        self.records.get(id).filter(|record| *record.uid == *uid)
    }

    pub(super) fn pass_started(&mut self, id: &Id, uid: &str, now: Timestamp) {
        if self.get(id, uid).is_none() {
            self.evict(id);
            self.records.insert(id.clone(), Record { uid: uid.into(), ..Record::default() });
        }
        self.records.entry(id.clone()).and_modify(|record| record.running_since = Some(now));
    }

    pub(super) fn pass_ended(&mut self, id: &Id, Entry { pass, tree }: Entry) {
        let Some(record) = self.records.get_mut(id) else { return };
        self.evictable.remove(&record.turn);
        self.bytes -= record.bytes();
        record.passes.truncate(MOST_PASSES - 1);
        record.passes.push_front(pass);
        if let Some((tree, summary)) = tree {
            (record.tree, record.summary) = (Some(tree), Some(summary));
        }
        self.passes += 1;
        let needs_attention =
            record.summary.as_ref().is_some_and(|summary| summary.state != OwnerState::Ready);
        (record.turn, record.running_since) = ((needs_attention, self.passes), None);
        self.bytes += record.bytes();
        self.evictable.insert(record.turn, id.clone());
        while self.bytes > self.budget
            && let Some((_, oldest)) = self.evictable.pop_first()
        {
            self.evict(&oldest);
        }
    }

    /// Now and then, drops the records of the owners that no longer exist.
    pub(super) fn prune(&mut self, exists: impl Fn(&Id) -> bool) {
        if self.records.len() >= self.prune_at {
            for id in self.records.keys().filter(|id| !exists(id)).cloned().collect::<Vec<_>>() {
                self.evict(&id);
                self.records.remove(&id);
            }
            self.prune_at = self.records.len() * 2 + SLACK;
        }
    }

    fn evict(&mut self, id: &Id) {
        let Some(record) = self.records.get_mut(id) else { return };
        self.evictable.remove(&record.turn);
        self.bytes -= record.bytes();
        (record.tree, record.passes) = (None, VecDeque::new());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(owner: usize) -> Id {
        ("c".into(), owner.to_string().into())
    }

    /// A pass that takes 10 bytes, with a tree that takes 90.
    fn pass(history: &mut History, owner: usize, uid: &str, state: OwnerState) {
        let tree = ("t".repeat(90).into(), Summary { state, has_error: false, message: None });
        history.pass_started(&id(owner), uid, Timestamp::UNIX_EPOCH);
        history.pass_ended(&id(owner), Entry { pass: "p".repeat(10).into(), tree: Some(tree) });
        assert_eq!(history.bytes, history.records.values().map(Record::bytes).sum::<usize>());
        assert!(history.bytes <= history.budget);
    }

    #[test]
    fn past_the_budget_ready_owners_lose_their_details_first_and_keep_their_summaries() {
        let mut history = History::new(300);
        pass(&mut history, 0, "u", OwnerState::Failed);
        (1..6).for_each(|owner| pass(&mut history, owner, "u", OwnerState::Ready));
        let record = |owner| history.get(&id(owner), "u").unwrap();
        assert_eq!((0..6).filter(|&owner| record(owner).tree.is_some()).collect::<Vec<_>>(), [0, 4, 5]);
        assert!((0..6).all(|owner| record(owner).summary.is_some()));
    }

    #[test]
    fn an_owner_keeps_its_last_passes_and_one_made_anew_starts_with_none() {
        let mut history = History::new(MOST_BYTES);
        (0..25).for_each(|_| pass(&mut history, 0, "first", OwnerState::Ready));
        assert_eq!(history.get(&id(0), "first").unwrap().passes.len(), MOST_PASSES);
        assert!(history.get(&id(0), "second").is_none());
        pass(&mut history, 0, "second", OwnerState::Ready);
        assert_eq!(history.get(&id(0), "second").unwrap().passes.len(), 1);
    }

    #[test]
    fn owners_that_come_and_go_leave_a_bounded_number_of_records() {
        let mut history = History::new(1000);
        for owner in 0..3 * SLACK {
            pass(&mut history, owner, "u", OwnerState::Ready);
            history.prune(|known| *known == id(owner));
            assert!(history.records.len() <= SLACK + 2);
        }
    }
}
