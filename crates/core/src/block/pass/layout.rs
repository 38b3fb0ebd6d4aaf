use std::{collections::BTreeMap, sync::Arc};

use futures::FutureExt;

use crate::{
    block::{
        builder::datum,
        describe::{Describer, Group},
        graph::{Graph, Work},
        schedule::{self, Vertex},
        scope::{Call, Place},
    },
    inventory::{CleanUp, Keeper, Ledger},
    step::{Context, Outcome, Result, Setup, View},
};

/// A mounted block, and what follows from its shape.
#[derive(Default)]
pub(in crate::block) struct Layout {
    pub(in crate::block) graph: Graph,
    pub(super) groups: Vec<Group>,
    pub(super) scopes: Vec<String>,
    pub(super) dependents: Vec<Vec<usize>>,
    pub(super) orders: Vec<u32>,
    /// The nodes with effects, by path.
    by_path: BTreeMap<String, usize>,
}

impl Layout {
    /// The node that takes the owner. The mount follows it.
    pub(super) const OWNER: usize = 0;
    pub(in crate::block) const MOUNT: usize = 1;

    pub(in crate::block) fn new(graph: Graph) -> Self {
        Self { graph, ..Self::default() }
    }

    /// `parent` is the path that the mount lies under.
    pub(in crate::block) fn setup(&mut self, setup: &mut Setup<'_>, parent: &str) {
        self.graph.nodes.iter_mut().for_each(|node| node.move_under(parent));
        self.groups = Describer::describe(&self.graph, Self::MOUNT, setup);
        let nodes = &self.graph.nodes;
        self.scopes = self.groups.iter().map(|group| nodes[group.nodes.start].path.clone()).collect();
        (self.dependents, self.orders) = (schedule::dependents(nodes), schedule::teardown_orders(nodes));
        let with_effects = nodes.iter().enumerate().filter(|(_, node)| node.has_effect());
        self.by_path = with_effects.map(|(index, node)| (node.path.clone(), index)).collect();
    }

    pub(in crate::block) fn keeper<'a>(&'a self, cx: &'a Context) -> Keeper<'a> {
        Keeper::new(cx, &self.scopes)
    }

    /// The node that the object at `path` belongs to. A set's objects lie below its path.
    pub(super) fn node_at(&self, path: &str) -> Option<usize> {
        let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        ends.filter_map(|end| self.by_path.get(&path[..end])).next().copied()
    }

    pub(super) fn place(&self, index: usize, view: Arc<View>) -> Place {
        let node = &self.graph.nodes[index];
        let kind = node.objects().map(|objects| objects.kind.clone());
        Place { view, path: node.path.clone(), born: node.path.clone(), kind, renamed: None }
    }

    pub(super) fn clean_ups<'a>(&'a self, cx: &'a Context) -> Vec<CleanUp<'a>> {
        let clean_ups = self.graph.nodes.iter().enumerate().filter_map(|(index, node)| {
            let Work::External { clean_up, .. } = &node.work else { return None };
            let run = async move {
                if cx.skips_in_plan(&node.path) {
                    return Ok(Outcome::unfinished());
                }
                let call = Call {
                    place: self.place(index, cx.showing(Vec::new())),
                    input: datum(()),
                    data: Vec::new().into_iter(),
                };
                let outcome = clean_up(call).await.map_err(|error| error.at(&node.path.as_str().into()))?;
                Ok(if outcome.is_done() {
                    outcome
                } else {
                    outcome.and(Outcome::wait(format!("{} is being cleaned up", node.path)))
                })
            };
            Some(CleanUp { path: &node.path, order: self.orders[index], run: run.boxed() })
        });
        clean_ups.collect()
    }

    /// Removes everything, by what the objects and the inventory say. It needs no input.
    pub(in crate::block) async fn tear_down(&self, cx: &Context, keeper: &Keeper<'_>) -> Result<Outcome> {
        self.groups.iter().for_each(|group| cx.remove_condition(&group.condition));
        if cx.is_terminating() && Ledger::is_lost(cx) {
            for node in self.graph.nodes.iter().filter(|node| node.has_effect()) {
                let kind = node.objects().map(|objects| &objects.kind);
                keeper.assume(&node.path, kind, kind.and(cx.key().namespace()));
            }
        }
        keeper.sweep(&|_| true, self.clean_ups(cx)).await
    }
}
