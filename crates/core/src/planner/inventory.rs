//! The inventory: an annotation on the owner that says where its objects are. Whoever can edit the owner can edit
//! it, so it never proves that an object is the owner's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Account;
use crate::{
    manage::once::Run,
    object::{Kind, mark::is_under, name::is_dns_label},
};

/// The version of the format.
const VERSION: u64 = 1;

/// One kind in one namespace, as one account sees it; or, without a kind, one external node. A stored format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) step: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<Kind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Account::is_operator")]
    pub(crate) account: Account,
}

impl Entry {
    /// Whether both stand for the same things, through different accounts. An external node has one clean-up,
    /// which runs as the step's current account, so it is the same node in any cluster.
    fn is_replaced_by(&self, other: &Self) -> bool {
        (&self.step, &self.kind, &self.namespace) == (&other.step, &other.kind, &other.namespace)
            && (self.kind.is_none() || (self.account.is_local() && other.account.is_local()))
    }
}

/// What the annotation holds beside its version. A stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(crate) struct Contents {
    pub(crate) entries: BTreeSet<Entry>,
    /// Whether the owner was deleted with `--cascade=orphan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) orphaned: Option<bool>,
    /// The steps whose entries were erased, and that have yet to look for their objects.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) lost: BTreeSet<String>,
    /// The paths of objects that are to be retained, and could not be marked so.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) retained: BTreeSet<String>,
    /// The text of each object that is being replaced, by path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) backups: BTreeMap<String, String>,
    /// What has run, and is not to be made again under the same key, by path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) runs: BTreeMap<String, Run>,
}

impl Contents {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.lost.is_empty() && self.backups.is_empty() && self.runs.is_empty()
    }
}

/// What a process keeps between passes, to rebuild an inventory that someone erases. An entry that was edited in and
/// never worked is not in it, so that it can be edited out again.
#[derive(Debug, Clone, Default)]
pub(crate) struct Remembered {
    contents: Contents,
    /// Whether it has every entry that was stored, or that was found and could not be.
    is_whole: bool,
}

/// The inventory as one pass sees it.
#[derive(Debug, Default)]
pub(crate) struct Inventory {
    pub(crate) contents: Contents,
    /// The entries that are known to be on the owner, under our finalizer.
    stored: BTreeSet<Entry>,
    /// The entries that this process has made, or seen to work.
    proven: BTreeSet<Entry>,
    /// The entries that this pass was the first to record.
    new: BTreeSet<Entry>,
    /// The paths whose backups cannot be read. They are not remembered, so that they can be edited out.
    pub(crate) unreadable: BTreeSet<String>,
    /// The owner has our finalizer, and this process does not remember all that its inventory held.
    is_inherited: bool,
}

impl Inventory {
    pub(crate) fn annotation(controller: &str) -> String {
        format!("inventory.kelson.dev/{controller}")
    }

    /// The finalizer that an owner has for as long as it has an inventory.
    pub(crate) fn finalizer(controller: &str) -> String {
        format!("kelson.dev/{controller}")
    }

    /// Reads the annotation's `text`, and adds what is `remembered`. The finalizer without an inventory shows that it
    /// was erased: all the `scopes` are then lost. One of a later format is refused.
    pub(crate) fn read(
        text: Option<&str>,
        has_finalizer: bool,
        remembered: Option<Remembered>,
        scopes: &BTreeSet<String>,
        current_path: impl Fn(&str) -> String,
    ) -> Result<Self, String> {
        let json: Value = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        if let Some(version) = json["version"].as_u64().filter(|version| *version > VERSION) {
            return Err(format!(
                "the inventory has format {version}, and this operator reads only {VERSION}: upgrade it"
            ));
        }
        // One garbled part does not hide the others. Most are absent, and making an error for each is slow.
        fn part<T: DeserializeOwned + Default>(json: &Value) -> T {
            if json.is_null() { T::default() } else { T::deserialize(json).unwrap_or_default() }
        }
        let is_sound = |entry: &Entry| entry.namespace.as_deref().is_none_or(is_dns_label);
        let entries = json["entries"].as_array().into_iter().flatten();
        let entries: Vec<_> = entries.map(|entry| Entry::deserialize(entry).ok().filter(is_sound)).collect();
        let is_garbled = entries.contains(&None);
        let paths = |json| part::<Vec<String>>(json).into_iter().map(|path| current_path(&path)).collect();
        let backups = part::<BTreeMap<String, String>>(&json["backups"]).into_iter();
        let runs = part::<BTreeMap<String, Run>>(&json["runs"]).into_iter();
        let moved = |entry: Entry| Entry { step: current_path(&entry.step), ..entry };
        let mut contents = Contents {
            entries: entries.into_iter().flatten().map(moved).collect(),
            orphaned: json["orphaned"].as_bool(),
            lost: paths(&json["lost"]),
            retained: paths(&json["retained"]),
            backups: backups.map(|(path, object)| (current_path(&path), object)).collect(),
            runs: runs.map(|(path, run)| (current_path(&path), run)).collect(),
        };

        let stored = if has_finalizer { contents.entries.clone() } else { BTreeSet::new() };
        let Remembered { contents: known, is_whole } = remembered.unwrap_or_default();
        let is_inherited = has_finalizer && !is_whole;
        if is_inherited && (is_garbled || contents.is_empty()) {
            contents.lost.clone_from(scopes);
        }
        contents.entries.extend(known.entries.iter().cloned());
        contents.lost.extend(known.lost);
        contents.retained.extend(known.retained);
        contents.backups.extend(known.backups);
        contents.runs = known.runs.into_iter().chain(contents.runs).collect();
        Ok(Self { contents, stored, proven: known.entries, is_inherited, ..Self::default() })
    }

