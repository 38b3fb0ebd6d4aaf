//! The shell around the [planner](crate::planner): it reads what a decision needs, and does what that says.
//!
//! | file | job |
//! | --- | --- |
//! | `scope` | takes one step's intents |
//! | `snapshot`, `observe`, `search`, `server` | hold and make its reads |
//! | `apply`, `write`, `once`, `replace`, `prune` | ask the planner, until nothing is left to do |
//! | `execute`, `update` | write; nothing else here does |
//! | `containers` | keeps the Namespace and the CRD of what is kept |
//! | `items` | reads what the items of a `mount_each` have |
//! | `additions` | adds fields to someone else's objects |
//! | `pass`, `labels` | what is done once for the owner, before and after its steps |

mod additions;
mod apply;
mod containers;
mod execute;
mod failures;
mod items;
mod labels;
mod observe;
mod once;
mod orphaning;
mod pass;
mod prune;
mod replace;
mod scope;
mod search;
mod server;
mod snapshot;
#[cfg(test)]
mod tests;
mod unanswered;
mod update;
mod write;

pub(crate) use additions::Adder;
pub(crate) use apply::{Applied, Members};
pub(crate) use failures::gather_briefly;
pub(crate) use labels::{label_retry, note_deletion};
pub(crate) use orphaning::{ORPHANING, is_ahead_of_the_watch};
pub(crate) use pass::{begin, end, finish, note_owner, watch_inventory};
pub(crate) use prune::{CleanUp, CleanUps};
pub(crate) use scope::{AT_ONCE, Applier, concurrently, concurrently_made, name_clash};
