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
        template::Surroundings,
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
    pub(in crate::block) orders: Vec<u32>,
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

    /// The block of the item at `path`, whose teardown orders start at `first_order`.
    pub(in crate::block) fn of_item(graph: Graph, path: String, first_order: u32) -> Self {
        let mut layout = Self::new(graph);
        layout.place(&path);
        layout.orders.iter_mut().for_each(|order| *order += first_order);
        Self { scopes: vec![path], ..layout }
    }

    /// `parent` is the path that the mount lies under.
    pub(in crate::block) fn setup(&mut self, setup: &mut Setup<'_>, parent: &str) {
        self.place(parent);
        self.groups = Describer::describe(self, false, setup);
        let scopes = self.groups.iter().filter(|group| group.is_scope);
        self.scopes = scopes.map(|group| self.graph.nodes[group.nodes.start].path.clone()).collect();
    }

    fn place(&mut self, parent: &str) {
        self.graph.nodes.iter_mut().for_each(|node| node.move_under(parent));
        let nodes = &self.graph.nodes;
        (self.dependents, self.orders) = (schedule::dependents(nodes), schedule::teardown_orders(nodes));
        let with_effects = nodes.iter().enumerate().filter(|(_, node)| node.has_effect());
        self.by_path = with_effects.map(|(index, node)| (node.path.clone(), index)).collect();
    }

    pub(in crate::block) async fn applier<'a>(&'a self, cx: &'a Context) -> Result<Applier<'a>> {
        let applier = Applier::new(cx, &self.scopes);
        if applier.is_lost() {
            let (nodes, mut kinds) = (&self.graph.nodes, Vec::new());
            for node in nodes {
                kinds.extend(node.kinds().into_iter().map(|kind| (&*node.path, Some(kind), None)));
                kinds.extend(matches!(node.work, Work::External { .. }).then_some((&*node.path, None, None)));
            }
            // An external node of an item shows in its durable state, if it has any.
            let with_state = cx.paths_with_state();
            let is_external = |path: &&String| {
                self.spec_at(path).is_some_and(|it| matches!(it.work, Work::External { .. }))
            };
            kinds.extend(with_state.iter().filter(is_external).map(|path| (&**path, None, None)));
            Box::pin(applier.recover(kinds)).await?;
        }
        Ok(applier)
    }

    /// Whether some node may be retained, or has a Secret, which lets those of other steps be pruned.
    pub(in crate::block) fn matters_when_skipped(&self) -> bool {
        let has_secret = |node: &Spec| node.kinds().iter().any(|kind| kind.is("", "Secret"));
        self.graph.nodes.iter().any(|node| node.may_retain() || has_secret(node))
    }

    /// The node that the object at `path` belongs to, also within an item.
    pub(super) fn spec_at(&self, path: &str) -> Option<&Spec> {
        let node = &self.graph.nodes[self.node_at(path)?];
        let Some(template) = node.template() else { return Some(node) };
        template.layout.spec_at(path.get(node.path.len() + 1..)?.split_once('/')?.1)
    }

    /// The blocks of the items, at any depth, in which some of `paths` lie.
    pub(super) fn items_around(&self, paths: &[String]) -> Vec<Layout> {
        let item_of = |path: &'_ String| {
            let index = self.node_at(path).filter(|index| self.graph.nodes[*index].template().is_some())?;
            Some((index, path.get(self.graph.nodes[index].path.len() + 1..)?.split('/').next()?.to_owned()))
        };
        let (mut layouts, mut by_item) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (item, path) in paths.iter().filter_map(|path| Some((item_of(path)?, path))) {
            by_item.entry(item).or_default().push(path.clone());
        }
        for ((index, id), paths) in by_item {
            let Some(template) = self.graph.nodes[index].template() else { continue };
            let item = self.item((index, template), &id, Ok(None), &Surroundings::default());
            layouts.extend(item.items_around(&paths));
            layouts.push(item);
        }
        layouts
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
        let (path, original_path) = (node.path.clone(), node.path.clone());
        Position { view, path, original_path, kind, renamed: None, rolled_out: None }
    }

    pub(super) fn clean_ups<'a>(&'a self, cx: &'a Context) -> BTreeMap<&'a str, CleanUp<'a>> {
        let clean_ups = self.graph.nodes.iter().enumerate().filter_map(|(index, node)| {
            let Work::External { clean_up, is_in_cluster, .. } = &node.work else { return None };
            let run = async move {
                if !is_in_cluster && cx.skips_in_plan(&node.path) {
                    return Ok(Outcome::unfinished());
                }
                let call = Call {
                    position: self.position(index, cx.showing(Vec::new())),
                    input: datum(()),
                    data: Vec::new().into_iter(),
                };
                let outcome = clean_up(call).await.map_err(|error| error.at(&node.path.as_str().into()))?;
                // If the node came back before the rest had been pruned, it would find the id of what has gone.
                if outcome.is_done() && !cx.is_terminating() && !cx.is_planning() {
                    cx.forget_state_at(&node.path).await?;
                }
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
