//! A container with one value per type.

use std::{any::Any, sync::Arc};

/// Shared values, such as the operator's and the stash.
#[derive(Clone, Default)]
pub(crate) struct Values(Vec<Arc<dyn Any + Send + Sync>>);

impl Values {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.0.retain(|held| !held.is::<T>());
        self.0.push(Arc::new(value));
    }

    /// Adds the values of `fallback`, which those already here hide.
    pub(crate) fn inherit(&mut self, fallback: &Self) {
        self.0.extend(fallback.0.iter().cloned());
    }

    pub(crate) fn get<T: 'static>(&self) -> Option<&T> {
        self.0.iter().find_map(|held| held.downcast_ref())
    }

    pub(crate) fn share<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.0.iter().find_map(|held| held.clone().downcast().ok())
    }
}
