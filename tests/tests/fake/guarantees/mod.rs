//! The guarantees of the manual, each by example. An App's items are the knobs, as `key=value`.

mod containers;
mod deletion;
mod leftovers;
mod lost_replies;
mod names;
mod orphaning;
mod replacement;
mod retention;
mod status;
mod values;

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kelson::block::{External, Progress};
use kelson_fake::Running;
use parking_lot::Mutex;
use serde_json::{Value, from_value};

use crate::tree::rig::*;

type Claim = PersistentVolumeClaim;

/// An operator that can be restarted, and the App `a`.
struct Stage {
    cluster: Cluster,
    operator: Running,
}

impl std::ops::Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Stage {
    fn new<S: Step<App>>(knobs: &str, tree: impl Fn() -> S + Send + Sync + 'static) -> Self {
        let cluster = Cluster::new();
        cluster.install::<App>();
        cluster.create_namespace("other");
        let stage = Self { operator: cluster.run(move || controller(tree())), cluster };
        stage.make(knobs);
        stage
    }

    fn make(&self, knobs: &str) {
        self.create(&App::new("a", AppSpec { items: items(knobs), ..AppSpec::default() }));
        self.settle();
    }

    /// Lets no time pass.
    fn edit_only(&self, knobs: &str) {
        self.edit("a", |app: &mut App| app.spec.items = items(knobs));
    }

    fn set(&self, knobs: &str) {
        self.edit_only(knobs);
        self.rest();
    }

    /// Outlasts every backoff.
    fn rest(&self) {
        self.advance(minutes(6));
        self.settle();
    }

    fn remove(&self, propagation: Propagation) {
        self.delete_with::<App>("a", propagation);
        self.rest();
        assert!(self.get::<App>("a").is_none(), "{}", self.state());
    }

    fn while_down(&self, act: impl FnOnce(&Self)) {
        self.operator.crash();
        act(self);
        self.settle();
        self.operator.restart();
        self.rest();
    }

    fn state(&self) -> kelson_fake::Condition {
        self.ready::<App>("a")
    }

    fn names<T: kelson::Object>(&self) -> Vec<String> {
        self.list::<T>().iter().map(ResourceExt::name_any).collect()
    }

    fn uid<T: kelson::Object>(&self, name: &str) -> Option<String> {
        self.get::<T>(name)?.uid()
    }

    fn password(&self, name: &str) -> Option<Vec<u8>> {
        Some(self.get::<Secret>(name)?.data?.remove("password")?.0)
    }

    fn merge(&self, kind: &str, key: impl Into<Key>, patch: Value) {
        self.objects(kind).patch(key, Patch::Merge(patch)).unwrap();
    }

    fn unlabel(&self, kind: &str, key: impl Into<Key>, labels: &[&str]) {
        let labels: Value = labels.iter().map(|label| (*label, Value::Null)).collect();
        self.merge(kind, key, json!({"metadata": {"labels": labels}}));
    }

    fn has_event(&self, reason: &str) -> bool {
        self.operator.events().iter().any(|event| event.reason == reason)
    }
}

const LABELS: [&[&str]; 3] =
    [&[marks::CONTROLLER_LABEL], &[marks::OWNER_LABEL], &[marks::CONTROLLER_LABEL, marks::OWNER_LABEL]];

fn items(knobs: &str) -> Vec<String> {
    knobs.split_whitespace().map(String::from).collect()
}

fn knob(spec: &AppSpec, key: &str) -> Option<String> {
    let mut pairs = spec.items.iter().map(|item| item.split_once('=').unwrap_or((item, "")));
    pairs.find(|(name, _)| *name == key).map(|(_, value)| value.into())
}

fn is_on(spec: &AppSpec, key: &str) -> bool {
    knob(spec, key).is_some()
}

fn spec(app: &App) -> AppSpec {
    app.spec.clone()
}

fn claim(name: &str) -> Claim {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

fn workload<T: kelson::Object>(labels: impl Serialize) -> T {
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    from_value(json!({"metadata": {}, "spec": {"selector": {"matchLabels": labels}, "template": template}}))
        .unwrap()
}

/// A block with the generated Secret `secret`, which the knob `name` renames and `keep` retains.
fn generated() -> impl Step<App> {
    let block = Block::<AppSpec>::new(|b| {
        b.generate("secret", (), |scope, (), keys| {
            knob(scope.input(), "type").iter().for_each(|name| keys.set_type(name));
            keys.keep("password", || scope.random_text(16)).map(drop)
        })
        .recreate(Propagation::Background)
        .adopt(|_| true)
        .retain_if(|spec| is_on(spec, "keep"));
    });
    block.mount("db", spec).rename("secret", |app| knob(&app.spec, "name"))
}

/// Something outside the cluster, and whether it exists.
#[derive(Clone, Default)]
struct Bucket(Arc<Mutex<bool>>);

impl<I: Send + Sync> External<I> for Bucket {
    type Needs = ();
    type Value = ();

    fn needs(&self) {}

    async fn reconcile(&self, _: &Scope<I>, (): ()) -> Result<Progress<()>> {
        *self.0.lock() = true;
        Ok(Progress::ready(()))
    }

    async fn clean_up(&self, _: &Scope<()>) -> Result<Outcome> {
        *self.0.lock() = false;
        Ok(Outcome::done())
    }
}

/// Whether the knob `on` is set.
fn has_on(_: &Context, app: &App) -> bool {
    is_on(&app.spec, "on")
}

/// A Secret that keeps the password that it has.
fn login(step: &'static str, name: &'static str) -> Child<App, Secret> {
    Child::new(step, move |cx, _: &App| {
        let data = cx.live::<Secret>()?.and_then(|live| live.data);
        let fresh =
            || [("password".to_string(), k8s_openapi::ByteString(cx.random_text(16).into_bytes()))].into();
        let mut secret = Secret { data: Some(data.unwrap_or_else(fresh)), ..Secret::default() };
        secret.metadata.name = Some(name.into());
        Ok(secret)
    })
}

/// A Service with one port, and `more` in its spec.
fn service(name: &str, more: Value) -> Value {
    let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "default"}, "spec": {"ports": [{"port": 80}]}});
    more.as_object().unwrap().iter().for_each(|(key, value)| service["spec"][key] = value.clone());
    service
}
