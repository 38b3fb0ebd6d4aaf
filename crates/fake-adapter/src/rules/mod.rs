//! What the server does to particular kinds: defaults, the fields that it sets, and validation.

pub(crate) mod defaults;
mod findings;
pub(crate) mod immutable;
pub(crate) mod metadata;
pub(crate) mod prepare;
pub(crate) mod validation;
mod workload;

pub(crate) use findings::Findings;
