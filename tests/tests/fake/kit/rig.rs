//! A small owner for the kit's tests, and a way to read a failure.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use k8s_openapi::api::core::v1::ConfigMap;
use kelson::prelude::*;
use kelson_fake::Cluster;
use kube::{CustomResource, core::ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "kit.example", version = "v1", kind = "App", namespaced, status = "AppStatus")]
pub(super) struct AppSpec {
    pub(super) colour: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(super) struct AppStatus {
    pub(super) note: Option<String>,
}

pub(super) fn app(colour: &str) -> App {
    App::new("a", AppSpec { colour: colour.into() })
}

pub(super) fn cluster() -> Cluster {
    let cluster = Cluster::new();
    cluster.install::<App>();
    cluster
}

pub(super) fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..Default::default() }
}

pub(super) fn config_map(name: &str, key: &str, value: &str) -> ConfigMap {
    let data = BTreeMap::from([(key.into(), value.into())]);
    ConfigMap { metadata: named(name), data: Some(data), ..Default::default() }
}

/// Keeps the ConfigMap `paint`.
pub(super) fn paint() -> impl Step<App> {
    Child::new("paint", |_, app: &App| Ok(config_map("paint", "colour", &app.spec.colour)))
}

/// Keeps a ConfigMap that lists the entries of a map, in the map's order.
pub(super) fn listing(entries: usize) -> Controller<App> {
    let list = move |_: &Context, _: &App| {
        let names: std::collections::HashSet<_> = (0..entries).map(|entry| entry.to_string()).collect();
        Ok(config_map("list", "names", &Vec::from_iter(names).join(",")))
    };
    Controller::new("app", Child::new("list", list))
}

/// The message that `test` fails with.
pub(super) fn failure<T>(test: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(test)).err().expect("it should have failed");
    panic
        .downcast::<String>()
        .map_or_else(|panic| panic.downcast::<&str>().unwrap().to_string(), |text| *text)
}

#[track_caller]
pub(super) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
