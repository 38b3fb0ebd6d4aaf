//! Runs Kelson operators against a real Kubernetes cluster, through kube.
//!
//! [`run`] is all that most `main`s need. [`Runner`] adds metrics and probes, further clusters, and a shutdown of
//! your own.
//!
//! # Features
//!
//! `ring` (the default) and `aws-lc-rs` choose the cryptography behind TLS. With both, `aws-lc-rs` is used. A
//! provider that the program has installed as rustls's default wins over either, and is needed with neither.

mod connect;
mod error;
mod metrics;
mod probes;
mod runner;
mod runtime;
mod signals;
mod wire;

pub use error::Error;
/// The way to a cluster, for [`Runner::new`]. A new major version of kube is a new one of this crate.
#[doc(no_inline)]
pub use kube::Config;
pub use runner::{Runner, run};
