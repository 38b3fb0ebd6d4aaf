use std::time::Duration;

use kelson::port::{ApiError, Reason, Runtime};

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// How long one watch waits before it tries again.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(super) fn reset(&mut self) {
        self.failures = 0;
    }

    /// A watch that ends or expires is routine, and is followed at once unless that keeps happening.
    pub(super) fn next(&mut self, error: Option<&ApiError>, runtime: &(dyn Runtime + 'static)) -> Duration {
        let routine = self.failures == 0 && error.is_none_or(|error| error.reason() == Reason::Expired);
        let delay = SHORTEST.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        let asked = error.and_then(ApiError::retry_after).unwrap_or_default().min(LONGEST_RETRY_AFTER);
        if routine { asked } else { runtime.jitter(delay).max(asked) }
    }
}
