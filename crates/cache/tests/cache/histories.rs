//! Random histories of many owners, against a model that is only their sets.

use std::collections::{BTreeMap, BTreeSet};

use kelson::{
    object::Identity,
    port::{Reason, WatchState},
    watch_set::{WatchKey, WatchSet},
};
use proptest::{collection, prelude::*, sample::select};
use serde_json::json;

use crate::{rig::*, server::kind};

const KINDS: &[&str] = &["A", "B", "C", "D"];
const OWNERS: &[&str] = &["o1", "o2", "o3", "o4", "o5", "o6"];
const STEPS: &[&str] = &["first", "second"];
const TENANTS: &[&str] = &["red", "green", "blue"];

type Name = &'static str;

#[derive(Debug, Clone)]
enum Step {
    Hold(Name, Name, BTreeSet<Name>),
    Add(Name, Name, Name),
    ChangeIdentity(Name, Name),
    Free(Name),
    Deny(Name),
    Allow(Name),
}

fn step() -> impl Strategy<Value = Step> {
    let kinds = collection::btree_set(select(KINDS), 0..4);
    prop_oneof![
        4 => (select(OWNERS), select(STEPS), kinds).prop_map(|(owner, step, kinds)| Step::Hold(owner, step, kinds)),
        2 => (select(OWNERS), select(STEPS), select(KINDS)).prop_map(|(owner, step, kind)| Step::Add(owner, step, kind)),
        2 => (select(OWNERS), select(TENANTS)).prop_map(|(owner, tenant)| Step::ChangeIdentity(owner, tenant)),
        2 => select(OWNERS).prop_map(Step::Free),
        1 => select(TENANTS).prop_map(Step::Deny),
        1 => select(TENANTS).prop_map(Step::Allow),
    ]
}

#[derive(Default)]
struct Model {
    kinds: BTreeMap<(Name, Name), BTreeSet<Name>>,
    tenants: BTreeMap<Name, Name>,
}

impl Model {
    fn key(&self, owner: Name, name: Name) -> WatchKey {
        WatchKey::new(account(self.tenants.get(owner).unwrap_or(&TENANTS[0])), kind(name))
    }

    fn of_step(&self, owner: Name, step: Name) -> WatchSet {
        self.kinds.get(&(owner, step)).into_iter().flatten().map(|name| self.key(owner, name)).collect()
    }

    fn of_owner(&self, owner: Name) -> WatchSet {
        STEPS.iter().flat_map(|step| self.of_step(owner, step)).collect()
    }

    fn running(&self) -> WatchSet {
        OWNERS.iter().flat_map(|owner| self.of_owner(owner)).collect()
    }

    fn take(&mut self, step: &Step, rig: &Rig) {
        match *step {
            Step::Hold(name, step, ref kinds) => {
                self.kinds.insert((name, step), kinds.clone());
                rig.cache.hold(&owner(name), step, &self.of_step(name, step));
            }
            Step::Add(name, step, kind) => {
                self.kinds.entry((name, step)).or_default().insert(kind);
                rig.cache.add(&owner(name), step, &self.key(name, kind));
            }
            Step::ChangeIdentity(name, tenant) => {
                self.tenants.insert(name, tenant);
                STEPS.iter().for_each(|step| rig.cache.hold(&owner(name), step, &self.of_step(name, step)));
            }
            Step::Free(name) => {
                self.kinds.retain(|(other, _), _| *other != name);
                rig.cache.free(&owner(name));
            }
            Step::Deny(tenant) => rig.server.with(|state| _ = state.denied.insert(account(tenant))),
            Step::Allow(tenant) => rig.server.with(|state| _ = state.denied.remove(&account(tenant))),
        }
    }

    fn check(&self, rig: &Rig) {
        let watches = rig.cache.watches();
        assert!(watches.iter().map(|status| &status.key).eq(&self.running()));
        assert_eq!(*rig.record.informers.lock(), watches.len());
        for status in &watches {
            let holders = OWNERS.iter().filter(|name| self.of_owner(name).contains(&status.key));
            assert_eq!(status.holders, Vec::from_iter(holders.map(|name| owner(name))));

            let Identity::ServiceAccount(account) = status.key.identity() else { unreachable!() };
            if rig.server.with(|state| state.denied.contains(status.key.identity())) {
                assert_eq!(rig.failure(&status.key), Some(Reason::Forbidden));
            } else {
                let objects = rig.cache.try_store(&status.key).unwrap().unwrap().list(None);
                let namespaces = Vec::from_iter(objects.iter().map(|object| object.namespace()));
                assert_eq!(namespaces, [account.namespace()], "an identity reads through its own informer");
            }
        }
        let synced = watches.iter().filter(|status| status.state == WatchState::Synced);
        assert_eq!(rig.server.with(|state| state.open_watches), synced.count());
        for name in OWNERS {
            let (held, scheme) = (self.of_owner(name), rig.cache.scheme(&owner(name)));
            assert!(rig.cache.held(&owner(name), None).iter().map(|(key, _)| key).eq(&held));
            assert!(scheme.iter().map(|served| served.kind()).eq(held.iter().map(WatchKey::kind)));
        }
    }
}

async fn play(steps: Vec<Step>) {
    let (rig, mut model) = (Rig::new(), Model::default());
    for (name, tenant) in KINDS.iter().flat_map(|name| TENANTS.iter().map(move |tenant| (name, tenant))) {
        rig.server.with(|state| state.put(&kind(name), &(tenant, "x").into(), json!({})));
    }
    for step in steps {
        let (before, was_failing) = (model.running(), rig.server.with(|state| !state.denied.is_empty()));
        model.take(&step, &rig);
        settle().await;
        let mut calls = rig.calls();
        model.take(&step, &rig);
        settle().await;

        if matches!(step, Step::Deny(_) | Step::Allow(_)) {
            rig.close_watches();
            advance(11).await;
        } else if !was_failing {
            assert_eq!(rig.calls(), NOTHING, "a repeated call does nothing");
            let started = &model.running() - &before;
            let asks = |key: &WatchKey| ["list", "watch"].map(|verb| format!("{verb} {}", key.kind().name()));
            let mut expected = Vec::from_iter(started.iter().flat_map(asks));
            calls.retain(|call| call != "discover");
            calls.sort();
            expected.sort();
            assert_eq!(calls, expected, "only new keys are listed and watched");
        }
        rig.calls();
        model.check(&rig);
    }
    OWNERS.iter().for_each(|name| rig.cache.free(&owner(name)));
    settle().await;
    assert!(rig.cache.watches().is_empty());
    assert_eq!(rig.server.with(|state| (state.open_watches, state.connections)), (0, 0));
    assert_eq!((*rig.record.informers.lock(), *rig.record.bytes.lock()), (0, 0));
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn running_informers_are_exactly_what_live_owners_hold(steps in collection::vec(step(), 0..40)) {
        on_paused_time(play(steps));
    }
}
