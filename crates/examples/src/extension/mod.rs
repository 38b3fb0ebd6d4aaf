//! Extension shows the dynamic cache: it installs any objects, as an account of the owner's choosing.

mod api;
mod tree;

pub use api::{Extension, ExtensionSpec, ExtensionStatus};
pub use tree::controller;
