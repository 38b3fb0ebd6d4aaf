use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use kelson::port::Listener;
use parking_lot::Mutex;

/// Those who are told what informers see.
#[derive(Default)]
pub(crate) struct Listeners(Mutex<Arc<Vec<Arc<dyn Listener>>>>);

impl Listeners {
    pub(crate) fn add(&self, listener: Arc<dyn Listener>) {
        Arc::make_mut(&mut self.0.lock()).push(listener);
    }

    pub(crate) fn clear(&self) {
        // A listener may own the cache, so it is dropped only once the lock is released.
        let listeners = std::mem::take(&mut *self.0.lock());
        drop(listeners);
    }

    /// Calls each in turn, with no lock held. One that panics does not keep the news from the others.
    pub(crate) fn tell(&self, call: impl Fn(&dyn Listener)) {
        let listeners = self.0.lock().clone();
        for listener in listeners.iter() {
            if catch_unwind(AssertUnwindSafe(|| call(&**listener))).is_err() {
                tracing::error!("a cache listener panicked");
            }
        }
    }
}
