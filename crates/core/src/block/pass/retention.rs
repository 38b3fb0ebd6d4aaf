//! Which nodes are to be retained. A wish is a function of the block's input, and that of a `mount_with` comes from
//! other nodes, which do not run in a teardown and may not be ready. It is then worked out from what they have.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use super::{BlockPass, run::Ran};
use crate::{
    block::{
        builder::datum,
        graph::{Spec, Work},
        needs::Datum,
        schedule::{Edge, State},
    },
    planner::Retention,
    step::Result,
};

/// The value of a node, as far as it can be had without a write.
#[derive(Clone)]
enum Guess {
    Value(Datum),
    /// It is a mount that has no input, or lies in one.
    Off,
    /// It has no object.
    Missing,
    Unknown,
}

impl BlockPass<'_> {
    /// For a block that does not get to run.
    pub(in crate::block) async fn retain_only(&mut self) -> Result {
        if self.applier.is_clear() {
            return Ok(());
        }
        if self.layout.graph.nodes.iter().any(Spec::has_wish) {
            self.resolve_inputs().await;
            self.settle_retention().await;
        }
        self.applier.postpone().await
    }

    /// Says what the pass knows of a node's retention without a guess, and returns it.
    pub(super) fn declare_retention(&self, index: usize) -> Retention {
        if !self.layout.graph.nodes[index].has_wish() {
            return Retention::No;
        }
        let nodes = &self.layout.graph.nodes;
        let mut inputs = std::iter::successors(Some(index), |at| Some(nodes[*at].edges.first()?.to));
        let retention = match self.job(index).retains() {
            Ok(true) => Retention::Yes,
            Ok(false) => Retention::No,
            // With no input there is no wish, and the marks have the last one.
            Err(_) if inputs.any(|input| self.results[input].has_no_input) => Retention::No,
            Err(_) => Retention::Unknown,
        };
        self.applier.set_retention(&nodes[index].path, retention);
        retention
    }

    pub(super) async fn settle_retention(&self) {
        let mut guesses = Vec::new();
        for (index, node) in self.layout.graph.nodes.iter().enumerate() {
            let (Retention::Unknown, Some(objects)) = (self.declare_retention(index), node.objects()) else {
                continue;
            };
            let found = self.applier.find(&objects.kind, &node.path).await.unwrap_or_default();
            if found.iter().all(|found| found.is_retained()) {
                continue;
            }
            Box::pin(self.guess(node.edges[0].to, &mut guesses)).await;
            let retains = match &guesses[node.edges[0].to] {
                Some(Guess::Value(input)) => {
                    let job = self.job_with(index, |_| Some(input.clone()), Vec::new());
                    std::panic::catch_unwind(AssertUnwindSafe(|| job.retains().ok())).ok().flatten()
                }
                Some(Guess::Off) => Some(false),
                _ => None,
            };
            if let Some(retains) = retains {
                self.applier.set_retention(&node.path, if retains { Retention::Yes } else { Retention::No });
            }
        }
    }

    /// Fills in the guesses for the node `last` and for all whose values it reads.
    async fn guess(&self, last: usize, guesses: &mut Vec<Option<Guess>>) {
        let nodes = &self.layout.graph.nodes;
        guesses.resize(nodes.len(), None);
        let mut needed = vec![false; last + 1];
        needed[last] = true;
        for index in (0..=last).rev() {
            if needed[index] && self.value(index).is_none() && nodes[index].objects().is_none() {
                nodes[index]
                    .edges
                    .iter()
                    .filter(|edge| !edge.order_only)
                    .for_each(|edge| needed[edge.to] = true);
            }
        }
        for index in (0..=last).filter(|index| needed[*index]) {
            if guesses[index].is_none() {
                guesses[index] = Some(self.guess_one(index, guesses).await);
            }
        }
    }

    async fn guess_one(&self, index: usize, guesses: &[Option<Guess>]) -> Guess {
        let node = &self.layout.graph.nodes[index];
        if let Some(value) = self.value(index) {
            return Guess::Value(value.clone());
        }
        if let Some(objects) = node.objects() {
            let Ok(found) = self.applier.find(&objects.kind, &node.path).await else { return Guess::Unknown };
            let id = |path: &str| path.get(node.path.len() + 1..).unwrap_or_default().to_owned();
            let members = found.iter().map(|found| (id(&found.path), found.object.clone()));
            return match (&node.work, found.first()) {
                (Work::Set(..), _) => Guess::Value(datum(members.collect::<Vec<_>>())),
                (_, Some(found)) => Guess::Value(datum(found.object.clone())),
                (_, None) => Guess::Missing,
            };
        }
        let read = |edge: &Edge| match &guesses[edge.to] {
            _ if edge.order_only => Ok(Some(datum(()))),
            Some(Guess::Value(value)) => Ok(Some(value.clone())),
            Some(Guess::Off | Guess::Missing) if edge.optional => Ok(None),
            Some(Guess::Off) => Err(Guess::Off),
            _ => Err(Guess::Unknown),
        };
        let mut data = match node.edges.iter().map(read).collect::<Result<Vec<_>, _>>() {
            Ok(_) if matches!(node.work, Work::External { .. }) => return Guess::Unknown,
            Ok(data) => data,
            Err(guess) => return guess,
        };
        let input = data.remove(0);
        let job = self.job_with(index, |_| input.clone(), data);
        // The function may count on what it reads being ready, or on its `when`.
        match AssertUnwindSafe(job.run()).catch_unwind().await {
            Ok(Ran { value: Some(value), .. }) => Guess::Value(value),
            Ok(Ran { has_no_input: true, .. }) => Guess::Off,
            _ if self.states[index] == State::Off => Guess::Off,
            _ => Guess::Unknown,
        }
    }
}