    /// The annotation's text; none if there is nothing to store.
    pub(crate) fn text(&self) -> Option<String> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u64,
            #[serde(flatten)]
            contents: &'a Contents,
        }
        let contents = Some(&self.contents).filter(|contents| !contents.is_empty())?;
        serde_json::to_string(&Versioned { version: VERSION, contents }).ok()
    }

    /// Notes that these entries are now on the owner.
    pub(crate) fn was_stored(&mut self, entries: BTreeSet<Entry>) {
        self.stored = entries;
    }

    pub(crate) fn to_remember(&self) -> Option<Remembered> {
        let entries: BTreeSet<_> = self.proven.intersection(&self.stored).cloned().collect();
        let is_whole = entries.len() == self.stored.len() && self.contents.entries.is_subset(&self.stored);
        let Contents { lost, retained, backups, runs, .. } = &self.contents;
        let (lost, retained, mut backups) = (lost.clone(), retained.clone(), backups.clone());
        backups.retain(|path, _| !self.unreadable.contains(path));
        let contents = Contents { entries, orphaned: None, lost, retained, backups, runs: runs.clone() };
        (!contents.is_empty()).then_some(Remembered { contents, is_whole })
    }

    /// Adds entries, and says whether they are all on the owner already.
    pub(crate) fn add(&mut self, entries: &[Entry]) -> bool {
        for entry in entries {
            if !self.contents.entries.contains(entry) {
                if self.contents.lost.is_empty() && !self.has_like(entry) {
                    self.new.insert(entry.clone());
                }
                self.contents.entries.insert(entry.clone());
            } else if self.proven.contains(entry) {
                continue;
            }
            self.proven.insert(entry.clone());
            self.contents.entries.retain(|old| old == entry || !old.is_replaced_by(entry));
        }
        entries.iter().all(|entry| self.stored.contains(entry))
    }

    fn has_like(&self, entry: &Entry) -> bool {
        self.contents.entries.iter().any(|old| old.is_replaced_by(entry))
    }

    /// Whether no earlier pass can have written under `entry`, since an entry is stored before its first object.
    pub(crate) fn is_new(&self, entry: &Entry) -> bool {
        self.new.contains(entry)
    }

    /// Notes that the objects under `entry` could be read.
    pub(crate) fn prove(&mut self, entry: &Entry) {
        if !self.proven.contains(entry) {
            self.proven.insert(entry.clone());
        }
    }

    /// Drops an entry of `scope` that the step's policy does not allow. It may stand in place of a true one.
    pub(crate) fn refuse(&mut self, entry: &Entry, scope: &str) {
        if self.contents.entries.remove(entry) && self.is_inherited {
            self.contents.lost.insert(scope.into());
        }
    }

    /// The paths of the external nodes below `path`.
    pub(crate) fn externals_below(&self, path: &str) -> impl Iterator<Item = String> {
        let first = |step| Entry { step, kind: None, namespace: None, account: Account::Operator };
        // `0` is the character after `/`.
        let below = self.contents.entries.range(first(format!("{path}/"))..first(format!("{path}0")));
        below.filter(|entry| entry.kind.is_none()).map(|entry| entry.step.clone())
    }

    pub(crate) fn under(&self, scopes: &[String]) -> Vec<Entry> {
        let is_here = |entry: &&Entry| scopes.iter().any(|scope| is_under(&entry.step, scope));
        self.contents.entries.iter().filter(is_here).cloned().collect()
    }
}
