//! What is watched, as plain data: the set-diff and the reference counts.

mod key;

pub use key::{WatchKey, WatchSet};
