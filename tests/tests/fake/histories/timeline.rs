//! A history's changes, decoded once for all the guarantees. An index is a position among them.

use std::{collections::BTreeMap, time::Duration};

use kelson::{Key, object::marks};
use kelson_fake::{Cluster, Effect, Match, Transition, Verb};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::Value;

use super::{
    model::Knobs,
    tree::{Mix, Shape},
};

/// A pass takes no time, unless it waits for a list that has failed.
pub(super) const LONGEST_PASS: Duration = Duration::from_secs(4);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Mark {
    /// The owner's. It is empty once the object has been released.
    pub(super) uid: String,
    pub(super) path: String,
    pub(super) retain: bool,
    pub(super) unsure: bool,
}

/// An object as one change left it.
pub(super) struct Version {
    pub(super) index: usize,
    pub(super) change: Transition,
    pub(super) json: Value,
    /// Empty for an object without one.
    pub(super) mark: Mark,
    /// The index of the same object's version before this one.
    pub(super) previous: Option<usize>,
}

impl Version {
    pub(super) fn place(&self) -> (&str, Key) {
        (self.change.object().kind().name(), self.change.object().key())
    }

    pub(super) fn uid(&self) -> &str {
        self.change.object().uid()
    }

    pub(super) fn is_by_operator(&self) -> bool {
        self.change.process().is_some()
    }

    pub(super) fn is_alive(&self) -> bool {
        self.change.effect() != Effect::Deleted && !self.change.object().is_terminating()
    }

    pub(super) fn has_label(&self, label: &str) -> bool {
        self.json["metadata"]["labels"][label].is_string()
    }

    pub(super) fn has_either_label(&self) -> bool {
        self.has_label(marks::CONTROLLER_LABEL) || self.has_label(marks::OWNER_LABEL)
    }

    pub(super) fn has_reference(&self) -> bool {
        self.json["metadata"]["ownerReferences"][0].is_object()
    }

    pub(super) fn is_released(&self) -> bool {
        self.mark.retain && self.mark.uid.is_empty()
    }

    pub(super) fn password(&self) -> Option<&str> {
        self.json["data"]["password"].as_str()
    }

    /// What the knob `.v` sets, if the kind shows it.
    pub(super) fn content(&self) -> Option<&str> {
        self.json["data"]["v"].as_str().or(self.json["spec"]["serviceName"].as_str().map(|name| &name[1..]))
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (kind, key) = self.place();
        write!(f, "{kind} {key} (of {:?})", self.mark.path)
    }
}

/// One owner, from its creation to its deletion.
#[derive(Default)]
pub(super) struct Life {
    pub(super) uid: String,
    pub(super) specs: Vec<(usize, Knobs)>,
    /// Where its deletion began.
    pub(super) ending: Option<usize>,
    pub(super) is_orphaning: bool,
    /// Where its inventory first said that it is orphaning.
    pub(super) orphaning_stored: Option<usize>,
    pub(super) is_gone: bool,
}

impl Life {
    /// The specs that it had at any time from one index to another.
    pub(super) fn specs(&self, from: usize, to: usize) -> impl Iterator<Item = &Knobs> {
        let first = self.specs.iter().rposition(|(index, _)| *index < from).unwrap_or(0);
        self.specs[first..].iter().take_while(move |(index, _)| *index <= to).map(|(_, spec)| spec)
    }

    pub(super) fn has_ended(&self, index: usize) -> bool {
        self.ending.is_some_and(|ending| ending < index)
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    pub(super) versions: Vec<Version>,
    pub(super) lives: Vec<Life>,
    /// The first index after the last quiet but this one.
    pub(super) start: usize,
    /// Whether every step was sure to run on the spec that the owner had at `start`.
    pub(super) was_spec_seen: bool,
    is_spec_seen: bool,
    /// When the operator listed owners, which it does after a gap in its watch.
    pub(super) lists: Vec<Duration>,
    latest: BTreeMap<String, usize>,
}

impl Timeline {
    pub(super) fn recent(&self) -> &[Version] {
        &self.versions[self.start..]
    }

