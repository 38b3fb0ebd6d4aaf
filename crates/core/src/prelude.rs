//! What most operators use: `use kelson::prelude::*;`.

pub use crate::{
    Child, ChildSet, Context, Controller, Desired, Error, Operator, Outcome, Readiness, Result, Step,
    Verdict, always,
    block::{Block, Scope},
    object::{Key, Kind, Selector},
    port::Propagation,
    sequence,
    step::{Account, Lookup, View},
    tree::{Objects, Report, cast, recover, stateful, step, when, with_config, with_finalizer},
};
