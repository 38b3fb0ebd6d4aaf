//! Recording, keeping, pruning and tearing down what an owner made.

mod adopt;
mod claims;
mod failures;
mod identify;
mod keep;
mod keeper;
mod ledger;
mod remove;
mod retain;
mod set;
mod strays;
mod survey;
mod sweep;
mod vanished;

pub(crate) use claims::{Usage, name_clash};
pub(crate) use failures::gather_briefly;
pub(crate) use keep::{Kept, Ownership, Slot};
pub(crate) use keeper::{AT_ONCE, Keeper, concurrently};
pub(crate) use ledger::Ledger;
pub(crate) use set::Members;
pub(crate) use strays::sweep_strays;
pub(crate) use sweep::CleanUp;
pub(crate) use vanished::Vanished;
