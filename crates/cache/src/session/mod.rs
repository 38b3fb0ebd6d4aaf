//! Connections and discovery, per identity.

mod discovery;
mod registry;
mod single_flight;

pub(crate) use discovery::Session;
pub(crate) use registry::{Sessions, cluster_of};
