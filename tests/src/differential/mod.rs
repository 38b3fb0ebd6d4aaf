//! The same random operations on two clusters, and a comparison of all that comes back.
//!
//! An [`Episode`] is made from a seed, and played on each cluster in a new namespace. Each gives a [`Transcript`].
#![allow(clippy::unwrap_used, reason = "a failed step of a test should panic")]

mod bodies;
mod dice;
mod episode;
mod play;
mod pods;
mod transcript;

pub(crate) use dice::Dice;
pub use episode::Episode;
pub use transcript::Transcript;
