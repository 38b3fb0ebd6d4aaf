//! The record, on the owner, of where its objects are. Whoever can edit the owner can edit it, so it is only ever
//! a hint of where to look.

use std::collections::BTreeSet;

use kube_core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    object::{Kind, mark::is_under, name::is_dns_label},
    step::{Account, Context, Error, Result},
};

/// One kind in one namespace, as one account sees it; or, without a kind, one external node. A stored format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) step: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) kind: Option<Kind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) namespace: Option<String>,
    #[serde(default, skip_serializing_if = "Account::is_operator")]
    pub(super) account: Account,
}

impl Entry {
    /// Whether both stand for the same things, through different accounts. An external node has one clean-up,
    /// which runs as the step's current account, so it is the same node in any cluster.
    fn is_replaced_by(&self, other: &Self) -> bool {
        (&self.step, &self.kind, &self.namespace) == (&other.step, &other.kind, &other.namespace)
            && (self.kind.is_none() || (self.account.is_local() && other.account.is_local()))
    }
}

/// The version of the record's format.
const VERSION: u64 = 1;

#[derive(Serialize)]
struct Record<T> {
    version: u64,
    entries: T,
}

/// The record as one pass sees it.
#[derive(Default)]
pub(crate) struct Ledger {
    entries: BTreeSet<Entry>,
    /// The entries that are known to be on the owner, under our finalizer.
    stored: BTreeSet<Entry>,
    /// What [`Proven`] becomes when the record is next stored.
    proven: BTreeSet<Entry>,
    /// The owner has our finalizer, but this process does not remember what its record held.
    inherited: bool,
    /// The record is missing, empty or garbled.
    damaged: bool,
    /// This pass has dropped an entry that someone edited in, perhaps in place of a true one.
    refused: bool,
}

/// The entries that this process has stored and seen to work, from which an erased record is rebuilt. One that was
/// edited in and never worked is not among them, so that it can be edited out again.
#[derive(Default)]
struct Proven(BTreeSet<Entry>);

fn annotation(controller: &str) -> String {
    format!("inventory.kelson.dev/{controller}")
}

/// The entries of a record, with `None` for each that is garbled. One bad entry does not hide the others.
fn parse(text: &str) -> Result<Vec<Option<Entry>>> {
    let record: Value = serde_json::from_str(text).unwrap_or_default();
    if let Some(version) = record["version"].as_u64().filter(|version| *version > VERSION) {
        let message =
            format!("the inventory has format {version}, and this operator reads only {VERSION}: upgrade it");
        return Err(Error::terminal(message).with_reason("InventoryTooNew"));
    }
    let is_sound = |entry: &Entry| entry.namespace.as_deref().is_none_or(is_dns_label);
    let entries = record["entries"].as_array().into_iter().flatten();
    Ok(entries.map(|entry| Entry::deserialize(entry).ok().filter(is_sound)).collect())
}

impl Ledger {
    /// The finalizer that an owner has for as long as it has a record.
    pub(crate) fn finalizer(controller: &str) -> String {
        format!("kelson.dev/{controller}")
    }

    /// Reads the owner's record, at the start of a pass. One of a later format is refused, and must be left as it is.
    pub(crate) fn open(cx: &Context) -> Result {
        let (env, metadata) = (cx.env(), cx.metadata());
        let text = metadata.annotations.as_ref().and_then(|all| all.get(&annotation(&env.name)));
        let read = text.map(|text| parse(text)).transpose()?.unwrap_or_default();
        let damaged = read.is_empty() || read.contains(&None);
        let moved = |entry: Entry| Entry { step: env.former.current_path(&entry.step), ..entry };
        let found: BTreeSet<_> = read.into_iter().flatten().map(moved).collect();
        let proven = cx.recall(|proven: &mut Proven| Some(proven.0.clone()));
        let held = cx.has_finalizer(&Self::finalizer(&env.name));
        let ledger = Self {
            inherited: held && proven.is_none(),
            damaged,
            refused: false,
            entries: proven.iter().flatten().chain(&found).cloned().collect(),
            proven: proven.unwrap_or_default(),
            stored: if held { found } else { BTreeSet::new() },
        };
        cx.in_pass(|slot: &mut Self| *slot = ledger);
        Ok(())
    }

