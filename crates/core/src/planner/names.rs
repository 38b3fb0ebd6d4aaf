//! The table of one pass: what each path wants, and who may have each name.
//!
//! Steps run one after another, so a step cannot know what a later one wants. A path that wants another's object
//! therefore waits, and a path that gives an object up may withhold it. [`Names::conclude`] sees the whole pass, and
//! hands over to the next one which objects may change hands and which may go.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use super::{Account, Found, PathMap, Retention, Want, intent::ancestors};
use crate::object::{Key, Kind, mark::ANY_ITEM};

/// What no two objects can share. The kind's version is no part of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    key: Key,
    kind: (String, String),
    cluster: Option<Account>,
}

impl Name {
    pub(crate) fn new(account: &Account, kind: &Kind, key: Key) -> Self {
        Self { key, kind: (kind.name().into(), kind.group().into()), cluster: account.remote().cloned() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.0, self.key)
    }
}

/// A path's wish for the name of an object that another path has.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Wait {
    pub(crate) name: Name,
    pub(crate) uid: String,
    /// The path that has the object.
    pub(crate) holder: String,
    /// Whether the object's mark says that it is retained.
    pub(crate) is_retained: bool,
    /// Whether the last wish that was seen for the object was unknown.
    pub(crate) is_unsure: bool,
    /// Whether the waiter would go on retaining it, with the data that it has.
    pub(crate) keeps_retained: bool,
    /// Whether the waiter derives its new object from the one that it has, and so cannot give that up first.
    pub(crate) carries_values: bool,
    /// Whether the waiter is in the holder's set, and would leave the object's content as it is.
    pub(crate) keeps_content: bool,
}

/// What one pass has settled for the next, by UID. It holds for one generation of the owner.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Handover {
    /// The objects that a path that wants their names may take.
    takeable: BTreeSet<String>,
    /// The unwanted objects that no other step wants either.
    removable: BTreeSet<String>,
    /// The objects that have changed hands, which a lagging cache may go on showing at their former paths.
    taken: BTreeSet<String>,
}

/// How the table stands at the end of a pass.
#[derive(Debug, Default)]
pub(crate) struct Conclusion {
    pub(crate) handover: Handover,
    /// Whether another pass would get further.
    pub(crate) is_progress: bool,
    /// Why some path cannot have the name that it wants.
    pub(crate) refusals: Vec<String>,
}

/// An unwanted object that another step might want.
#[derive(Debug)]
struct Offer {
    name: Name,
    /// The steps and nodes that manage its kind.
    others: Vec<String>,
}

/// Where a chain of waits leads.
enum Chain {
    /// To an object that its path has given up.
    Free,
    /// Back to its start. `true` if some link of it loses nothing.
    Cycle(bool),
    /// To a path that is neither done nor waiting for a name.
    Stuck,
}

#[derive(Debug, Default)]
pub(crate) struct Names {
    /// The paths under which today's steps manage objects. Any other path has left the code.
    scopes: Arc<BTreeSet<String>>,
    wants: PathMap<Want>,
    retention: PathMap<Retention>,
    /// The wishes that do not hold for the paths below theirs.
    exact_retention: BTreeMap<String, Retention>,
    /// The ids of the items of each `mount_each` that has listed them.
    items: BTreeMap<String, Vec<String>>,
    claims: BTreeMap<Name, String>,
    /// The names that pending paths are known to want although they have not claimed them.
    expected: BTreeMap<Name, String>,
    /// The pending paths that have an object.
    holders: BTreeSet<String>,
    /// The path that each object was written for, by UID.
    written: BTreeMap<String, String>,
    waits: BTreeMap<String, Wait>,
    offers: BTreeMap<String, Offer>,
    handed_over: Handover,
    /// The objects that a path has begun to take.
    taking: BTreeSet<String>,
    /// What a list has left out because it could not be decoded. Nothing is then known to be unwanted.
    pub(crate) unreadable: Option<String>,
}

impl Names {
    pub(crate) fn new(scopes: Arc<BTreeSet<String>>, handed_over: Handover) -> Self {
        Self { scopes, handed_over, ..Self::default() }
    }

    pub(crate) fn want(&self, path: &str) -> Want {
        let unsaid = || if self.has_left_the_code(path) { Want::Unwanted } else { Want::Pending };
        self.wants.get(path).unwrap_or_else(unsaid)
    }

    pub(crate) fn has_left_the_code(&self, path: &str) -> bool {
        !ancestors(path).any(|path| self.scopes.contains(path))
    }

    pub(crate) fn set_want(&mut self, path: &str, want: Want) {
        self.wants.set(path, want);
    }

