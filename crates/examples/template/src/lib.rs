//! An operator for the kind [`api::{{kind}}`].

pub mod api;
mod tree;

pub use tree::controller;
