//! Bounds that say an async function's future is `Send`, which `AsyncFn` cannot say yet.

/// An async function of two arguments whose future is `Send`. Implemented for you.
///
/// `async fn` items and async closures that capture nothing qualify. For a step that holds state, see
/// [`stateful`](crate::tree::stateful) and [`Context::value`](crate::Context::value).
#[diagnostic::on_unimplemented(
    message = "expected an `async fn`, or an async closure that captures nothing, whose future is `Send`",
    note = "to give a step state, use `stateful(name, state, function)` or `Controller::value`"
)]
pub trait SendFn2<A, B, R>: Send + Sync + 'static {
    #[doc(hidden)]
    type Future: Future<Output = R> + Send;

    #[doc(hidden)]
    fn start(&self, a: A, b: B) -> Self::Future;
}

impl<F, Fut, A, B> SendFn2<A, B, Fut::Output> for F
where
    F: Fn(A, B) -> Fut + Send + Sync + 'static,
    Fut: Future + Send,
{
    type Future = Fut;

    fn start(&self, a: A, b: B) -> Fut {
        self(a, b)
    }
}

/// As [`SendFn2`], with three arguments.
#[diagnostic::on_unimplemented(
    message = "expected an `async fn`, or an async closure that captures nothing, whose future is `Send`"
)]
pub trait SendFn3<A, B, C, R>: Send + Sync + 'static {
    #[doc(hidden)]
    type Future: Future<Output = R> + Send;

    #[doc(hidden)]
    fn start(&self, a: A, b: B, c: C) -> Self::Future;
}

impl<F, Fut, A, B, C> SendFn3<A, B, C, Fut::Output> for F
where
    F: Fn(A, B, C) -> Fut + Send + Sync + 'static,
    Fut: Future + Send,
{
    type Future = Fut;

    fn start(&self, a: A, b: B, c: C) -> Fut {
        self(a, b, c)
    }
}
