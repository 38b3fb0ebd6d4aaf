use std::fmt;

use kelson::{Controller, Error, Key, Kind, Object, Operator, Outcome, Result, Step, port::Patch};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    Fields, fields, tally,
    write::{Sort, Write},
};
use crate::{
    Cluster, Running,
    cluster::accepted,
    json::text,
    kit::{diff::indented, operator::writes},
};

impl Cluster {
    /// A given / expect case for a whole controller, on this cluster as it is now.
    pub fn case<P: Object>(&self, controller: Controller<P>) -> Case {
        let (cluster, operator, kind) = (self.clone(), controller.into(), Kind::of::<P>());
        Case { cluster, operator, kind, owner: None, expected: Expected::default() }
    }

    /// A case for one step or mounted block, as the tree of a controller named `test` that stores no conditions.
    pub fn step_case<P: Object>(&self, step: impl Step<P>) -> Case {
        self.case(Controller::new("test", step))
    }
}

/// What a controller is given, and every write, event and track that it should make, in any order.
///
/// ```
/// use k8s_openapi::api::core::v1::{ConfigMap, Secret};
/// use kelson::prelude::*;
///
/// let notes = Child::new("notes", |_, secret: &Secret| {
///     let mut notes = ConfigMap::default();
///     notes.metadata.name = secret.metadata.name.clone();
///     Ok(notes)
/// });
/// kelson_fake::Cluster::new()
///     .step_case(notes)
///     .given("{apiVersion: v1, kind: Secret, metadata: {name: ann}}")
///     .expect_create("{kind: ConfigMap, metadata: {name: ann}}")
///     .expect_event("Created")
///     .pass();
/// ```
#[must_use = "a case does nothing until `pass`, `failing_pass` or `until_quiet`"]
pub struct Case {
    cluster: Cluster,
    operator: Operator,
    kind: Kind,
    owner: Option<Key>,
    expected: Expected,
}

#[derive(Default)]
struct Expected {
    writes: Vec<Write>,
    events: Vec<String>,
    tracks: Vec<String>,
    any_events: bool,
}

impl Case {
    /// Applies objects to the cluster now, each with its status.
    #[track_caller]
    pub fn given(self, objects: impl Fields) -> Self {
        for object in fields::read(objects) {
            let status = object["status"].clone();
            let stored = self.cluster.apply_json(object);
            if !status.is_null() {
                let (metadata, patch) = (&stored["metadata"], Patch::Merge(json!({"status": status})));
                let key = Key::new(metadata["namespace"].as_str(), text(&metadata["name"]));
                let kind = Kind::new(text(&stored["apiVersion"]), text(&stored["kind"]));
                accepted(self.cluster.objects(kind).patch_status(key, patch));
            }
        }
        self
    }

    /// Says which owner gets the pass, where the cluster has several.
    pub fn owner(mut self, key: impl Into<Key>) -> Self {
        self.owner = Some(key.into());
        self
    }

    /// Expects a write that creates each object, which is then stored with these fields.
    #[track_caller]
    pub fn expect_create(self, objects: impl Fields) -> Self {
        self.expect(Sort::Create, objects)
    }

    /// Expects a write to each existing object, which is then stored with these fields.
    #[track_caller]
    pub fn expect_update(self, objects: impl Fields) -> Self {
        self.expect(Sort::Update, objects)
    }

    /// Expects a write to the status of each object, which is then stored with these fields.
    #[track_caller]
    pub fn expect_status(self, objects: impl Fields) -> Self {
        self.expect(Sort::Status, objects)
    }

    /// Expects a delete of each object. Only its kind, namespace and name can be given.
    #[track_caller]
    pub fn expect_delete(self, objects: impl Fields) -> Self {
        self.expect(Sort::Delete, objects)
    }

    /// Expects a write with these fields that the server, or a fault, refuses.
    #[track_caller]
    pub fn expect_refused(self, objects: impl Fields) -> Self {
        self.expect(Sort::Refused, objects)
    }

