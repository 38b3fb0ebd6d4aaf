use std::{collections::BTreeMap, sync::Arc};

use futures::future::{BoxFuture, FutureExt, Shared, WeakShared};
use parking_lot::Mutex;

type Calls<K, T> = BTreeMap<K, WeakShared<BoxFuture<'static, T>>>;

/// Lets concurrent callers share one call for each key. The call is dropped if they all give up.
pub(super) struct SingleFlight<K, T>(Arc<Mutex<Calls<K, T>>>);

impl<K, T> Default for SingleFlight<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Ord + Clone + Send + 'static, T: Clone + Send + Sync + 'static> SingleFlight<K, T> {
    /// The call under way for `key`, or else `call`.
    pub(super) fn join(&self, key: K, call: BoxFuture<'static, T>) -> Shared<BoxFuture<'static, T>> {
        let mut calls = self.0.lock();
        if let Some(call) = calls.get(&key).and_then(WeakShared::upgrade) {
            return call;
        }
        let (all, finished) = (self.0.clone(), key.clone());
        let call = call.inspect(move |_| _ = all.lock().remove(&finished)).boxed().shared();
        calls.extend(call.downgrade().map(|call| (key, call)));
        call
    }
}
