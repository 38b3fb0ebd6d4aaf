//! Conditions, and the rules that say when an object is ready.

mod condition;
mod readiness;
mod roll_up;
mod rules;

pub(crate) use condition::condition_of;
pub use condition::{ConditionType, Verdict};
pub use readiness::Readiness;
pub(crate) use roll_up::{ConditionRules, Ending, Reports};
