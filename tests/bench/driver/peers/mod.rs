//! The contenders that are written in Rust without Kelson.

pub(crate) mod floor;
pub(crate) mod kube_rs;
pub(crate) mod site;
