//! Opening and closing partitions, as shards and namespaces come and go.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak, atomic::Ordering},
    time::Duration,
};

use futures::future::join_all;

use super::table::Table;
use crate::{
    applier::note_owner,
    controller::{queue::Priority, worker::Worker},
    object::Key,
    port::{Holder, Ports},
    step::{HeldShard, Partition, Trigger},
};

/// How often a partition looks whether a list of its owners that was slow, or failed, has succeeded.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

impl Worker {
    /// Starts the shard's watches. Those of its labels are new, so they list after its Lease was taken.
    pub(in crate::controller) fn open_shard(self: &Arc<Self>, shard: &Arc<HeldShard>) {
        let share = self.partitions.as_ref().map(|partitions| partitions.share(&self.env, shard));
        self.repartition(|table| table.shards.extend(share.map(|share| (shard.number, share))));
    }

    pub(in crate::controller) fn stop_starting_passes(self: &Arc<Self>, shard: u16) {
        self.repartition(|table| {
            table.shards.get_mut(&shard).into_iter().for_each(|it| it.is_draining = true)
        });
    }

    pub(in crate::controller) async fn shard_drained(&self, shard: u16) {
        self.drained_of(|owner| self.is_in_shard(owner, shard)).await;
    }

    /// Ends the shard's watches and stops its passes. Says how many of those there were.
    pub(in crate::controller) fn close_shard(self: &Arc<Self>, shard: u16) -> usize {
        self.repartition(|table| _ = table.shards.remove(&shard));
        self.abort_of(|owner| self.is_in_shard(owner, shard))
    }

    fn is_in_shard(&self, owner: &Key, shard: u16) -> bool {
        self.partitions.as_ref().and_then(|partitions| partitions.shard_of(owner)) == Some(shard)
    }

    /// Keeps a partition open for each namespace that matches. It never ends, if the controller chooses them by label.
    pub(in crate::controller) async fn follow_namespaces(self: &Arc<Self>) {
        let Some(partitions) = &self.partitions else { return };
        let Some(watch) = &partitions.namespaces else { return };
        let is_allowed = |name: &String| self.env.namespaces.is_empty() || self.env.namespaces.contains(name);
        loop {
            let changed = partitions.namespaces_changed.listen();
            // While the watch fails, nothing is known to have changed.
            if let Some(Ok(store)) = self.env.ports.cache.try_store(watch) {
                let names = store.list(None).into_iter().map(|namespace| namespace.name().to_owned());
                self.repartition(|table| table.namespaces = names.filter(is_allowed).collect());
            }
            changed.await;
        }
    }

    /// Changes the shards or the namespaces, and opens and closes partitions to match.
    fn repartition(self: &Arc<Self>, change: impl FnOnce(&mut Table)) {
        let (Some(partitions), ports) = (&self.partitions, &self.env.ports) else { return };
        let mut table = partitions.table.write();
        change(&mut table);
        let wanted = partitions.wanted(&table);
        let closed: Vec<_> =
            table.open.extract_if(.., |id, _| !wanted.contains(id)).map(|(_, it)| it).collect();
        let mut opened = Vec::new();
        for id in wanted {
            if !table.open.contains_key(&id) {
                let partition = Arc::new(partitions.partition(&self.env, &table, &id));
                ports.cache.hold(&partition.holder, "standing", &partition.standing);
                opened.push(Arc::downgrade(&partition));
                table.open.insert(id, partition);
            }
        }
        closed.iter().for_each(|partition| ports.cache.free(&partition.holder));
        drop(table);
        for partition in opened {
            ports.runtime.spawn(Box::pin(sync(Arc::downgrade(self), partition, ports.clone())));
        }
        if !closed.is_empty() {
            self.let_go_of_closed();
        }
    }

    /// Forgets the owners whose partitions have closed, and writes nothing.
    fn let_go_of_closed(&self) {
        let is_closed = |owner: &Key| self.partitions.as_ref().is_some_and(|it| it.of(owner).is_none());
        self.unqueue(is_closed);
        let watchers = self.env.ports.cache.watches().into_iter().flat_map(|watch| watch.holders);
        let mut holders: BTreeSet<_> =
            watchers.filter(|holder| holder.controller() == &*self.env.name).collect();
        holders.extend(self.env.memory.lock().keys().cloned());
        holders.extend(self.env.tracker.lock().owners().cloned());
        let is_gone = |holder: &&Holder| holder.owner().is_some_and(is_closed);
        holders.iter().filter(is_gone).for_each(|holder| self.forget_unless_current(holder));
    }
}

/// Waits for the partition's first lists, and then makes its owners due.
async fn sync(worker: Weak<Worker>, partition: Weak<Partition>, ports: Ports) {
    loop {
        let Some(partition) = partition.upgrade().filter(|_| worker.strong_count() > 0) else { return };
        // A child's kind that cannot be watched fails only the owners that need it.
        join_all(partition.standing.iter().map(|watch| ports.cache.store(watch))).await;
        let stores = || partition.owner_watches.iter().map(|watch| ports.cache.try_store(watch)?.ok());
        if stores().all(|store| store.is_some()) {
            // From here on a change wakes its owner, so none falls between this and the stores' contents.
            partition.is_synced.store(true, Ordering::SeqCst);
            let Some(worker) = worker.upgrade() else { return };
            for owner in stores().flatten().flat_map(|store| store.list(None)) {
                if worker.partition(&owner.key()).is_some_and(|its| Arc::ptr_eq(&its, &partition)) {
                    note_owner(&worker.env, &owner, None, true);
                    worker.wake(&owner.key(), Trigger::Startup, Priority::Backlog);
                }
            }
            return;
        }
        drop(partition);
        ports.runtime.sleep(LOOK_AGAIN).await;
    }
}
