//! What sets one run apart from the clean one.

use std::{collections::BTreeSet, fmt, time::Duration};

use kelson::{Kind, port::Reason};

use crate::{Call, Fault, Match, Verb, kit::operator::writes};

/// How far a watch falls behind.
pub(super) const LAG: Duration = Duration::from_secs(5);

/// Writes are counted from one, over the whole scenario.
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
    Lag(Kind),
    Relist(Kind),
}

impl Mishap {
    /// Every fault that could strike a run which makes these calls.
    pub(super) fn all(calls: &[Call]) -> Vec<Self> {
        let count = writes().select(calls.iter(), |call| call).count();
        let watched: BTreeSet<_> =
            calls.iter().filter(|call| call.verb() == Verb::Watch).filter_map(Call::kind).collect();
        let on_writes = (1..=count).flat_map(|n| [Self::Crash(n), Self::Refusal(n), Self::LostReply(n)]);
        let on_watches =
            watched.into_iter().flat_map(|kind| [Self::Lag(kind.clone()), Self::Relist(kind.clone())]);
        on_writes.chain(on_watches).collect()
    }

    /// The write that it strikes.
    pub(super) fn write(&self) -> Option<usize> {
        match self {
            Self::Crash(n) | Self::Refusal(n) | Self::LostReply(n) => Some(*n),
            _ => None,
        }
    }

    /// The fault to put in place before the run.
    pub(super) fn injection(&self) -> Option<(Match, Fault)> {
        match self {
            Self::Crash(n) => Some((writes().nth(*n), Fault::crash())),
            Self::Refusal(n) => Some((writes().nth(*n), Fault::error(Reason::Internal))),
            Self::LostReply(n) => Some((writes().nth(*n), Fault::lost_reply())),
            Self::Lag(kind) => Some((Match::verb(Verb::Watch).kind(kind), Fault::late_events(LAG))),
            _ => None,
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
            Self::Lag(kind) => write!(f, "watch of {kind} lags"),
            Self::Relist(kind) => write!(f, "watch of {kind} relists"),
        }
    }
}
