use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

/// Values that are shared by key, and last only while someone else has them.
pub(crate) struct WeakMap<K, V>(BTreeMap<K, Weak<V>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V> WeakMap<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.get(key)?.upgrade()
    }

    pub(crate) fn insert(&mut self, key: K, value: V) -> Arc<V> {
        self.0.retain(|_, value| value.strong_count() > 0);
        let value = Arc::new(value);
        self.0.insert(key, Arc::downgrade(&value));
        value
    }

    pub(crate) fn get_or_insert(&mut self, key: K, new: impl FnOnce() -> V) -> Arc<V> {
        self.get(&key).unwrap_or_else(|| self.insert(key, new()))
    }

    /// The entries from `key` on, in order.
    pub(crate) fn from(&self, key: &K) -> impl Iterator<Item = (&K, Arc<V>)> + use<'_, K, V> {
        self.0.range(key..).filter_map(|(key, value)| Some((key, value.upgrade()?)))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, Arc<V>)> {
        self.0.iter().filter_map(|(key, value)| Some((key, value.upgrade()?)))
    }
}
