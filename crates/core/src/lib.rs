//! A framework for Kubernetes operators: a tree of steps, reusable blocks and a dynamic cache.

pub mod block;
pub mod controller;
mod inventory;
mod manage;
pub mod object;
pub mod port;
pub mod prelude;
pub mod status;
pub mod step;
pub mod tree;
pub mod watch_set;

// Their types are in Kelson's signatures, so these are the versions to use.
pub use {jiff, k8s_openapi, kube_core, serde_json};

pub use async_trait::async_trait;
pub use controller::{Controller, Operator};
pub use manage::{Desired, IntoDesired};
pub use object::{Key, Kind, Object, RawObject};
pub use status::{Readiness, Verdict};
pub use step::{Context, Error, Outcome, Result, Step};
pub use tree::{Child, ChildSet};
