//! The test kit: running operators, stand-ins, given / expect cases and the fault sweep.

mod case;
mod condition;
mod content;
mod convergence;
mod diff;
mod journal;
mod operator;
mod outside;
mod stand_in;
mod sweep;
mod tap;
mod workload;

pub use case::{Case, Fields};
pub use condition::Condition;
pub(crate) use convergence::rewriting;
pub use journal::{Journal, Transition};
pub use operator::{Launch, Running, Track};
pub(crate) use outside::Outside;
pub use stand_in::StandIn;
pub use sweep::{Coverage, Finding, Findings, Sweep};
pub(crate) use tap::Taps;
