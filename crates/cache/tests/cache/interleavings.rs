//! Random orders of writes, replies, events and relists on one object, against the server's own log.

use std::collections::{BTreeMap, BTreeSet};

use kelson::{
    object::{RawObject, Selector},
    port::{Delete, Operation},
};
use proptest::{collection, prelude::*};
use serde_json::json;

use crate::{
    rig::*,
    server::{Fault, kind},
};

#[derive(Debug, Clone, Copy)]
enum Step {
    /// We create or update it, with or without the label that the store selects.
    Write {
        selected: bool,
        conditional: bool,
    },
    Delete,
    ForeignWrite {
        selected: bool,
    },
    ForeignDelete,
    Reply(usize),
    Cancel(usize),
    Event,
    Bookmark,
    BeginRelist,
    EndRelist,
}

fn step(relists: u32) -> impl Strategy<Value = Step> {
    let selected = || proptest::bool::weighted(0.8);
    prop_oneof![
        5 => (selected(), selected()).prop_map(|(selected, conditional)| Step::Write { selected, conditional }),
        2 => Just(Step::Delete),
        2 => selected().prop_map(|selected| Step::ForeignWrite { selected }),
        1 => Just(Step::ForeignDelete),
        6 => (0..3usize).prop_map(Step::Reply),
        1 => (0..3usize).prop_map(Step::Cancel),
        6 => Just(Step::Event),
        1 => Just(Step::Bookmark),
        relists => Just(Step::BeginRelist),
        relists => Just(Step::EndRelist),
    ]
}

struct Flight {
    reply: Reply,
    number: usize,
    /// The length of the log once the write was in it.
    entry: usize,
    attributable: bool,
}

struct Game {
    rig: Rig,
    /// Whether the store is that of the object's name, on a shared watch, and not that of a label.
    is_shared: bool,
    flights: BTreeMap<usize, Flight>,
    /// The latest point in the log that the store must reflect.
    floor: usize,
    /// The UIDs whose deletion was answered. That reply has no version, so it cannot raise the floor.
    deleted: BTreeSet<String>,
    /// The entries that are echoes.
    ours: BTreeSet<usize>,
}

impl Game {
    /// What the store would show at each point in the log.
    fn history(&self) -> Vec<Option<String>> {
        let selected = |object: &&RawObject| self.is_shared || object.labels()["app"] == "a";
        let mut history = vec![None];
        for (old, new) in self.rig.server.with(|state| state.log.clone()) {
            let is_bookmark = old.is_none() && new.is_none();
            history.push(if is_bookmark {
                history[history.len() - 1].clone()
            } else {
                new.as_ref().filter(selected).map(label)
            });
        }
        history
    }

    async fn take(&mut self, step: Step) {
        let rig = &self.rig;
        let live = rig.server.with(|state| state.get(&kind("A"), &key("x")));
        let labels = |selected| app(if selected { "a" } else { "b" });
        let mut write = None;
        match (step, live) {
            (Step::Write { selected, .. }, None) => write = Some((create("x", labels(selected)), true)),
            (Step::Write { selected, conditional }, Some(live)) => {
                let version = conditional.then(|| live.resource_version());
                write = Some((patch("x", version, labels(selected)), conditional));
            }
            (Step::Delete, Some(live)) => {
                let delete = Delete::default().if_uid(live.uid()).if_version(live.resource_version());
                write = Some((request("x", Operation::Delete(delete)), true));
            }
            (Step::Delete, None) => {}
            (Step::ForeignWrite { selected }, _) => _ = rig.put("x", labels(selected)),
            (Step::ForeignDelete, _) => rig.remove("x"),
            (Step::Reply(nth) | Step::Cancel(nth), _) => self.end(nth, matches!(step, Step::Reply(_))).await,
            (Step::Event, _) => {
                rig.server
                    .with(|state| state.delivered = state.delivered.map(|n| state.log.len().min(n + 1)));
            }
            (Step::Bookmark, _) => rig.server.with(|state| state.bookmark()),
            (Step::BeginRelist, _) => {
                rig.fault("list A", Fault::Stall);
                rig.server.with(|state| state.expire());
                advance(11).await;
            }
            (Step::EndRelist, _) => rig.heal(),
        }
        if let Some((request, attributable)) = write {
            let reply = self.rig.send_slowly(request).await;
            let (number, entry) = self.rig.server.with(|state| (state.sent - 1, state.log.len()));
            self.flights.insert(number, Flight { reply, number, entry, attributable });
        }
        settle().await;
    }

