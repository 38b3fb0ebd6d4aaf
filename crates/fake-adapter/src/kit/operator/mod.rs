//! An operator in a simulated process, on the same loop and cache as in production.

mod launch;
mod life;
mod record;
mod running;
mod stirrer;

pub use launch::Launch;
pub use record::Track;
pub use running::Running;
pub(super) use running::{is_routine, reads, writes};