    /// As [`set_want`](Self::set_want), whatever has been said of the paths below.
    pub(crate) fn reset(&mut self, path: &str, want: Want) {
        self.wants.reset(path, want);
    }

    pub(crate) fn set_items(&mut self, path: &str, ids: Vec<String>) {
        self.items.insert(path.into(), ids);
    }

    /// `path` in each listed item. If the items are not known, their `mount_each` speaks for them.
    fn in_each_item(&self, path: &str) -> Vec<String> {
        let Some((before, after)) = path.split_once(ANY_ITEM) else { return vec![path.into()] };
        match self.items.get(before.trim_end_matches('/')) {
            Some(ids) => {
                ids.iter().flat_map(|id| self.in_each_item(&format!("{before}{id}{after}"))).collect()
            }
            None => vec![before.trim_end_matches('/').into()],
        }
    }

    pub(crate) fn set_written(&mut self, path: &str, uid: &str) {
        self.wants.set(path, Want::Written);
        self.written.insert(uid.into(), path.into());
    }

    pub(crate) fn is_written(&self, uid: &str) -> bool {
        self.written.get(uid).is_some_and(|path| self.want(path) == Want::Written)
    }

    pub(crate) fn retention(&self, path: &str) -> Retention {
        self.exact_retention.get(path).copied().or_else(|| self.retention.get(path)).unwrap_or(Retention::No)
    }

    pub(crate) fn set_retention(&mut self, path: &str, retention: Retention) {
        self.retention.set(path, retention);
    }

    pub(crate) fn set_exact_retention(&mut self, path: String, retention: Retention) {
        self.exact_retention.insert(path, retention);
    }

    /// Gives `name` to the first path that asks for it. The error names both.
    pub(crate) fn claim(&mut self, name: Name, path: &str) -> Result<(), String> {
        match self.claims.get(&name) {
            Some(first) if first != path => return Err(format!("{first} and {path} both want {name}")),
            Some(_) => {}
            None => _ = self.claims.insert(name, path.into()),
        }
        Ok(())
    }

    /// Takes back the claims and waits of the paths that are about to say anew what they want.
    pub(crate) fn withdraw(&mut self, is_void: impl Fn(&str) -> bool) {
        self.claims.retain(|_, path| !is_void(path));
        self.waits.retain(|path, _| !is_void(path));
    }

    pub(crate) fn expect(&mut self, name: Name, path: &str) {
        self.expected.insert(name, path.into());
    }

    pub(crate) fn note_holder(&mut self, path: &str) {
        self.holders.insert(path.into());
    }

    pub(crate) fn may_take(&self, wait: &Wait) -> bool {
        self.unreadable.is_none()
            && !self.is_retained_against(wait)
            && (self.want(&wait.holder) != Want::Pending || self.handed_over.takeable.contains(&wait.uid))
    }

    fn is_retained_against(&self, wait: &Wait) -> bool {
        let is_wished = match self.retention(&wait.holder) {
            // The pass that handed it over saw the wish, which this one may learn only later.
            Retention::Unknown => !self.handed_over.takeable.contains(&wait.uid),
            Retention::No => wait.is_unsure && self.want(&wait.holder) == Want::Unwanted,
            Retention::Yes => true,
        };
        (wait.is_retained || is_wished) && !wait.keeps_retained
    }

    pub(crate) fn begin_taking(&mut self, uid: &str) {
        self.taking.insert(uid.into());
    }

    pub(crate) fn wait(&mut self, path: &str, wait: Wait) {
        self.waits.insert(path.into(), wait);
    }

    /// The path whose object `path` waits for.
    pub(crate) fn awaited_by(&self, path: &str) -> Option<&str> {
        self.waits.get(path).map(|wait| &*wait.holder)
    }

    /// The path that has the name that `path` wants, the one that this waits for, and so on.
    pub(crate) fn all_awaited_by(&self, path: &str) -> impl Iterator<Item = &str> {
        std::iter::successors(self.awaited_by(path), |path| self.awaited_by(path)).take(self.waits.len())
    }

    /// Why an object that its path has given up must stay for now. `others` are the paths that may yet want it.
    pub(crate) fn withholds(&self, found: &Found, name: &Name, others: &[String]) -> Option<String> {
        let (object, uid) = (&found.object, found.object.uid());
        if let Some(path) = self.wanted_by(name) {
            return Some(format!("{object} stays, since {path} wants its name"));
        }
        if self.was_found_removable(uid) {
            return None;
        }
        if self.handed_over.takeable.contains(uid) {
            return Some(format!("{object} stays, since another step or node wants its name"));
        }
        let other = self.undecided(name, others)?;
        Some(format!("{object} stays until {other} has said whether it wants it"))
    }

