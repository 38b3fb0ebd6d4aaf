//! Which path wants which name, during one pass.

use std::collections::{BTreeMap, BTreeSet};

use super::{Keeper, Slot};
use crate::{
    object::{
        Key, Kind,
        mark::{Mark, is_under},
    },
    step::{Account, Error, Result},
};

/// The path that wants each object name in this pass, by cluster, group and kind.
#[derive(Default)]
struct Claims(BTreeMap<(Option<Account>, String, Key), String>);

/// What a path makes of its object, when another asks for the name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    /// It may still want it.
    Wanted,
    /// It can do without it. It may be taken if that loses nothing.
    Spare,
    /// The path has left the code, or is in the same set.
    Free,
}

/// The steps that have said in this pass which paths they want: the scope of each, and those paths with their
/// places in its list.
#[derive(Default)]
struct Lists(Vec<(String, BTreeMap<String, usize>)>);

/// The paths that wait for another step's object in this pass.
#[derive(Default)]
struct Waits(Vec<Wait>);

struct Wait {
    /// Those of the step that waits.
    scopes: Vec<String>,
    path: String,
    holder: String,
    /// Whether its new object is to be derived from the one that it has.
    reads_own: bool,
}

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

    /// Says that these are all the paths that the step wants, so that a later step may take its other objects.
    pub(crate) fn want_only(&self, paths: BTreeMap<String, usize>) {
        self.cx.in_pass(|lists: &mut Lists| lists.0.push((self.cx.path().into(), paths)));
    }

    /// Notes that `slot` waits for the name of the object at `holder`, a path of another step.
    pub(super) fn wait_for(&self, slot: &Slot<'_>, holder: &str, reads_own: bool) {
        let wait =
            Wait { scopes: self.scopes.to_vec(), path: slot.path.into(), holder: holder.into(), reads_own };
        self.cx.in_pass(|waits: &mut Waits| waits.0.push(wait));
    }

    /// What another step makes of its object at `path`. Wanting another name is not yet giving this one up: the
    /// step removes the object itself, once it has the new one. But if it waits for this step, one has to yield.
    pub(super) fn usage_elsewhere(&self, path: &str) -> Usage {
        if !self.cx.env().description.scopes.iter().any(|scope| is_under(path, scope)) {
            return Usage::Free;
        }
        let is_dropped = |Lists(lists): &mut Lists| {
            lists.iter().any(|(scope, paths)| is_under(path, scope) && !paths.contains_key(path))
        };
        if self.cx.in_pass(is_dropped) {
            return Usage::Spare;
        }
        self.cx.in_pass(|Waits(waits): &mut Waits| {
            let first = waits.iter().filter(|wait| wait.path == path && !wait.reads_own);
            let (mut next, mut visited): (Vec<_>, _) =
                (first.map(|wait| &*wait.holder).collect(), BTreeSet::new());
            while let Some(holder) = next.pop() {
                if self.scope_of(holder).is_some() {
                    return Usage::Spare;
                }
                let onward =
                    waits.iter().filter(|wait| wait.scopes.iter().any(|scope| is_under(holder, scope)));
                next.extend(onward.map(|wait| &*wait.holder).filter(|holder| visited.insert(*holder)));
            }
            Usage::Wanted
        })
    }
}

pub(crate) fn name_clash(kind: &Kind, key: &Key, first: &str, second: &str) -> Error {
    Error::terminal(format!("{first} and {second} both want {} {key}", kind.name())).with_reason("NameClash")
}
