//! The dynamic cache, through whole operators.

mod accounts;
mod clusters;
mod failures;
mod inventory;
mod manifests;
mod objects;
pub(crate) mod stage;
mod watch;
