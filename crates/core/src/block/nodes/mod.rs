//! The kinds of node. Each file adds its methods to the [`Builder`](super::Builder).

mod claim;
mod external;
mod generated;
mod managed;
mod observed;

pub use claim::Claim;
pub use external::{External, Progress};
pub use generated::Keys;
pub use managed::ManagedResource;
