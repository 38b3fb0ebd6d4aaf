//! The conformance suite, on the kube adapter.

use std::sync::atomic::{AtomicUsize, Ordering};

use kelson_tests::{conformance::Session, live::ControlPlane};

#[tokio::main(flavor = "current_thread")]
async fn run_on(plane: &ControlPlane, case: impl AsyncFnOnce(&Session)) {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let namespace = format!("conformance-{}", NEXT.fetch_add(1, Ordering::Relaxed));
    let runner = plane.admin().runner();
    case(&Session::open(runner.connector(), runner.ports().runtime, &namespace).await).await;
}

fn run(case: impl AsyncFnOnce(&Session)) {
    run_on(ControlPlane::shared(), case);
}

kelson_tests::conformance_tests!(run);

mod node {
    use super::*;

    fn run(case: impl AsyncFnOnce(&Session)) {
        run_on(ControlPlane::with_node(), case);
    }

    kelson_tests::workload_tests!(run);
}
