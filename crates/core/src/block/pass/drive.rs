use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream::FuturesUnordered};

use super::{
    Layout,
    contest::Contest,
    run::{Job, Ran},
};
use crate::{
    block::{
        graph::Work,
        needs::Datum,
        schedule::{self, State, Vertex},
    },
    inventory::{AT_ONCE, Keeper, Usage, gather_briefly, name_clash},
    object::{mark::Mark, name},
    step::{Context, Error, Outcome, Result},
};

/// The state of every node of a block, during one pass.
pub(in crate::block) struct BlockPass<'a> {
    pub(super) cx: &'a Context,
    pub(super) layout: &'a Layout,
    keeper: &'a Keeper<'a>,
    pub(super) states: Vec<State>,
    pub(super) results: Vec<Ran>,
}

impl<'a> BlockPass<'a> {
    pub(in crate::block) fn new(
        cx: &'a Context,
        layout: &'a Layout,
        keeper: &'a Keeper<'a>,
        owner: Datum,
    ) -> Self {
        let count = layout.graph.nodes.len();
        let mut pass = Self {
            cx,
            layout,
            keeper,
            states: vec![State::Pending; count],
            results: vec![Ran::default(); count],
        };
        pass.finish(Layout::OWNER, Ran::ready(owner));
        pass
    }

    /// Runs every node that can, then prunes what this pass knows to be unwanted.
    pub(in crate::block) async fn run(&mut self) -> Result<Outcome> {
        self.resolve_inputs().await;
        if self.states.contains(&State::Pending) {
            self.check_names()?;
            self.reserve().await?;
            self.run_nodes().await;
        }
        self.look_up_idle().await;
        let nodes = self.results.iter().zip(&self.layout.graph.nodes).map(|(ran, node)| match &ran.error {
            Some(error) => Err(error.clone().at(&node.path.as_str().into())),
            None => Ok(ran.outcome.clone()),
        });
        let ran = gather_briefly(nodes);
        // Readiness is for the conditions to tell. What waits for this step only needs it to have written.
        let waiting = if self.is_written() { Outcome::done() } else { Outcome::unfinished() };
        let pruned = match self.retain().await {
            Ok(()) => self.prune().await,
            Err(error) => Err(error),
        };
        Error::gather([ran, Ok(waiting), pruned])
    }

    /// Before a teardown: the owner's last edit may have asked for something to be retained.
    pub(in crate::block) async fn retain_only(&mut self) -> Result {
        self.resolve_inputs().await;
        self.retain().await
    }

    async fn retain(&self) -> Result {
        for (index, node) in self.layout.graph.nodes.iter().enumerate() {
            let Some(objects) = node.objects().filter(|objects| objects.retain.is_some()) else { continue };
            if matches!(self.job(index).retains(), Ok(true)) {
                self.keeper.retain(&objects.kind, &node.path, self.results[index].is_fresh).await?;
            }
        }
        Ok(())
    }

    fn is_current(&self, index: usize) -> bool {
        self.states[index] == State::Off || self.results[index].is_fresh
    }

    /// Whether every node with effects is off, or has been written.
    fn is_written(&self) -> bool {
        self.layout
            .graph
            .nodes
            .iter()
            .enumerate()
            .all(|(index, node)| !node.has_effect() || self.is_current(index))
    }

    fn finish(&mut self, index: usize, ran: Ran) {
        self.states[index] = ran.state();
        self.results[index] = ran;
    }

