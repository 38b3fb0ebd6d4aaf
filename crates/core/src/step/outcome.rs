use std::time::Duration;

/// What a step that did not fail asks for. The default, also made from `()`, asks for nothing.
///
/// ```
/// use std::time::Duration;
/// use kelson::Outcome;
///
/// let merged = Outcome::requeue_after(Duration::from_secs(60)).and(Outcome::requeue()).and(Outcome::halt());
/// assert_eq!(merged.delay(), Some(Duration::ZERO));
/// assert!(merged.is_halted());
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    delay: Option<Duration>,
    halted: bool,
    waiting: bool,
    why: Option<String>,
}

impl Outcome {
    /// Nothing is left to do until something changes.
    pub fn done() -> Self {
        Self::default()
    }

    /// Another pass at once. It sees the status that this one writes.
    pub fn requeue() -> Self {
        Self::requeue_after(Duration::ZERO)
    }

    /// Another pass after `delay`, or sooner if something changes.
    pub fn requeue_after(delay: Duration) -> Self {
        Self { delay: Some(delay), ..Self::default() }
    }

    /// Skips the steps after this one, without an error. `Ready` is False, and names the step; to give the reason,
    /// return `Outcome::wait(why).and(Outcome::halt())`.
    pub fn halt() -> Self {
        Self { halted: true, ..Self::default() }
    }

    /// The step is not finished, and a watch will wake the owner. Later steps run, the finalizer of a
    /// `with_finalizer` around it stays, and `Ready` is False with this message.
    pub fn wait(why: impl Into<String>) -> Self {
        Self { why: Some(why.into()), ..Self::unfinished() }
    }

    /// As [`wait`](Self::wait), for a step whose own condition says why, and may be advisory.
    pub(crate) fn unfinished() -> Self {
        Self { waiting: true, ..Self::default() }
    }

    /// Merges two outcomes: any halt, wait or requeue wins, and the shortest delay wins.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            delay: self.delay.into_iter().chain(other.delay).min(),
            halted: self.halted || other.halted,
            waiting: self.waiting || other.waiting,
            why: self.why.or(other.why),
        }
    }

    /// When it wants the next pass.
    pub fn delay(&self) -> Option<Duration> {
        self.delay
    }

    /// Whether later steps are skipped.
    pub fn is_halted(&self) -> bool {
        self.halted
    }

    /// Whether something is unfinished.
    pub fn is_waiting(&self) -> bool {
        self.waiting
    }

    /// Whether it asks for nothing: no halt, wait or requeue.
    pub fn is_done(&self) -> bool {
        *self == Self::done()
    }

    /// Whether it neither halted nor waits. It may still ask for another pass.
    pub(crate) fn is_finished(&self) -> bool {
        !self.halted && !self.waiting
    }

    pub(crate) fn why(&self) -> Option<&str> {
        self.why.as_deref()
    }
}

impl From<()> for Outcome {
    fn from((): ()) -> Self {
        Self::done()
    }
}
