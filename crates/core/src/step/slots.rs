//! Containers with one value per type.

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

/// Mutable state that the layers above keep for a pass or an owner.
#[derive(Default)]
pub(crate) struct Slots(Vec<Box<dyn Any + Send>>);

impl Slots {
    pub(crate) fn get<T: 'static>(&mut self) -> Option<&mut T> {
        self.0.iter_mut().find_map(|held| held.downcast_mut())
    }

    pub(crate) fn with<T: Default + Send + 'static, R>(&mut self, act: impl FnOnce(&mut T) -> R) -> R {
        if let Some(held) = self.get() {
            return act(held);
        }
        let mut fresh = Box::<T>::default();
        let result = act(&mut fresh);
        self.0.push(fresh);
        result
    }
}
