//! The fake against the real server. `KELSON_OPERATIONS` sets the length, and `KELSON_SEED` the first episode.

use kelson_fake::Cluster;
use kelson_tests::{conformance::Session, differential::Episode, live::ControlPlane};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn random_operations_have_the_same_outcome_on_the_fake() {
    let episodes = setting("KELSON_OPERATIONS", 650).div_ceil(Episode::LENGTH as u64);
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
        real.difference(&fake).map(|difference| format!("episode {number}, {difference}"))
    };
    let differences: Vec<_> =
        (setting("KELSON_SEED", 0)..).take(episodes as usize).filter_map(compare).collect();
    assert!(differences.is_empty(), "{} episodes differ:\n{}", differences.len(), differences.join("\n"));
}