    pub(crate) fn was_found_removable(&self, uid: &str) -> bool {
        self.handed_over.removable.contains(uid)
    }

    /// One of `others`, or a member of one, that might yet want `name`.
    fn undecided(&self, name: &Name, others: &[String]) -> Option<String> {
        others.first()?;
        let others: Vec<_> = others.iter().flat_map(|other| self.in_each_item(other)).collect();
        // A path that has a Secret brings its own values to a new name. One that has a claim does not bring its data.
        let is_provided = |path: &str| name.kind.0 == "Secret" && self.holders.contains(path);
        let named: BTreeSet<&str> =
            self.claims.values().chain(self.expected.values()).map(|path| &**path).collect();
        let mut paths = others.iter().flat_map(|other| [&**other].into_iter().chain(self.wants.below(other)));
        paths
            .find(|path| self.want(path) == Want::Pending && !is_provided(path) && !named.contains(path))
            .map(String::from)
    }

    /// The path that wants `name`, and does not have it yet. One whose namespace is not known yet may want it in any.
    fn wanted_by(&self, name: &Name) -> Option<&String> {
        let anywhere = || self.expected.get(&Name { key: Key::new(None, name.key.name()), ..name.clone() });
        let path = self.claims.get(name).or(self.expected.get(name)).or_else(anywhere);
        path.filter(|path| self.want(path) == Want::Pending)
    }

    /// Notes that an object was, or would have been, withheld.
    pub(crate) fn offer(&mut self, uid: &str, name: Name, others: Vec<String>) {
        self.offers.insert(uid.into(), Offer { name, others });
    }

    pub(crate) fn conclude(&self) -> Conclusion {
        let mut conclusion = Conclusion::default();
        let Conclusion { handover, refusals, .. } = &mut conclusion;
        for (path, wait) in self.waits.iter().filter(|_| self.unreadable.is_none()) {
            let refusal = |why: &str| format!("{path} cannot have {}: {} {why}", wait.name, wait.holder);
            match self.follow(path, wait) {
                _ if self.is_retained_against(wait) => {
                    let is_unknown = !wait.is_retained && self.retention(&wait.holder) != Retention::Yes;
                    let why = "might retain it, and the input that would say is missing";
                    refusals.push(refusal(if is_unknown { why } else { "retains it" }));
                }
                Chain::Cycle(false) => refusals.push(refusal(
                    "derives its new object from it, so a swap would lose values. Move one to a free name first",
                )),
                Chain::Free | Chain::Cycle(true) if self.loses_nothing(wait) => {
                    handover.takeable.insert(wait.uid.clone());
                }
                _ => {}
            }
        }
        // A takeover that failed goes on from where it was, so that the error stays in view.
        let is_open = |uid: &&String| self.taking.contains(*uid) && !self.is_written(uid);
        handover.takeable.extend(self.handed_over.takeable.iter().filter(is_open).cloned());

        let (taken, left): (Vec<_>, Vec<_>) = self.offers.iter().partition(|(uid, _)| self.is_written(uid));
        let is_free = |(_, Offer { name, others }): &(&String, &Offer)| {
            self.wanted_by(name).is_none() && self.undecided(name, others).is_none()
        };
        handover.removable = left.into_iter().filter(is_free).map(|(uid, _)| uid.clone()).collect();
        handover.taken = taken.into_iter().map(|(uid, _)| uid.clone()).collect();
        let Handover { takeable, removable, taken } = &self.handed_over;
        conclusion.is_progress = !(handover.taken.is_subset(taken)
            && handover.takeable.is_subset(takeable)
            && handover.removable.is_subset(removable));
        conclusion
    }

    /// Whether the holder can do without its object while it has no other.
    fn loses_nothing(&self, wait: &Wait) -> bool {
        wait.keeps_content || self.waits.get(&wait.holder).is_none_or(|holder| !holder.carries_values)
    }

    fn follow<'a>(&'a self, start: &str, mut wait: &'a Wait) -> Chain {
        let mut can_break = false;
        for _ in 0..self.waits.len() {
            can_break |= self.loses_nothing(wait);
            match self.waits.get(&wait.holder) {
                _ if self.is_retained_against(wait) => break,
                _ if wait.holder == start => return Chain::Cycle(can_break),
                Some(next) => wait = next,
                None if self.want(&wait.holder) == Want::Pending => break,
                None => return Chain::Free,
            }
        }
        Chain::Stuck
    }
}
