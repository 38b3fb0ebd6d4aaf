//! How much memory the lists of objects of one controller's passes may take together.

use std::collections::BTreeMap;

use async_lock::Semaphore;
use event_listener::Event;
use parking_lot::Mutex;

/// A list of up to this size is small. Small ones have a pool of their own, so that large ones never hold them up.
const SMALL: usize = 1 << 20;
const POOLS: [usize; 2] = [32 << 20, 96 << 20];

/// How many lists are made at a time. The size of one is not known until then.
const RENDERS: usize = 2;

pub(crate) struct Budget {
    pub(crate) renders: Semaphore,
    pools: Mutex<[Pool; 2]>,
    released: Event,
}

impl Default for Budget {
    fn default() -> Self {
        let pools = Mutex::new(POOLS.map(|size| Pool { size, used: 0, by_tenant: BTreeMap::new() }));
        Self { renders: Semaphore::new(RENDERS), pools, released: Event::new() }
    }
}

struct Pool {
    size: usize,
    used: usize,
    by_tenant: BTreeMap<String, usize>,
}

impl Pool {
    /// A tenant gets half of the pool. A list that is larger than its share has to be its only one, and one that is
    /// larger than the pool the only one of all.
    fn take(&mut self, tenant: &str, bytes: usize) -> bool {
        let fits = |used: usize, limit: usize| used == 0 || used + bytes <= limit;
        let is_taken = fits(self.used, self.size)
            && fits(self.by_tenant.get(tenant).map_or(0, |used| *used), self.size / 2);
        if is_taken {
            self.used += bytes;
            *self.by_tenant.entry(tenant.into()).or_default() += bytes;
        }
        is_taken
    }

    fn give_back(&mut self, tenant: &str, bytes: usize) {
        self.used -= bytes;
        match self.by_tenant.get_mut(tenant) {
            Some(used) if *used > bytes => *used -= bytes,
            _ => _ = self.by_tenant.remove(tenant),
        }
    }
}

/// Memory that is set aside until this is dropped.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    tenant: &'a str,
    bytes: usize,
}

impl Budget {
    pub(crate) fn try_reserve<'a>(&'a self, tenant: &'a str, bytes: usize) -> Option<Reservation<'a>> {
        let is_taken = self.pools.lock()[usize::from(bytes > SMALL)].take(tenant, bytes);
        is_taken.then(|| Reservation { budget: self, tenant, bytes })
    }

    pub(crate) async fn reserve<'a>(&'a self, tenant: &'a str, bytes: usize) -> Reservation<'a> {
        loop {
            let released = self.released.listen();
            if let Some(reservation) = self.try_reserve(tenant, bytes) {
                return reservation;
            }
            released.await;
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.budget.pools.lock()[usize::from(self.bytes > SMALL)].give_back(self.tenant, self.bytes);
        self.budget.released.notify(usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_tenant_gets_half_and_small_lists_never_wait_for_large_ones() {
        let budget = Budget::default();
        let held = ["a", "a", "a", "b", "b", "c"].map(|tenant| budget.try_reserve(tenant, 24 * MIB));
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true, true, false]);
        assert!(budget.try_reserve("a", MIB).is_some());

        drop(held);
        let whole = budget.try_reserve("a", 200 * MIB);
        assert!(whole.is_some() && budget.try_reserve("b", 2 * MIB).is_none());
        drop(whole);
        assert!(budget.pools.lock().iter().all(|pool| pool.used == 0 && pool.by_tenant.is_empty()));
    }
}
