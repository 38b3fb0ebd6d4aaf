//! One run of a scenario.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use kelson::Kind;

use super::{
    Finding, Sweep,
    baseline::Baseline,
    mishap::{LAG, Mishap},
};
use crate::{
    Call, Cluster, Injection, Journal, Match, Running, Verb,
    kit::{
        convergence::ROUNDS,
        panics::message,
        state::{Place, Snapshot, Vault},
    },
};

/// How many spells of patience a stage may take.
const MOST_SPELLS: usize = 40;
/// How often in each stage a watch goes deaf and then has to list again.
const RELISTS: usize = 3;

/// The end of one stage.
pub(super) struct Landing {
    pub(super) state: Snapshot,
    /// The keys of Secrets whose values the operator replaced during it.
    pub(super) replaced: BTreeSet<(Place, String)>,
}

pub(super) struct Trial<'a> {
    sweep: &'a Sweep<'a>,
    mishap: &'a Mishap,
    /// The first, and then its remotes.
    clusters: Vec<Cluster>,
    operator: Running,
    journals: Vec<Journal>,
    vault: Vault,
    /// Lines for the trace, each with the number of calls before it.
    notes: Vec<(usize, String)>,
    stage: usize,
    pub(super) landings: Vec<Landing>,
}

impl<'a> Trial<'a> {
    /// Plays the scenario, and stops at the first stage that goes wrong.
    pub(super) fn play(
        sweep: &'a Sweep<'a>,
        mishap: &'a Mishap,
        baseline: Option<&Baseline>,
    ) -> Result<Self, Finding> {
        let mut trial = Self::prepare(sweep, mishap);
        let played = catch_unwind(AssertUnwindSafe(|| trial.play_stages(baseline)));
        match played.unwrap_or_else(|panic| Err(message(&*panic))) {
            Ok(()) => Ok(trial),
            Err(problem) => Err(trial.finding(trial.stage, problem)),
        }
    }

    fn prepare(sweep: &'a Sweep<'a>, mishap: &'a Mishap) -> Self {
        let is_other = *mishap == Mishap::OtherSeed;
        let cluster = Cluster::seeded(is_other.into());
        if is_other {
            cluster.advance(Duration::from_secs(3671));
        }
        sweep.given.iter().for_each(|prepare| prepare(&cluster));
        if is_other {
            cluster.host.lock().server.skip_addresses(1000);
        }
        let make = sweep.operator.clone();
        let operator = (sweep.launch)(cluster.launch(move || make())).spawn();
        let remotes = cluster.world.remotes().into_iter().map(|host| cluster.remote(&host.name));
        let clusters: Vec<_> = [cluster.clone()].into_iter().chain(remotes).collect();
        if let Some((calls, fault)) = mishap.injection(&cluster) {
            // One for all clusters, so that writes are counted across them.
            let injection = Injection::new(calls.process(operator.process().name()), fault);
            clusters.iter().for_each(|cluster| cluster.host.lock().faults.push(injection.clone()));
        }
        let journals = clusters.iter().map(Cluster::journal).collect();
        let (vault, notes, landings) = Default::default();
        Self { sweep, mishap, clusters, operator, journals, vault, notes, stage: 0, landings }
    }

    fn play_stages(&mut self, baseline: Option<&Baseline>) -> Result<(), String> {
        self.note("the operator starts".into());
        self.operator.expect_start();
        let mut earlier = Vec::new();
        for (index, stage) in self.sweep.stages.iter().enumerate() {
            self.stage = index;
            if index > 0 {
                self.note(format!("stage {:?}", stage.name));
            }
            self.act(|cluster| (stage.action)(cluster));
            self.go_quiet()?;
            let (calls, state) = (self.calls(), Snapshot::take(&self.clusters, &self.sweep.ignored));
            if let Some(place) = state.strays().first() {
                return Err(format!("it leaks {place}, whose owner has gone"));
            }
            let transitions: Vec<_> = self.journals.iter().flat_map(Journal::take).collect();
            let landing =
                Landing { state, replaced: self.vault.follow(&transitions, &calls[earlier.len()..]) };
            baseline.map_or(Ok(()), |baseline| baseline.judge(index, &landing))?;
            self.landings.push(landing);
            stage.checks.iter().for_each(|check| check(&self.clusters[0]));
            self.probe(self.mishap.target().map(|(counted, n)| {
                let [before, after] =
                    [&earlier, &calls].map(|calls| counted.select(calls.iter(), |call| call).count());
                before < n && n <= after
            }))?;
            earlier = calls;
        }
        Ok(())
    }

