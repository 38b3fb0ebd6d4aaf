//! Tells a failure that owners should hear of from one that only means that nothing is known yet. It has no clock.

use std::time::Duration;

use kelson::port::{ApiError, Reason};

/// How long a watch may fail inconclusively before that counts as its failure.
const GRACE: Duration = Duration::from_secs(60);

/// For this long after it could not be reached, a server may be starting. It then refuses everyone, since it has yet to
/// read its roles.
const START_UP: Duration = Duration::from_secs(30);

/// Whether the server says that these objects are not to be had, so that what is cached of them must not be served.
pub(crate) fn is_refusal(error: &ApiError) -> bool {
    matches!(error.reason(), Reason::Forbidden | Reason::Unauthorized | Reason::UnknownKind)
}

/// The failures of one watch since it last worked.
#[derive(Default)]
pub(super) struct Failures {
    /// When the first call of an unbroken run of transient failures was sent.
    transient_since: Option<Duration>,
    /// The same, for refusals by a server that may be starting.
    refused_since: Option<Duration>,
}

impl Failures {
    /// Marks `error` as provisional unless it is conclusive or has lasted. The call was `sent` at one time and has failed
    /// `now`; the server was last found `unreachable` at a third.
    pub(super) fn judge(
        &mut self,
        error: ApiError,
        (sent, now): (Duration, Duration),
        unreachable: Option<Duration>,
    ) -> ApiError {
        let (run, other, is_inconclusive) = if is_refusal(&error) {
            let may_be_starting = unreachable.is_some_and(|at| now < at + START_UP);
            (&mut self.refused_since, &mut self.transient_since, may_be_starting)
        } else {
            let is_transient = matches!(
                error.reason(),
                Reason::Unavailable
                    | Reason::Timeout
                    | Reason::TooManyRequests
                    | Reason::Internal
                    | Reason::Expired
            );
            (&mut self.transient_since, &mut self.refused_since, is_transient)
        };
        *other = None;
        *run = is_inconclusive.then(|| run.unwrap_or(sent));
        error.provisional(run.is_some_and(|since| now < since + GRACE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each failure, at its second, is provisional.
    fn judged<const N: usize>(
        unreachable: impl Fn(u64) -> Option<u64>,
        all: [(u64, Reason); N],
    ) -> [bool; N] {
        let mut failures = Failures::default();
        all.map(|(second, reason)| {
            let (now, unreachable) =
                (Duration::from_secs(second), unreachable(second).map(Duration::from_secs));
            failures.judge(ApiError::new(reason, ""), (now, now), unreachable).is_provisional()
        })
    }

    #[test]
    fn a_transient_failure_counts_once_it_has_lasted() {
        let failures = [(0, Reason::Unavailable), (59, Reason::Timeout), (60, Reason::Internal)];
        assert_eq!(judged(|_| None, failures), [true, true, false]);
    }

    #[test]
    fn a_refusal_counts_at_once_unless_the_server_may_be_starting() {
        assert_eq!(judged(|_| None, [(0, Reason::Forbidden), (1, Reason::BadRequest)]), [false, false]);
        let after_an_outage = [(0, Reason::Unavailable), (501, Reason::Forbidden), (530, Reason::Forbidden)];
        assert_eq!(judged(|_| Some(500), after_an_outage), [true, true, false]);
    }

    #[test]
    fn earlier_refusals_do_not_count_against_a_starting_server() {
        let failures = [(0, Reason::UnknownKind), (101, Reason::Forbidden)];
        assert_eq!(judged(|second| (second > 100).then_some(100), failures), [false, true]);
    }

    #[test]
    fn something_else_that_stays_unreachable_does_not_hide_a_refusal_for_ever() {
        assert_eq!(judged(Some, [(0, Reason::Forbidden), (60, Reason::Forbidden)]), [true, false]);
    }
}
