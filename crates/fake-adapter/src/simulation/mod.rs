//! The asynchronous shell around the server: virtual time, processes, connections and watches.

mod connection;
mod host;
mod kubeconfig;
mod process;
mod pulse;
mod watch;
mod world;

pub(crate) use host::Host;
pub(crate) use kubeconfig::write as write_kubeconfig;
pub use process::Process;
pub(crate) use pulse::Failure;
pub(crate) use world::{Executor, World};