    /// Stores the record as it now is, at the end of a pass. Former finalizers go only if the pass was `complete`.
    ///
    /// Ours goes with the last entry, since a finalizer without a record is how an erased record is recognised. If
    /// the record cannot be believed, it stays until a pass is `complete`, so that every step has had its look.
    pub(crate) async fn close(cx: &Context, complete: bool) -> Result {
        let (env, metadata) = (cx.env(), cx.metadata());
        let (is_empty, is_doubtful) = cx.in_pass(|ledger: &mut Self| {
            (ledger.entries.is_empty(), ledger.refused || (ledger.inherited && ledger.damaged))
        });
        if is_empty && metadata.finalizers.is_none() && metadata.annotations.is_none() {
            return Ok(());
        }
        Self::store(cx, |metadata| {
            let ours = Self::finalizer(&env.name);
            let is_spent = |name: &String| match *name == ours {
                true => is_empty && (complete || !is_doubtful),
                false => complete && env.former.finalizers.contains(name),
            };
            metadata.finalizers.get_or_insert_default().retain(|name| !is_spent(name));
        })
        .await
    }

    /// Makes sure that `entries`, our finalizer and the step's own are on the owner, in one patch.
    pub(super) async fn record(cx: &Context, entries: &[Entry], finalizer: Option<&str>) -> Result {
        let is_stored = cx.in_pass(|ledger: &mut Self| {
            for entry in entries {
                if ledger.entries.insert(entry.clone()) | ledger.proven.insert(entry.clone()) {
                    ledger.entries.retain(|old| old == entry || !old.is_replaced_by(entry));
                }
            }
            entries.iter().all(|entry| ledger.stored.contains(entry))
        });
        if is_stored && finalizer.is_none_or(|name| cx.has_finalizer(name)) {
            return Ok(());
        }
        Self::store(cx, |metadata| {
            finalizer.into_iter().for_each(|name| Context::insert_finalizer(metadata, name))
        })
        .await
    }

    async fn store(cx: &Context, also: impl FnOnce(&mut ObjectMeta) + Send) -> Result {
        let (name, mut entries, mut text) = (&cx.env().name, BTreeSet::new(), None);
        cx.patch_metadata(|metadata| {
            entries = cx.in_pass(|ledger: &mut Self| ledger.entries.clone());
            if !entries.is_empty() {
                text = serde_json::to_string(&Record { version: VERSION, entries: &entries }).ok();
                Context::insert_finalizer(metadata, &Self::finalizer(name));
            }
            Context::set_entry(&mut metadata.annotations, &annotation(name), text.as_deref());
            also(metadata);
        })
        .await?;
        let proven: BTreeSet<_> = cx.in_pass(|ledger: &mut Self| {
            ledger.stored = entries;
            ledger.proven.intersection(&ledger.stored).cloned().collect()
        });
        if proven.is_empty() {
            cx.recall(|known: &mut Proven| Some(std::mem::take(known)));
        } else {
            cx.remember(|known: &mut Proven| known.0 = proven);
        }
        Ok(())
    }

    /// Stores the record as it now is, in the middle of a pass.
    pub(super) async fn save(cx: &Context) -> Result {
        Self::store(cx, |_| {}).await
    }

    /// Notes that the objects under `entry` could be read.
    pub(super) fn prove(cx: &Context, entry: &Entry) {
        cx.in_pass(|ledger: &mut Self| ledger.proven.insert(entry.clone()));
    }

    pub(super) fn entries(cx: &Context, wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
        cx.in_pass(|ledger: &mut Self| {
            ledger.entries.iter().filter(|entry| wanted(&entry.step)).cloned().collect()
        })
    }

    pub(super) fn has(cx: &Context, entry: &Entry) -> bool {
        cx.in_pass(|ledger: &mut Self| ledger.entries.contains(entry))
    }

    pub(super) fn under(cx: &Context, scopes: &[String]) -> Vec<Entry> {
        Self::entries(cx, |step| scopes.iter().any(|scope| is_under(step, scope)))
    }

    pub(super) fn retire(cx: &Context, entry: &Entry) {
        cx.in_pass(|ledger: &mut Self| ledger.entries.remove(entry));
    }

    /// Drops an entry that the step's policy does not allow.
    pub(super) fn refuse(cx: &Context, entry: &Entry) {
        cx.in_pass(|ledger: &mut Self| ledger.refused |= ledger.entries.remove(entry));
    }

    /// Whether the step's record was erased or tampered with, so that a teardown has to guess where to look.
    pub(crate) fn is_lost(cx: &Context) -> bool {
        let (inherited, damaged) = cx.in_pass(|ledger: &mut Self| (ledger.inherited, ledger.damaged));
        let entries = || Self::entries(cx, |step| is_under(step, cx.path()));
        inherited && (damaged || entries().iter().any(|entry| !cx.trusts(&entry.account)))
    }

    /// Adds a guess, without a patch.
    pub(super) fn assume(cx: &Context, entry: Entry) {
        cx.in_pass(|ledger: &mut Self| ledger.entries.insert(entry));
    }
}
