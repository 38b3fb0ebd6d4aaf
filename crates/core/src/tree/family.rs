//! What a child and a child set share.

use std::any::TypeId;

use futures::future::BoxFuture;
use kube_core::ClusterResourceScope;

use super::{Report, sync::Describe};
use crate::{
    inventory::{Keeper, Kept, Ledger, Ownership, Slot, Usage},
    manage::Options,
    object::{Kind, Object, RawObject, Selector},
    status::Readiness,
    step::{Context, Outcome, Result, Setup, View},
};

/// A desired function, async or not.
pub(super) type Render<P, R> = Box<dyn for<'a> Fn(&'a View, &'a P) -> BoxFuture<'a, Result<R>> + Send + Sync>;
type Rule = Box<dyn Fn(&RawObject) -> Result<Readiness> + Send + Sync>;
type Filter = Box<dyn Fn(&RawObject) -> bool + Send + Sync>;

pub(super) struct Family {
    pub(super) name: String,
    kind: Kind,
    plural: String,
    is_cluster_scoped: bool,
    /// The step's path, once it is set up.
    scope: [String; 1],
    pub(super) options: Options,
    pub(super) ownership: Ownership,
    pub(super) finalizer: Option<String>,
    pub(super) condition: Option<String>,
    /// Replaces the built-in readiness rule.
    pub(super) ready: Option<Rule>,
    pub(super) filters: Vec<Filter>,
    pub(super) describe: Vec<Describe>,
}

impl Family {
    pub(super) fn new<T: Object>(name: &str) -> Self {
        Self {
            name: name.into(),
            kind: Kind::of::<T>(),
            plural: T::plural(&()).into(),
            is_cluster_scoped: TypeId::of::<T::Scope>() == TypeId::of::<ClusterResourceScope>(),
            scope: Default::default(),
            options: Options::default(),
            ownership: Ownership::Required,
            finalizer: None,
            condition: None,
            ready: None,
            filters: Vec::new(),
            describe: Vec::new(),
        }
    }

    pub(super) fn select(&mut self, selector: Selector) {
        if let Err(fault) = selector.query() {
            self.describe.push(Box::new(move |setup| setup.fail(&fault)));
        }
        self.filters.push(Box::new(move |object| selector.matches(&object.labels())));
    }

    fn is_inventoried(&self) -> bool {
        self.finalizer.is_some() || self.ownership != Ownership::Required
    }

    pub(super) fn setup(&mut self, setup: &mut Setup<'_>, label: &str, reflects: bool) {
        self.scope = [setup.path().into()];
        setup.label(label);
        self.options.describe(setup, &self.kind, &self.plural);
        if self.is_cluster_scoped && setup.description.has_namespaced_owner && !self.is_inventoried() {
            let kind = self.kind.name();
            setup.fail(format_args!(
                "a {kind} cannot refer to a namespaced owner: call `unowned` on the step"
            ));
        }
        if self.ready.is_some() && self.condition.is_none() && !reflects {
            setup.fail("`ready_when` has no effect without `condition` or `reflect`");
        }
        if !self.filters.is_empty() && self.is_inventoried() {
            setup.fail(
                "`claim_if` and `claim_matching` have no effect with `unowned`, `retain` or `finalizer`",
            );
        }
        if self.options.recreate.is_some() && self.ownership == Ownership::Retained {
            setup.fail("`recreate` has no effect with `retain`");
        }
        setup.scope(self.is_inventoried());
        setup.warms(&self.kind);
        self.finalizer.iter().for_each(|name| setup.finalizer(name));
        self.condition.iter().for_each(|name| setup.condition(name));
        self.describe.iter().for_each(|describe| describe(setup));
    }

    /// Says which objects without a mark are this step's. Unless told, it claims them only if no other step could.
    pub(super) fn unmarked<'a>(&'a self, cx: &'a Context) -> impl Fn(&RawObject) -> bool + Sync + 'a {
        move |object| {
            let managers = &cx.env().description.managers;
            let is_alone =
                || managers.get(&Some(self.kind.clone())) == Some(&1) && !managers.contains_key(&None);
            self.filters.iter().all(|accepts| accepts(object)) && (!self.filters.is_empty() || is_alone())
        }
    }