    /// The value of the input node at `index`, if it has one.
    fn value(&self, index: usize) -> Option<&Datum> {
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
    async fn resolve_inputs(&mut self) {
        for (index, node) in self.layout.graph.nodes.iter().enumerate().skip(Layout::MOUNT) {
            match self.obstacle(index) {
                Some(State::Off) => self.states[index] = State::Off,
                None if matches!(node.work, Work::Input { .. }) => {
                    let ran = self.job(index).run(&|_| Usage::Wanted).await;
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
        let mut names = BTreeMap::new();
        for index in self.expected() {
            let (path, Work::Object(objects, _)) = (&nodes[index].path, &nodes[index].work) else { continue };
            let name = self
                .job(index)
                .renamed()?
                .unwrap_or_else(|| name::default_name(&objects.kind, self.cx.key().name(), path));
            if let Some(first) = names.insert((Mark::kind_text(&objects.kind), name.clone()), path) {
                return Err(name_clash(&objects.kind, &name.into(), first, path));
            }
        }
        Ok(())
    }

    /// Records every kind in one patch, and not one for each wave.
    async fn reserve(&self) -> Result {
        let nodes = self.expected().map(|index| &self.layout.graph.nodes[index]);
        self.keeper
            .reserve(nodes.filter_map(|node| Some((&*node.path, &node.objects()?.kind, None))).collect())
            .await
    }

    async fn run_nodes(&mut self) {
        let layout = self.layout;
        let contest = Contest::new(self.states.iter().map(|state| *state == State::Off));
        let mut clashed = BTreeMap::new();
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
                        let (job, contest) = (self.job(index), &contest);
                        let usage = move |path: &str| match layout.node_at(path) {
                            Some(holder) if holder != index => contest.ask(index, holder),
                            _ => Usage::Free,
                        };
                        running.push(async move { (index, job.run(&usage).await) });
                        continue;
                    }
                },
                None => {
                    let (index, ran) = match running.next().await {
                        // The node that has the name may yet turn out not to want it.
                        Some((index, ran)) if ran.error.is_some() && contest.was_refused(index) => {
                            clashed.insert(index, ran);
                            continue;
                        }
                        Some(finished) => finished,
                        None => {
                            due.extend(
                                clashed
                                    .extract_if(.., |index, _| contest.may_retry(*index))
                                    .map(|(index, _)| index),
                            );
                            if !due.is_empty() {
                                continue;
                            }
                            let Some(failed) = clashed.pop_first() else { return };
                            failed
                        }
                    };
                    self.finish(index, ran);
                    index
                }
            };
            if self.is_current(index) {
                contest.settle(index);
            }
            for &dependent in &layout.dependents[index] {
                unmet[dependent] -= 1;
                if unmet[dependent] == 0 && self.states[dependent] == State::Pending {
                    due.insert(dependent);
                }
            }
        }
    }

    fn job(&self, index: usize) -> Job<'a> {
        let node = &self.layout.graph.nodes[index];
        let mounters = node.objects().into_iter().flat_map(|objects| {
            objects
                .renames
                .iter()
                .map(|(input, _)| *input)
                .chain(objects.transforms.iter().map(|(input, _)| *input))
        });
        let inputs =
            mounters.chain([node.edges[0].to]).filter_map(|input| Some((input, self.value(input)?.clone())));
        let data = node.edges[1..].iter().map(|edge| self.value(edge.to).cloned()).collect();
        Job { cx: self.cx, layout: self.layout, keeper: self.keeper, index, inputs: inputs.collect(), data }
    }

    /// Finds what the nodes that failed or did not run have in the cluster.
    async fn look_up_idle(&mut self) {
        for (index, node) in self.layout.graph.nodes.iter().enumerate() {
            let (State::Blocked(_) | State::Empty, Some(objects)) = (self.states[index], node.objects())
            else {
                continue;
            };
            let ran = &mut self.results[index];
            match self.keeper.find(&objects.kind, &node.path, true).await {
                Ok(found) if ran.objects.is_empty() => {
                    ran.is_bare = found.is_empty() && ran.error.is_none();
                    ran.objects = found.iter().map(|owned| owned.object.clone()).collect();
                }
                _ => {}
            }
        }
    }

    async fn prune(&self) -> Result<Outcome> {
        if self.keeper.is_clear() {
            return Ok(Outcome::done());
        }
        let (layout, nodes) = (self.layout, &self.layout.graph.nodes);
        let is_stale = |index: usize| !self.is_current(index) && !self.results[index].is_bare;
        let (used, is_written) = (schedule::still_used(nodes, &self.states, is_stale), self.is_written());
        // Nothing says who used a node that has left the code, or takes its object over, so all must have been written.
        let unwanted = |path: &str| {
            layout.node_at(path).map_or(is_written, |index| self.is_current(index) && !used[index])
        };
        self.keeper.sweep(&unwanted, layout.clean_ups(self.cx)).await
    }
}
