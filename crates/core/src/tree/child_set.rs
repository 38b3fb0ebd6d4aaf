use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, future::ready};

use super::{
    Report,
    family::{Family, Render, family_methods},
};
use crate::{
    inventory::Members,
    manage::{IntoDesired, erase},
    object::{Object, mark::join},
    status::Readiness,
    step::{Context, Error, Outcome, Result, SendFn2, Setup, Step, View},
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
    family: Family,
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
        Self { family: Family::new::<T>(name), desired, reflect: None }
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

    family_methods!(T);
}

#[async_trait]
impl<P: Send + Sync + 'static, T: Object> Step<P> for ChildSet<P, T> {
    fn name(&self) -> Option<&str> {
        Some(&self.family.name)
    }

    fn setup(&mut self, setup: &mut Setup<'_>) {
        self.family.setup(setup, "child set", self.reflect.is_some());
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let (family, unmarked) = (&self.family, self.family.unmarked(cx));
        let keeper = family.keeper(cx, &unmarked);
        if cx.is_tearing_down() {
            return family.prune(cx, &keeper, owner).await;
        }
        let shared = &*owner;
        let render = |view: Arc<View>, _| async move { (self.desired)(&view, shared).await };
        let report = |readiness: Readiness| {
            family.condition.iter().for_each(|name| cx.set_condition(name, readiness.clone()))
        };
        let members = keeper.keep_set(&family.slot(), render).await;
        let members = members.inspect_err(|error| report(Readiness::failed(error.message())))?;

        if !members.iter().any(|(_, kept)| kept.as_ref().is_err_and(Error::is_conflict)) {
            match &family.condition {
                Some(condition) if members.is_empty() => cx.remove_condition(condition),
                Some(_) => report(Readiness::worst(members.iter().map(|(_, kept)| family.readiness(kept)))),
                None => {}
            }
            if let Some(reflect) = &self.reflect {
                let mut reports = BTreeMap::new();
                for (id, kept) in &members {
                    reports.insert(id.clone(), family.report(&keeper, &join(family.path(), id), kept).await?);
                }
                reflect(cx, owner, &reports);
            }
        }
        let outcome = Error::gather(members.into_iter().map(|(_, kept)| Ok(family.outcome(kept?))))?;
        Ok(outcome.and(family.prune(cx, &keeper, owner).await?))
    }
}
