//! Waiting for the cluster to reach a state. Each wait panics at its deadline, and shows what it last saw.

use std::{collections::BTreeMap, fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::{sleep, timeout};

/// Long enough for a busy machine: only a failing test waits it out.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// A type that can be watched and shown.
pub trait Watched: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static {}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static> Watched for K {}

/// Waits until the named object exists and passes `test`.
pub async fn object<K: Watched>(api: &Api<K>, name: &str, test: impl Fn(&K) -> bool) -> K {
    watch(api, named(name), |objects| objects.first().is_some_and(|object| test(object))).await.remove(0)
}

/// Waits until the named object exists.
pub async fn exists<K: Watched>(api: &Api<K>, name: &str) -> K {
    object(api, name, |_| true).await
}

/// Waits until the named object does not exist.
pub async fn gone<K: Watched>(api: &Api<K>, name: &str) {
    watch(api, named(name), |objects| objects.is_empty()).await;
}

/// Waits until the named object has a condition of this type and status, of its current generation if it says.
pub async fn condition<K: Watched>(api: &Api<K>, name: &str, r#type: &str, status: &str) -> K {
    object(api, name, |object| has_condition(object, r#type, status)).await
}

/// Whether an object has a condition of this type and status, of its current generation if it says.
pub fn has_condition(object: &impl Serialize, r#type: &str, status: &str) -> bool {
    let object = json!(object);
    object["status"]["conditions"].as_array().into_iter().flatten().any(|condition| {
        let current =
            condition.get("observedGeneration").is_none_or(|seen| *seen == object["metadata"]["generation"]);
        current && condition["type"] == r#type && condition["status"] == status
    })
}

/// Waits until all the objects together, sorted by namespace and name, pass `test`.
pub async fn all<K: Watched>(api: &Api<K>, test: impl Fn(&[&K]) -> bool) -> Vec<K> {
    watch(api, watcher::Config::default(), test).await
}

/// Asks until there is an answer. For what cannot be watched, such as a file, a probe or discovery.
pub async fn polling<T, F: Future<Output = Option<T>>>(what: &str, mut ask: impl FnMut() -> F) -> T {
    let answer = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    timeout(DEADLINE, answer).await.unwrap_or_else(|_| panic!("waited {DEADLINE:?} for {what}"))
}

fn named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

async fn watch<K: Watched>(api: &Api<K>, config: watcher::Config, test: impl Fn(&[&K]) -> bool) -> Vec<K> {
    let what = format!("{} {}", api.resource_url(), config.field_selector.as_deref().unwrap_or_default());
    let key = |object: &K| (object.namespace(), object.name_any());
    let (mut objects, mut last_error) = (BTreeMap::new(), None);
    let passed = async {
        let mut events = pin!(watcher(api.clone(), config).default_backoff());
        while let Some(event) = events.next().await {
            let complete = matches!(event, Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_)));
            match event {
                Ok(Event::Init) => objects.clear(),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    _ = objects.insert(key(&object), object)
                }
                Ok(Event::Delete(object)) => _ = objects.remove(&key(&object)),
                Ok(Event::InitDone) => {}
                Err(error) => last_error = Some(error),
            }
            if complete && test(&objects.values().collect::<Vec<_>>()) {
                return true;
            }
        }
        false
    };
    if timeout(DEADLINE, passed).await != Ok(true) {
        objects.values_mut().for_each(|object| object.meta_mut().managed_fields = None);
        let (count, first) = (objects.len(), json!(objects.values().take(3).collect::<Vec<_>>()));
        panic!(
            "waited {DEADLINE:?} for {what}\nlast error: {last_error:?}\n{count} objects, first {first:#}"
        );
    }
    objects.into_values().collect()
}
