//! The owner of a pass: what its objects are called and marked, and which objects are its own or may become so.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Account, Found, Intent, Ownership};
use crate::object::{
    Key, Kind,
    mark::{Mark, Provenance},
    name,
};

/// The owner, as one step sees it.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) controller: &'a str,
    pub(crate) kind: &'a Kind,
    pub(crate) key: &'a Key,
    pub(crate) uid: &'a str,
    /// Who the step acts as.
    pub(crate) account: &'a Account,
    pub(crate) is_terminating: bool,
    /// Whether all that it made is to be released: by its annotation, or by `--cascade=orphan`.
    pub(crate) is_orphaning: bool,
}

impl Owner<'_> {
    pub(crate) fn owns(&self, provenance: &Provenance) -> bool {
        provenance.belongs_to(self.controller, self.uid)
    }

    /// Whether a mark was written for this owner, or for an earlier one of its name.
    pub(crate) fn is_named_in(&self, mark: &Mark) -> bool {
        mark.version.is_none()
            && (&*mark.controller, &mark.kind, &mark.owner())
                == (self.controller, &Mark::kind_text(self.kind), self.key)
    }

    /// The name of the object that `desired` stands for, if its kind has namespaces. A generated name is that of
    /// one of the `existing` objects, or else the one for this `attempt`.
    pub(crate) fn name_for<'f>(
        &self,
        intent: &Intent<'_>,
        desired: &Value,
        original_path: &str,
        mut existing: impl Iterator<Item = &'f Found>,
        attempt: u32,
    ) -> Key {
        let namespace = text(desired, "namespace").or(self.key.namespace());
        let is_here = |found: &&Found| found.object.namespace().is_none_or(|at| Some(at) == namespace);
        let name = match (text(desired, "name"), text(desired, "generateName")) {
            (Some(name), _) => name.into(),
            (None, Some(prefix)) => match existing.find(|found| is_here(found) && !found.is_backup()) {
                Some(found) => found.object.name().into(),
                None => name::generated_name(intent.kind, prefix, self.uid, intent.path, attempt),
            },
            (None, None) => name::default_name(intent.kind, self.key.name(), original_path),
        };
        Key::new(namespace, &name)
    }

    /// Whether the object `key` can have an owner reference that the garbage collector would honour.
    pub(crate) fn can_own(&self, key: &Key) -> bool {
        self.account.is_local()
            && self.key.namespace().is_none_or(|_| key.namespace() == self.key.namespace())
    }

    pub(crate) fn mark(&self, intent: &Intent<'_>, key: &Key, original_path: &str) -> Mark {
        Mark {
            controller: self.controller.into(),
            kind: Mark::kind_text(self.kind),
            namespace: self.key.namespace().map(String::from),
            name: self.key.name().into(),
            uid: self.uid.into(),
            path: intent.path.into(),
            born: (original_path != intent.path).then(|| original_path.into()),
            order: intent.order,
            referenced: intent.ownership != Ownership::None && self.may_refer(intent, key),
            retain: intent.retain,
            seal: Mark::seal_for(intent.kind, key.namespace(), key.name()),
            ..Mark::default()
        }
    }

    /// The object's reference to the owner: ours, or else one that the desired function gave it.
    pub(crate) fn reference(&self, intent: &Intent<'_>, key: &Key, desired: &Value) -> Option<Value> {
        let mut given = desired["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        match intent.ownership {
            _ if !self.may_refer(intent, key) => None,
            Ownership::None => given.find(|reference| reference["uid"] == self.uid).cloned(),
            Ownership::Required | Ownership::WhereLegal => Some(json!({
                "apiVersion": self.kind.api_version(), "kind": self.kind.name(),
                "name": self.key.name(), "uid": self.uid, "controller": true,
                // Blocking needs a right on the owner that another account has no reason to hold.
                "blockOwnerDeletion": self.account.is_operator(),
            })),
        }
    }

    fn may_refer(&self, intent: &Intent<'_>, key: &Key) -> bool {
        self.can_own(key) && !intent.retain && !self.is_orphaning
    }

    /// Whether an object that is not the owner's may become so, with `mark`. `is_accepted` asks the step's `adopt`.
    pub(crate) fn may_adopt(&self, found: &Found, mark: &Mark, is_accepted: impl FnOnce() -> bool) -> bool {
        found.provenance.controller.is_none()
            && !found.object.is_terminating()
            && match found.mark() {
                Some(old) if old.retain => old.same_owner_name(mark) && found.path == mark.path,
                Some(old) if self.is_restored(found, old, mark) => true,
                Some(old) => {
                    old.uid != mark.uid
                        && (found.provenance.is_orphaned() || old.same_owner_name(mark))
                        && is_accepted()
                }
                None => is_accepted(),
            }
    }

    /// Whether the `old` mark was written for this very path of an owner of this name, which had another UID then. In
    /// another cluster, that owner could be a namesake that still lives.
    fn is_restored(&self, found: &Found, old: &Mark, mark: &Mark) -> bool {
        self.account.is_local() && old.uid != mark.uid && old.same_owner_name(mark) && found.path == mark.path
    }

    /// Whether `objects`, as the server has them, show that the owner was `deleted` with `--cascade=orphan`, which
    /// takes every reference to it away. `None` if none of them ever had one.
    pub(crate) fn was_orphaned(&self, objects: &[Provenance], deleted: Timestamp) -> Option<bool> {
        let ours = || objects.iter().filter(|provenance| self.owns(provenance));
        // One whose create was in flight got its reference after the garbage collector had done its work.
        let is_older =
            |provenance: &Provenance| provenance.created.parse().is_ok_and(|at: Timestamp| at < deleted);
        if ours().any(|provenance| provenance.controller.is_some() && is_older(provenance)) {
            return Some(false);
        }
        ours().any(Provenance::is_orphaned).then_some(true)
    }

    /// Whether one of `objects` might show an orphaning, had Kelson not removed its reference for an unknown wish.
    pub(crate) fn may_hide_orphaning(&self, objects: &[Provenance]) -> bool {
        objects.iter().any(|it| self.owns(it) && it.is_unsure())
    }
}

/// A field of an object's metadata. The server treats an empty one as missing.
pub(crate) fn text<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object["metadata"][field].as_str().filter(|text| !text.is_empty())
}
