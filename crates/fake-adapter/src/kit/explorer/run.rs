//! One cluster and its operator, on which steps are played.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use kelson::port::{Operation, PassResult, Reason, Request};
use serde_json::Value;

use super::{Check, past::Past, plan::Plan, report::Violation, step::Step, user::User};
use crate::{
    Call, Cluster, Fault, Injection, Journal, Match, Running, Verb,
    json::items,
    kit::{
        operator::{is_routine, reads, writes},
        sweep::effect,
    },
};

const LAG: Duration = Duration::from_secs(5);
/// Longer than a standby takes to lead.
const STALENESS: Duration = Duration::from_secs(60);
/// A little more than the longest wait for the retry of a failed pass.
const LONGEST_BACKOFF: Duration = Duration::from_secs(400);
/// How many spells of patience it may take to go quiet.
const MOST_SPELLS: usize = 20;
/// More starts than a history has failing reads to spoil.
const MOST_STARTS: usize = 16;

pub(super) struct Run {
    pub(super) plan: Arc<Plan>,
    pub(super) cluster: Cluster,
    pub(super) replicas: Vec<Running>,
    /// The owner's shard and how many there are, if the operator is sharded.
    pub(super) shard: Option<(u16, u16)>,
    pub(super) user: Arc<User>,
    pub(super) past: Past,
    journal: Journal,
    faults: Vec<Injection>,
    deaf: Vec<Match>,
    /// The steps that delay events. A second of the same would add to the delay.
    lagging: Vec<Step>,
    is_collector_paused: bool,
}

impl Drop for Run {
    /// A fault's hook may hold the cluster that holds the fault.
    fn drop(&mut self) {
        self.cluster.clear_faults();
    }
}

impl Run {
    pub(super) fn start(plan: &Arc<Plan>) -> Self {
        Self::new(plan, 0, false)
    }

    /// Under another seed than 0, the clock and the addresses differ too.
    pub(super) fn start_fresh(plan: &Arc<Plan>, seed: u64) -> Self {
        Self::new(plan, seed, true)
    }

    fn new(plan: &Arc<Plan>, seed: u64, is_fresh: bool) -> Self {
        let cluster = Cluster::seeded(seed);
        cluster.advance(Duration::from_secs(3671 * seed));
        cluster.apply_json(plan.definition.clone());
        plan.given.iter().chain([&plan.workloads]).for_each(|prepare| prepare(&cluster));
        cluster.host.lock().server.skip_addresses(if seed == 0 { 0 } else { 1000 });
        let (user, (replicas, past, faults, deaf, lagging)) = (User::new(plan), Default::default());
        let (plan, journal) = (plan.clone(), cluster.journal());
        let mut run = Self {
            plan,
            cluster,
            replicas,
            shard: None,
            user,
            past,
            journal,
            faults,
            deaf,
            lagging,
            is_collector_paused: false,
        };
        run.start_replicas(is_fresh);
        run.journal.take();
        run
    }

    /// Lets the operator do all that it can while no time passes.
    pub(super) fn react(&mut self) -> Result<(), Violation> {
        self.pass(Duration::ZERO)
    }

    pub(super) fn pass(&mut self, time: Duration) -> Result<(), Violation> {
        let result = self.cluster.try_advance(time);
        self.past.extend(&self.plan, self.journal.take());
        result.or_else(|restless| Check::Quiet.fails(restless.to_string()))
    }