    fn act(&mut self, action: impl FnOnce(&Cluster)) {
        let Mishap::Relist(kind) = self.mishap else { return action(&self.clusters[0]) };
        let watches = Match::verb(Verb::Watch).kind(kind).process(self.operator.process().name());
        let mut action = Some(action);
        for _ in 0..RELISTS {
            self.clusters.iter().for_each(|cluster| _ = cluster.black_hole_watches(watches.clone()));
            action.take().into_iter().for_each(|action| action(&self.clusters[0]));
            self.clusters[0].advance(LAG);
            self.note(format!("the watch of {kind}, deaf for {LAG:?}, expires"));
            self.clusters.iter().for_each(|cluster| _ = cluster.expire_watches(watches.clone()));
            self.clusters[0].advance(Duration::from_secs(1));
        }
    }

    /// Lets time pass until a whole spell of patience has seen no write, and restarts the operator if it crashes.
    fn go_quiet(&mut self) -> Result<(), String> {
        let cluster = self.clusters[0].clone();
        let settle = || cluster.try_settle().map_err(|restless| restless.to_string());
        for _ in 0..MOST_SPELLS {
            settle()?;
            if !self.operator.is_running() {
                self.note("the operator restarts".into());
                self.operator.restart();
                continue;
            }
            self.operator.await_lease();
            let before = self.operator.write_count();
            cluster.advance(self.sweep.patience);
            settle()?;
            if self.operator.write_count() == before {
                return Ok(());
            }
        }
        let last = self.operator.writes().pop().unwrap_or_default();
        Err(format!("it never goes quiet: after {:?} it still sends {last}", cluster.elapsed()))
    }

    /// Checks that nothing more is written. `struck` says whether a fault on a call fell in this stage.
    fn probe(&mut self, struck: Option<bool>) -> Result<(), String> {
        let is_last = self.stage + 1 == self.sweep.stages.len();
        let (passes, restarts) = match (self.mishap, struck) {
            _ if self.operator.passes().is_empty() => (0, 0),
            (Mishap::None | Mishap::OtherSeed, _) => (0, 0),
            // What differs from one process to the next also shows from one run to the next.
            (Mishap::Probes, _) => (ROUNDS, 2),
            // A restart would wipe out what a fault has left in memory, before later stages could show it.
            (Mishap::Crash(_) | Mishap::CrashBefore(_), Some(true)) => (1, 1),
            (_, None | Some(true)) => (1, is_last.into()),
            (_, Some(false)) => (0, 0),
        };
        if passes > 0 {
            self.note("converged; further passes should write nothing".into());
            self.operator.probe_passes(passes)?;
        }
        self.operator.probe_restarts(restarts)
    }

    pub(super) fn calls(&self) -> Vec<Call> {
        self.operator.calls(Match::any())
    }

    /// The kinds that the operator watches whatever its owners are. Those of its owners are among them.
    pub(super) fn standing_kinds(&self) -> Vec<Kind> {
        let watches = self.operator.watches().into_iter();
        let standing = watches.filter(|watch| watch.holders.iter().any(|holder| holder.owner().is_none()));
        standing.map(|watch| watch.key.kind().clone()).collect()
    }

    fn note(&mut self, note: String) {
        self.notes.push((self.calls().len(), note));
    }

    pub(super) fn finding(&self, stage: usize, problem: String) -> Finding {
        Finding::new(self.mishap, &self.sweep.stages[stage].name, problem, &self.calls(), &self.notes)
    }
}
