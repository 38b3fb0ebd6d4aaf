//! One list and watch: the state that it shares with readers and writers, and the task that feeds it.

mod backoff;
mod shared;
mod task;

pub(crate) use shared::{Informer, not_held};
pub(crate) use task::{PAGE_SIZE, run};
