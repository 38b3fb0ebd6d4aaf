//! What is written and deleted, decided by pure functions.
//!
//! Steps state [`Intent`]s. The [`Names`] table says which path holds and which wants each name. From those and
//! what has been read, [`write::decide`] and [`prune::decide`] give an action, or ask for another read. Nothing here
//! locks, awaits or sends; the applier does that.

mod account;
mod found;
mod intent;
mod inventory;
mod names;
mod owner;
pub(crate) mod prune;
#[cfg(test)]
mod tests;
pub(crate) mod write;

pub use account::Account;
pub(crate) use found::Found;
pub(crate) use intent::{Intent, Ownership, PathMap, Retention, Want};
pub(crate) use inventory::{Contents, Entry, Inventory, Remembered};
pub(crate) use names::{Handover, Name, Names, Wait};
pub(crate) use owner::{Owner, text};
