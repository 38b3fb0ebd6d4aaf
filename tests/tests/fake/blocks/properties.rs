//! Random graphs of ConfigMaps, run through a whole operator and compared with a model.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use kelson::{
    block::{Builder, Optional, Ref},
    prelude::*,
};
use kelson_examples::shop::Shop;
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use super::{inline, managed, names, set_input, with_shop};

/// Nodes 3 to 7 are a mount: 3 is its input and 7 its output, and neither has an object.
const COUNT: usize = 10;
const MOUNT: Range<usize> = 3..8;
const INSIDE: Range<usize> = 4..7;

/// For each node, the nodes that it needs, and whether optionally.
type Graph = Vec<Vec<(usize, bool)>>;

fn has_object(node: usize) -> bool {
    !MOUNT.contains(&node) || INSIDE.contains(&node)
}

fn graphs() -> impl Strategy<Value = Graph> {
    vec(vec(any::<(Index, bool)>(), 0..3), COUNT).prop_map(|picks| {
        let edges = |(node, picks): (usize, Vec<(Index, bool)>)| -> Vec<_> {
            if node == MOUNT.end - 1 {
                return INSIDE.map(|to| (to, true)).chain([(MOUNT.start, false)]).collect();
            }
            let is_inside = INSIDE.contains(&node);
            let visible: Vec<_> =
                (0..node).filter(|to| INSIDE.contains(to) == is_inside && *to != MOUNT.start).collect();
            let picked = picks
                .into_iter()
                .filter(|_| !visible.is_empty())
                .map(|(to, optional)| (*to.get(&visible), optional));
            picked.chain(is_inside.then_some((MOUNT.start, false))).collect()
        };
        picks.into_iter().enumerate().map(edges).collect()
    })
}

/// One letter for each node: it becomes ready, waits, fails or is off. The last letter tells two inputs apart.
fn inputs(round: char) -> impl Strategy<Value = String> {
    let letter = prop_oneof![9 => Just('r'), 1 => Just('w'), 1 => Just('f'), 2 => Just('o')];
    vec(letter, COUNT).prop_map(move |letters| {
        let letters =
            letters.into_iter().enumerate().map(|(node, letter)| if has_object(node) { letter } else { 'r' });
        letters.chain([round]).collect()
    })
}

/// What each node comes to: its letter, or `b` if it is held back.
fn model(graph: &Graph, input: &str) -> Vec<char> {
    graph.iter().zip(input.chars()).fold(Vec::new(), |mut states, (edges, letter)| {
        let is_off = letter == 'o' || edges.iter().any(|&(to, optional)| !optional && states[to] == 'o');
        let is_held = edges.iter().any(|&(to, _)| !matches!(states[to], 'r' | 'o'));
        states.push(if is_off {
            'o'
        } else if is_held {
            'b'
        } else {
            letter
        });
        states
    })
}

fn needs(graph: &Graph, from: usize, to: usize) -> bool {
    graph[from].iter().any(|&(next, _)| next == to || needs(graph, next, to))
}

type Handles = Vec<Option<Ref<()>>>;

fn wire(graph: &Graph, handles: &Handles, node: usize) -> (Vec<Ref<()>>, Vec<Optional<()>>) {
    let of =
        |wanted| graph[node].iter().filter(move |edge| edge.1 == wanted).filter_map(|edge| handles[edge.0]);
    (of(false).collect(), of(true).map(Ref::optional).collect())
}

fn add(b: &Builder<String>, graph: &Graph, handles: &mut Handles, node: usize, name: &str) {
    let letter = move |input: &str| input.as_bytes()[node];
    handles[node] = Some(if has_object(node) {
        let map =
            b.config_map(name, wire(graph, handles, node), move |scope, _| match letter(scope.input()) {
                b'f' => Err(Error::terminal("it fails")),
                _ => Ok([("input", scope.input().clone())]),
            });
        let rule = move |map: &ConfigMap| match letter(&map.data.as_ref().unwrap()["input"]) {
            b'w' => Readiness::waiting("it waits"),
            _ => Readiness::Ready,
        };
        map.when(move |input| letter(input) != b'o').ready_when(rule).order_only()
    } else {
        b.compute(name, wire(graph, handles, node), |_, _| Ok(())).handle()
    });
}

/// Both forms give node `n` an object whose name ends in `-n`.
fn block(graph: &Graph, nested: bool) -> Block<String> {
    Block::new(|b| {
        let mut handles = vec![None; COUNT];
        for node in 0..COUNT {
            if !nested || !MOUNT.contains(&node) {
                add(b, graph, &mut handles, node, &node.to_string());
            } else if node == MOUNT.start {
                let mut inner = vec![None; COUNT];
                let inner = Block::<String>::new(|b| {
                    INSIDE.for_each(|node| add(b, graph, &mut inner, node, &node.to_string()))
                });
                let mount = b.mount_with("m", inner, wire(graph, &handles, node), |scope, _| {
                    Ok(scope.input().clone())
                });
                handles[MOUNT.end - 1] = Some(mount.handle());
            }
        }
    })
}

fn number(name: &str) -> usize {
    name.rsplit('-').next().unwrap().parse().unwrap()
}

/// Runs both inputs and then deletes the owner. Returns the nodes whose objects each input has written.
fn check(graph: &Arc<Graph>, nested: bool, inputs: &[String]) -> Result<Vec<BTreeSet<usize>>, TestCaseError> {
    let (cluster, shared) = (with_shop(|spec| spec.image = "o".repeat(COUNT)), graph.clone());
    let (operator, journal) = (cluster.run(move || inline(block(&shared, nested))), cluster.journal());
    let (mut history, mut before) = (Vec::new(), BTreeSet::new());
    for input in inputs {
        set_input(&cluster, input);
        let (states, present) =
            (model(graph, input), BTreeSet::from_iter(managed(&cluster).iter().map(|name| number(name))));
        let maps = cluster
            .list::<ConfigMap>()
            .into_iter()
            .filter(|map| map.data.as_ref().is_some_and(|data| data.get("input") == Some(input)));
        let written: BTreeSet<_> = maps.map(|map| number(&map.metadata.name.unwrap())).collect();
        let runs = (0..COUNT).filter(|&node| has_object(node) && matches!(states[node], 'r' | 'w'));
        prop_assert_eq!(&written, &runs.collect(), "a node runs exactly when all it needs is ready");
        prop_assert!(
            before.difference(&present).all(|&node| states[node] == 'o'),
            "only what is off is deleted"
        );
        if !states.iter().any(|state| matches!(state, 'b' | 'f')) {
            prop_assert_eq!(&present, &written, "what is off goes");
        }
        operator.clear();
        operator.resync();
        cluster.settle();
        prop_assert_eq!(operator.writes(), [""; 0], "a second pass writes nothing");
        history.push(written);
        before = present;
    }
    journal.take();
    cluster.delete::<Shop>("s");
    cluster.settle();
    let deleted: Vec<_> = names(&journal.take(), "deleted").iter().map(|name| number(name)).collect();
    prop_assert_eq!(BTreeSet::from_iter(deleted.iter().copied()), before);
    for (place, &first) in deleted.iter().enumerate() {
        prop_assert!(
            !deleted[place..].iter().any(|&later| needs(graph, later, first)),
            "dependents go first: {:?}",
            deleted
        );
    }
    Ok(history)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_graph_follows_the_model_whether_nested_or_flat(graph in graphs(), first in inputs('1'), second in inputs('2')) {
        let (graph, inputs) = (Arc::new(graph), [first, second]);
        prop_assert_eq!(check(&graph, true, &inputs)?, check(&graph, false, &inputs)?);
    }
}
