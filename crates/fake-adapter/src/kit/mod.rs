//! The test kit: running operators, stand-ins, given / expect cases and the fault sweep.

mod condition;
mod journal;
mod operator;
mod stand_in;
mod tap;
mod workload;

pub use condition::Condition;
pub use journal::{Journal, Transition};
pub use operator::{Launch, Running, Track};
pub use stand_in::StandIn;
pub(crate) use tap::Taps;