    pub(super) fn play(&mut self, step: &Step) -> Result<(), Violation> {
        if !matches!(step, Step::AtOnce(_)) {
            self.react()?;
        }
        self.user.note(&self.cluster, step.to_string());
        let nth = |calls: Match, n: &NonZeroUsize| calls.nth(n.get());
        let watches = Match::verb(Verb::Watch);
        if matches!(step, Step::Lag(_) | Step::StaleServer) {
            if self.lagging.contains(step) {
                return Ok(());
            }
            self.lagging.push(step.clone());
        }
        match step {
            Step::Settle => return self.settle(),
            Step::Wait(seconds) => {
                self.revive()?;
                return self.pass(Duration::from_secs((*seconds).into()));
            }
            Step::Resync => self.replicas.iter().filter(|it| it.is_running()).for_each(Running::resync),
            Step::Crash => self.leader().crash(),
            Step::FailOver => {
                self.leader().crash();
                let deadline = self.cluster.elapsed() + self.plan.patience;
                while self.holder().is_none() && self.cluster.elapsed() < deadline {
                    self.pass(Duration::from_secs(1))?;
                }
            }
            Step::Join => self.join(),
            Step::Leave => self.leader().ask_to_stop(),
            Step::Freeze => self.leader().freeze(),
            Step::FreezeAfterWrite(n) => self.freeze_after_write(*n),
            Step::Thaw => self.replicas.iter().for_each(Running::thaw),
            Step::CutOff => self.leader().cut_off(),
            Step::CrashBeforeWrite(n) => self.inject(nth(writes(), n), Fault::crash_before()),
            Step::CrashAfterWrite(n) => self.inject(nth(writes(), n), Fault::crash()),
            Step::FailWrite(n) => self.inject(nth(writes(), n), Fault::error(Reason::Internal)),
            Step::LoseReply(n) => self.inject(nth(writes(), n), Fault::lost_reply()),
            Step::FailRead(n) => self.inject(nth(reads(), n), Fault::error(Reason::Internal)),
            Step::Lag(kind) => self.inject(watches.kind(kind), Fault::late_events(LAG)),
            Step::Deaf(kind) => {
                self.cluster.black_hole_watches(watches.clone().kind(kind));
                self.deaf.push(watches.kind(kind));
            }
            Step::StaleServer => {
                let is_idle = |it: &&Running| self.holder().is_none_or(|holder| !std::ptr::eq(holder, *it));
                let victim = self.replicas.iter().find(is_idle).unwrap_or(self.leader());
                self.inject(watches.process(victim.process().name()), Fault::late_events(STALENESS));
            }
            Step::SlowCollector => {
                self.cluster.pause_garbage_collector();
                self.is_collector_paused = true;
            }
            Step::BeforeCall(n, change) => {
                let (user, change) = (self.user.clone(), change.clone());
                let calls = Match::any().when(|call| {
                    call.verb() != Verb::Watch && call.kind().is_some_and(|kind| !is_routine(kind))
                });
                let interrupt = move |cluster: &Cluster, call: &Call| {
                    user.note(cluster, format!("just before {call}, {change}"));
                    user.change(cluster, &change);
                };
                self.inject(nth(calls, n), Fault::before(interrupt));
            }
            _ => step.change().into_iter().for_each(|change| self.user.change(&self.cluster, change)),
        }
        Ok(())
    }

    pub(super) fn inject(&mut self, calls: Match, fault: Fault) {
        self.faults.push(self.cluster.inject(calls, fault));
    }

    /// Starts the replicas that are down.
    pub(super) fn revive(&self) -> Result<(), Violation> {
        for replica in &self.replicas {
            for attempt in 1..=MOST_STARTS {
                if replica.is_running() {
                    break;
                }
                self.user.note(&self.cluster, format!("({} starts)", replica.process().name()));
                replica.respawn();
                if let (Err(error), MOST_STARTS) = (replica.await_start(), attempt) {
                    return Check::Recovery.fails(format!("it cannot start again: {error}"));
                }
            }
        }
        Ok(())
    }

