//! What the server does to particular kinds: defaults, the fields that it sets, and validation.

mod access;
pub(crate) mod addresses;
mod causes;
mod config;
mod container;
pub(crate) mod defaults;
mod enums;
mod immutable;
mod job;
pub(crate) mod metadata;
mod network;
mod part;
mod pod;
pub(crate) mod prepare;
mod service;
mod storage;
pub(crate) mod syntax;
pub(crate) mod validation;
mod workload;

pub(crate) use causes::Causes;
pub(crate) use part::Part;
