//! What a test keeps beside a cluster.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;

use crate::Cluster;

/// One value of each type.
#[derive(Default)]
pub(crate) struct Outside(Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Cluster {
    /// This simulation's one value of type `T`, made when first asked for. It stands for something outside the
    /// cluster, such as a vendor's API: it survives the operator's restarts, and no other simulation shares it.
    ///
    /// ```
    /// use std::sync::Mutex;
    ///
    /// #[derive(Default)]
    /// struct Buckets(Mutex<Vec<String>>);
    ///
    /// let cluster = kelson_fake::Cluster::new();
    /// cluster.outside::<Buckets>().0.lock().unwrap().push("photos".into());
    /// assert_eq!(cluster.outside::<Buckets>().0.lock().unwrap().len(), 1);
    /// ```
    pub fn outside<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut values = self.world.outside.0.lock();
        values.iter().find_map(|value| value.clone().downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(T::default());
            values.push(value.clone());
            value
        })
    }
}
