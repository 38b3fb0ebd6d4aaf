use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use kelson::port::Runtime;
use tokio::{runtime::Handle, time::Instant};

/// The system's clocks and randomness, and tokio's tasks.
pub(crate) struct Tokio {
    // A destructor may spawn from a thread that is outside the runtime.
    handle: Handle,
    start: Instant,
}

impl Tokio {
    pub(crate) fn current() -> Self {
        Self { handle: Handle::current(), start: Instant::now() }
    }
}

impl Runtime for Tokio {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.handle.spawn(task);
    }

    fn yield_now(&self) -> BoxFuture<'static, ()> {
        Box::pin(tokio::task::yield_now())
    }

    fn random(&self, bytes: &mut [u8]) {
        // Passwords are made of these bytes, so there is nothing weaker to fall back on.
        getrandom::fill(bytes).expect("the operating system has no source of randomness");
    }
}
