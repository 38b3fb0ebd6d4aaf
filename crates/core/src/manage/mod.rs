//! Making one object match its desired form. Children, lists of objects and block nodes all write through here.

mod apply;
mod breaker;
mod desired;
mod immutable;
mod merge;
mod options;
mod ownership;
mod stamp;
mod write;

pub(crate) use breaker::count_deletion;
pub use desired::{Desired, IntoDesired};
pub(crate) use desired::{erase, to_json};
pub(crate) use options::{Options, option_methods};
pub(crate) use stamp::stamp;
pub(crate) use write::{Converged, Subject};
