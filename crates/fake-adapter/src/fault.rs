use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use kelson::port::{ApiError, Reason};
use serde_json::Value;

use crate::{Call, Cluster, Match};

/// Something that befalls the calls that it is [aimed](Cluster::inject) at.
#[derive(Clone)]
#[must_use]
pub struct Fault(pub(crate) Action);

type Hook = Arc<dyn Fn(&Cluster, &Call) + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Action {
    Fail(ApiError),
    Stall(Duration),
    LoseReply,
    DelayReply(Duration),
    Before(Hook),
    After(Hook),
    Mutate(Arc<dyn Fn(&mut Value) + Send + Sync>),
    Crash,
    CrashBefore,
    LateEvents(Duration),
}

impl Fault {
    /// The server refuses the call, and does nothing.
    pub fn error(reason: Reason) -> Self {
        ApiError::new(reason, format!("injected fault: {reason:?}")).into()
    }

    /// The call takes this long to reach the server. From 30 s on it never does, and times out.
    pub fn stall(duration: Duration) -> Self {
        Self(Action::Stall(duration))
    }

    /// The server acts, and the caller hears only that the connection broke.
    pub fn lost_reply() -> Self {
        Self(Action::LoseReply)
    }

    /// The server acts at once and the reply takes this long, so watch events overtake it. From 30 s on the
    /// call times out.
    pub fn delayed_reply(duration: Duration) -> Self {
        Self(Action::DelayReply(duration))
    }

    /// Runs just before the server sees the call. It may change the cluster, but not let time pass.
    pub fn before(hook: impl Fn(&Cluster, &Call) + Send + Sync + 'static) -> Self {
        Self(Action::Before(Arc::new(hook)))
    }

    /// Runs just after the server has acted, before the caller hears. It may change the cluster, but not let
    /// time pass.
    pub fn after(hook: impl Fn(&Cluster, &Call) + Send + Sync + 'static) -> Self {
        Self(Action::After(Arc::new(hook)))
    }

    /// A mutating webhook: changes the object that is about to be stored. It must not use the cluster.
    pub fn mutate(hook: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        Self(Action::Mutate(Arc::new(hook)))
    }

    /// The server acts, and the calling process [crashes](crate::Process::crash) before it hears.
    pub fn crash() -> Self {
        Self(Action::Crash)
    }

    /// The calling process [crashes](crate::Process::crash) as it sends the call, which never arrives. What it has
    /// just done outside the cluster is then done, and not recorded.
    pub fn crash_before() -> Self {
        Self(Action::CrashBefore)
    }

    /// Watches, open ones too, deliver each event this much later, in order. The match counts events.
    pub fn late_events(duration: Duration) -> Self {
        Self(Action::LateEvents(duration))
    }
}

/// The server refuses the call with this very error.
impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        Self(Action::Fail(error))
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Action::Fail(error) => write!(f, "error {:?}", error.reason()),
            Action::Stall(duration) => write!(f, "stall for {duration:?}"),
            Action::LoseReply => f.write_str("lost reply"),
            Action::DelayReply(duration) => write!(f, "reply delayed by {duration:?}"),
            Action::Before(_) => f.write_str("hook before"),
            Action::After(_) => f.write_str("hook after"),
            Action::Mutate(_) => f.write_str("mutating hook"),
            Action::Crash => f.write_str("crash"),
            Action::CrashBefore => f.write_str("crash before"),
            Action::LateEvents(duration) => write!(f, "events late by {duration:?}"),
        }
    }
}

/// A fault in place. Dropping this handle leaves it there.
#[derive(Debug, Clone)]
pub struct Injection(Arc<Aimed>);

#[derive(Debug)]
struct Aimed {
    calls: Match,
    fault: Fault,
    fitted: AtomicUsize,
    hits: AtomicUsize,
    removed: AtomicBool,
}

impl Injection {
    pub(crate) fn new(calls: Match, fault: Fault) -> Self {
        Self(Arc::new(Aimed { calls, fault, fitted: 0.into(), hits: 0.into(), removed: false.into() }))
    }

    /// How often it has struck.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Relaxed)
    }

    /// Ends it.
    pub fn remove(&self) {
        self.0.removed.store(true, Relaxed);
    }

    pub(crate) fn action(&self) -> &Action {
        &self.0.fault.0
    }

    /// Counts a call, and says whether the fault strikes it.
    pub(crate) fn strikes(&self, call: &Call) -> bool {
        let Aimed { calls, fitted, hits, removed, .. } = &*self.0;
        let strikes = !removed.load(Relaxed) && calls.fits(call) && calls.picks(fitted.fetch_add(1, Relaxed));
        hits.fetch_add(strikes.into(), Relaxed);
        strikes
    }
}
