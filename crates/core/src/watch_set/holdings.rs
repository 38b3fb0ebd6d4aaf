use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
};

use super::{Diff, WatchKey, WatchSet};

/// Who holds which watches. Each step of a holder `H` has its own set, and a watch runs while any set has it.
///
/// Every change returns the watches that it starts and stops.
///
/// ```
/// use kelson::{
///     object::{Identity, Kind},
///     watch_set::{Holdings, WatchKey},
/// };
///
/// let pods = WatchKey::new(Identity::Operator, Kind::new("v1", "Pod"));
/// let mut holdings = Holdings::default();
/// assert_eq!(holdings.add(&"shop", "server", &pods).added, [pods.clone()]);
/// assert!(holdings.add(&"blog", "server", &pods).is_empty());
/// assert!(holdings.free(&"shop").is_empty());
/// assert_eq!(holdings.free(&"blog").removed, [pods]);
/// ```
#[derive(Debug)]
pub struct Holdings<H> {
    /// Sorted, and never empty. Holders, steps and keys are each stored once, so a hold costs three words.
    holds: HashMap<Arc<H>, Vec<Hold>>,
    holders: BTreeMap<WatchKey, BTreeSet<Arc<H>>>,
    /// How many holds name each step.
    steps: BTreeMap<Arc<str>, usize>,
}

type Hold = (Arc<str>, WatchKey);

impl<H> Default for Holdings<H> {
    fn default() -> Self {
        Self { holds: HashMap::new(), holders: BTreeMap::new(), steps: BTreeMap::new() }
    }
}

impl<H: Clone + Ord + Hash> Holdings<H> {
    /// Replaces the set of one step.
    pub fn hold(&mut self, holder: &H, step: &str, wanted: &WatchSet) -> Diff {
        let mut diff = Diff::between(self.of_step(holder, step), wanted.iter());
        diff.added.retain(|key| self.insert(holder, step, key));
        diff.removed.retain(|key| self.remove(holder, step, key));
        diff
    }

    /// Adds one key to the set of one step.
    pub fn add(&mut self, holder: &H, step: &str, key: &WatchKey) -> Diff {
        let started = self.insert(holder, step, key).then(|| key.clone());
        Diff { added: Vec::from_iter(started), removed: Vec::new() }
    }

    /// Empties every set of `holder`.
    pub fn free(&mut self, holder: &H) -> Diff {
        let mut diff = Diff::default();
        for (step, key) in self.of_holder(holder).to_vec().into_iter().rev() {
            if self.remove(holder, &step, &key) {
                diff.removed.push(key);
            }
        }
        diff.removed.sort();
        diff
    }

    /// The set of one step, sorted.
    pub fn of_step<'a>(&'a self, holder: &H, step: &str) -> impl Iterator<Item = &'a WatchKey> + use<'a, H> {
        let holds = self.of_holder(holder);
        let holds = &holds[holds.partition_point(|(name, _)| **name < *step)..];
        holds[..holds.partition_point(|(name, _)| **name == *step)].iter().map(|(_, key)| key)
    }

    /// The union of the sets of `holder`.
    pub fn union(&self, holder: &H) -> WatchSet {
        self.of_holder(holder).iter().map(|(_, key)| key.clone()).collect()
    }

    /// Who holds `key`, sorted.
    pub fn holders(&self, key: &WatchKey) -> impl Iterator<Item = &H> {
        self.holders.get(key).into_iter().flatten().map(|holder| &**holder)
    }

    /// Whether nothing is held, and nothing is remembered of any holder.
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.holders.is_empty() && self.steps.is_empty()
    }

    fn of_holder(&self, holder: &H) -> &[Hold] {
        self.holds.get(holder).map_or(&[], Vec::as_slice)
    }

    /// Whether this is the first hold on `key`.
    fn insert(&mut self, holder: &H, step: &str, key: &WatchKey) -> bool {
        let Err(place) = find(self.of_holder(holder), step, key) else { return false };
        let holder = self.holds.get_key_value(holder).map_or_else(|| Arc::new(holder.clone()), stored);
        let step = self.steps.get_key_value(step).map_or_else(|| step.into(), stored);
        let key = self.holders.get_key_value(key).map_or_else(|| key.clone(), stored);

        *self.steps.entry(step.clone()).or_default() += 1;
        let holders = self.holders.entry(key.clone()).or_default();
        let first = holders.is_empty();
        holders.insert(holder.clone());
        let holds = self.holds.entry(holder).or_default();
        holds.reserve_exact(1);
        holds.insert(place, (step, key));
        first
    }

    /// Whether this was the last hold on `key`.
    fn remove(&mut self, holder: &H, step: &str, key: &WatchKey) -> bool {
        let Some(holds) = self.holds.get_mut(holder) else { return false };
        let Ok(place) = find(holds, step, key) else { return false };
        holds.remove(place);
        let held_by_another_step = holds.iter().any(|(_, other)| other == key);
        if holds.is_empty() {
            self.holds.remove(holder);
            if self.holds.len() <= self.holds.capacity() / 8 {
                self.holds.shrink_to_fit();
            }
        }
        match self.steps.get_mut(step) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.steps.remove(step),
        }
        let Some(holders) = self.holders.get_mut(key).filter(|_| !held_by_another_step) else { return false };
        holders.remove(holder);
        holders.is_empty() && self.holders.remove(key).is_some()
    }
}

