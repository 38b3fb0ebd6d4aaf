//! One store: the state that it shares with readers and writers, and the task that keeps it current.

mod state;
mod task;

pub(crate) use state::{Informer, not_held};
pub(crate) use task::{PAGE_SIZE, run};
