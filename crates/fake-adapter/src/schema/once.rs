//! What is done once for all the clusters of a process.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use parking_lot::Mutex;

/// What was compiled from each source. A test may make thousands of clusters with the same CRD.
pub(super) struct Compiled<T>(Mutex<BTreeMap<String, Arc<T>>>);

impl<T> Compiled<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(super) fn get(&self, source: &str, compile: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock();
        all.get(source)
            .cloned()
            .unwrap_or_else(|| all.entry(source.into()).or_insert(Arc::new(compile())).clone())
    }
}

/// Says that a write was let through without one of its CRD's checks.
pub(super) fn report_unchecked(what: &str) {
    static REPORTED: Compiled<()> = Compiled::new();
    // Not `eprintln!`, whose output a passing test hides.
    REPORTED.get(what, || _ = writeln!(std::io::stderr(), "warning: the fake cluster does not check {what}"));
}
