//! `crds`, and `crds --check`.

mod breaks;
mod command;

pub(super) use command::{Crds, note_undefined_kinds};
