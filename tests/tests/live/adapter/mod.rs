//! The kube adapter's own behaviour.

mod connections;
mod identities;
mod lists;
mod process;
mod requests;

use std::sync::Arc;

use kelson::{
    object::{Identity, Kind, Served},
    port::Connection,
};
use kelson_tests::live::Kubeconfig;

async fn connect(kubeconfig: &Kubeconfig) -> Arc<dyn Connection> {
    kubeconfig.runner().connector().connect(&Identity::Operator).await.unwrap()
}

fn core(kind: &str) -> Served {
    Served::new(Kind::new("v1", kind), &format!("{}s", kind.to_lowercase()), kind != "Namespace")
}
