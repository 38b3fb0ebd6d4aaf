//! From an identity to a client that acts as it.

mod client;
mod clusters;
mod dial;
mod endpoint;
mod kubeconfig;
mod pool;
mod proxy;

pub(crate) use client::OwnConnection;
pub(crate) use clusters::Clusters;
pub(crate) use endpoint::Endpoint;
#[cfg(feature = "cli")]
pub(crate) use kubeconfig::choose_config;
pub(crate) use kubeconfig::infer_config;
