//! Edits, refusals and bundles: the cases that both adapters run, and those that need faults or the clock.

mod children;
mod jobs;
mod lists;

use kelson_fake::Cluster;
use kelson_tests::conformance::Session;

fn run(case: impl AsyncFnOnce(&Session)) {
    let cluster = Cluster::new();
    cluster.block_on(async {
        Box::pin(case(&Session::open(cluster.connector(), cluster.runtime(), "test").await)).await
    });
}

kelson_tests::applying_tests!(run);