    async fn end(&mut self, nth: usize, answered: bool) {
        let Some(number) = self.flights.keys().nth(nth % self.flights.len().max(1)).copied() else { return };
        let flight = self.flights.remove(&number).unwrap();
        if !answered {
            return flight.reply.abort();
        }
        self.rig.server.with(|state| state.withheld.remove(&flight.number));
        if flight.reply.await.unwrap().unwrap().is_some() {
            self.floor = self.floor.max(flight.entry);
        } else {
            let (old, _) = self.rig.server.with(|state| state.log[flight.entry - 1].clone());
            self.deleted.insert(old.unwrap().uid().into());
        }
        self.ours.extend(flight.attributable.then_some(flight.entry));
    }
}

/// Returns the game once all has been delivered, having checked after each step that the store shows a true
/// state that is no older than the last it showed, nor than any write that was answered.
async fn play(steps: Vec<Step>, is_shared: bool) -> Game {
    let rig = Rig::new();
    let store = if is_shared {
        rig.crowd().await;
        rig.sync(&named("n", "x")).await
    } else {
        rig.sync(&all("A").matching(Selector::default().equals("app", "a"))).await
    };
    rig.pause_events();
    let mut game = Game {
        rig,
        is_shared,
        flights: BTreeMap::new(),
        floor: 0,
        deleted: BTreeSet::new(),
        ours: BTreeSet::new(),
    };
    for step in steps {
        game.take(step).await;
        let (history, now) = (game.history(), shown(&store).pop());
        assert!(store.get(&key("x")).is_none_or(|object| !game.deleted.contains(object.uid())));
        let ahead = history[game.floor..].iter().position(|state| *state == now);
        game.floor += ahead.unwrap_or_else(|| panic!("{now:?} is before {} in {history:?}", game.floor));
    }
    while !game.flights.is_empty() {
        game.take(Step::Reply(0)).await;
    }
    game.rig.heal();
    game.rig.server.with(|state| state.delivered = None);
    advance(30).await;
    assert_eq!(shown(&store).pop(), game.history().pop().unwrap());
    game
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn every_change_is_told_once_in_order_and_only_echoes_are_attributed(steps in collection::vec(step(0), 0..30)) {
        on_paused_time(async {
            let game = play(steps, false).await;
            let history = game.history();
            let changed = (1..history.len()).filter(|entry| history[entry - 1] != history[*entry]);
            let expected = changed.map(|entry| {
                let side = |entry: usize| history[entry].as_deref().unwrap_or("none");
                let by = if game.ours.contains(&entry) { " by me" } else { "" };
                format!("{} > {}{by}", side(entry - 1), side(entry))
            });
            assert_eq!(game.rig.changes(), Vec::from_iter(expected));
        });
    }

    #[test]
    fn stores_never_go_back_and_changes_form_a_chain_across_relists(
        steps in collection::vec(step(1), 0..40),
        is_shared: bool,
    ) {
        on_paused_time(async {
            let game = play(steps, is_shared).await;
            game.rig.put("x", json!({"labels": {"app": "a"}}));
            settle().await;
            let mut last = None;
            for change in game.rig.record.changes.lock().iter() {
                // An object that only our own write has shown can go without ever having come.
                let (old, new) = (change.old.as_ref().map(label), change.new.as_ref().map(label));
                if old == last || new.is_some() {
                    assert_eq!(old, std::mem::replace(&mut last, new));
                }
            }
            assert_eq!(Some(last), game.history().pop());
        });
    }
}
