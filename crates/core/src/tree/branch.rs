use async_trait::async_trait;
use futures::future::BoxFuture;

use crate::step::{Context, Error, Nested, Outcome, Result, Setup, Step};

type Test<P> = Box<dyn Fn(&Context, &P) -> bool + Send + Sync>;

/// An if, or an if and else. Made by [`when`].
#[must_use]
pub struct When<P> {
    test: Test<P>,
    then: Nested<P>,
    otherwise: Option<Nested<P>>,
}

opaque_debug!(When<P>);

/// Runs `then` while `test` holds. While it does not, what `then` made is torn down and its conditions go.
///
/// For an owner that is being deleted, both branches are torn down.
pub fn when<P: Send + 'static>(
    test: impl Fn(&Context, &P) -> bool + Send + Sync + 'static,
    then: impl Step<P>,
) -> When<P> {
    When { test: Box::new(test), then: Nested::new(then), otherwise: None }
}

impl<P: Send + 'static> When<P> {
    /// Runs `step` while the test does not hold, and tears it down while it does.
    pub fn otherwise(mut self, step: impl Step<P>) -> Self {
        self.otherwise = Some(Nested::new(step));
        self
    }
}

#[async_trait]
impl<P: Send + 'static> Step<P> for When<P> {
    fn setup(&mut self, setup: &mut Setup<'_>) {
        setup.label("when");
        self.then.setup(setup);
        if let Some(otherwise) = &mut self.otherwise {
            setup.nest(None, |setup| {
                setup.label("otherwise");
                otherwise.setup(setup);
            });
        }
    }

    fn retain_skipped<'a>(&'a self, cx: &'a Context, owner: &'a mut P) -> BoxFuture<'a, Result> {
        super::sequence::retain_all([&self.then].into_iter().chain(&self.otherwise), cx, owner)
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let branches = (Some(&self.then), self.otherwise.as_ref());
        let (taken, left) = if (self.test)(cx, owner) { branches } else { (branches.1, branches.0) };
        // Teardown comes first, since both branches may use one object name or one condition.
        let mut results = Vec::new();
        if let Some(left) = left {
            results.push(left.tear_down(cx, owner).await);
        }
        if let Some(taken) = taken {
            results.push(taken.run(cx, owner).await);
        }
        Error::gather(results)
    }
}
