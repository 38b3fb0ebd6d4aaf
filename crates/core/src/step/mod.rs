//! The [`Step`] trait, and what a step is given and gives back.

mod account;
mod context;
mod contract;
mod env;
mod error;
mod function;
mod nested;
mod outcome;
mod pass;
mod plan;
mod reader;
mod setup;
mod slots;
mod tracker;
mod view;

pub use account::Account;
pub(crate) use account::Trust;
pub use context::{Context, Lookup};
pub use contract::Step;
pub(crate) use env::{Env, Fence, Former};
pub use error::{Error, Result};
pub use function::{SendFn2, SendFn3};
pub use nested::Nested;
pub use outcome::Outcome;
pub use pass::Trigger;
pub(crate) use pass::{Pass, Refresh};
pub(crate) use plan::one_line;
pub use plan::{Action, FieldChange, Planned};
pub(crate) use reader::PendingReader;
pub use reader::Reader;
pub(crate) use setup::{Description, Outline, Rights};
pub use setup::{Setup, SetupError};
pub(crate) use slots::Values;
pub use view::View;
