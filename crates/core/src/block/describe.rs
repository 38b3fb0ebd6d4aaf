//! Setting a block up: its checks, its rights, and its part of the operator's picture.

use std::{collections::BTreeMap, ops::Range, panic::Location};

use super::graph::{Graph, Spec, Work};
use crate::{object::mark::Mark, status::condition_of, step::Setup};

/// A node or mount at the top of a block. It has a condition, and its objects have an inventory scope.
pub(super) struct Group {
    pub(super) nodes: Range<usize>,
    pub(super) condition: String,
}

pub(super) struct Describer<'g> {
    graph: &'g Graph,
    groups: Vec<Group>,
    paths: BTreeMap<&'g str, &'static Location<'static>>,
}

impl<'g> Describer<'g> {
    /// Describes the mount at `index`, whose paths must be absolute by now.
    pub(super) fn describe(graph: &'g Graph, index: usize, setup: &mut Setup<'_>) -> Vec<Group> {
        let mut describer = Self { graph, groups: Vec::new(), paths: BTreeMap::new() };
        describer.node(index, false, setup);
        for (index, fault) in &graph.faults {
            let path = graph.nodes.get(*index).map_or("", |node| &node.path);
            setup.description.faults.push(if path.is_empty() {
                fault.clone()
            } else {
                format!("{path}: {fault}")
            });
        }
        describer.groups
    }

    fn nodes(&mut self, mut range: Range<usize>, grouped: bool, setup: &mut Setup<'_>) {
        while let Some(index) = range.next() {
            let node = &self.graph.nodes[index];
            range.start += node.span();
            match node.name.as_ref().and_then(|_| self.paths.insert(&node.path, node.made)) {
                Some(first) => {
                    setup.fail(format_args!("the path {} is used at {first} and at {}", node.path, node.made))
                }
                None => setup.nest(node.name.as_deref(), |setup| self.node(index, grouped, setup)),
            }
        }
    }

    fn node(&mut self, index: usize, grouped: bool, setup: &mut Setup<'_>) {
        let node = &self.graph.nodes[index];
        if !grouped && node.name.is_some() {
            let condition = condition_of(&node.path);
            if setup.description.conditions.contains(&condition) {
                setup.fail(format_args!("its condition {condition} is another step's or node's too"));
            }
            setup.condition(&condition);
            setup.scope(true);
            self.groups.push(Group { nodes: index..index + node.span() + 1, condition });
        }
        let needed = node.edges.iter().skip(1).map(|edge| &self.graph.nodes[edge.to]);
        setup.outline.needs =
            needed.filter(|other| other.path != node.path).map(|other| other.path.clone()).collect();
        setup.label(match &node.work {
            Work::Input { label, .. } => label,
            Work::Value(_) => "computed",
            Work::Observe(_) => "observed",
            Work::Object(..) => "managed",
            Work::Set(..) => "set",
            Work::External { .. } => "external",
        });
        match &node.work {
            Work::Input { span, .. } => {
                self.nodes(index + 1..index + span, grouped || node.name.is_some(), setup)
            }
            Work::External { .. } => setup.external(),
            Work::Object(..) | Work::Set(..) => Self::objects(node, setup),
            Work::Value(_) | Work::Observe(_) => {}
        }
        if !node.switches.is_empty() {
            setup.note("conditional");
        }
        node.describe.iter().for_each(|describe| describe(setup));
    }

    fn objects(node: &Spec, setup: &mut Setup<'_>) {
        let Some(objects) = node.objects() else { return };
        objects.options.describe(setup, &objects.kind, &objects.plural);
        let name = node.path.replace('/', "-");
        if objects.renames.is_empty()
            && matches!(node.work, Work::Object(..))
            && let Some(first) = setup
                .description
                .default_names
                .insert((Mark::kind_text(&objects.kind), name.clone()), node.path.clone())
        {
            setup.fail(format_args!(
                "{first} and {} both give the {} name <owner>-{name}",
                node.path,
                objects.kind.name()
            ));
        }
    }
}