fn find(holds: &[Hold], step: &str, key: &WatchKey) -> Result<usize, usize> {
    holds.binary_search_by(|(name, held)| (&**name, held).cmp(&(step, key)))
}

fn stored<K: Clone, V>((key, _): (&K, &V)) -> K {
    key.clone()
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*};

    use super::*;
    use crate::{
        object::{Identity, Kind},
        watch_set::diff,
    };

    #[derive(Debug, Clone)]
    enum Call {
        Hold(WatchSet),
        Add(WatchKey),
        Free,
    }

    fn key() -> impl Strategy<Value = WatchKey> {
        (0..6).prop_map(|n| WatchKey::new(Identity::Operator, Kind::new("v1", &format!("K{n}"))))
    }

    fn set() -> impl Strategy<Value = WatchSet> {
        collection::btree_set(key(), 0..5)
    }

    fn call() -> impl Strategy<Value = (u8, &'static str, Call)> {
        let call = prop_oneof![set().prop_map(Call::Hold), key().prop_map(Call::Add), Just(Call::Free)];
        (0..3u8, proptest::sample::select(&["", "a", "a/b"][..]), call)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_diff_is_the_two_set_differences(current in set(), wanted in set()) {
            let Diff { added, removed } = diff(&current, &wanted);
            prop_assert_eq!(added, Vec::from_iter(&wanted - &current));
            prop_assert_eq!(removed, Vec::from_iter(&current - &wanted));
        }

        #[test]
        fn what_runs_is_the_union_of_all_sets(calls in collection::vec(call(), 0..30)) {
            let mut holdings = Holdings::default();
            let mut model = BTreeMap::<(u8, &str), WatchSet>::new();
            let mut running = WatchSet::new();
            for (holder, step, call) in calls {
                let mut make = || match &call {
                    Call::Hold(wanted) => holdings.hold(&holder, step, wanted),
                    Call::Add(key) => holdings.add(&holder, step, key),
                    Call::Free => holdings.free(&holder),
                };
                let (change, repeated) = (make(), make());
                match call {
                    Call::Hold(wanted) => _ = model.insert((holder, step), wanted),
                    Call::Add(key) => _ = model.entry((holder, step)).or_default().insert(key),
                    Call::Free => model.retain(|(other, _), _| *other != holder),
                }
                let wanted: WatchSet = model.values().flatten().cloned().collect();
                prop_assert_eq!(change, diff(&running, &wanted));
                prop_assert!(repeated.is_empty());
                running = wanted;

                for ((holder, step), set) in &model {
                    prop_assert!(holdings.of_step(holder, step).eq(set));
                }
                let own = model.iter().filter(|((other, _), _)| *other == holder).flat_map(|(_, set)| set);
                prop_assert_eq!(holdings.union(&holder), own.cloned().collect());
                for key in &running {
                    let holders = model.iter().filter(|(_, set)| set.contains(key)).map(|((holder, _), _)| holder);
                    prop_assert!(holdings.holders(key).eq(BTreeSet::from_iter(holders)));
                }
            }
            (0..3).for_each(|holder| _ = holdings.free(&holder));
            prop_assert!(holdings.is_empty());
        }
    }
}
