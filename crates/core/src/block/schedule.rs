//! What may run, what may be removed, and in which order: pure functions over a graph whose edges point backwards.

use std::collections::BTreeSet;

/// One thing that a node needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Edge {
    pub(super) to: usize,
    /// If what it points to is off, the node runs without it.
    pub(super) optional: bool,
    /// What it points to need only exist.
    pub(super) existing: bool,
    /// The node takes no value from it.
    pub(super) order_only: bool,
}

impl Edge {
    pub(super) fn to(to: usize) -> Self {
        Self { to, optional: false, existing: false, order_only: false }
    }
}

/// A node, as far as scheduling cares.
pub(super) trait Vertex {
    fn edges(&self) -> &[Edge];

    /// Whether it leaves something behind that must be torn down.
    fn has_effect(&self) -> bool;

    /// How many teardown orders it takes.
    fn height(&self) -> u32 {
        self.has_effect().into()
    }
}

/// Where a node stands in a pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Pending,
    Off,
    /// It did not run, because of this node, which did.
    Blocked(usize),
    /// It ran, and has no value: it failed, or what it stands for is missing or was not written.
    Empty,
    /// It ran and has a value, but is not ready.
    Exists,
    Ready,
}

/// The state of a node that must not run; `None` if it may. An edge that is still pending decides nothing, so the
/// answer is final only if it is `Off` or none of them is.
pub(super) fn obstacle(edges: &[Edge], states: &[State]) -> Option<State> {
    if edges.iter().any(|edge| !edge.optional && states[edge.to] == State::Off) {
        return Some(State::Off);
    }
    edges.iter().find_map(|edge| match states[edge.to] {
        State::Ready | State::Off => None,
        State::Exists if edge.existing => None,
        State::Exists | State::Empty => Some(State::Blocked(edge.to)),
        held @ (State::Pending | State::Blocked(_)) => Some(held),
    })
}

/// The nodes whose waits cannot end, since they block a node that has to give its name up first. `holders` gives the nodes
/// whose names a node waits for, directly or through other waits.
pub(super) fn deadlocked(states: &[State], holders: impl Fn(usize) -> BTreeSet<usize>) -> Vec<usize> {
    let blocks_itself = |start: &usize| {
        let (mut open, mut seen) = (holders(*start), BTreeSet::new());
        while let Some(holder) = open.pop_first() {
            match states[holder] {
                State::Blocked(cause) if cause == *start => return true,
                State::Blocked(cause) if seen.insert(cause) => open.extend(holders(cause)),
                _ => {}
            }
        }
        false
    };
    (0..states.len()).filter(blocks_itself).collect()
}

/// For each node, the nodes that have an edge to it.
pub(super) fn dependents(nodes: &[impl Vertex]) -> Vec<Vec<usize>> {
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.edges().iter().for_each(|edge| dependents[edge.to].push(index));
    }
    dependents
}

/// For each node, the longest chain of nodes with effects below it. Tearing down in falling order takes dependents
/// first. Objects store the number, so nodes without effects must not count: they come and go with refactoring.
pub(super) fn teardown_orders(nodes: &[impl Vertex]) -> Vec<u32> {
    nodes.iter().fold(Vec::new(), |mut orders, node| {
        let above = |edge: &Edge| orders[edge.to] + nodes[edge.to].height();
        let order = node.edges().iter().map(above).max().unwrap_or(0);
        orders.push(order);
        orders
    })
}

/// For each node, whether something may still use a value that it had in an earlier pass. `stale` says whether a
/// node with effects that is on has left something behind that this pass did not rewrite.
pub(super) fn still_used(
    nodes: &[impl Vertex],
    states: &[State],
    stale: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut used = vec![false; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        let is_off = states[index] == State::Off;
        // A node without effects passes values on, and one that is off stays for as long as it is used itself.
        let holds_on = if node.has_effect() && !is_off { stale(index) } else { used[index] };
        for edge in node.edges().iter().filter(|edge| is_off || !edge.order_only) {
            used[edge.to] |= holds_on;
        }
    }
    used
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index};

    use super::*;

    #[derive(Debug, Clone)]
    struct Sample {
        edges: Vec<Edge>,
        effect: bool,
        /// What it would come to if it ran.
        result: State,
    }

    impl Vertex for Sample {
        fn edges(&self) -> &[Edge] {
            &self.edges
        }

        fn has_effect(&self) -> bool {
            self.effect
        }
    }

    fn graphs() -> impl Strategy<Value = Vec<Sample>> {
        let result = prop_oneof![6 => Just(State::Ready), 1 => Just(State::Exists), 1 => Just(State::Empty), 1 => Just(State::Off)];
        vec((vec(any::<(Index, bool, bool)>(), 0..3), any::<bool>(), result), 1..14).prop_map(|nodes| {
            let nodes = nodes.into_iter().enumerate().map(|(index, (edges, effect, result))| {
                let edge = |(to, optional, existing): (Index, _, _)| Edge {
                    optional,
                    existing,
                    ..Edge::to(to.index(index))
                };
                Sample { edges: edges.into_iter().filter(|_| index > 0).map(edge).collect(), effect, result }
            });
            nodes.collect()
        })
    }

    fn run(nodes: &[Sample]) -> Vec<State> {
        nodes.iter().fold(Vec::new(), |mut states, node| {
            states.push(obstacle(&node.edges, &states).unwrap_or(node.result));
            states
        })
    }

    fn needs(nodes: &[Sample], from: usize, to: usize) -> bool {
        nodes[from].edges.iter().any(|edge| edge.to == to || needs(nodes, edge.to, to))
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_node_is_held_back_only_by_something_it_needs_that_ran_and_is_not_ready(nodes in graphs()) {
            let states = run(&nodes);
            for (index, state) in states.iter().enumerate() {
                if let State::Blocked(cause) = *state {
                    prop_assert!(needs(&nodes, index, cause));
                    prop_assert!(matches!(states[cause], State::Exists | State::Empty));
                }
            }
        }

        #[test]
        fn teardown_is_a_reverse_topological_order(nodes in graphs()) {
            let orders = teardown_orders(&nodes);
            for (from, to) in (0..nodes.len()).flat_map(|from| (0..from).map(move |to| (from, to))) {
                prop_assert!(!(nodes[to].effect && needs(&nodes, from, to)) || orders[from] > orders[to]);
            }
        }

        #[test]
        fn nothing_is_removed_from_under_a_consumer_that_was_not_rewritten(nodes in graphs()) {
            let states = run(&nodes);
            let stale = |index: usize| matches!(states[index], State::Blocked(_) | State::Empty);
            let used = still_used(&nodes, &states, stale);
            for (index, node) in nodes.iter().enumerate() {
                let stays_as_it_was = (node.effect && stale(index)) || (states[index] == State::Off && used[index]);
                prop_assert!(!stays_as_it_was || node.edges.iter().all(|edge| used[edge.to]));
            }
            prop_assert!(!still_used(&nodes, &states, |_| false).contains(&true));
        }
    }
}
