use std::collections::BTreeSet;

use futures::{StreamExt, stream::FuturesUnordered};

use super::{
    Layout,
    run::{Job, Ran},
};
use crate::{
    applier::{AT_ONCE, Applier, CleanUps, gather_briefly, name_clash},
    block::{
        graph::Work,
        needs::Datum,
        schedule::{self, State, Vertex},
    },
    object::{Key, name},
    planner::{Name, Names, Want},
    status::Readiness,
    step::{Context, Error, Outcome, Result},
};

/// The state of every node of a block, during one pass.
pub(in crate::block) struct BlockPass<'a> {
    pub(super) cx: &'a Context,
    pub(super) layout: &'a Layout,
    pub(super) applier: &'a Applier<'a>,
    pub(super) states: Vec<State>,
    pub(super) results: Vec<Ran>,
    /// Whether it is an item that a rolling change may not reach yet.
    pub(super) awaits_turn: bool,
}

impl<'a> BlockPass<'a> {
    pub(in crate::block) fn new(
        cx: &'a Context,
        layout: &'a Layout,
        applier: &'a Applier<'a>,
        owner: Datum,
    ) -> Self {
        let count = layout.graph.nodes.len();
        let mut pass = Self {
            cx,
            layout,
            applier,
            states: vec![State::Pending; count],
            results: vec![Ran::default(); count],
            awaits_turn: false,
        };
        pass.finish(Layout::OWNER, Ran::ready(owner));
        pass
    }

    /// Runs every node that can, then prunes what this pass knows to be unwanted.
    pub(in crate::block) async fn run(&mut self) -> Result<Outcome> {
        if let Err(error) = self.advance().await {
            self.settle_retention().await;
            return Error::gather([Err(error), self.applier.postpone().await.map(Outcome::from)]);
        }
        // Readiness is for the conditions to tell. What waits for this step only needs it to have written.
        let waiting = if self.is_written() { Outcome::done() } else { Outcome::unfinished() };
        let rotated = self.drop_former_values().await;
        self.settle_retention().await;
        let pruned = self.prune().await;
        let wake_at = self.cx.pass.state.lock().wake_at.take();
        let now = self.cx.env().ports.runtime.now();
        let wake = wake_at
            .map(|time| Outcome::requeue_after(time.duration_since(now).try_into().unwrap_or_default()));
        let outcome = waiting.and(self.without_conditions()).and(wake.unwrap_or_default());
        Error::gather([self.outcome(), Ok(outcome), rotated, pruned])
    }

    /// Runs every node that can. It fails only if none has run.
    pub(super) async fn advance(&mut self) -> Result {
        self.resolve_inputs().await;
        self.declare();
        if self.states.contains(&State::Pending) {
            self.check_names()?;
            self.reserve().await?;
            self.run_nodes().await;
        }
        self.look_up_idle().await;
        Ok(())
    }

    /// The errors and outcomes of the nodes that ran.
    pub(super) fn outcome(&self) -> Result<Outcome> {
        gather_briefly(self.results.iter().zip(&self.layout.graph.nodes).map(
            |(ran, node)| match &ran.error {
                Some(error) => Err(error.clone().at(&node.path.as_str().into())),
                None => Ok(ran.outcome.clone()),
            },
        ))
    }

    /// Removes everything, by what the objects and the inventory say. It needs an input only for the wishes to retain,
    /// which the owner's last edit may have changed.
    pub(in crate::block) async fn tear_down(&mut self) -> Result<Outcome> {
        let conditions = self.layout.groups.iter().filter_map(|group| group.condition.as_ref());
        conditions.for_each(|condition| self.cx.remove_condition(condition));
        self.resolve_inputs().await;
        self.settle_retention().await;
        self.remove_unwanted().await
    }

    /// Says which nodes may be wanted, and what is known so far of their retention.
    fn declare(&self) {
        self.layout.scopes.iter().for_each(|scope| self.applier.want_only(scope, []));
        for (index, node) in self.layout.graph.nodes.iter().enumerate().filter(|(_, node)| node.has_state()) {
            self.declare_retention(index);
            if self.states[index] != State::Off {
                self.applier.set_want(&node.path, Want::Pending);
            }
        }
    }

    fn is_current(&self, index: usize) -> bool {
        self.states[index] == State::Off || self.results[index].is_fresh
    }

    /// Whether every node with effects is off, or has been written.
    pub(super) fn is_written(&self) -> bool {
        self.layout
            .graph
            .nodes
            .iter()
            .enumerate()
            .all(|(index, node)| !node.has_effect() || self.is_current(index))
    }

    pub(super) fn finish(&mut self, index: usize, ran: Ran) {
        self.states[index] = ran.state();
        self.results[index] = ran;
    }

    /// The value of the input node at `index`, if it has one.
    pub(super) fn value(&self, index: usize) -> Option<&Datum> {
        self.results[index].value.as_ref()
    }

