//! The [`Context`]. Each file adds the methods of one concern.

mod frame;
mod identity;
mod owner;
mod read;
mod rehearse;
mod secret_values;
mod send;
mod state;
mod watch;
mod write;

pub use frame::Context;
pub use read::Lookup;
