//! What is watched, as plain data: the set-diff and the reference counts.

mod diff;
mod holdings;
mod key;

pub use diff::{Diff, diff};
pub use holdings::Holdings;
pub use key::{WatchKey, WatchSet};