    pub(super) fn keeper<'a>(
        &'a self,
        cx: &'a Context,
        unmarked: &'a (dyn Fn(&RawObject) -> bool + Sync),
    ) -> Keeper<'a> {
        let keeper = Keeper::new(cx, &self.scope).with_finalizer(self.finalizer.as_deref());
        if self.is_inventoried() { keeper } else { keeper.unrecorded(&self.kind, unmarked) }
    }

    pub(super) fn path(&self) -> &str {
        &self.scope[0]
    }

    pub(super) fn slot(&self) -> Slot<'_> {
        let (kind, path, options) = (&self.kind, self.path(), &self.options);
        Slot { kind, path, order: 0, ownership: self.ownership, options, usage: &|_| Usage::Free }
    }

    /// Removes what the pass has not kept, and the step's own finalizer once nothing is left.
    pub(super) async fn prune<P: Send + 'static>(
        &self,
        cx: &Context,
        keeper: &Keeper<'_>,
        owner: &mut P,
    ) -> Result<Outcome> {
        if cx.is_terminating() && self.is_inventoried() && Ledger::is_lost(cx) {
            if self.is_cluster_scoped {
                keeper.assume(self.path(), Some(&self.kind), None);
            } else {
                Box::pin(keeper.assume_anywhere(self.path(), &self.kind)).await;
            }
        }
        if self.ownership == Ownership::Retained {
            keeper.spare(&self.kind, self.path());
        }
        let outcome = keeper.prune().await?;
        if let Some(finalizer) = self.finalizer.as_ref().filter(|_| outcome.is_done() && keeper.is_clear()) {
            cx.remove_finalizer(owner, finalizer).await?;
        }
        Ok(outcome)
    }

    pub(super) fn readiness(&self, kept: &Result<Kept>) -> Readiness {
        let rule = |object: &RawObject| match &self.ready {
            Some(rule) => rule(object),
            None => Ok(Readiness::of(object)),
        };
        let judged = kept.as_ref().map_err(Clone::clone).and_then(|kept| kept.readiness(rule));
        judged.unwrap_or_else(|error| Readiness::failed(error.message()))
    }

    pub(super) async fn report<T: Object>(
        &self,
        keeper: &Keeper<'_>,
        path: &str,
        kept: &Result<Kept>,
    ) -> Result<Report<T>> {
        let object = match kept {
            Ok(kept) => kept.object().cloned(),
            Err(_) => keeper.cached(&self.kind, path).await,
        };
        let object = object.map(|object| object.decode()).transpose()?;
        Ok(Report { object, readiness: self.readiness(kept), error: kept.as_ref().err().cloned() })
    }

    pub(super) fn outcome(&self, kept: Kept) -> Outcome {
        match kept {
            Kept::Held { outcome, .. } if self.condition.is_some() => outcome.and(Outcome::unfinished()),
            Kept::Held { why, outcome, .. } => outcome.and(Outcome::wait(why)),
            Kept::Stored(_) | Kept::Absent => Outcome::done(),
        }
    }
}

/// The builder methods of a type with a `family` field.
macro_rules! family_methods {
    ($T:ident) => {
        fn options(&mut self, change: impl FnOnce(&mut $crate::manage::Options)) {
            change(&mut self.family.options);
        }

        /// Gives the owner a condition that follows [readiness](crate::Readiness::of). It goes while nothing is wanted.
        pub fn condition(mut self, name: &str) -> Self {
            self.family.condition = Some(name.into());
            self
        }

        /// Replaces the built-in readiness rule, for [`condition`](Self::condition) and [`reflect`](Self::reflect).
        pub fn ready_when(mut self, rule: impl Fn(&$T) -> $crate::Readiness + Send + Sync + 'static) -> Self {
            self.family.ready = Some(Box::new(move |object| Ok(rule(&object.decode()?))));
            self
        }

        /// Gives the object no owner reference, as one in another namespace, scope or cluster needs. It is
        /// inventoried instead, and Kelson's finalizer holds the owner until it is gone.
        pub fn unowned(mut self) -> Self {
            if self.family.ownership != $crate::inventory::Ownership::Retained {
                self.family.ownership = $crate::inventory::Ownership::None;
            }
            self
        }

        /// As [`unowned`](Self::unowned), and teardown releases the object instead of deleting it. An owner of
        /// the same name adopts it again.
        pub fn retain(mut self) -> Self {
            self.family.ownership = $crate::inventory::Ownership::Retained;
            self
        }

        /// Inventories the object, and holds the owner with this finalizer from before the first write until the
        /// object is gone. It then gets an owner reference only where one is legal.
        pub fn finalizer(mut self, name: &str) -> Self {
            self.family.finalizer = Some(name.into());
            if self.family.ownership == $crate::inventory::Ownership::Required {
                self.family.ownership = $crate::inventory::Ownership::WhereLegal;
            }
            self
        }

        /// Says which objects are this step's, among those that have the owner as their controller but no mark of
        /// a step. Without a filter, it claims them only if no other step manages their kind.
        pub fn claim_if(mut self, filter: impl Fn(&$T) -> bool + Send + Sync + 'static) -> Self {
            self.family
                .filters
                .push(Box::new(move |object| object.decode().is_ok_and(|object| filter(&object))));
            self
        }

        /// As [`claim_if`](Self::claim_if), by labels.
        pub fn claim_matching(mut self, selector: $crate::object::Selector) -> Self {
            self.family.select(selector);
            self
        }

        /// Says that the desired function reads this kind, for the operator's RBAC.
        pub fn reads<R: $crate::Object>(mut self) -> Self {
            self.family.describe.push(Box::new(|setup| setup.reads::<R>()));
            self
        }

        $crate::manage::option_methods!($T);
    };
}
pub(super) use family_methods;
