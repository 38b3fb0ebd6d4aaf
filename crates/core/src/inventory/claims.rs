//! Which path wants which name, during one pass.

use std::collections::BTreeMap;

use super::{Keeper, Slot};
use crate::{
    object::{Key, Kind, mark::Mark},
    step::{Account, Error, Result},
};

/// The path that wants each object name in this pass, by cluster, group and kind.
#[derive(Default)]
struct Claims(BTreeMap<(Option<Account>, String, Key), String>);

impl Keeper<'_> {
    pub(super) fn claim(&self, slot: &Slot<'_>, key: &Key) -> Result {
        let cluster = Some(self.cx.account().clone()).filter(|account| !account.is_local());
        let name = (cluster, Mark::kind_text(slot.kind), key.clone());
        self.cx.in_pass(|claims: &mut Claims| {
            match claims.0.entry(name).or_insert_with(|| slot.path.into()) {
                first if first == slot.path => Ok(()),
                first => Err(name_clash(slot.kind, key, first, slot.path)),
            }
        })
    }

    /// Takes back the claims of the paths that are about to say anew what they want.
    pub(super) fn unclaim(&self, is_void: impl Fn(&str) -> bool) {
        self.cx.in_pass(|claims: &mut Claims| claims.0.retain(|_, path| !is_void(path)));
    }

    pub(super) fn has_claimed(&self, path: &str) -> bool {
        self.cx.in_pass(|claims: &mut Claims| claims.0.values().any(|claimant| claimant == path))
    }
}

pub(crate) fn name_clash(kind: &Kind, key: &Key, first: &str, second: &str) -> Error {
    Error::terminal(format!("{first} and {second} both want {} {key}", kind.name())).with_reason("NameClash")
}
