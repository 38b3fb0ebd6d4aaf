//! Why an owner is not ready: from one pass that only looks, or from the passes of a running operator.

mod due;
mod history;
mod inspector;
mod nodes;
mod recording;
mod status;
mod stored;

pub use inspector::{Inspector, Search};
pub use nodes::NodeStatus;
pub use status::OwnerStatus;
pub use stored::{ConditionStatus, OwnerState};
