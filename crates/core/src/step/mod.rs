//! The [`Step`] trait, and what a step is given and gives back.

mod budget;
mod context;
mod contract;
mod env;
mod error;
mod fence;
mod function;
mod memory;
mod nested;
mod outcome;
mod partition;
mod pass;
mod plan;
mod reader;
mod setup;
mod trace;
mod tracker;
mod trust;
mod values;
mod view;

pub(crate) use budget::{Budget, Reservation};
pub use context::{Context, Exec, Lookup};
pub use contract::Step;
pub(crate) use env::{Env, Former};
pub use error::{Error, Result};
pub(crate) use fence::{Fence, HeldShard, Writes, fenced};
pub use function::{SendFn2, SendFn3};
pub(crate) use memory::{Conflict, Memory, Mutation, Refusals, Vanished};
pub use nested::Nested;
pub use outcome::Outcome;
pub(crate) use partition::Partition;
pub use pass::Trigger;
pub(crate) use pass::{Pass, Refresh};
pub(crate) use plan::one_line;
pub use plan::{Action, FieldChange, Planned};
pub(crate) use reader::PendingReader;
pub use reader::Reader;
pub(crate) use setup::{Description, Outline, Rights};
pub use setup::{Setup, SetupError};
pub use trace::{NodeState, ObjectStatus};
pub(crate) use trace::{Seen, Trace, Write, cut};
pub(crate) use trust::Trust;
pub(crate) use values::Values;
pub use view::View;

pub use crate::planner::Account;
