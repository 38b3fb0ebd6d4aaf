use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};

use super::{
    Report,
    child_options::{ChildOptions, Render, child_methods},
};
use crate::{
    applier::Members,
    manage::{IntoDesired, erase},
    object::{Object, mark::join},
    status::Readiness,
    step::{Context, Error, Outcome, Result, Seen, SendFn2, Setup, Step, View},
};

type Reflect<P, T> = Box<dyn Fn(&Context, &mut P, &BTreeMap<String, Report<T>>) + Send + Sync>;

/// A step that keeps any number of objects of type `T`, each under an id.
///
/// Each is kept as a [`Child`](super::Child) at `<path>/<id>`, so its default name is `<owner>-<path>-<id>`. One
/// that fails does not hold the others up, but nothing is pruned in that pass.
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Pod as App};
/// use kelson::prelude::*;
///
/// let shards = ChildSet::new("shard", |_, _: &App| Ok((0..3).map(|n| (n, ConfigMap::default()))));
/// ```
#[must_use]
pub struct ChildSet<P, T> {
    child: ChildOptions,
    desired: Render<P, Members>,
    reflect: Option<Reflect<P, T>>,
}

opaque_debug!(ChildSet<P, T>);

pub(crate) fn erase_members<T: Object>(
    members: impl IntoIterator<Item = (impl ToString, impl IntoDesired<T>)>,
) -> Result<Members> {
    members.into_iter().map(|(id, desired)| Ok((id.to_string(), erase(desired)?))).collect()
}

impl<P: Send + Sync + 'static, T: Object> ChildSet<P, T> {
    /// A set whose members `desired` gives, as pairs of an id and an object. An id that is used twice is an error.
    /// It can see the set as it is through [`Context::live_set`].
    pub fn new<M, Id, D>(
        name: &str,
        desired: impl Fn(&Context, &P) -> Result<M> + Send + Sync + 'static,
    ) -> Self
    where
        M: IntoIterator<Item = (Id, D)>,
        Id: ToString,
        D: IntoDesired<T>,
    {
        Self::erased(
            name,
            Box::new(move |view, owner| ready(desired(&view.0, owner).and_then(erase_members)).boxed()),
        )
    }

    /// As [`new`](Self::new), with an async function that may read the cluster.
    pub fn new_async<M, Id, D, F>(name: &str, desired: F) -> Self
    where
        M: IntoIterator<Item = (Id, D)> + 'static,
        Id: ToString,
        D: IntoDesired<T>,
        F: AsyncFn(&View, &P) -> Result<M> + for<'a> SendFn2<&'a View, &'a P, Result<M>>,
    {
        let erase = |members: Result<M>| members.and_then(erase_members);
        Self::erased(name, Box::new(move |view, owner| desired.start(view, owner).map(erase).boxed()))
    }

    fn erased(name: &str, desired: Render<P, Members>) -> Self {
        Self { child: ChildOptions::new::<T>(name), desired, reflect: None }
    }

    /// Copies what became of each member, by id, onto the owner. It is not called during teardown, after a
    /// conflict, or if the desired function fails.
    pub fn reflect(
        mut self,
        reflect: impl Fn(&Context, &mut P, &BTreeMap<String, Report<T>>) + Send + Sync + 'static,
    ) -> Self {
        self.reflect = Some(Box::new(reflect));
        self
    }

    child_methods!(T);
}

#[async_trait]
impl<P: Send + Sync + 'static, T: Object> Step<P> for ChildSet<P, T> {
    fn name(&self) -> Option<&str> {
        Some(&self.child.name)
    }

    fn setup(&mut self, setup: &mut Setup<'_>) {
        self.child.setup(setup, "child set", self.reflect.is_some());
    }

    fn retain_skipped<'a>(&'a self, cx: &'a Context, _: &'a mut P) -> BoxFuture<'a, Result> {
        Box::pin(self.child.retain_skipped(cx))
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let (child, unmarked) = (&self.child, self.child.unmarked(cx));
        let applier = child.applier(cx, &unmarked).await?;
        if cx.is_tearing_down() {
            return child.finish(cx, &applier, owner, Ok(Outcome::done())).await;
        }
        let shared = &*owner;
        let render = |view: Arc<View>, _| async move { (self.desired)(&view, shared).await };
        let report = |readiness: Readiness| {
            child.condition.iter().for_each(|name| cx.set_condition(name, readiness.clone()))
        };
        let members = match applier.apply_set(child.intent(), &child.options, render).await {
            Ok(members) => members,
            Err(error) => {
                report(Readiness::failed(error.message()));
                return child.finish(cx, &applier, owner, Err(error)).await;
            }
        };

        cx.trace_node(child.path(), || {
            let readiness = Readiness::worst(members.iter().map(|(_, applied)| child.readiness(applied)));
            let objects = members.iter().filter_map(|(_, applied)| applied.as_ref().ok()?.object());
            Seen::new(Some(readiness).filter(|_| !members.is_empty()), objects)
        });
        if !members.iter().any(|(_, applied)| applied.as_ref().is_err_and(Error::is_conflict)) {
            match &child.condition {
                Some(condition) if members.is_empty() => cx.remove_condition(condition),
                Some(_) => {
                    report(Readiness::worst(members.iter().map(|(_, applied)| child.readiness(applied))))
                }
                None => {}
            }
            if let Some(reflect) = &self.reflect {
                let mut reports = BTreeMap::new();
                for (id, applied) in &members {
                    reports
                        .insert(id.clone(), child.report(&applier, &join(child.path(), id), applied).await?);
                }
                reflect(cx, owner, &reports);
            }
        }
        let result = Error::gather(members.into_iter().map(|(_, applied)| Ok(child.outcome(applied?))));
        child.finish(cx, &applier, owner, result).await
    }
}
