//! What a pass over a block tells the owner: conditions, the report, and what a plan cannot know.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use super::{BlockPass, Layout};
use crate::{
    block::{
        BlockReport, NodeReport,
        schedule::{State, Vertex},
    },
    object::mark::join,
    status::Readiness,
    step::{Action, Error, Seen},
};

impl BlockPass<'_> {
    /// The readiness of a node that ran, naming it.
    fn own(&self, index: usize) -> Option<Readiness> {
        let (readiness, path) =
            (self.results[index].readiness.clone()?, &self.layout.graph.nodes[index].path);
        Some(if path.is_empty() { readiness } else { readiness.about(path) })
    }

    fn waiting_for(&self, cause: usize) -> Readiness {
        match self.own(cause) {
            Some(Readiness::Waiting(why) | Readiness::Failed(why)) => {
                Readiness::Waiting(format!("waiting for {why}"))
            }
            _ => Readiness::waiting("waiting for another node"),
        }
    }

    /// The readiness of a node, or of all the nodes of a mount; `None` if it is off.
    fn readiness(&self, nodes: Range<usize>) -> Option<Readiness> {
        if self.states[nodes.start] == State::Off {
            return None;
        }
        let outside = nodes.clone().filter_map(|index| match self.states[index] {
            State::Blocked(cause) if !nodes.contains(&cause) => Some(cause),
            _ => None,
        });
        let outside = outside.collect::<BTreeSet<_>>().into_iter().map(|cause| self.waiting_for(cause));
        let not_run = self.states[nodes.clone()]
            .contains(&State::Pending)
            .then(|| Readiness::waiting("it has not run"));
        Some(Readiness::worst(
            nodes.clone().filter_map(|index| self.own(index)).chain(outside).chain(not_run),
        ))
    }

    /// Sets the condition of each top-level node and mount.
    pub(in crate::block) fn set_conditions(&self) {
        // After a conflict the pass is repeated, and what it has seen is stale.
        let is_stale = self.results.iter().any(|ran| ran.error.as_ref().is_some_and(Error::is_conflict));
        for group in &self.layout.groups {
            match self.readiness(group.nodes.clone()) {
                None => self.cx.remove_condition(&group.condition),
                Some(_) if is_stale || self.states[group.nodes.clone()].contains(&State::Pending) => {}
                Some(readiness) => self.cx.set_condition(&group.condition, readiness),
            }
        }
    }

    /// Tells a trace how each named node stands. One without a name speaks for its mount, if it fails.
    pub(in crate::block) fn trace(&self) {
        let nodes = &self.layout.graph.nodes;
        for (index, (node, ran)) in nodes.iter().zip(&self.results).enumerate().skip(Layout::MOUNT) {
            if node.name.is_none() && ran.error.is_none() {
                continue;
            }
            self.cx.trace_node(&node.path, || match self.states[index] {
                State::Blocked(cause) => Seen {
                    waits_for: Some(nodes[cause].path.clone()),
                    ..Seen::new(Some(self.waiting_for(cause)), &ran.objects)
                },
                State::Pending => Seen::new(Some(Readiness::waiting("it has not run")), &ran.objects),
                _ => Seen::new(ran.readiness.clone(), &ran.objects),
            });
        }
    }

    /// Tells a plan which nodes it cannot see past.
    pub(in crate::block) fn plan_unknowns(&self) {
        for (state, node) in
            self.states.iter().zip(&self.layout.graph.nodes).filter(|(_, node)| node.has_effect())
        {
            if let State::Blocked(cause) = *state {
                let cause = &self.layout.graph.nodes[cause].path;
                self.cx.plan(&node.path, None, Action::Unknown(format!("{cause} is not ready")));
            }
        }
    }

    fn output_index(&self) -> usize {
        Layout::MOUNT + self.layout.graph.nodes[Layout::MOUNT].span()
    }

    pub(in crate::block) fn is_off(&self) -> bool {
        self.states[self.output_index()] == State::Off
    }

    pub(in crate::block) fn output<O: Send + Sync + 'static>(&self) -> Option<Arc<O>> {
        self.results[self.output_index()].value.clone()?.downcast().ok()
    }

    pub(in crate::block) fn report<O: Send + Sync + 'static>(&self) -> BlockReport<O> {
        let nodes = &self.layout.graph.nodes;
        let prefix = join(&nodes[Layout::MOUNT].path, "");
        let named = nodes.iter().enumerate().skip(Layout::MOUNT + 1).filter(|(_, node)| node.name.is_some());
        let reports = named.map(|(index, node)| {
            let (readiness, objects) =
                (self.readiness(index..index + node.span() + 1), self.results[index].objects.clone());
            (node.path.strip_prefix(&prefix).unwrap_or(&node.path).into(), NodeReport { readiness, objects })
        });
        BlockReport { output: self.output(), nodes: reports.collect() }
    }
}
