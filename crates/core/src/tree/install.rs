//! One pass over a list of objects of any kinds.

use std::collections::{BTreeMap, BTreeSet};

use async_lock::Mutex;
use futures::future::{join_all, ready};
use serde_json::Value;

use super::install_order;
use crate::{
    applier::{Applied, Applier, concurrently, gather_briefly},
    manage::{Desired, Options},
    object::{Key, Kind, Served, mark::Mark, memory},
    planner::{Intent, Ownership, Want},
    port::Reason,
    status::Readiness,
    step::{Action, Context, Error, Outcome, Result},
};

/// Objects that take more memory than this are applied one at a time, since each is copied for that.
const LARGE: usize = 128 << 10;

/// One object of the list.
pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) key: Key,
    json: Value,
    /// The memory that `json` takes.
    bytes: usize,
}

impl Item {
    pub(super) fn new(number: usize, mut json: Value) -> Result<Self> {
        let text = |value: &Value, what: &str| {
            let missing = || Error::terminal(format!("object {number} has no {what}"));
            value.as_str().filter(|text| !text.is_empty()).map(String::from).ok_or_else(missing)
        };
        let kind = format!("{}/{}", text(&json["apiVersion"], "apiVersion")?, text(&json["kind"], "kind")?);
        let kind: Kind = kind.parse().map_err(Error::terminal)?;
        let namespace = json["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let key = Key::new(namespace, &text(&json["metadata"]["name"], "name")?);
        // Such roles are published with `rules: []`, and applying that would fight the controller that fills them.
        if kind.is("rbac.authorization.k8s.io", "ClusterRole") && json["aggregationRule"].is_object() {
            json.as_object_mut().and_then(|role| role.remove("rules"));
        }
        Ok(Self { kind, key, bytes: memory::of(&json), json })
    }

    /// The memory that a pass over `items` takes.
    pub(super) fn memory(items: &[Self]) -> usize {
        let sizes = || items.iter().map(|item| item.bytes);
        memory::of_pass(
            sizes().sum::<usize>() + items.len() * memory::BOOKKEEPING,
            sizes().max().unwrap_or(0),
        )
    }

    fn is_definition(&self) -> bool {
        self.kind.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

/// Applies every object of `items`, those that others need first. It prunes nothing.
pub(super) async fn install(
    cx: &Context,
    applier: &Applier<'_>,
    options: &Options,
    items: &[Item],
) -> Result<Outcome> {
    let identity = &cx.identity().await?;
    let kinds: BTreeSet<_> = items.iter().map(|item| &item.kind).collect();
    let found = kinds
        .into_iter()
        .map(|kind| async move { (kind, cx.discover(identity, kind).await.map_err(Error::from)) });
    let served = join_all(found).await.into_iter().collect();
    let mut pass = Install { cx, applier, options, served, definitions: Vec::new(), large: Mutex::new(()) };
    applier.want_only(cx.path(), pass.paths(items)?.keys().map(String::as_str));
    pass.reserve(items.iter()).await?;

    let mut waves = BTreeMap::<_, Vec<_>>::new();
    items.iter().for_each(|item| waves.entry(install_order::rank(&item.kind)).or_default().push(item));
    let mut results = Vec::new();
    for (order, wave) in waves {
        pass.rediscover(&wave).await?;
        let done = concurrently(wave.iter().map(|item| pass.one(item, order)).collect()).await;
        let definitions = wave.into_iter().zip(&done).filter(|(item, _)| item.is_definition());
        pass.definitions
            .extend(definitions.map(|(item, done)| (item, done.as_ref().is_ok_and(Outcome::is_done))));
        results.extend(done);
    }
    gather_briefly(results)
}

struct Install<'a> {
    cx: &'a Context,
    applier: &'a Applier<'a>,
    options: &'a Options,
    /// Discovery is asked for each kind, and not for each object.
    served: BTreeMap<&'a Kind, Result<Served>>,
    /// The CRDs of the list so far, and whether each is established.
    definitions: Vec<(&'a Item, bool)>,
    /// Held while a large object is applied.
    large: Mutex<()>,
}

impl<'a> Install<'a> {
    fn served(&self, kind: &Kind) -> Option<&Served> {
        self.served.get(kind)?.as_ref().ok()
    }

    /// A kind that is not served yet is taken to have namespaces.
    fn path(&self, Item { kind, key, .. }: &Item) -> Result<String> {
        let key = match self.served(kind) {
            Some(served) => self.cx.locate(served, key)?,
            None => Key::new(key.namespace().or(self.cx.key().namespace()), key.name()),
        };
        Ok(format!("{}/{}/{key}", self.cx.path(), Mark::kind_text(kind)))
    }

    /// The number of the object at each path. A duplicate is an error.
    fn paths(&self, items: &[Item]) -> Result<BTreeMap<String, usize>> {
        let mut paths = BTreeMap::new();
        for (number, item) in (1..).zip(items) {
            if let Some(first) = paths.insert(self.path(item)?, number) {
                let (kind, name) = (item.kind.name(), item.key.name());
                return Err(Error::terminal(format!("objects {first} and {number} are both {kind} {name}")));
            }
        }
        Ok(paths)
    }

    async fn reserve(&self, items: impl Iterator<Item = &'a Item>) -> Result {
        let known = items.filter(|item| self.served(&item.kind).is_some());
        self.applier
            .reserve(known.map(|item| (self.cx.path(), &item.kind, item.key.namespace())).collect())
            .await
    }

    fn definition(&self, kind: &Kind) -> Option<(&'a Item, bool)> {
        self.definitions.iter().copied().find(|(crd, _)| install_order::defines(&crd.json, kind))
    }

    /// Asks again for the kinds that were missing, since an earlier wave may have brought them. The owner is woken
    /// when one that is still missing comes.
    async fn rediscover(&mut self, wave: &[&'a Item]) -> Result {
        let is_missing = |kind: &&Kind| {
            matches!(self.served.get(kind), Some(Err(error)) if is_unknown(error))
                && self.definition(kind).is_none_or(|(_, is_established)| is_established)
        };
        let missing: BTreeSet<_> = wave.iter().map(|item| &item.kind).filter(is_missing).collect();
        let cx = self.cx;
        self.served.extend(
            join_all(missing.iter().map(|&kind| async move { (kind, cx.resolve(kind).await) })).await,
        );
        let arrived: Vec<_> = wave.iter().copied().filter(|item| missing.contains(&item.kind)).collect();
        self.reserve(arrived.into_iter()).await
    }

    async fn one(&self, item: &Item, order: u32) -> Result<Outcome> {
        let (cx, Item { kind, key, .. }) = (self.cx, item);
        let waiting = |why: &str| {
            cx.plan(cx.path(), Some((kind, key)), Action::Unknown(why.into()));
            Ok(Outcome::wait(format!("{} {key}: {why}", kind.name())))
        };
        let applied = self.apply(item, order).await;
        applied.iter().filter_map(Applied::object).for_each(|object| cx.trace_object(object));
        match applied {
            Ok(Applied::Held { why, outcome, .. }) => Ok(outcome.and(Outcome::wait(why))),
            Ok(Applied::Stored(crd)) if item.is_definition() => {
                let readiness = Readiness::of(&crd).about(&crd);
                Ok(match readiness {
                    Readiness::Ready => Outcome::done(),
                    Readiness::Waiting(why) | Readiness::Failed(why) => Outcome::wait(why),
                })
            }
            Ok(_) => Ok(Outcome::done()),
            Err(error) if is_unknown(&error) && self.will_be_served(kind) => {
                waiting("its kind is not served yet")
            }
            Err(error) if cx.is_planning() && error.api_reason() == Some(Reason::NotFound) => {
                waiting("its namespace does not exist yet")
            }
            Err(error) => Err(error),
        }
    }

    fn will_be_served(&self, kind: &Kind) -> bool {
        self.definition(kind).is_some_and(|(crd, _)| install_order::serves(&crd.json, kind))
    }

    async fn apply(&self, item: &Item, order: u32) -> Result<Applied> {
        if let Some(Err(error)) = self.served.get(&item.kind) {
            return Err(error.clone());
        }
        let _alone = if item.bytes > LARGE { Some(self.large.lock().await) } else { None };
        let path = &self.path(item)?;
        // Its kind may have come to be served since the list was declared, and turn out to have no namespaces.
        self.applier.set_want(path, Want::Pending);
        let intent =
            Intent { kind: &item.kind, path, order, ownership: Ownership::WhereLegal, retain: false };
        self.applier.apply(intent, self.options, |_, _| ready(Ok(Desired::Object(item.json.clone())))).await
    }
}

fn is_unknown(error: &Error) -> bool {
    error.api_reason() == Some(Reason::UnknownKind)
}