    /// Lets the faults play out, ends them, and lets time pass until a whole spell of patience has seen no change.
    fn settle(&mut self) -> Result<(), Violation> {
        self.revive()?;
        // Under lag this may take too long. An operator that is at fault stays restless afterwards.
        _ = self.cluster.try_settle();
        let was_stale = std::mem::take(&mut self.lagging).contains(&Step::StaleServer);
        self.faults.drain(..).for_each(|fault| fault.remove());
        self.deaf.drain(..).for_each(|watches| _ = self.cluster.expire_watches(watches));
        self.replicas.iter().for_each(Running::reconnect);
        self.replicas.iter().for_each(Running::thaw);
        if std::mem::take(&mut self.is_collector_paused) {
            self.cluster.resume_garbage_collector();
        }
        self.user.withdraw(&self.cluster);
        // Settling does not wait for the late events of Leases, and those decide who takes a shard.
        if was_stale && self.shard.is_some() {
            self.pass(STALENESS)?;
        }
        for _ in 0..MOST_SPELLS {
            self.revive()?;
            self.calm_down()?;
            let (before, shards) = (self.past.changes.len(), self.shards());
            self.pass(self.plan.patience)?;
            if matches!(self.last_pass(), Some(PassResult::Error | PassResult::Requeue | PassResult::Timeout))
            {
                self.pass(LONGEST_BACKOFF)?;
            }
            // A handover changes only Leases, and the owner's pass may be yet to come.
            if self.past.changes.len() == before && self.shards() == shards {
                return Ok(());
            }
        }
        let last = self.past.changes.last().map(ToString::to_string).unwrap_or_default();
        Check::Quiet
            .fails(format!("it never goes quiet: after {:?} it still has {last}", self.cluster.elapsed()))
    }

    pub(super) fn calm_down(&mut self) -> Result<(), Violation> {
        self.cluster.try_settle().or_else(|restless| Check::Quiet.fails(restless.to_string()))?;
        self.react()
    }

    fn last_pass(&self) -> Option<PassResult> {
        self.leader().passes().pop()
    }

    /// The owner's conditions.
    pub(super) fn conditions(&self) -> Vec<Value> {
        items(&self.plan.live_owner(&self.cluster).unwrap_or_default()["status"]["conditions"]).to_vec()
    }

    /// Why the owner is not ready: by its `Ready` condition, or else by how its last pass ended.
    pub(super) fn trouble(&self) -> Option<String> {
        match self.conditions().iter().find(|condition| condition["type"] == "Ready") {
            Some(ready) if ready["status"] == "True" => None,
            Some(ready) => Some(format!("Ready is {}", crate::Condition::read(ready))),
            None => match self.last_pass() {
                Some(PassResult::Success | PassResult::RequeueAfter) => None,
                Some(result) => Some(format!("its last pass ended as {result:?}")),
                None => Some("it has had no pass".into()),
            },
        }
    }

    /// Whether the owner's Rust type and the server accept a spec.
    pub(super) fn accepts(&self, spec: &Value) -> Result<(), String> {
        let mut owner = self.plan.owner(spec);
        if !(self.plan.decodes)(&owner) {
            return Err(format!("{spec} does not fit the Rust type"));
        }
        owner["metadata"]["name"] = "draft".into();
        let served = self.cluster.served(&self.plan.kind).map_err(|error| error.to_string())?;
        let request = Request::new(&served, ("default", "draft"), Operation::Create(owner)).dry_run();
        self.cluster.send(&request).map(drop).map_err(|error| error.to_string())
    }

    /// The calls after the first `count`.
    pub(super) fn calls_after(&self, count: usize) -> Vec<Call> {
        self.cluster.host.lock().log.iter().skip(count).cloned().collect()
    }

    pub(super) fn call_count(&self) -> usize {
        self.cluster.host.lock().log.len()
    }

    /// The steps, with the operator's writes and failed reads between them.
    pub(super) fn trace(&self) -> Vec<String> {
        let (calls, notes, writes) = (self.calls_after(0), self.user.notes.lock(), writes());
        let (mut trace, mut last) = (Vec::new(), String::new());
        for index in 0..=calls.len() {
            let here = notes.trace.iter().filter(|(at, _)| *at == index);
            let length = trace.len();
            trace.extend(here.map(|(_, note)| format!("-- {note}")));
            let is_shown = |call: &&Call| {
                writes.fits(call) || call.error().is_some_and(|it| it.reason() == Reason::Internal)
            };
            let Some(call) = calls.get(index).filter(is_shown) else { continue };
            let who = if self.replicas.len() > 1 { format!("{}: ", call.process()) } else { String::new() };
            let line = format!("{who}{call}{}", effect(call));
            // Retries would crowd everything else out.
            if line != last || trace.len() > length || call.error().is_none() {
                trace.push(format!("{:>8.3}s  {line}", call.time().as_secs_f64()));
            }
            last = line;
        }
        trace
    }
}