    #[track_caller]
    fn expect(mut self, sort: Sort, objects: impl Fields) -> Self {
        self.expected
            .writes
            .extend(fields::read(objects).into_iter().map(|object| Write::expected(sort, object)));
        self
    }

    /// Expects one event: `Created`, `Normal Created`, or that followed by a colon and the whole message.
    pub fn expect_event(mut self, event: &str) -> Self {
        self.expected.events.push(event.into());
        self
    }

    /// Lets events go unlisted. Those that are expected must still come.
    pub fn allow_other_events(mut self) -> Self {
        self.expected.any_events = true;
        self
    }

    /// Expects a track, as a [`Track`](crate::Track) prints: `ConfigMap default/settings`, or for a list
    /// `Pod default/* with app=web`.
    pub fn expect_track(mut self, track: &str) -> Self {
        self.expected.tracks.push(track.into());
        self
    }

    /// Runs one pass over the owner, and returns its outcome.
    ///
    /// # Panics
    /// If the pass fails, or does anything but what is expected, with a list of the differences.
    #[track_caller]
    pub fn pass(self) -> Outcome {
        match self.one_pass() {
            (Ok(outcome), complaints) => {
                fail_on(&complaints);
                outcome
            }
            (Err(error), complaints) => {
                panic!("the pass failed: {error}{}", indented(&complaints.join("\n")))
            }
        }
    }

    /// Runs one pass that should fail, and returns its error.
    ///
    /// # Panics
    /// If the pass succeeds, or does anything but what is expected.
    #[track_caller]
    pub fn failing_pass(self) -> Error {
        let (result, complaints) = self.one_pass();
        fail_on(&complaints);
        match result {
            Ok(outcome) => panic!("the pass should have failed, and ended with {outcome:?}"),
            Err(error) => error,
        }
    }

    /// Runs the controller over all its owners until the cluster is [quiet](Cluster::settle), and stops it.
    ///
    /// # Panics
    /// If it does anything but what is expected, or if the same input renders differently in further passes.
    #[track_caller]
    pub fn until_quiet(self) {
        let running = launch(&self.cluster, self.operator).run();
        self.cluster.settle();
        let complaints = self.expected.compare(&running);
        accepted(running.probe_rendering());
        running.crash();
        fail_on(&complaints);
    }

    #[track_caller]
    fn one_pass(self) -> (Result<Outcome>, Vec<String>) {
        let key = self.the_owner();
        let running = self.cluster.launch(Operator::new).prepare();
        let result = self.cluster.block_on(self.operator.pass(running.ports(), &self.kind, &key));
        running.crash();
        (result, self.expected.compare(&running))
    }

    #[track_caller]
    fn the_owner(&self) -> Key {
        let objects = self.cluster.objects(&self.kind);
        let owners =
            accepted(self.owner.as_ref().map_or_else(|| objects.list(), |key| Ok(vec![objects.get(key)?])));
        let [owner] = &owners[..] else {
            panic!(
                "a pass needs one {}, and the cluster has {}: use `given` or `owner`",
                self.kind.name(),
                owners.len()
            );
        };
        Key::new(owner["metadata"]["namespace"].as_str(), text(&owner["metadata"]["name"]))
    }
}

/// A case never restarts its operator, so it is made only once.
fn launch(cluster: &Cluster, operator: Operator) -> crate::Launch {
    let operator = Mutex::new(Some(operator));
    cluster.launch(move || operator.lock().take().unwrap_or_default())
}

impl Expected {
    fn compare(&self, running: &Running) -> Vec<String> {
        let made: Vec<_> = running.calls(writes()).iter().map(Write::made).collect();
        let mut events = tally::events(&self.events, &running.events());
        events.retain(|complaint| !self.any_events || complaint.starts_with("missing"));
        [tally::writes(&self.writes, &made), events, tally::tracks(&self.tracks, &running.tracks())].concat()
    }
}

#[track_caller]
fn fail_on(complaints: &[String]) {
    assert!(complaints.is_empty(), "the case did not go as expected:{}", indented(&complaints.join("\n")));
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Case").field("kind", &self.kind).finish_non_exhaustive()
    }
}