    /// The node's state if it must not run, or cannot yet.
    fn obstacle(&self, index: usize) -> Option<State> {
        let node = &self.layout.graph.nodes[index];
        let switched_off = |input| node.switches.iter().any(|is_on| matches!(is_on(input), Ok(false)));
        if self.value(node.edges[0].to).is_some_and(switched_off) {
            return Some(State::Off);
        }
        schedule::obstacle(&node.edges, &self.states)
    }

    /// Works out, without the cluster, the inputs that need no other node, and what is off because of them.
    pub(super) async fn resolve_inputs(&mut self) {
        for (index, node) in self.layout.graph.nodes.iter().enumerate().skip(Layout::MOUNT) {
            match self.obstacle(index) {
                Some(State::Off) => self.states[index] = State::Off,
                None if matches!(node.work, Work::Input { .. }) => {
                    let ran = self.job(index).run().await;
                    self.finish(index, ran);
                }
                _ => {}
            }
        }
    }

    /// The nodes that write objects, have their input, and are not known to be off.
    fn expected(&self) -> impl Iterator<Item = usize> {
        let nodes = self
            .layout
            .graph
            .nodes
            .iter()
            .enumerate()
            .filter(|(index, _)| self.states[*index] == State::Pending);
        nodes
            .filter(|(_, node)| node.objects().is_some() && self.value(node.edges[0].to).is_some())
            .map(|(index, _)| index)
    }

    /// Set-up has compared the default names. A mounter's depend on the owner.
    fn check_names(&self) -> Result {
        let nodes = &self.layout.graph.nodes;
        if nodes.iter().filter_map(|node| node.objects()).all(|objects| objects.renames.is_empty()) {
            return Ok(());
        }
        let mut names = Names::default();
        for index in self.expected() {
            let (path, Work::Object(objects, _)) = (&nodes[index].path, &nodes[index].work) else { continue };
            let (owner, renamed) = (self.cx.key(), self.job(index).renamed()?);
            let text =
                renamed.clone().unwrap_or_else(|| name::default_name(&objects.kind, owner.name(), path));
            let name = |namespace| Name::new(self.cx.account(), &objects.kind, Key::new(namespace, &text));
            names.claim(name(None), path).map_err(name_clash)?;
            // The node may not get to run, and an object that has this name must be there for it when it does.
            if renamed.is_some() {
                [None, owner.namespace()]
                    .map(name)
                    .into_iter()
                    .for_each(|name| self.cx.pass.names.lock().expect(name, path));
            }
        }
        Ok(())
    }

    /// Records every kind in one patch, and not one for each wave.
    async fn reserve(&self) -> Result {
        let nodes = self.expected().map(|index| &self.layout.graph.nodes[index]);
        self.applier
            .reserve(nodes.filter_map(|node| Some((&*node.path, &node.objects()?.kind, None))).collect())
            .await
    }

    pub(super) async fn run_nodes(&mut self) {
        self.run_pending().await;
        while self.break_deadlock() {
            let blocked = self.states.iter_mut().filter(|state| matches!(state, State::Blocked(_)));
            blocked.for_each(|state| *state = State::Pending);
            Box::pin(self.run_pending()).await;
        }
    }

    /// Ends one cycle of waits for names and needs, if there is any: a node that has objects counts as what those are,
    /// or else one that has none fails. One whose objects are ready goes first, since it lets the others run.
    fn break_deadlock(&mut self) -> bool {
        let waits = |index: usize| self.results[index].waits.as_deref();
        let stuck = schedule::deadlocked(&self.states, |index| {
            let Some(waits) = waits(index) else { return BTreeSet::new() };
            let names = self.cx.pass.names.lock();
            let holders = waits.paths.iter().flat_map(|path| names.all_awaited_by(path));
            holders.filter_map(|path| self.layout.node_at(path)).collect()
        });
        let rank = |index: &usize| match waits(*index).map(|it| &it.if_needed) {
            Some(Ok(Readiness::Ready)) => 0,
            Some(Ok(_)) => 1,
            _ => 2,
        };
        let Some(index) = stuck.into_iter().min_by_key(rank) else { return false };
        let mut ran = std::mem::take(&mut self.results[index]);
        if let Some(waits) = ran.waits.take() {
            ran = waits.if_needed.map_or_else(Ran::failed, |it| ran.while_waiting(it, &waits.why));
        }
        self.finish(index, ran);
        true
    }

