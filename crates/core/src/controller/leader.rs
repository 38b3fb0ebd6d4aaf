//! Leader election on a Lease.

mod config;
mod elector;
mod record;
#[cfg(test)]
mod tests;

pub use config::LeaderElection;
#[allow(unused_imports)]
pub(crate) use elector::Elector;
