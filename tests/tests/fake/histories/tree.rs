//! The tree, which does what the [knobs](super::model) say.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::{
        apps::v1::StatefulSet,
        core::v1::{ConfigMap, PersistentVolumeClaim, Secret},
    },
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kelson::{
    Object,
    block::{Builder, Claim, External, Optional, Progress},
    prelude::*,
};
use kube::{CustomResource, core::ObjectMeta};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use super::model::{Knobs, SLOTS, given_name, key, option};

#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "histories.test", version = "v1", kind = "Mix", namespaced, status = "MixStatus")]
#[serde(transparent)]
pub(super) struct MixSpec {
    pub(super) knobs: Knobs,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MixStatus {
    conditions: Vec<Condition>,
    observed_generation: Option<i64>,
    ticket: Option<usize>,
}

/// How the top of the tree joins its steps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Always,
    Sequence,
}

/// What the tree does outside the cluster.
#[derive(Default)]
pub(super) struct Vendor {
    starts: Mutex<usize>,
    /// Each time that a bucket was made (true) or destroyed.
    pub(super) buckets: Mutex<Vec<(Visit, bool)>>,
    pub(super) tickets: Mutex<Vec<Visit>>,
}

/// A pass that called the vendor.
pub(super) struct Visit {
    /// When it began, counted from the start of the simulation.
    pub(super) time: Duration,
    /// Which life of the operator it was in.
    pub(super) start: usize,
    pub(super) owner: Arc<ObjectMeta>,
}

impl Vendor {
    fn visit(&self, now: jiff::Timestamp, owner: Arc<ObjectMeta>) -> Visit {
        let time = now.duration_since("2030-01-01T00:00:00Z".parse().unwrap()).unsigned_abs();
        Visit { time, start: *self.starts.lock(), owner }
    }
}

pub(super) fn controller(shape: Shape, vendor: Arc<Vendor>) -> Controller<Mix> {
    *vendor.starts.lock() += 1;
    let child = |id: &'static str| Child::new(id, move |_, mix: &Mix| config_map(&mix.spec.knobs, id));
    let claim = |id: &'static str| Child::new(id, move |_, mix: &Mix| volume(&mix.spec.knobs, id));
    let renamed = |mount: kelson::block::Mount<Mix, ()>, prefix: &'static str| {
        let is_inside = |id: &&str| {
            if prefix.is_empty() { ["password", "data"].contains(id) } else { id.starts_with(prefix) }
        };
        let slots = SLOTS.iter().filter(|slot| slot.kind != "ConfigMap" || slot.id == "db/server");
        slots.map(|slot| slot.id).filter(is_inside).fold(mount, |mount, id| {
            mount.rename(&id[prefix.len()..], move |mix| given_name(&mix.spec.knobs, id).map(String::from))
        })
    };
    let unless = |knob: &'static str| {
        move |mix: &Mix| (!mix.spec.knobs.contains_key(knob)).then(|| mix.spec.knobs.clone())
    };
    macro_rules! join {
        ($($step:expr,)*) => {
            match shape {
                Shape::Always => Controller::new("mix", always![$($step),*]),
                Shape::Sequence => Controller::new("mix", sequence![$($step),*]),
            }
        };
    }
    let controller = join![
        stateful("ticket", vendor.clone(), take_a_ticket),
        child("plain"),
        child("unowned").unowned(),
        claim("retained").retain(),
        ChildSet::new("set", |_, mix: &Mix| members(&mix.spec.knobs, "set")),
        renamed(database(vendor).mount("db", unless("db.off")), "db/"),
        child("guarded").finalizer("histories.test/guard"),
        Objects::new("objects", objects),
        when(|_, mix: &Mix| mix.spec.knobs.contains_key("branch"), child("left")).otherwise(child("right")),
        renamed(
            Block::new(|b| {
                config(b, "config");
                store(b, "");
            })
            .inline(unless("inline.off")),
            ""
        ),
        Child::new("login", login),
        claim("volume"),
        Child::new("recreated", stateful_set).recreate(Propagation::Background),
    ];
    controller
        .conditions(|mix| &mut mix.status.get_or_insert_default().conditions)
        .observed_generation(|mix| &mut mix.status.get_or_insert_default().observed_generation)
}

