use async_trait::async_trait;
use futures::future::BoxFuture;

use super::{Context, Outcome, Result, Setup};

/// One part of a reconciler for owners of type `P`. Leaves, combinators and mounted blocks all implement it.
///
/// # The contract
///
/// - A pass may start at any time and stop at any await, so `reconcile` must be safe to repeat.
/// - `owner` is a working copy. Changes to its status are written once, after the pass. Other changes are seen by
///   later steps and never stored.
/// - When [`Context::is_tearing_down`], a step removes what it made instead of making it, and returns
///   [`Outcome::wait`] until that is gone.
/// - A step that holds other steps keeps each in a [`Nested`](super::Nested), and calls its `setup` and `run`.
///
/// ```
/// use kelson::{async_trait, prelude::*, step::{Nested, Setup}};
///
/// /// Runs a step once more if it fails.
/// struct Twice<P>(Nested<P>);
///
/// #[async_trait]
/// impl<P: Send + 'static> Step<P> for Twice<P> {
///     fn setup(&mut self, setup: &mut Setup<'_>) {
///         setup.label("twice");
///         self.0.setup(setup);
///     }
///
///     async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
///         match self.0.run(cx, owner).await {
///             Err(_) => self.0.run(cx, owner).await,
///             done => done,
///         }
///     }
/// }
/// ```
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a step for owners of type `{P}`",
    note = "wrap an async function in `step(\"name\", function)`, and mount a block with `block.mount(\"name\", input)`",
    note = "every step of a tree takes the same owner type; `cast` runs steps of another"
)]
pub trait Step<P>: Send + Sync + 'static {
    /// Its part of the path, a DNS label. Paths are stored on managed objects, so combinators have no name:
    /// wrapping a step in one does not move it.
    fn name(&self) -> Option<&str> {
        None
    }

    /// Validates and describes the step. Called once, before any pass.
    fn setup(&mut self, setup: &mut Setup<'_>) {
        let _ = setup;
    }

    /// Runs in place of `reconcile` when an earlier step has stopped the pass, and only makes wishes to retain hold.
    #[doc(hidden)]
    fn retain_skipped<'a>(&'a self, _: &'a Context, _: &'a mut P) -> BoxFuture<'a, Result> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Moves the world towards what `owner` asks for.
    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome>;
}

#[async_trait]
impl<P: Send + 'static> Step<P> for Box<dyn Step<P>> {
    fn name(&self) -> Option<&str> {
        (**self).name()
    }

    fn setup(&mut self, setup: &mut Setup<'_>) {
        (**self).setup(setup);
    }

    fn retain_skipped<'a>(&'a self, cx: &'a Context, owner: &'a mut P) -> BoxFuture<'a, Result> {
        (**self).retain_skipped(cx, owner)
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        (**self).reconcile(cx, owner).await
    }
}
