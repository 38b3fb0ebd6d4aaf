//! Pooled informers, raw-byte stores and per-owner caches for Kelson operators.
//!
//! [`Informers`] implements [`kelson::port::Cache`] over any [`Connector`](kelson::port::Connector). Adapters
//! build it with [`Informers::new`]; operators do not depend on this crate.

mod informer;
mod informers;
mod listeners;
mod pool;
mod session;
mod shared_watch;
mod signal;
mod store;
mod watcher;
mod weak_map;
mod write;

pub use informers::Informers;
