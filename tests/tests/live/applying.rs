//! Edits, refusals and bundles, on the kube adapter.

use std::sync::atomic::{AtomicUsize, Ordering};

use kelson_tests::{conformance::Session, live::ControlPlane};

#[tokio::main(flavor = "current_thread")]
async fn run(case: impl AsyncFnOnce(&Session)) {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let namespace = format!("applying-{}", NEXT.fetch_add(1, Ordering::Relaxed));
    let runner = ControlPlane::shared().admin().runner();
    Box::pin(case(&Session::open(runner.connector(), runner.ports().runtime, &namespace).await)).await;
}

kelson_tests::applying_tests!(run);
