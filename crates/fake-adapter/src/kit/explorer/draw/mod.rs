//! Drawing specs and steps from a seed.

mod scalars;
mod specs;
mod steps;

pub(super) use specs::{Specs, pointers, remove};
pub(super) use steps::Drawer;
