//! The structure of kinds: built-in ones from a generated table, custom ones from their CRD.

pub(crate) mod builtin;
pub(crate) mod custom;
mod model;
pub(crate) mod openapi;
pub(crate) mod quantity;
pub(crate) mod table;

pub(crate) use model::{Field, Limits, ListStyle, Schema, Shape};
