//! The parent reconciler, the steps, the write strategies and the loop.

mod accounts;
mod adoption;
mod child;
mod child_set;
mod conditions;
mod context;
mod finalizers;
mod flow;
mod names;
mod parent;
mod queue;
mod races;
pub(crate) mod rig;
mod secrets;
mod setup;
mod strategies;
mod triggers;
