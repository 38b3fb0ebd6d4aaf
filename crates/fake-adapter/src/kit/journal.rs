//! What became of objects, whoever caused it.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use kelson::RawObject;
use parking_lot::Mutex;

use super::tap::Tap;
use crate::{Call, Cluster, Effect};

/// One change to one object. It prints as `created ConfigMap default/web`.
#[derive(Clone)]
pub struct Transition {
    time: Duration,
    pub(super) cluster: String,
    effect: Effect,
    previous: Option<RawObject>,
    object: RawObject,
    process: Option<Arc<str>>,
}

impl Transition {
    pub(super) fn new(time: Duration, cluster: &str, objects: [Option<RawObject>; 2]) -> Option<Self> {
        let (effect, previous, object) = match objects {
            [None, new] => (Effect::Created, None, new?),
            [Some(old), None] => (Effect::Deleted, None, old),
            [old, Some(new)] => (Effect::Updated, old, new),
        };
        Some(Self { time, cluster: cluster.into(), effect, previous, object, process: None })
    }

    /// When it happened, counted from the start of the simulation.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// Whether the object was created, updated or deleted.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// The object afterwards. For a deletion, as it last was.
    pub fn object(&self) -> &RawObject {
        &self.object
    }

    /// The object before an update.
    pub fn previous(&self) -> Option<&RawObject> {
        self.previous.as_ref()
    }

    /// The process whose call made this very change. What the test and the cluster's own controllers do has none.
    pub fn process(&self) -> Option<&str> {
        self.process.as_deref()
    }

    /// Whether the object's deletion began here: it went at once, or became terminating.
    pub fn begins_deletion(&self) -> bool {
        match &self.previous {
            Some(previous) => self.object.is_terminating() && !previous.is_terminating(),
            None => self.effect == Effect::Deleted && !self.object.is_terminating(),
        }
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect = format!("{:?}", self.effect).to_lowercase();
        write!(f, "{effect} {} {}", self.object.kind().name(), self.object.key())
    }
}

impl fmt::Debug for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The changes to a cluster's objects, in order: by operators, the garbage collector, stand-ins and the test.
#[derive(Debug, Clone)]
pub struct Journal(Arc<Pages>);

#[derive(Debug)]
struct Pages {
    cluster: String,
    transitions: Mutex<Vec<Transition>>,
    /// How many of the last transitions came from the latest request. The first is its own, and the rest followed.
    latest: AtomicUsize,
}

impl Tap for Pages {
    fn serving(&self) {
        self.latest.store(0, Relaxed);
    }

    fn called(&self, call: &Call) {
        let mut transitions = self.transitions.lock();
        let first = transitions.len().checked_sub(self.latest.swap(0, Relaxed));
        if let Some(first) =
            first.and_then(|first| transitions.get_mut(first)).filter(|_| call.effect() != Effect::None)
        {
            first.process = Some(call.process.clone());
        }
    }

    fn changed(&self, transition: &Transition) {
        if transition.cluster == self.cluster {
            self.transitions.lock().push(transition.clone());
            self.latest.fetch_add(1, Relaxed);
        }
    }
}

impl Journal {
    /// What has changed since the last call.
    pub fn take(&self) -> Vec<Transition> {
        std::mem::take(&mut self.0.transitions.lock())
    }
}

impl Cluster {
    /// Records every change from now on.
    ///
    /// ```
    /// let cluster = kelson_fake::Cluster::new();
    /// let journal = cluster.journal();
    /// cluster.apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    /// assert_eq!(journal.take()[0].to_string(), "created ConfigMap default/settings");
    /// ```
    pub fn journal(&self) -> Journal {
        let pages = Arc::new(Pages {
            cluster: self.host.name.clone(),
            transitions: Mutex::default(),
            latest: 0.into(),
        });
        self.world.taps.add(&pages);
        Journal(pages)
    }
}
