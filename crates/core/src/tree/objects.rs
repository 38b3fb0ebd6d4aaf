use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt, future::ready};
use parking_lot::Mutex;
use serde_json::Value;

use super::{family::Render, install_order, sync::Describe};
use crate::{
    inventory::{Keeper, Kept, Ledger, Ownership, Slot, concurrently},
    manage::{Desired, Options},
    object::{Key, Kind, RawObject, Served, mark::Mark},
    port::Reason,
    status::Readiness,
    step::{Action, Context, Error, Outcome, Result, SendFn2, Setup, Step, View},
};

/// A step that keeps a list of objects of any kinds: it applies them in order, repairs them, prunes what leaves the
/// list, and tears everything down with the owner.
///
/// Namespaces and CRDs come first; then accounts and roles, configuration, workloads, custom resources and
/// webhooks. An object that fails does not hold the others up, but nothing is pruned in that pass. Their kinds are
/// watched through the owner's dynamic cache, for as long as the list or the inventory has them.
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap as Bundle;
/// use kelson::{object::Manifests, prelude::*};
///
/// let content = Objects::new("content", |_, bundle: &Bundle| {
///     let text = bundle.data.as_ref().and_then(|data| data.get("all.yaml"));
///     Ok(Manifests::parse(text.ok_or_else(|| Error::terminal("all.yaml is missing"))?)?)
/// });
/// ```
#[must_use]
pub struct Objects<P> {
    name: String,
    scope: [String; 1],
    desired: Render<P, Vec<Value>>,
    options: Options,
    describe: Vec<Describe>,
}

struct Item {
    kind: Kind,
    key: Key,
    json: Value,
}

impl<P: Send + Sync + 'static> Objects<P> {
    /// A step whose objects `desired` gives, as JSON. One without a namespace is in the owner's. If `desired`
    /// fails, nothing changes.
    pub fn new<M>(name: &str, desired: impl Fn(&Context, &P) -> Result<M> + Send + Sync + 'static) -> Self
    where
        M: IntoIterator<Item = Value>,
    {
        Self::erased(
            name,
            Box::new(move |view, owner| ready(desired(&view.0, owner).map(Vec::from_iter)).boxed()),
        )
    }

    /// As [`new`](Self::new), with an async function that may read the cluster.
    pub fn new_async<M, F>(name: &str, desired: F) -> Self
    where
        M: IntoIterator<Item = Value> + 'static,
        F: AsyncFn(&View, &P) -> Result<M> + for<'a> SendFn2<&'a View, &'a P, Result<M>>,
    {
        Self::erased(
            name,
            Box::new(move |view, owner| desired.start(view, owner).map_ok(Vec::from_iter).boxed()),
        )
    }

    fn erased(name: &str, desired: Render<P, Vec<Value>>) -> Self {
        Self {
            name: name.into(),
            scope: Default::default(),
            desired,
            options: Options::default(),
            describe: Vec::new(),
        }
    }

    /// Takes over an existing object that holds a name, if `adopt` accepts it and it has no other controller.
    pub fn adopt(mut self, adopt: impl Fn(&RawObject) -> bool + Send + Sync + 'static) -> Self {
        self.options.adopt = Some(Arc::new(adopt));
        self
    }

    /// Describes the step at set-up. Kelson cannot know which rights it needs, so declare them here unless it runs
    /// under [`with_config`](super::with_config).
    pub fn describe(mut self, describe: impl Fn(&mut Setup<'_>) + Send + Sync + 'static) -> Self {
        self.describe.push(Box::new(describe));
        self
    }

    async fn items(&self, cx: &Context, owner: &P) -> Result<Vec<Item>> {
        let objects = (self.desired)(&cx.showing(Vec::new()), owner).await?;
        let items = objects.into_iter().enumerate().map(|(index, json)| {
            let text = |value: &Value, what: &str| {
                let missing = || Error::terminal(format!("object {} has no {what}", index + 1));
                value.as_str().filter(|text| !text.is_empty()).map(String::from).ok_or_else(missing)
            };
            let kind =
                format!("{}/{}", text(&json["apiVersion"], "apiVersion")?, text(&json["kind"], "kind")?);
            let key =
                Key::new(json["metadata"]["namespace"].as_str(), &text(&json["metadata"]["name"], "name")?);
            Ok(Item { kind: kind.parse().map_err(Error::terminal)?, key, json })
        });
        items.collect()
    }
}

#[async_trait]
impl<P: Send + Sync + 'static> Step<P> for Objects<P> {
    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn setup(&mut self, setup: &mut Setup<'_>) {
        self.scope = [setup.path().into()];
        setup.label("objects");
        setup.scope(true);
        setup.description.managers.insert(None, 1);
        self.describe.iter().for_each(|describe| describe(setup));
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let keeper = Keeper::new(cx, &self.scope);
        if cx.is_tearing_down() {
            if cx.is_terminating() && Ledger::is_lost(cx) {
                for Item { kind, key, .. } in self.items(cx, owner).await.unwrap_or_default() {
                    keeper.assume(cx.path(), Some(&kind), key.namespace().or(cx.key().namespace()));
                }
            }
            return keeper.prune().await;
        }
        let items = self.items(cx, owner).await?;
        let install = Install { cx, keeper: &keeper, options: &self.options, unready: Mutex::default() };
        let outcome = install.all(&items).await?;
        if outcome.is_waiting() { Ok(outcome) } else { keeper.prune().await }
    }
}