    pub(super) fn life(&self, uid: &str) -> Option<&Life> {
        self.lives.iter().find(|life| life.uid == uid)
    }

    pub(super) fn living(&self) -> Option<&Life> {
        self.lives.last().filter(|life| life.ending.is_none())
    }

    pub(super) fn before(&self, version: &Version) -> Option<&Version> {
        version.previous.map(|index| &self.versions[index])
    }

    /// The last version before an index of each object that had not gone by then.
    pub(super) fn objects_at(&self, index: usize) -> impl Iterator<Item = &Version> {
        let latest: BTreeMap<_, _> =
            self.versions[..index].iter().map(|version| (version.uid(), version)).collect();
        latest.into_values().filter(|version| version.change.effect() != Effect::Deleted)
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Version> {
        self.objects_at(self.versions.len())
    }

    /// The index of the first change at or after a time.
    pub(super) fn index_at(&self, time: Duration) -> usize {
        self.versions.partition_point(|version| version.change.time() < time)
    }

    /// Whether the user deleted it. The user deletes only a living owner's objects, and the collector only others.
    pub(super) fn is_removed_by_user(&self, version: &Version) -> bool {
        let is_living = self.life(&version.mark.uid).is_some_and(|life| !life.has_ended(version.index));
        version.change.begins_deletion() && !version.is_by_operator() && is_living
    }

    fn add(&mut self, change: &Transition) {
        let (index, json) = (self.versions.len(), change.object().decode::<Value>().unwrap());
        let (uid, annotations) = (change.object().uid(), &json["metadata"]["annotations"]);
        let mark =
            annotations[marks::MARK_ANNOTATION].as_str().map(|mark| serde_json::from_str(mark).unwrap());
        if json["kind"] == "Mix" {
            if change.effect() == Effect::Created {
                self.lives.push(Life { uid: uid.into(), ..Life::default() });
            }
            let (life, knobs) = (self.lives.last_mut().unwrap(), Knobs::deserialize(&json["spec"]).unwrap());
            if life.specs.last().is_none_or(|(_, last)| *last != knobs) {
                life.specs.push((index, knobs));
            }
            let is_stored = annotations["inventory.kelson.dev/mix"]
                .as_str()
                .is_some_and(|it| it.contains(r#""orphaned":true"#));
            life.ending = life.ending.or(change.begins_deletion().then_some(index));
            life.is_orphaning |=
                json["metadata"]["finalizers"].as_array().is_some_and(|all| all.contains(&"orphan".into()));
            life.orphaning_stored = life.orphaning_stored.or(is_stored.then_some(index));
            life.is_gone = change.effect() == Effect::Deleted;
        }
        let previous = self.latest.insert(uid.into(), index);
        self.versions.push(Version {
            index,
            change: change.clone(),
            json,
            mark: mark.unwrap_or_default(),
            previous,
        });
    }
}

/// A simulation's timeline.
#[derive(Default)]
pub(super) struct Shared(Mutex<Timeline>);

impl Shared {
    /// The timeline at a quiet that these changes lead to.
    pub(super) fn up_to(
        &self,
        shape: Shape,
        cluster: &Cluster,
        changes: &[Transition],
    ) -> MutexGuard<'_, Timeline> {
        let mut timeline = self.0.lock();
        if changes.len() > timeline.versions.len() {
            (timeline.start, timeline.was_spec_seen) = (timeline.versions.len(), timeline.is_spec_seen);
            changes[timeline.start..].iter().for_each(|change| timeline.add(change));
            timeline.is_spec_seen = timeline.living().is_some()
                && (shape == Shape::Always || cluster.ready::<Mix>("a") == "True");
            timeline.lists =
                cluster.calls(Match::verb(Verb::List).of::<Mix>()).iter().map(|call| call.time()).collect();
        }
        timeline
    }
}
