//! How the kit follows a simulation without sending a call of its own.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;

use super::Transition;
use crate::{Call, server::Change};

/// Is told what happens, with the cluster locked, so it must not use the cluster.
pub(super) trait Tap: Send + Sync {
    fn called(&self, _call: &Call) {}

    /// The changes of one request follow, and then its call if a process sent it.
    fn serving(&self) {}

    fn changed(&self, _transition: &Transition) {}

    /// Whether it has work under way that the cluster cannot see.
    fn is_working(&self) -> bool {
        false
    }
}

/// Held weakly, since a tap may hold the simulation.
#[derive(Default)]
pub(crate) struct Taps {
    taps: Mutex<Vec<Weak<dyn Tap>>>,
    operators: Mutex<usize>,
}

impl Taps {
    pub(super) fn add(&self, tap: &Arc<impl Tap + 'static>) {
        let mut taps = self.taps.lock();
        taps.retain(|tap| tap.strong_count() > 0);
        taps.push(Arc::downgrade(tap) as _);
    }

    /// Calls are told apart by the name of their process, so each operator gets its own.
    pub(super) fn next_operator_name(&self) -> String {
        let mut count = self.operators.lock();
        *count += 1;
        if *count == 1 { "operator".into() } else { format!("operator-{count}") }
    }

    fn alive(&self) -> Vec<Arc<dyn Tap>> {
        self.taps.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn called(&self, call: &Call) {
        self.alive().iter().for_each(|tap| tap.called(call));
    }

    pub(crate) fn changed(&self, time: Duration, cluster: &str, changes: &[Change]) {
        let taps = self.alive();
        taps.iter().for_each(|tap| tap.serving());
        for transition in changes.iter().filter_map(|change| Transition::new(time, cluster, change.objects()))
        {
            taps.iter().for_each(|tap| tap.changed(&transition));
        }
    }

    pub(crate) fn any_working(&self) -> bool {
        self.alive().iter().any(|tap| tap.is_working())
    }
}
