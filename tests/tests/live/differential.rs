//! The fake against the real server. `KELSON_OPERATIONS` sets the length, and `KELSON_SEED` the first episode.

use std::{iter, thread};

use kelson_fake::Cluster;
use kelson_tests::{conformance::Session, differential::Episode, live::ControlPlane};
use parking_lot::Mutex;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Plays each episode on both clusters. Gives the number of operations refused as invalid, and any difference.
fn compare(numbers: impl Iterator<Item = u64>) -> Vec<(usize, Option<String>)> {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let runner = tokio.block_on(async { ControlPlane::shared().admin().runner() });
    let compare = |number| {
        let (episode, namespace, cluster) =
            (Episode::new(number), format!("episode-{number}"), Cluster::new());
        let play = async |connector, runtime| {
            episode.play(&Session::open(connector, runtime, &namespace).await).await
        };
        let real = tokio.block_on(async { play(runner.connector(), runner.ports().runtime).await });
        let fake = cluster.block_on(play(cluster.connector(), cluster.runtime()));
        (real.refusals(), real.difference(&fake).map(|difference| format!("episode {number}, {difference}")))
    };
    numbers.map(compare).collect()
}

#[test]
fn random_operations_have_the_same_outcome_on_the_fake() {
    let (first, episodes) =
        (setting("KELSON_SEED", 0), setting("KELSON_OPERATIONS", 900).div_ceil(Episode::LENGTH as u64));
    let numbers = Mutex::new(first..first + episodes);
    let outcomes = thread::scope(|scope| {
        let players = [(); 4].map(|()| scope.spawn(|| compare(iter::from_fn(|| numbers.lock().next()))));
        players.map(|player| player.join().unwrap()).concat()
    });
    let refusals: usize = outcomes.iter().map(|(refusals, _)| refusals).sum();
    println!("{episodes} episodes; the real server refused {refusals} operations as invalid");
    let differences = Vec::from_iter(outcomes.into_iter().filter_map(|(_, difference)| difference));
    assert!(differences.is_empty(), "{} episodes differ:\n{}", differences.len(), differences.join("\n"));
}
