//! What is watched, as plain data.
//!
//! The set-diff and the reference counts are here too, hidden, since only `kelson-cache` needs them.

mod diff;
mod holdings;
mod key;

#[doc(hidden)]
pub use diff::{Diff, diff};
#[doc(hidden)]
pub use holdings::Holdings;
pub use key::WatchKey;
#[doc(hidden)]
pub use key::WatchSet;
