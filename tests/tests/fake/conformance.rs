//! The conformance suite, on the fake.

use kelson_fake::Cluster;
use kelson_tests::conformance::Session;

fn run(case: impl AsyncFnOnce(&Session)) {
    let cluster = Cluster::new();
    cluster
        .block_on(async { case(&Session::open(cluster.connector(), cluster.runtime(), "test").await).await });
}

kelson_tests::conformance_tests!(run);
