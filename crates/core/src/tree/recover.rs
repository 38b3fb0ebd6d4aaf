use async_trait::async_trait;
use futures::future::BoxFuture;

use crate::step::{Context, Error, Nested, Outcome, Result, Setup, Step};

type Handler<P> = Box<dyn Fn(&Context, &mut P, Error) -> Result<Outcome> + Send + Sync>;

/// A step with an error handler. Made by [`recover`].
#[must_use]
pub struct Recover<P> {
    step: Nested<P>,
    handler: Handler<P>,
}

opaque_debug!(Recover<P>);

/// Gives an error of `step` to `handler`, which returns an outcome, that error or another.
///
/// A conflict is not handled: it only means that the pass must be repeated. The handler also sees the errors
/// of a teardown: return those ([`Context::is_tearing_down`]) unless you mean to give the clean-up up.
pub fn recover<P: Send + 'static>(
    step: impl Step<P>,
    handler: impl Fn(&Context, &mut P, Error) -> Result<Outcome> + Send + Sync + 'static,
) -> Recover<P> {
    Recover { step: Nested::new(step), handler: Box::new(handler) }
}

#[async_trait]
impl<P: Send + 'static> Step<P> for Recover<P> {
    fn setup(&mut self, setup: &mut Setup<'_>) {
        setup.label("recover");
        self.step.setup(setup);
    }

    fn retain_skipped<'a>(&'a self, cx: &'a Context, owner: &'a mut P) -> BoxFuture<'a, Result> {
        Box::pin(self.step.retain_skipped(cx, owner))
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        match self.step.run(cx, owner).await {
            Err(error) if !error.is_conflict() => (self.handler)(cx, owner, error),
            result => result,
        }
    }
}