/// A slot's object, with this content, unless its knobs say otherwise.
fn desired<T: Object>(knobs: &Knobs, id: &str, mut object: Value) -> Result<Desired<T>> {
    match (knobs.contains_key(id), option(knobs, id, "mode")) {
        (false, _) => return Ok(Desired::Absent),
        (_, Some("hold")) => return Ok(Desired::hold("told to hold")),
        (_, Some("fail")) => return Err(Error::terminal("told to fail")),
        // A StatefulSet has a flaw of its own, which only a create reveals.
        (_, Some("invalid")) if id != "recreated" => {
            object["metadata"]["labels"] = json!({"flaw": "not valid!"})
        }
        _ => {}
    }
    let key = given_name(knobs, id).map(|_| key(knobs, id));
    object["metadata"]["name"] = json!(key.as_ref().map(Key::name));
    object["metadata"]["namespace"] = json!(key.as_ref().and_then(Key::namespace));
    Ok(Desired::Object(from_value(object)?))
}

fn config_map(knobs: &Knobs, id: &str) -> Result<Desired<ConfigMap>> {
    let mut data = json!({"v": option(knobs, id, "v").unwrap_or("1")});
    if option(knobs, id, "mode") == Some("wait") {
        data["wait"] = "yes".into();
    }
    desired(knobs, id, json!({"data": data}))
}

