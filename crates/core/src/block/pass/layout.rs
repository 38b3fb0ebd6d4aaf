use std::{collections::BTreeMap, sync::Arc};

use futures::FutureExt;

use crate::{
    applier::{Applier, CleanUp},
    block::{
        builder::datum,
        describe::{Describer, Group},
        graph::{Graph, Spec, Work},
        schedule::{self, Vertex},
        scope::{Call, Position},
    },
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

    pub(in crate::block) async fn applier<'a>(&'a self, cx: &'a Context) -> Result<Applier<'a>> {
        let applier = Applier::new(cx, &self.scopes);
        if applier.is_lost() {
            let nodes = self.graph.nodes.iter().filter(|node| node.has_effect());
            let kinds = nodes.map(|node| (&*node.path, node.objects().map(|objects| &objects.kind), None));
            Box::pin(applier.recover(kinds.collect())).await?;
        }
        Ok(applier)
    }

    /// Whether some node may be retained, or has a Secret, which lets those of other steps be pruned.
    pub(in crate::block) fn matters_when_skipped(&self) -> bool {
        let has_secret = |node: &Spec| node.objects().is_some_and(|objects| objects.kind.is("", "Secret"));
        self.graph.nodes.iter().any(|node| node.has_wish() || has_secret(node))
    }

    /// Whether the node `from` needs the node `to`, directly or not.
    pub(super) fn needs(&self, from: usize, to: usize) -> bool {
        let mut reached = vec![false; self.graph.nodes.len()];
        for (index, node) in self.graph.nodes.iter().enumerate().take(from + 1) {
            reached[index] = node.edges.iter().any(|edge| edge.to == to || reached[edge.to]);
        }
        reached[from]
    }

    /// The node that the object at `path` belongs to. A set's objects lie below its path.
    pub(super) fn node_at(&self, path: &str) -> Option<usize> {
        let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        ends.filter_map(|end| self.by_path.get(&path[..end])).next().copied()
    }

    pub(super) fn position(&self, index: usize, view: Arc<View>) -> Position {
        let node = &self.graph.nodes[index];
        let kind = node.objects().map(|objects| objects.kind.clone());
        Position { view, path: node.path.clone(), original_path: node.path.clone(), kind, renamed: None }
    }

    pub(super) fn clean_ups<'a>(&'a self, cx: &'a Context) -> BTreeMap<&'a str, CleanUp<'a>> {
        let clean_ups = self.graph.nodes.iter().enumerate().filter_map(|(index, node)| {
            let Work::External { clean_up, .. } = &node.work else { return None };
            let run = async move {
                if cx.skips_in_plan(&node.path) {
                    return Ok(Outcome::unfinished());
                }
                let call = Call {
                    position: self.position(index, cx.showing(Vec::new())),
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
            Some((&*node.path, CleanUp { order: self.orders[index], run: run.boxed() }))
        });
        clean_ups.collect()
    }
}
