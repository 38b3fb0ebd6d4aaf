//! From an identity to a client that acts as it.

mod client;
mod clusters;
mod kubeconfig;

pub(crate) use clusters::Clusters;
#[cfg(feature = "cli")]
pub(crate) use kubeconfig::choose_config;
pub(crate) use kubeconfig::infer_config;
