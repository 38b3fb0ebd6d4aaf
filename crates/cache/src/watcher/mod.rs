//! Talking to the server about one watch key: what informers and shared watches have in common.

mod backoff;
mod client;
mod failures;
mod turns;

pub(crate) use client::{Target, Watcher};
pub(crate) use failures::is_refusal;
pub(crate) use turns::Turns;
