use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt, future::ready};
use serde_json::Value;

use super::{
    child_options::Render,
    install::{Item, install},
    sync::Describe,
};
use crate::{
    applier::Applier,
    manage::Options,
    object::{RawObject, marks},
    step::{Context, Error, Outcome, Reservation, Result, SendFn2, Setup, Step, View},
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

opaque_debug!(Objects<P>);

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

    /// The list, and the memory that is set aside for it. If there is none to spare, it is dropped and made again later.
    async fn items<'a>(&self, cx: &'a Context, owner: &P) -> Result<(Vec<Item>, Reservation<'a>)> {
        let (budget, tenant) = (&cx.env().budget, cx.key().namespace().unwrap_or_default());
        let items = self.render(cx, owner).await?;
        let bytes = Item::memory(&items);
        if let Some(reserved) = budget.try_reserve(tenant, bytes) {
            return Ok((items, reserved));
        }
        drop(items);
        let reserved = cx.pass.parked(budget.reserve(tenant, bytes)).await;
        Ok((self.render(cx, owner).await?, reserved))
    }

    async fn render(&self, cx: &Context, owner: &P) -> Result<Vec<Item>> {
        let view = cx.showing(Vec::new());
        // A plain function has run when the future is returned. An async one may wait, and must not keep its turn.
        let objects = {
            let _turn = cx.env().budget.renders.acquire().await;
            (self.desired)(&view, owner)
        };
        (1..).zip(objects.await?).map(|(number, json)| Item::new(number, json)).collect()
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
        setup.manages(None);
        self.describe.iter().for_each(|describe| describe(setup));
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let applier = Applier::new(cx, &self.scope);
        let is_lost = applier.is_lost();
        let items = match is_lost || !cx.is_tearing_down() {
            true => self.items(cx, owner).await.map(|(items, reserved)| (items, Some(reserved))),
            false => Ok((Vec::new(), None)),
        };
        let (items, _reserved) = match items {
            Ok(items) => items,
            // Only the list can stand in for an erased inventory, so the teardown waits for it.
            Err(error) if cx.is_tearing_down() => {
                let error = error.context("the inventory was erased, and the list cannot be made");
                let is_waived = cx.is_annotated(marks::ORPHAN_ANNOTATION);
                if !is_waived {
                    applier.unless_namespace_goes("the objects that it had", error).await?;
                }
                (Vec::new(), None)
            }
            Err(error) => return Error::gather([Err(error), applier.postpone().await.map(Outcome::from)]),
        };
        if is_lost {
            let kinds = items.iter().map(|item| (cx.path(), Some(&item.kind), item.key.namespace()));
            Box::pin(applier.recover(kinds.collect())).await?;
        }
        if cx.is_tearing_down() {
            return applier.prune(Default::default()).await;
        }
        let result = match install(cx, &applier, &self.options, &items).await {
            // In a plan, what is waited for never comes.
            Ok(outcome) if !outcome.is_waiting() || cx.is_planning() => {
                applier.prune(Default::default()).await
            }
            unfinished => Error::gather([unfinished, applier.postpone().await.map(Outcome::from)]),
        };
        // It has asked for all that it needs even if it failed, so a kind that has left the list is let go.
        cx.renew();
        result
    }
}
