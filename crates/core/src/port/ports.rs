use std::sync::Arc;

use super::{Cache, Events, Metrics, Runtime};

/// Everything that an operator needs to run. An adapter makes it.
///
/// It is good for one run or one plan, whose end stops the cache of every clone.
#[derive(Clone)]
#[non_exhaustive]
pub struct Ports {
    /// The way to the cluster.
    pub cache: Arc<dyn Cache>,
    /// Clocks, tasks and randomness.
    pub runtime: Arc<dyn Runtime>,
    /// Where measurements go.
    pub metrics: Arc<dyn Metrics>,
    /// Where events go. With none, the operator writes them to the cluster.
    pub events: Option<Arc<dyn Events>>,
}

opaque_debug!(Ports);

impl Ports {
    /// Ports whose events go to the cluster.
    pub fn new(cache: Arc<dyn Cache>, runtime: Arc<dyn Runtime>, metrics: Arc<dyn Metrics>) -> Self {
        Self { cache, runtime, metrics, events: None }
    }
}
