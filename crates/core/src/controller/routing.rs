//! Which owners a change wakes.

use std::sync::{Arc, Weak};

use super::{
    queue::Priority,
    relevance::is_irrelevant,
    watch::{Mapping, Woken},
    worker::Worker,
};
use crate::{
    applier::{note_deletion, note_owner},
    object::{
        Key, RawObject,
        mark::{Mark, Provenance},
    },
    port::{Change, Holder, Listener, WatchStatus},
    step::{Env, Trigger, Vanished},
};

/// A standby sees all that the leader prunes go. Beyond this many for one owner, it lists at its first pass instead.
const MOST_VANISHED: usize = 32;

pub(super) struct Router {
    worker: Weak<Worker>,
    mappings: Vec<Mapping>,
}

impl Router {
    pub(super) fn new(worker: &Arc<Worker>, mappings: Vec<Mapping>) -> Self {
        Self { worker: Arc::downgrade(worker), mappings }
    }
}

impl Listener for Router {
    fn changed(&self, change: &Change) {
        let Some(worker) = self.worker.upgrade() else { return };
        let (is_owner, is_managed) =
            (worker.is_owner_watch(&change.watch), worker.env.is_managed(&change.watch));
        if let Some(owner) = change.new.as_ref().filter(|_| is_owner) {
            let is_new = match &worker.partitions {
                None => Some(change.initial),
                // One that comes into a partition's watch may have been in none for a while.
                Some(all) => all.of(&owner.key()).map(|_| change.old.is_none()),
            };
            if let Some(is_new) = is_new {
                note_owner(&worker.env, owner, change.old.as_ref().filter(|_| change.is_event), is_new);
            }
        }
        if let Some(partitions) = &worker.partitions {
            if let Some(object) =
                change.new.as_ref().filter(|_| (is_owner || is_managed) && change.echo_of.is_none())
            {
                let owner = || {
                    if is_owner {
                        Some(object.key())
                    } else {
                        owner_of(&worker.env, object)?.owner().cloned()
                    }
                };
                worker.note_if_misplaced(&change.watch, object, owner);
            }
            if partitions.namespaces.as_ref() == Some(&change.watch)
                && (change.old.is_none() || change.new.is_none())
            {
                partitions.namespaces_changed.notify(usize::MAX);
            }
        }
        // Whoever reads a store waits for its first list, so that list is news to no one.
        if change.initial {
            return;
        }
        let Some(object) = change.new.as_ref().or(change.old.as_ref()) else { return };
        let (env, echo) = (&worker.env, change.echo_of.as_ref());
        let cause = || Trigger::Object(object.kind().clone(), object.key());
        let wake = |key: &Key, trigger| {
            if !echo.is_some_and(|echo| echo.controller() == &*env.name && echo.owner() == Some(key)) {
                worker.wake(key, trigger, Priority::Fresh);
            }
        };

        if is_owner {
            let holder = || env.holder.for_owner(object.key(), object.uid());
            match &change.new {
                Some(owner) => wake(&owner.key(), Trigger::Owner),
                None if let Some(partitions) = &worker.partitions => {
                    partitions.of(&object.key()).inspect(|_| worker.forget_unless_current(&holder()));
                    // It has lost or gained its shard label, and a pass may have seen only its old form.
                    if matches!(worker.owner(&object.key()), Ok(Some(_))) {
                        wake(&object.key(), Trigger::Owner);
                    }
                }
                None => worker.forget(&holder()),
            }
        }
        // Our own write was made for its owner, who needs no waking, so its metadata need not be read.
        if is_managed
            && echo.is_none_or(|echo| echo.controller() != &*env.name)
            && !change
                .old
                .as_ref()
                .zip(change.new.as_ref())
                .is_some_and(|(old, new)| is_irrelevant(env, old, new))
        {
            if change.new.as_ref().is_none_or(RawObject::is_terminating)
                && let Some(owner) = owner_of(env, object).filter(|owner| worker.is_current(owner))
            {
                note_deletion(env, &owner, change);
            }
            for owner in change.old.iter().chain(&change.new).filter_map(|object| owner_of(env, object)) {
                // An owner that the cache has yet to show is woken when it does.
                let Some(key) = owner.owner().filter(|key| !matches!(worker.owner(key), Ok(None))) else {
                    continue;
                };
                if change.new.is_none() && !object.is_terminating() && worker.is_current(&owner) {
                    let identity = change.watch.identity().clone();
                    let vanished = Vanished { identity, kind: object.kind().clone(), key: object.key() };
                    let is_standby = worker.is_standby();
                    env.remember(&owner, |memory| {
                        match is_standby && memory.vanished.len() >= MOST_VANISHED {
                            true => memory.was_edited_unseen = true,
                            false => _ = memory.vanished.insert(vanished),
                        }
                    });
                }
                wake(key, cause());
            }
        }
        let trackers = env.tracker.lock().woken_by(change);
        trackers.iter().filter_map(Holder::owner).for_each(|key| wake(key, cause()));

        let is_standing = || change.watch.selector().is_empty() && env.standing.contains(&change.watch);
        for mapping in self.mappings.iter().filter(|mapping| mapping.kind == *object.kind() && is_standing())
        {
            let keys = match (mapping.owners)(change) {
                Woken::All => worker.owners(),
                Woken::These(keys) => keys,
            };
            for key in keys {
                let namespace = key.namespace().or(object.namespace()).filter(|_| env.owners.is_namespaced());
                wake(&Key::new(namespace, key.name()), cause());
            }
        }
    }

    fn state_changed(&self, status: &WatchStatus) {
        let Some(worker) = self.worker.upgrade() else { return };
        let ours = status.holders.iter().filter(|holder| holder.controller() == &*worker.env.name);
        for key in ours.filter_map(Holder::owner) {
            worker.wake(key, Trigger::Watch(status.key.kind().clone()), Priority::Fresh);
        }
    }
}

/// The owner that a managed object names, by its mark or else by its controller reference.
fn owner_of(env: &Env, object: &RawObject) -> Option<Holder> {
    match Provenance::of(object) {
        Provenance { mark: Some(mark), .. } if mark.kind == Mark::kind_text(env.owners.kind()) => {
            Some(env.holder.for_owner(mark.owner(), &mark.uid))
        }
        Provenance { controller: Some(reference), .. } if reference.kind == env.owners.kind().name() => {
            let namespace = object.namespace().filter(|_| env.owners.is_namespaced());
            Some(env.holder.for_owner(Key::new(namespace, &reference.name), &reference.uid))
        }
        _ => None,
    }
}
