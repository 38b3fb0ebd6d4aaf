//! Site shows the tree: a sync step, and children that are optional, generated or in another namespace.

mod api;
mod tree;

pub use api::{Site, SiteSpec};
pub use tree::{ACCEPTS_MIRRORS, MIRROR_FINALIZER, controller};
