//! One watch that stands in for those of many informers that each want one object by name.
//!
//! It asks for metadata only and stores nothing. It tells an informer that its object has changed, and the informer
//! lists that one name again. So neighbours cost no memory, and their content never crosses the network.

mod registry;
mod subscribers;
mod task;

pub(crate) use registry::{Membership, SharedWatches};
pub(crate) use subscribers::Subscription;
