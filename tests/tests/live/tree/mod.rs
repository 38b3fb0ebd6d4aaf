//! The tree, in this process, against the real server's versions, `managedFields` and garbage collector.

mod guarantees;
mod ownership;
mod races;
mod stage;
