//! The record, on the owner, of where its objects are. Whoever can edit the owner can edit it, so it is only ever
//! a hint of where to look.

use std::collections::BTreeSet;

use kube_core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::{
    object::{Kind, mark::is_under},
    step::{Account, Context, Result},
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
    /// Whether both see the same objects, through different accounts.
    fn is_replaced_by(&self, other: &Self) -> bool {
        (&self.step, &self.kind, &self.namespace) == (&other.step, &other.kind, &other.namespace)
            && self.account.is_local()
            && other.account.is_local()
    }
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    entries: T,
}

/// The record as one pass sees it.
#[derive(Default)]
pub(crate) struct Ledger {
    entries: BTreeSet<Entry>,
    /// The entries that are known to be on the owner, under our finalizer.
    stored: BTreeSet<Entry>,
    /// The owner has our finalizer but no readable record.
    lost: bool,
}

/// The record that this process last saw or wrote, from which an erased one is rebuilt.
#[derive(Default)]
struct LastRecord(String);

fn annotation(controller: &str) -> String {
    format!("inventory.kelson.dev/{controller}")
}

/// One bad entry does not hide the others.
fn parse(text: &str) -> impl Iterator<Item = Entry> {
    let record = serde_json::from_str::<Record<Vec<serde_json::Value>>>(text).ok();
    record
        .into_iter()
        .flat_map(|record| record.entries)
        .filter_map(|entry| serde_json::from_value(entry).ok())
}

impl Ledger {
    /// The finalizer that an owner has for as long as it has a record.
    pub(crate) fn finalizer(controller: &str) -> String {
        format!("kelson.dev/{controller}")
    }

    /// Reads the owner's record, at the start of a pass.
    pub(crate) fn open(cx: &Context) {
        let (env, metadata) = (cx.env(), cx.metadata());
        let text = metadata.annotations.as_ref().and_then(|all| all.get(&annotation(&env.name)));
        let last = cx.recall(|last: &mut LastRecord| (Some(&last.0) != text).then(|| last.0.clone()));
        let read = |text: Option<&String>| -> BTreeSet<Entry> {
            let moved = |entry: Entry| Entry { step: env.former.current_path(&entry.step), ..entry };
            text.into_iter().flat_map(|text| parse(text)).map(moved).collect()
        };
        let (found, held) = (read(text), cx.has_finalizer(&Self::finalizer(&env.name)));
        let ledger = Self {
            entries: read(last.as_ref()).into_iter().chain(found.iter().cloned()).collect(),
            lost: held && found.is_empty(),
            stored: if held { found } else { BTreeSet::new() },
        };
        cx.in_pass(|slot: &mut Self| *slot = ledger);
    }

    /// Stores the record as it now is, at the end of a pass. The finalizers go only if the pass was `complete`.
    pub(crate) async fn close(cx: &Context, complete: bool) -> Result {
        let (env, metadata) = (cx.env(), cx.metadata());
        let is_empty = cx.in_pass(|ledger: &mut Self| ledger.entries.is_empty());
        if is_empty && metadata.finalizers.is_none() && metadata.annotations.is_none() {
            return Ok(());
        }
        Self::store(cx, |metadata| {
            let ours = Self::finalizer(&env.name);
            let is_spent =
                |name: &String| (is_empty && *name == ours) || env.former.finalizers.contains(name);
            metadata.finalizers.get_or_insert_default().retain(|name| !(complete && is_spent(name)));
        })
        .await
    }

    /// Makes sure that `entries`, our finalizer and the step's own are on the owner, in one patch.
    pub(super) async fn record(cx: &Context, entries: &[Entry], finalizer: Option<&str>) -> Result {
        let is_stored = cx.in_pass(|ledger: &mut Self| {
            for entry in entries {
                ledger.entries.retain(|old| !old.is_replaced_by(entry));
                ledger.entries.insert(entry.clone());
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
                text = serde_json::to_string(&Record { version: 1, entries: &entries }).ok();
                Context::insert_finalizer(metadata, &Self::finalizer(name));
            }
            Context::set_entry(&mut metadata.annotations, &annotation(name), text.as_deref());
            also(metadata);
        })
        .await?;
        cx.in_pass(|ledger: &mut Self| ledger.stored = entries);
        match text {
            Some(text) => cx.remember(|last: &mut LastRecord| last.0 = text),
            None => _ = cx.recall(|last: &mut LastRecord| Some(std::mem::take(last))),
        }
        Ok(())
    }

    pub(super) fn entries(cx: &Context, wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
        cx.in_pass(|ledger: &mut Self| {
            ledger.entries.iter().filter(|entry| wanted(&entry.step)).cloned().collect()
        })
    }

    pub(super) fn under(cx: &Context, scopes: &[String]) -> Vec<Entry> {
        Self::entries(cx, |step| scopes.iter().any(|scope| is_under(step, scope)))
    }

    pub(super) fn retire(cx: &Context, entry: &Entry) {
        cx.in_pass(|ledger: &mut Self| ledger.entries.remove(entry));
    }

    /// Whether the record was erased, so that a teardown has to guess where to look.
    pub(crate) fn is_lost(cx: &Context) -> bool {
        cx.in_pass(|ledger: &mut Self| ledger.lost)
    }

    /// Adds a guess, without a patch.
    pub(super) fn assume(cx: &Context, entry: Entry) {
        cx.in_pass(|ledger: &mut Self| ledger.entries.insert(entry));
    }
}
