//! Measures of the cache alone, with no operator on it.

use std::{env, process, sync::Arc, time::Instant};

use clap::ValueEnum;
use futures::{StreamExt, TryStreamExt, future::try_join_all};
use k8s_openapi::api::apps::v1::Deployment;
use kelson::{
    object::{Identity, Kind},
    port::{Cache, Holder},
    watch_set::{WatchKey, WatchSet},
};
use kelson_cache::Informers;
use kelson_kube::Runner;
use kelson_tests::live::{ControlPlane, Process};
use kube::{
    Api, Client,
    runtime::{
        WatchStreamExt,
        reflector::{Store, store},
        watcher::{self, Event},
    },
};

use crate::{contender::Contender, results::quantile, trial::milliseconds, usage::memory};

const COPIES: usize = 8;
const SAMPLES: usize = 5;

const ADDED: &str = "networking.k8s.io/v1/NetworkPolicy";
const WATCHED: [&str; 20] = [
    "apps/v1/DaemonSet",
    "apps/v1/Deployment",
    "apps/v1/ReplicaSet",
    "apps/v1/StatefulSet",
    "autoscaling/v2/HorizontalPodAutoscaler",
    "batch/v1/CronJob",
    "batch/v1/Job",
    "demo.kelson.example/v1/Site",
    "networking.k8s.io/v1/Ingress",
    "policy/v1/PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1/ClusterRole",
    "rbac.authorization.k8s.io/v1/ClusterRoleBinding",
    "rbac.authorization.k8s.io/v1/Role",
    "rbac.authorization.k8s.io/v1/RoleBinding",
    "v1/ConfigMap",
    "v1/PersistentVolumeClaim",
    "v1/Pod",
    "v1/Secret",
    "v1/Service",
    "v1/ServiceAccount",
];

/// Milliseconds to add a kind to a cache of 20, and to build one of all 21. Both use connections that are open.
pub(crate) async fn add_and_rebuild(plane: &ControlPlane) -> (f64, f64) {
    let runner = plane.admin().runner();
    let (connector, ports) = (runner.connector(), runner.ports());
    let new_cache = || Informers::new(connector.clone(), ports.runtime.clone(), ports.metrics.clone());
    let keys = |kinds: &[&str]| kinds.iter().map(|kind| key(kind.parse().expect("it is a kind"))).collect();
    let (before, after): (WatchSet, WatchSet) = (keys(&WATCHED), keys(&[&WATCHED[..], &[ADDED]].concat()));

    let (mut adds, mut rebuilds) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        let cache = new_cache();
        sync(&*cache, &before).await;
        adds.push(sync(&*cache, &after).await);
        drop(cache);
        rebuilds.push(sync(&*new_cache(), &after).await);
    }
    (quantile(&adds, 0.5), quantile(&rebuilds, 0.5))
}

fn key(kind: Kind) -> WatchKey {
    WatchKey::new(Identity::Operator, kind)
}

/// Milliseconds until every store of the set serves.
async fn sync(cache: &dyn Cache, keys: &WatchSet) -> f64 {
    let start = Instant::now();
    cache.hold(&Holder::new("bench"), "bench", keys);
    try_join_all(keys.iter().map(|key| cache.store(key))).await.expect("every kind syncs");
    milliseconds(start)
}

/// Runs [`bytes_per_deployment`] in a process whose heap has nothing else in it.
pub(crate) async fn heap_in_child(plane: &ControlPlane, of: Contender) -> f64 {
    let (this, name) = (env::current_exe().expect("this program has a path"), of.to_possible_value());
    let mut child =
        Process::start(this, &plane.admin(), &["store", name.as_ref().map_or("", |name| name.get_name())]);
    assert!(child.exit().await.success(), "the store of {of} could not be measured");
    child.log().trim().parse().expect("the child prints a number")
}

/// What further stores of all Deployments add to resident memory. The first ones are not counted: they also pay
/// for code, and for the buffers that a list passes through and that later lists use again.
pub(crate) async fn bytes_per_deployment(of: Contender) -> f64 {
    match of {
        Contender::Kelson => {
            let runner = Runner::infer().await.expect("there is a kubeconfig");
            marginal(async || kelson_store(&runner).await).await
        }
        _ => {
            let client = Client::try_default().await.expect("there is a kubeconfig");
            marginal(async || kube_store(&client).await).await
        }
    }
}

async fn marginal<S>(fill: impl AsyncFn() -> (S, usize)) -> f64 {
    let mut kept = vec![fill().await, fill().await];
    let (before, uncounted) = (memory(process::id(), "RssAnon"), kept.len());
    for _ in 0..COPIES {
        kept.push(fill().await);
    }
    let objects: usize = kept[uncounted..].iter().map(|(_, objects)| objects).sum();
    (memory(process::id(), "RssAnon") - before) * 1024.0 * 1024.0 / objects as f64
}

async fn kelson_store(runner: &Runner) -> (Arc<dyn kelson::port::Store>, usize) {
    let (cache, key) = (runner.ports().cache, key(Kind::of::<Deployment>()));
    sync(&*cache, &WatchSet::from([key.clone()])).await;
    let store = cache.store(&key).await.expect("it has synced");
    // As with kube's store, the watch is closed and only the objects stay.
    drop(cache);
    let objects = store.list(None).len();
    (store, objects)
}

async fn kube_store(client: &Client) -> (Store<Deployment>, usize) {
    let (reader, writer) = store();
    let events = watcher::watcher(Api::<Deployment>::all(client.clone()), watcher::Config::default());
    let mut events =
        events.modify(|deployment| deployment.metadata.managed_fields = None).reflect(writer).boxed();
    while !matches!(events.try_next().await.expect("the list succeeds"), Some(Event::InitDone)) {}
    let objects = reader.len();
    (reader, objects)
}
