//! What sets one run apart from the clean one.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use kelson::{
    Kind,
    object::marks,
    port::{Patch, Reason},
};
use serde_json::{Value, json};

use crate::{
    Call, Cluster, Fault, Match, Verb,
    kit::operator::{reads, writes},
};

/// How far a watch falls behind.
pub(super) const LAG: Duration = Duration::from_secs(5);

/// Writes and reads are counted from one, over the whole scenario.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Mishap {
    None,
    /// No fault, but other random numbers and another hour: what then differs is generated.
    OtherSeed,
    /// No fault, but many more passes, and restarts, after each stage.
    Probes,
    Crash(usize),
    Refusal(usize),
    LostReply(usize),
    CrashBefore(usize),
    /// The objects of these kinds, which wake the operator, get a new version just before the write.
    Edit(usize, Vec<Kind>),
    FailedRead(usize),
    Lag(Kind),
    Relist(Kind),
}

impl Mishap {
    /// Every fault that could strike a run which makes these calls.
    pub(super) fn all(calls: &[Call], owners: &[Kind]) -> Vec<Self> {
        let count = writes().select(calls.iter(), |call| call).count();
        let watched: BTreeSet<_> =
            calls.iter().filter(|call| call.verb() == Verb::Watch).filter_map(Call::kind).collect();
        let on_writes = (1..=count).flat_map(|n| {
            [
                Self::Crash(n),
                Self::Refusal(n),
                Self::LostReply(n),
                Self::CrashBefore(n),
                Self::Edit(n, owners.into()),
            ]
        });
        let on_reads = (1..=reads().select(calls.iter(), |call| call).count()).map(Self::FailedRead);
        let on_watches =
            watched.into_iter().flat_map(|kind| [Self::Lag(kind.clone()), Self::Relist(kind.clone())]);
        on_writes.chain(on_reads).chain(on_watches).collect()
    }

    /// The write that it strikes.
    pub(super) fn write(&self) -> Option<usize> {
        match self {
            Self::Crash(n)
            | Self::Refusal(n)
            | Self::LostReply(n)
            | Self::CrashBefore(n)
            | Self::Edit(n, _) => Some(*n),
            _ => None,
        }
    }

    /// The calls that it counts, and which of them it strikes.
    pub(super) fn target(&self) -> Option<(Match, usize)> {
        match self {
            Self::FailedRead(n) => Some((reads(), *n)),
            _ => Some((writes(), self.write()?)),
        }
    }

    /// The fault to put in place before the run.
    pub(super) fn injection(&self, home: &Cluster) -> Option<(Match, Fault)> {
        let fault = match self {
            Self::Crash(_) => Fault::crash(),
            Self::CrashBefore(_) => Fault::crash_before(),
            Self::Refusal(_) | Self::FailedRead(_) => Fault::error(Reason::Internal),
            Self::LostReply(_) => Fault::lost_reply(),
            Self::Edit(_, kinds) => {
                // The write may be to another cluster than the owner's.
                let (kinds, home) = (kinds.clone(), Arc::downgrade(&home.host));
                Fault::before(move |cluster, _| {
                    home.upgrade()
                        .inspect(|home| Cluster::lend(&cluster.world, home, |home| touch(home, &kinds)));
                })
            }
            Self::Lag(kind) => return Some((Match::verb(Verb::Watch).kind(kind), Fault::late_events(LAG))),
            _ => return None,
        };
        self.target().map(|(calls, n)| (calls.nth(n), fault))
    }
}

/// Annotates each unmanaged object of these kinds and takes that back, so that only its version changes.
fn touch(cluster: &Cluster, kinds: &[Kind]) {
    let all = cluster.everything().into_iter();
    for object in
        all.filter(|it| kinds.contains(it.kind()) && !it.labels().contains_key(marks::CONTROLLER_LABEL))
    {
        for value in ["true".into(), Value::Null] {
            let patch =
                Patch::Merge(json!({"metadata": {"annotations": {"sweep.kelson.dev/edited": value}}}));
            // A rule of the CRD may refuse it, which leaves a run without a fault.
            _ = cluster.objects(object.kind()).patch(object.key(), patch);
        }
    }
}

impl fmt::Display for Mishap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None | Self::OtherSeed | Self::Probes => f.write_str("no fault"),
            Self::Crash(n) => write!(f, "crash after write {n}"),
            Self::Refusal(n) => write!(f, "write {n} fails"),
            Self::LostReply(n) => write!(f, "reply to write {n} is lost"),
            Self::CrashBefore(n) => write!(f, "crash before write {n}"),
            Self::Edit(n, _) => write!(f, "owner is edited before write {n}"),
            Self::FailedRead(n) => write!(f, "read {n} fails"),
            Self::Lag(kind) => write!(f, "watch of {kind} lags"),
            Self::Relist(kind) => write!(f, "watch of {kind} relists"),
        }
    }
}
