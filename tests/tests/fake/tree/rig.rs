//! A cluster with one App, `a`, and short ways to change it and to see what became of it.

pub(crate) use std::time::Duration;
use std::{cell::RefCell, ops::Deref, sync::Arc};

pub(crate) use k8s_openapi::api::core::v1::ConfigMap;
pub(crate) use kelson::{
    Kind,
    object::marks,
    port::{Patch, Propagation, Reason},
    prelude::*,
};
use kelson_fake::Running;
pub(crate) use kelson_fake::{Call, Cluster, Effect, Fault, Match, Verb};
pub(crate) use kelson_tests::owners::*;
pub(crate) use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
pub(crate) use serde::{Deserialize, Serialize};
pub(crate) use serde_json::json;

pub(crate) const NOTHING: [&str; 0] = [];

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<String>>>);

pub(crate) struct Rig {
    cluster: Cluster,
    lines: Lines,
    operator: RefCell<Option<Running>>,
}

impl Deref for Rig {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Rig {
    pub(crate) fn new() -> Self {
        let cluster = Cluster::new();
        cluster.install::<App>();
        cluster.install::<Fleet>();
        cluster.create_namespace("other");
        cluster.create(&app("a"));
        Self { cluster, lines: Lines::default(), operator: RefCell::default() }
    }

    pub(crate) fn running(tree: impl Step<App>) -> Self {
        let rig = Self::new();
        rig.start(controller(tree));
        rig
    }

    /// Runs `operator` in place of any earlier one.
    pub(crate) fn spawn(&self, operator: impl Into<Operator>) {
        self.operator.take().iter().for_each(Running::crash);
        let operator = Mutex::new(Some(operator.into().value(self.lines.clone())));
        self.operator.replace(Some(self.run(move || operator.lock().take().unwrap())));
    }

    pub(crate) fn start(&self, operator: impl Into<Operator>) {
        self.spawn(operator);
        self.settle();
    }

    pub(crate) fn app(&self) -> App {
        self.get("a").unwrap()
    }

    pub(crate) fn status(&self) -> AppStatus {
        self.app().status.unwrap()
    }

    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut AppSpec) -> R) {
        self.edit("a", |app: &mut App| _ = change(&mut app.spec));
        self.settle();
    }

    pub(crate) fn set_items(&self, items: &[&str]) {
        self.change(|spec| spec.items = items.iter().map(ToString::to_string).collect());
    }

    pub(crate) fn annotate(&self, key: &str, value: Option<&str>) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        self.objects(Kind::of::<App>()).patch("a", patch).unwrap();
        self.settle();
    }

    /// Causes a pass, without a new generation.
    pub(crate) fn poke(&self) {
        self.annotate("poked", Some(&self.now().to_string()));
    }

    pub(crate) fn remove(&self) {
        self.delete::<App>("a");
        self.settle();
    }

    pub(crate) fn condition(&self, name: &str) -> String {
        self.condition_of("a", name)
    }

    /// As `Status Reason: message`.
    pub(crate) fn condition_of(&self, owner: &str, name: &str) -> String {
        let conditions = self.get::<App>(owner).unwrap().status.unwrap_or_default().conditions;
        conditions.iter().find(|condition| condition.type_ == name).map_or("absent".into(), |it| {
            format!("{} {}: {}", it.status, it.reason, it.message).trim_end_matches(": ").into()
        })
    }

    pub(crate) fn map(&self, name: &str) -> ConfigMap {
        self.get(name).unwrap()
    }

    pub(crate) fn maps(&self) -> Vec<String> {
        self.list::<ConfigMap>().iter().map(ResourceExt::name_any).collect()
    }

    pub(crate) fn value_of(&self, map: &str) -> Option<String> {
        self.get::<ConfigMap>(map)?.data?.remove("value")
    }

    pub(crate) fn set_value(&self, name: &str, value: &str) {
        self.edit(name, |stored: &mut ConfigMap| stored.data = map(value).data);
        self.settle();
    }

    /// What steps have logged since the last call.
    pub(crate) fn lines(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.0.lock())
    }

    /// The writes since the last call.
    pub(crate) fn writes(&self) -> Vec<String> {
        let show = |call: &Call| {
            let (kind, name) = (call.kind().unwrap().name(), call.key().unwrap().name());
            let part = call.subresource().map(|name| format!("/{name}")).unwrap_or_default();
            format!("{} {kind} {name}{part}", call.verb())
        };
        self.take_calls().iter().filter(|call| call.verb().is_write()).map(show).collect()
    }

    /// Every event so far, as `Reason: message`.
    pub(crate) fn notes(&self) -> Vec<String> {
        let events = self.operator.borrow().as_ref().unwrap().events();
        events.iter().map(|event| format!("{}: {}", event.reason, event.message)).collect()
    }

    pub(crate) fn reasons(&self) -> Vec<String> {
        self.notes().iter().filter_map(|note| note.split(':').next()).map(String::from).collect()
    }
}

pub(crate) fn log(cx: &Context, line: impl ToString) {
    cx.value::<Lines>().unwrap().0.lock().push(line.to_string());
}

/// A step that logs its path.
pub(crate) fn logged(name: &str) -> impl Step<App> + use<> {
    step(name, async |cx, _: &mut App| {
        log(cx, cx.path());
        Ok(())
    })
}

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}

pub(crate) fn map(value: &str) -> ConfigMap {
    ConfigMap { data: Some([("value".into(), value.into())].into()), ..ConfigMap::default() }
}

pub(crate) fn named(name: &str, value: &str) -> ConfigMap {
    let mut map = map(value);
    map.metadata.name = Some(name.into());
    map
}

pub(crate) fn map_in(namespace: &str, name: &str) -> ConfigMap {
    let mut map = named(name, "x");
    map.metadata.namespace = Some(namespace.into());
    map
}

pub(crate) fn value_map(_: &Context, app: &App) -> Result<ConfigMap> {
    Ok(map(&app.spec.value))
}

pub(crate) fn generated_map(_: &Context, app: &App) -> Result<ConfigMap> {
    let mut map = map(&app.spec.value);
    map.metadata.generate_name = Some("a-".into());
    Ok(map)
}

/// The child `map`, under either write strategy.
pub(crate) fn map_child(merges: bool) -> Child<App, ConfigMap> {
    let child = Child::new("map", value_map);
    if merges { child.merge(|live, desired| live.data.clone_from(&desired.data)) } else { child }
}
