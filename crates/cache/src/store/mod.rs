//! What one informer knows, as plain data: no lock, no clock, no I/O.

mod contents;
mod echoes;
mod index;
mod table;
mod version;

pub(crate) use contents::{Contents, Seen};
pub(crate) use echoes::Echoes;
pub(crate) use table::Table;
pub(crate) use version::{has_reached, is_before};