    async fn run_pending(&mut self) {
        let layout = self.layout;
        let pending = |edge: &&schedule::Edge| self.states[edge.to] == State::Pending;
        let mut unmet: Vec<_> =
            layout.graph.nodes.iter().map(|node| node.edges.iter().filter(pending).count()).collect();
        let mut due: BTreeSet<_> = (0..unmet.len())
            .filter(|&index| unmet[index] == 0 && self.states[index] == State::Pending)
            .collect();
        let mut running = FuturesUnordered::new();
        loop {
            let index = match if running.len() < AT_ONCE { due.pop_first() } else { None } {
                Some(index) => match self.obstacle(index) {
                    Some(state) => {
                        self.states[index] = state;
                        index
                    }
                    None => {
                        let job = self.job(index);
                        running.push(async move { (index, job.run().await) });
                        continue;
                    }
                },
                None => {
                    let Some((index, ran)) = running.next().await else { return };
                    self.finish(index, ran);
                    index
                }
            };
            let node = &layout.graph.nodes[index];
            if node.has_state() && self.states[index] == State::Off {
                self.applier.want_only(&node.path, []);
            }
            for &dependent in &layout.dependents[index] {
                unmet[dependent] -= 1;
                if unmet[dependent] == 0 && self.states[dependent] == State::Pending {
                    due.insert(dependent);
                }
            }
        }
    }

    pub(super) fn job(&self, index: usize) -> Job<'a> {
        let edges = &self.layout.graph.nodes[index].edges[1..];
        let data = edges.iter().map(|edge| self.value(edge.to).cloned()).collect();
        self.job_with(index, |input| self.value(input).cloned(), data)
    }

    pub(super) fn job_with(
        &self,
        index: usize,
        value: impl Fn(usize) -> Option<Datum>,
        data: Vec<Option<Datum>>,
    ) -> Job<'a> {
        let node = &self.layout.graph.nodes[index];
        let inputs =
            node.mounters().chain([node.edges[0].to]).filter_map(|input| Some((input, value(input)?)));
        let Self { cx, layout, applier, awaits_turn, .. } = *self;
        Job { cx, layout, applier, index, inputs: inputs.collect(), data, awaits_turn, rolled_out: None }
    }

    /// Finds what the nodes that failed or did not run have in the cluster.
    pub(super) async fn look_up_idle(&mut self) {
        for (index, node) in self.layout.graph.nodes.iter().enumerate() {
            let (State::Blocked(_) | State::Empty, Some(objects)) = (self.states[index], node.objects())
            else {
                continue;
            };
            let ran = &mut self.results[index];
            match self.applier.find(&objects.kind, &node.path).await {
                Ok(found) if ran.objects.is_empty() => {
                    ran.is_bare = found.is_empty() && ran.error.is_none();
                    ran.objects = found.iter().map(|found| found.object.clone()).collect();
                }
                _ => {}
            }
        }
    }

    async fn prune(&self) -> Result<Outcome> {
        if self.applier.is_clear() && self.cx.paths_with_state().is_empty() {
            return Ok(Outcome::done());
        }
        let (released, removed) = (self.release().await, self.remove_unwanted().await);
        // The echo of our own delete wakes no one, and the next item waits for this one.
        let is_next = removed.as_ref().is_ok_and(Outcome::is_done) && self.applier.is_pruning_an_item();
        Error::gather([released, removed, Ok(if is_next { Outcome::requeue() } else { Outcome::done() })])
    }

    /// Says which unwanted objects nothing uses any more, and lets departed items go.
    pub(super) async fn release(&self) -> Result<Outcome> {
        let (layout, nodes) = (self.layout, &self.layout.graph.nodes);
        let is_stale = |index: usize| !self.is_current(index) && !self.results[index].is_bare;
        let (used, is_written) = (schedule::still_used(nodes, &self.states, is_stale), self.is_written());
        // Nothing says who used a node that has left the code, or takes its object over, so all must have been written.
        layout.scopes.iter().for_each(|scope| self.applier.set_in_use(scope, !is_written));
        let mut departures = Vec::new();
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.has_effect()) {
            let may_be_wanted =
                self.states[index] == State::Off && self.applier.awaits_a_takeover(&layout.scopes);
            self.applier.set_in_use(&node.path, !self.is_current(index) || used[index] || may_be_wanted);
            let Some((template, items)) = node.template().zip(self.results[index].items.as_ref()) else {
                continue;
            };
            // The consumers of a rolling change run only once it is over, so it cannot wait for them.
            if used[index] && template.rolling.is_none() {
                self.applier.keep_all(&node.path);
            }
            if !self.awaits_turn {
                departures.push(Box::pin(self.depart((index, template), items, used[index])).await);
            }
        }
        Error::gather(departures)
    }

    /// Those of its own external nodes, and of those in `items`. None runs until it is awaited.
    pub(super) fn clean_ups<'s>(&'s self, items: &'s [Layout]) -> CleanUps<'s> {
        items.iter().chain([self.layout]).flat_map(|layout| layout.clean_ups(self.cx)).collect()
    }

    async fn remove_unwanted(&self) -> Result<Outcome> {
        let has_items = self.layout.graph.nodes.iter().any(|node| node.template().is_some());
        let items = if has_items { self.layout.items_around(&self.applier.externals()) } else { Vec::new() };
        let outcome = self.applier.prune(self.clean_ups(&items)).await?;
        if outcome.is_done() {
            self.applier.forget_unwanted_state().await?;
        }
        Ok(outcome)
    }
}
