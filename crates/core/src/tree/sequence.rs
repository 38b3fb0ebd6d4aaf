use async_trait::async_trait;
use futures::future::BoxFuture;

use crate::step::{Context, Error, Nested, Outcome, Result, Setup, Step};

/// Runs steps in order. It stops at the first error or halt, and keeps the outcomes gathered so far.
///
/// ```
/// # use k8s_openapi::api::core::v1::Pod as App;
/// use kelson::prelude::*;
///
/// let tree = sequence![
///     step("gate", async |_, _: &mut App| Ok(Outcome::halt())),
///     step("never", async |_, _| Ok(())),
/// ];
/// ```
#[macro_export]
macro_rules! sequence {
    ($($step:expr),* $(,)?) => { $crate::tree::Sequence::new()$(.then($step))* };
}

/// Runs every step, in order, whatever the ones before did, and joins their errors.
#[macro_export]
macro_rules! always {
    ($($step:expr),* $(,)?) => { $crate::tree::Sequence::always()$(.then($step))* };
}

/// Steps that run in order, also during teardown. Made by [`sequence!`] or [`always!`].
#[must_use]
pub struct Sequence<P> {
    name: Option<String>,
    steps: Vec<Nested<P>>,
    always: bool,
}

opaque_debug!(Sequence<P>);

impl<P: Send + 'static> Sequence<P> {
    /// No steps yet. It will stop at the first error or halt.
    pub fn new() -> Self {
        Self { name: None, steps: Vec::new(), always: false }
    }

    /// No steps yet. It will run them all.
    pub fn always() -> Self {
        Self { always: true, ..Self::new() }
    }

    /// Adds a step at the end.
    pub fn then(mut self, step: impl Step<P>) -> Self {
        self.steps.push(Nested::new(step));
        self
    }

    /// Puts `name` in front of the paths of its steps, so that one group of steps can be used twice in a tree.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }
}

impl<P: Send + 'static> Default for Sequence<P> {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl<P: Send + 'static> Step<P> for Sequence<P> {
    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    fn setup(&mut self, setup: &mut Setup<'_>) {
        setup.label(if self.always { "always" } else { "sequence" });
        self.steps.iter_mut().for_each(|step| step.setup(setup));
    }

    fn retain_skipped<'a>(&'a self, cx: &'a Context, owner: &'a mut P) -> BoxFuture<'a, Result> {
        retain_all(self.steps.iter(), cx, owner)
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let (mut all, mut steps) = (Ok(Outcome::done()), self.steps.iter());
        for step in steps.by_ref() {
            all = Error::gather([all, step.run(cx, owner).await]);
            if !self.always && !all.as_ref().is_ok_and(|outcome| !outcome.is_halted()) {
                break;
            }
        }
        if steps.len() == 0 || all.as_ref().is_err_and(Error::is_conflict) {
            return all;
        }
        Error::gather([all, retain_all(steps, cx, owner).await.map(Outcome::from)])
    }
}

pub(super) fn retain_all<'a, P: Send + 'static>(
    steps: impl Iterator<Item = &'a Nested<P>> + Send + 'a,
    cx: &'a Context,
    owner: &'a mut P,
) -> BoxFuture<'a, Result> {
    Box::pin(async move {
        let mut results = Vec::new();
        for step in steps {
            results.push(step.retain_skipped(cx, owner).await.map(Outcome::from));
        }
        Error::gather(results).map(drop)
    })
}
