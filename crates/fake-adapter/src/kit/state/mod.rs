//! Taking the state of a simulation, and comparing two that generated different values.

mod compare;
mod pattern;
mod secrets;
mod snapshot;

pub(super) use compare::{ANOTHER_STATE, differences};
pub(super) use pattern::{Bindings, Vocabulary};
pub(super) use secrets::{Vault, embeds, values as secret_values};
pub(super) use snapshot::{Place, Snapshot, checked_pointer};
