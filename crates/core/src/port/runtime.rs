use std::{task::Poll, time::Duration};

use futures::future::{BoxFuture, Either, poll_fn, select};
use jiff::Timestamp;

/// Clocks, tasks and randomness. On the fake cluster all three are deterministic.
pub trait Runtime: Send + Sync {
    /// The wall clock.
    fn now(&self) -> Timestamp;

    /// A monotonic clock: the time since some fixed moment.
    fn elapsed(&self) -> Duration;

    /// Completes after `duration` on the monotonic clock.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// Runs a task in the background.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Fills `bytes` with random ones. In production they are fit for secrets.
    fn random(&self, bytes: &mut [u8]);

    /// Completes once other tasks have had a turn, and, if the runtime can see to it, sockets have been polled.
    fn yield_now(&self) -> BoxFuture<'static, ()> {
        let mut yielded = false;
        Box::pin(poll_fn(move |context| {
            if std::mem::replace(&mut yielded, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        }))
    }
}

impl dyn Runtime {
    /// The output of `future`, or `None` if it takes longer than `limit`.
    pub async fn timeout<F: Future>(&self, limit: Duration, future: F) -> Option<F::Output> {
        // Most futures finish at their first poll, and should not pay for a timer.
        let timer = async { self.sleep(limit).await };
        match select(std::pin::pin!(future), std::pin::pin!(timer)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// A random duration between three quarters of `duration` and all of it.
    pub fn jitter(&self, duration: Duration) -> Duration {
        let mut bytes = [0; 2];
        self.random(&mut bytes);
        duration - (duration / 4).mul_f64(f64::from(u16::from_le_bytes(bytes)) / f64::from(u16::MAX))
    }
}