fn claim_spec(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

fn volume(knobs: &Knobs, id: &str) -> Result<Desired<PersistentVolumeClaim>> {
    desired(knobs, id, json!({"spec": claim_spec("1Gi")}))
}

fn login(cx: &Context, mix: &Mix) -> Result<Desired<Secret>> {
    let fresh = || [("password".into(), k8s_openapi::ByteString(cx.random_text(16).into()))].into();
    let data = cx.live::<Secret>()?.and_then(|live| live.data).unwrap_or_else(fresh);
    desired(&mix.spec.knobs, "login", json!({"data": data}))
}

/// Its content is in a field that cannot be changed.
fn stateful_set(_: &Context, mix: &Mix) -> Result<Desired<StatefulSet>> {
    let (knobs, labels) = (&mix.spec.knobs, json!({"app": "a"}));
    let mut claim = claim_spec("1Gi");
    if option(knobs, "recreated", "mode") == Some("invalid") {
        claim["volumeMode"] = "filesystem".into();
    }
    let spec = json!({
        "serviceName": format!("v{}", option(knobs, "recreated", "v").unwrap_or("1")),
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    desired(knobs, "recreated", json!({"spec": spec}))
}

fn members(knobs: &Knobs, set: &str) -> Result<Vec<(&'static str, Desired<ConfigMap>)>> {
    let on = ["x", "y"].into_iter().filter(|id| knobs.contains_key(&format!("{set}/{id}")));
    on.map(|id| Ok((id, config_map(knobs, &format!("{set}/{id}"))?))).collect()
}

fn objects(_: &Context, mix: &Mix) -> Result<Vec<Value>> {
    let knobs = &mix.spec.knobs;
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data"}});
    let listed = members(knobs, "objects")?.into_iter().map(|(id, member)| {
        let Desired::Object(mut map) = member else {
            return Err(Error::transient("the list cannot be read"));
        };
        let key = key(knobs, &format!("objects/{id}"));
        (map.metadata.namespace, map.metadata.name) =
            (key.namespace().map(Into::into), Some(key.name().into()));
        Ok(json!(map))
    });
    listed.chain(knobs.contains_key("namespace").then_some(Ok(namespace))).collect()
}

async fn take_a_ticket(vendor: &Arc<Vendor>, cx: &Context, mix: &mut Mix) -> Result {
    let ticket = &mut mix.status.get_or_insert_default().ticket;
    if !mix.spec.knobs.contains_key("vendor") {
        *ticket = None;
    } else if ticket.is_none() {
        let mut tickets = vendor.tickets.lock();
        *ticket = Some(tickets.len());
        tickets.push(vendor.visit(cx.now(), cx.metadata()));
    }
    Ok(())
}

fn is_on(id: &str) -> impl Fn(&Knobs) -> bool + use<> {
    let knob = id.to_owned();
    move |knobs| knobs.contains_key(&knob)
}

fn is_kept(id: &str) -> impl Fn(&Knobs) -> bool + use<> {
    is_on(&format!("{id}.keep"))
}

/// A node that switches itself off by its function, and names its own object.
fn config(b: &Builder<Knobs>, id: &'static str) -> Optional<ConfigMap> {
    b.manage("config", (), move |scope, ()| config_map(scope.input(), id)).retain_if(is_kept(id)).optional()
}

/// A password, and the data that it opens.
fn store(b: &Builder<Knobs>, prefix: &str) -> (Optional<Secret>, Optional<PersistentVolumeClaim>) {
    let [password, data] = ["password", "data"].map(|name| format!("{prefix}{name}"));
    let generated = b.generate("password", (), |scope, (), keys| {
        keys.keep("password", || scope.random_text(16)).map(drop)
    });
    (
        generated.when(is_on(&password)).retain_if(is_kept(&password)).optional(),
        b.claim("data", |_| Claim::new("1Gi")).when(is_on(&data)).retain_if(is_kept(&data)).optional(),
    )
}

fn database(vendor: Arc<Vendor>) -> Block<Knobs> {
    let nested = |prefix| Block::<Knobs, _>::new(|b| _ = store(b, prefix));
    Block::<Knobs, _>::new(|b| {
        let (config, store) = (config(b, "db/config"), store(b, "db/"));
        b.generate("token", (), |scope, (), keys| match option(scope.input(), "db/token", "mode") {
            Some(_) => Err(Error::terminal("told to fail")),
            None => keys.keep("password", || scope.random_text(16)).map(drop),
        })
        .when(is_on("db/token"))
        .retain_if(is_kept("db/token"));
        b.claim("scratch", |_| Claim::new("1Gi")).when(is_on("db/scratch"));
        b.set("members", (), |scope, ()| members(scope.input(), "db/members"))
            .retain_if(is_kept("db/members"));
        b.external("bucket", Bucket(vendor, config)).when(is_on("db/bucket"));
        b.manage("server", store, |scope, _| config_map(scope.input(), "db/server")).when(is_on("db/server"));
        let gate =
            b.manage("gate", (), |scope, ()| config_map(scope.input(), "db/gate")).ready_when(|gate| {
                let waits = gate.data.as_ref().is_some_and(|data| data.contains_key("wait"));
                if waits { Readiness::waiting("told to wait") } else { Readiness::Ready }
            });
        b.mount("inner", nested("db/inner/"), |knobs: &Knobs| {
            (!is_on("db/inner.off")(knobs)).then(|| knobs.clone())
        });
        b.mount_with("store", nested("db/store/"), gate, |scope, _| Ok(scope.input().clone()));
    })
}

struct Bucket(Arc<Vendor>, Optional<ConfigMap>);

impl External<Knobs> for Bucket {
    type Needs = Optional<ConfigMap>;
    type Value = ();

    fn needs(&self) -> Self::Needs {
        self.1
    }

    async fn reconcile(&self, scope: &Scope<Knobs>, _: Option<ConfigMap>) -> Result<Progress<()>> {
        self.0.buckets.lock().push((self.0.visit(scope.now(), scope.metadata()), true));
        Ok(Progress::ready(()))
    }

    async fn clean_up(&self, scope: &Scope<()>) -> Result<Outcome> {
        self.0.buckets.lock().push((self.0.visit(scope.now(), scope.metadata()), false));
        Ok(Outcome::done())
    }
}
