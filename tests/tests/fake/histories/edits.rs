//! Edits of the knobs. Few slots are on at a time, mostly of one kind, and they share three names.

use proptest::{
    prelude::Strategy,
    strategy::ValueTree,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

use super::model::{CLAIM, CONFIG_MAP, Knobs, SECRET, SLOTS, SWITCHES, Slot, given_name, has_clash, wants};

struct Editor {
    dice: TestRunner,
    knobs: Knobs,
}

pub(super) fn next(present: Option<&Knobs>, seed: u64) -> Knobs {
    let random = TestRng::from_seed(RngAlgorithm::XorShift, &seed.to_le_bytes().repeat(2));
    let dice = TestRunner::new_with_rng(Config::default(), random);
    let mut editor = Editor { dice, knobs: present.cloned().unwrap_or_default() };
    if present.is_none() {
        (0..2 + editor.below(3)).for_each(|_| editor.switch_on());
        (0..editor.below(2)).for_each(|_| editor.flip_a_switch());
        return editor.knobs;
    }
    // Most specs should be sound, so that the end state is judged.
    if editor.below(3) > 0 {
        editor.knobs.retain(|knob, _| !knob.ends_with(".mode") && !knob.ends_with(".off"));
        editor.end_clashes();
    }
    (0..=editor.below(3)).for_each(|_| editor.edit());
    editor.knobs
}

impl Editor {
    fn below(&mut self, limit: usize) -> usize {
        (0..limit).new_tree(&mut self.dice).unwrap().current()
    }

    fn pick<T: Clone>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices = Vec::from_iter(choices);
        (!choices.is_empty()).then(|| choices[self.below(choices.len())].clone())
    }

    fn on(&self) -> Vec<Slot> {
        SLOTS.into_iter().filter(|slot| self.knobs.contains_key(slot.id)).collect()
    }

    fn set(&mut self, knob: impl Into<String>, value: &str) {
        self.knobs.insert(knob.into(), value.into());
    }

    fn flip(&mut self, knob: &str, value: &str) {
        if self.knobs.remove(knob).is_none() {
            self.set(knob, value);
        }
    }

    /// Gives a slot a name, and switches on what it needs.
    fn name(&mut self, slot: Slot, name: &str) {
        let can_leave = matches!(slot.id, "unowned" | "guarded" | "objects/x");
        self.set(slot.id, if can_leave { name } else { name.trim_start_matches("other/") });
        match slot.id {
            "left" => self.set("branch", "on"),
            id if id.starts_with("db/store/") => _ = self.knobs.entry("db/gate".into()).or_insert("-".into()),
            _ => {}
        }
    }

    /// Mostly a free name.
    fn rename(&mut self, slot: Slot) {
        let rivals = self.on().into_iter().filter(|other| other.kind == slot.kind);
        let taken: Vec<_> =
            rivals.filter_map(|other| given_name(&self.knobs, other.id).map(String::from)).collect();
        let may_clash = self.below(8) == 0;
        let names = ["-", "p", "p", "q", "q", "r", "other/p"].into_iter();
        let name = self.pick(
            names.filter(|name| may_clash || !taken.iter().any(|it| it == name.trim_start_matches("other/"))),
        );
        self.name(slot, name.unwrap());
    }

    fn switch_on(&mut self) {
        let usual =
            self.pick(self.on()).map(|slot| slot.kind).or_else(|| self.pick([CONFIG_MAP, SECRET, CLAIM]));
        let kind = usual.filter(|_| self.below(3) > 0);
        let slot =
            self.pick(SLOTS.into_iter().filter(|slot| kind.is_none_or(|kind| slot.kind == kind))).unwrap();
        self.rename(slot);
        if slot.can_keep && self.below(3) == 0 {
            self.set(format!("{}.keep", slot.id), "yes");
        }
    }

    fn flip_a_switch(&mut self) {
        let switch = self.pick(SWITCHES).unwrap();
        self.flip(switch, "on");
    }

    fn end_clashes(&mut self) {
        while has_clash(&wants(&self.knobs)) {
            let slot = self.pick(self.on()).unwrap();
            self.name(slot, "-");
        }
    }

    fn edit(&mut self) {
        let Some(slot) = self.pick(self.on()) else { return self.switch_on() };
        let name = self.knobs[slot.id].clone();
        let peers = SLOTS.into_iter().filter(|other| other.kind == slot.kind && other.id != slot.id);
        let (on, off): (Vec<_>, Vec<_>) = peers.partition(|other| self.knobs.contains_key(other.id));
        let (partner, newcomer) = (self.pick(on), self.pick(off));
        match (self.below(18), partner) {
            (0 | 1, _) => self.switch_on(),
            (2 | 3, _) => _ = self.knobs.remove(slot.id),
            (4..=6, Some(partner)) => {
                let other = self.knobs[partner.id].clone();
                self.name(slot, &other);
                self.name(partner, &name);
            }
            (7..=9, _) => {
                if self.below(2) == 0 {
                    self.rename(slot)
                } else {
                    _ = self.knobs.remove(slot.id)
                }
                let heir = partner.filter(|_| self.below(2) == 0).or(newcomer);
                heir.into_iter().for_each(|heir| self.name(heir, &name));
            }
            (10 | 11, _) if slot.can_keep => self.flip(&format!("{}.keep", slot.id), "yes"),
            (10..=12, _) if slot.has_modes || slot.id.starts_with("db/store/") => {
                let id = if slot.has_modes { slot.id } else { "db/gate" };
                let modes =
                    ["hold", "fail", "invalid"].into_iter().chain((id == "db/gate").then_some("wait"));
                let mode = self.pick(modes).unwrap();
                self.set(format!("{id}.mode"), mode);
            }
            (13, _) => self.flip(&format!("{}.v", slot.id), "2"),
            (14 | 15, _) => self.flip_a_switch(),
            _ => self.rename(slot),
        }
    }
}
