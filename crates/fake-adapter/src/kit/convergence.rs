//! Showing that an operator has nothing left to do.

use std::time::Duration;

use super::{Running, content, diff, operator::writes};
use crate::{Call, Effect, Verb};

/// A map of two entries comes out in the same order this many times running once in 16 million tests.
pub(super) const ROUNDS: usize = 24;
/// Long enough for a time in minutes to change.
pub(super) const A_WHILE: Duration = Duration::from_secs(61);

pub(super) const UNSTABLE: &str = "the same input renders differently twice";

impl Running {
    /// Settles, then checks that nothing is written by further passes: at once, after time has moved, or after a
    /// restart. It makes enough of them to be sure of catching output in the order of a `HashMap`.
    ///
    /// # Panics
    /// If something is written, showing how it changed.
    #[track_caller]
    pub fn assert_converged(&self) {
        self.cluster.settle();
        if let Err(complaint) = self.probe_passes(ROUNDS).and_then(|()| self.probe_restarts(ROUNDS)) {
            panic!("{complaint}");
        }
    }

    /// Gives every owner more passes, a while later.
    pub(super) fn probe_passes(&self, rounds: usize) -> Result<(), String> {
        let journal = self.cluster.journal();
        let written = self.first_write(
            |_| true,
            || {
                self.cluster.advance(A_WHILE);
                self.pass_again(rounds);
                self.cluster.settle();
            },
        );
        let Some(call) = written else { return Ok(()) };
        let changes = changes_by(&call, &journal.take());
        self.probe_rendering()?;
        Err(format!("it writes once converged, after time has moved: {call}{changes}"))
    }

    /// Gives every owner passes while the clock stands still, so that each has just the same input.
    pub(super) fn probe_rendering(&self) -> Result<(), String> {
        self.pass_again(1);
        let journal = self.cluster.journal();
        match self.first_write(|call| call.effect() != Effect::None, || self.pass_again(ROUNDS)) {
            Some(call) => Err(format!("{UNSTABLE}: {call}{}", changes_by(&call, &journal.take()))),
            None => Ok(()),
        }
    }

    pub(super) fn probe_restarts(&self, rounds: usize) -> Result<(), String> {
        // The merge strategy has to learn again what the server makes of its object.
        let counts = |call: &Call| (call.verb(), call.effect()) != (Verb::Update, Effect::None);
        for _ in 0..rounds {
            let journal = self.cluster.journal();
            let restart = || {
                self.restart();
                self.await_lease();
                self.cluster.settle();
            };
            if let Some(call) = self.first_write(counts, restart) {
                let changes = changes_by(&call, &journal.take());
                return Err(format!("it writes once converged, after a restart: {call}{changes}"));
            }
        }
        Ok(())
    }

    fn pass_again(&self, rounds: usize) {
        for _ in 0..rounds {
            self.resync();
            self.cluster.advance(Duration::ZERO);
        }
    }

    /// A write that the server refuses is a retry, and says nothing of convergence.
    fn first_write(&self, counts: impl Fn(&Call) -> bool, action: impl FnOnce()) -> Option<Call> {
        let before = self.write_count();
        action();
        self.calls(writes()).into_iter().skip(before).find(|call| call.error().is_none() && counts(call))
    }
}

pub(super) fn changes_by(call: &Call, transitions: &[super::Transition]) -> String {
    let is_its = |object: &kelson::RawObject| {
        call.reply().is_some_and(|reply| {
            (reply.uid(), reply.resource_version()) == (object.uid(), object.resource_version())
        })
    };
    let update = transitions.iter().find(|transition| is_its(transition.object()));
    match update.and_then(|update| Some((update.previous()?, update.object()))) {
        _ if call.effect() == Effect::None => " (it changed nothing)".into(),
        Some((old, new)) => explain(&content::of(old), &content::of(new)),
        None => String::new(),
    }
}

/// A diff, and the likely cause if the two differ only in order.
pub(super) fn explain(old: &serde_json::Value, new: &serde_json::Value) -> String {
    let letters = |value: &serde_json::Value| {
        let mut letters = value.to_string().into_bytes();
        letters.sort_unstable();
        letters
    };
    let is_shuffled = old != new && letters(old) == letters(new);
    let hint =
        if is_shuffled { "\n    only the order differs: is a HashMap or HashSet iterated?" } else { "" };
    diff::between(old, new) + hint
}

/// What to add about calls that never stop, if they keep rewriting one object while no time passes.
pub(crate) fn rewriting(calls: &[Call]) -> String {
    let mut updates = calls.iter().rev().filter(|call| call.effect() == Effect::Updated);
    let pair = updates.next().and_then(|last| {
        let is_same =
            |call: &&Call| (call.kind(), call.key(), call.time()) == (last.kind(), last.key(), last.time());
        let earlier = updates.find(is_same).filter(|earlier| earlier.process() == last.process())?;
        Some((content::of(earlier.reply()?), content::of(last.reply()?), last))
    });
    match pair {
        Some((old, new, call)) if old != new => format!("\n{UNSTABLE}: {call}{}", explain(&old, &new)),
        _ => String::new(),
    }
}