/// One pass over a list.
struct Install<'a> {
    cx: &'a Context,
    keeper: &'a Keeper<'a>,
    options: &'a Options,
    /// The CRDs of the list that are not established yet.
    unready: Mutex<Vec<&'a Item>>,
}

impl<'a> Install<'a> {
    async fn all(&self, items: &'a [Item]) -> Result<Outcome> {
        let (cx, identity) = (self.cx, self.cx.identity().await?);
        let mut served = Vec::new();
        for kind in items.iter().map(|item| &item.kind).collect::<BTreeSet<_>>() {
            served.extend(cx.env().ports.cache.resolve(&identity, kind).await.ok());
        }
        let (mut paths, mut known) = (BTreeSet::new(), Vec::new());
        for item in items {
            let Some(served) = served.iter().find(|served| *served.kind() == item.kind) else { continue };
            if !paths.insert(self.path(served, item)?) {
                return Err(Error::terminal(format!("{} {} is listed twice", item.kind.name(), item.key)));
            }
            known.push((cx.path(), &item.kind, item.key.namespace()));
        }
        self.keeper.reserve(known).await?;

        let mut results = Vec::new();
        for rank in items.iter().map(|item| install_order::rank(&item.kind)).collect::<BTreeSet<_>>() {
            let wave = items.iter().filter(|item| install_order::rank(&item.kind) == rank);
            results.extend(concurrently(wave.map(|item| self.one(item, rank)).collect()).await);
        }
        Error::gather(results)
    }

    fn path(&self, served: &Served, item: &Item) -> Result<String> {
        Ok(format!(
            "{}/{}/{}",
            self.cx.path(),
            Mark::kind_text(&item.kind),
            self.cx.locate(served, &item.key)?
        ))
    }

    async fn one(&self, item: &'a Item, order: u32) -> Result<Outcome> {
        let (cx, Item { kind, key, json }) = (self.cx, item);
        let waiting = |why: String| {
            cx.plan(cx.path(), Some((kind, key)), Action::Unknown(why.clone()));
            Ok(Outcome::wait(format!("{} {key}: {why}", kind.name())))
        };
        let definition =
            self.unready.lock().iter().copied().find(|crd| install_order::defines(&crd.json, kind));
        if let Some(definition) = definition {
            return waiting(format!("its CRD {} is not established", definition.key));
        }
        let path = self.path(&cx.resolve(kind).await?, item)?;
        let ownership = Ownership::WhereLegal;
        let slot = Slot { kind, path: &path, order, ownership, options: self.options, is_in_use: &|_| false };
        let kept = self.keeper.keep(&slot, |_, _| ready(Ok(Desired::Object(json.clone())))).await;
        let is_established =
            matches!(&kept, Ok(Kept::Stored(stored)) if order > 0 || Readiness::of(stored).is_ready());
        if kind.is("apiextensions.k8s.io", "CustomResourceDefinition") && !is_established {
            self.unready.lock().push(item);
        }
        match kept {
            Ok(Kept::Held { why, outcome, .. }) => Ok(outcome.and(Outcome::wait(why))),
            Ok(_) => Ok(Outcome::done()),
            Err(error) if cx.is_planning() && error.api_reason() == Some(Reason::NotFound) => {
                waiting("its namespace does not exist yet".into())
            }
            Err(error) => Err(error),
        }
    }
}
