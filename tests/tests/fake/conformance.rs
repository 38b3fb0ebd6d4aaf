//! The conformance suite, on the fake.

use kelson_fake::{Cluster, Workloads};
use kelson_tests::conformance::Session;

fn run_on(cluster: &Cluster, case: impl AsyncFnOnce(&Session)) {
    cluster
        .block_on(async { case(&Session::open(cluster.connector(), cluster.runtime(), "test").await).await });
}

fn run(case: impl AsyncFnOnce(&Session)) {
    run_on(&Cluster::new(), case);
}

fn run_with_node(case: impl AsyncFnOnce(&Session)) {
    let cluster = Cluster::new();
    cluster.run_workloads(Workloads::new());
    run_on(&cluster, case);
}

kelson_tests::conformance_tests!(run);
kelson_tests::workload_tests!(run_with_node);
