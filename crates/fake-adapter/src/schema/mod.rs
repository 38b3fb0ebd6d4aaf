//! The structure of kinds: built-in ones from a generated table, custom ones from their CRD.

pub(crate) mod builtin;
pub(crate) mod custom;
#[cfg_attr(not(feature = "cel"), path = "no_expressions.rs")]
mod expressions;
mod formats;
mod model;
mod once;
pub(crate) mod openapi;
pub(crate) mod table;
pub(crate) mod validation;

pub(crate) use model::{Field, Limits, ListStyle, Schema, Shape};
