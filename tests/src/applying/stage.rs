use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use futures::{FutureExt, channel::oneshot, future::join};
use kelson::{
    Operator,
    object::Identity,
    port::{Measure, Metrics, Ports, Propagation},
};
use kelson_cache::Informers;
use kelson_examples::extension::{self, Extension};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{
    bundles::{extension, grant, object, with},
    conformance::{Endpoint, Session, samples::DEFINITION},
};

const EXTENSION: &str = "demo.kelson.example/v1/Extension";

/// Counts the objects that a pass found it need not write.
#[derive(Default)]
struct Skips(AtomicUsize);

impl Metrics for Skips {
    fn observe(&self, measure: Measure<'_>) {
        if matches!(measure, Measure::WriteSkipped { .. }) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// A session whose namespace has an operator.
pub(super) struct Stage<'a> {
    session: &'a Session,
    skips: Arc<Skips>,
}

impl Deref for Stage<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session
    }
}

/// Runs `operator` for as long as `case` takes.
pub(super) async fn with_operator(
    session: &Session,
    operator: impl Into<Operator>,
    case: impl AsyncFnOnce(&Stage),
) {
    let (stage, (stop, stopped)) = (Stage { session, skips: Arc::default() }, oneshot::channel::<()>());
    let cache = Informers::new(session.connector.clone(), session.runtime.clone(), Arc::new(()));
    let ports = Ports::new(cache, session.runtime.clone(), stage.skips.clone());
    let running =
        operator.into().namespaces([&session.namespace]).events(false).run(ports, stopped.map(drop));
    let playing = async {
        case(&stage).await;
        drop(stop);
    };
    join(async { running.await.unwrap() }, playing).await;
}

/// Runs the Extension operator, with an account that may do anything.
pub(super) async fn with_extensions(session: &Session, case: impl AsyncFnOnce(&Stage)) {
    define::<Extension>(session, EXTENSION).await;
    let rights = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let [mut role, mut binding] = grant("ClusterRole", (&session.namespace, "installer"), rights);
    let name = json!(session.namespace);
    (role["metadata"]["name"], binding["metadata"]["name"]) = (name.clone(), name.clone());
    binding["roleRef"]["name"] = name;
    for object in [object("v1/ServiceAccount", "installer"), role, binding] {
        session.of(&kind_of(&object)).await.apply(object).await.unwrap();
    }
    let account = Identity::ServiceAccount((&*session.namespace, "installer").into());
    let (installer, maps) =
        (session.connector.connect(&account).await.unwrap(), session.of("v1/ConfigMap").await);
    session.eventually("its rights", async || installer.list(&maps.query(), 1, None).await.ok()).await;
    with_operator(session, extension::controller(), case).await;
}

pub(super) async fn define<T: CustomResourceExt>(session: &Session, kind: &str) -> Endpoint {
    let definitions = session.of(DEFINITION).await;
    // Two sessions may create it at the same moment.
    session.eventually("the CRD to apply", async || definitions.force(json!(T::crd())).await.ok()).await;
    let objects = session.of(kind).await;
    session
        .eventually("its URL", async || session.connection.list(&objects.query(), 1, None).await.ok())
        .await;
    objects
}

pub(super) fn kind_of(object: &Value) -> String {
    format!("{}/{}", object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap())
}

/// A Deployment with one container, which has these variables.
pub(super) fn deployment(name: &str, env: Value) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "main:1", "env": env}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    with(
        object("apps/v1/Deployment", name),
        "spec",
        json!({"selector": {"matchLabels": {"app": name}}, "template": template}),
    )
}

pub(super) fn annotated(mut object: Value, name: &str, value: &str) -> Value {
    object["metadata"]["annotations"][name] = value.into();
    object
}

/// The `Ready` condition as `Reason: message`, if it is of the owner's generation.
fn ready(owner: &Value) -> Option<String> {
    let ready = owner["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready")?;
    let said = format!("{}: {}", ready["reason"].as_str()?, ready["message"].as_str()?);
    (ready["observedGeneration"] == owner["metadata"]["generation"]).then_some(said)
}

impl Stage<'_> {
    /// The objects of a kind, as the field manager `person` edits them.
    pub(super) async fn by_hand(&self, kind: &str) -> Endpoint {
        self.of(kind).await.by("person")
    }

    /// Gives the Extension `e` these manifests.
    pub(super) async fn put(&self, objects: &[Value]) {
        self.of(EXTENSION).await.force(json!(extension("e", objects))).await.unwrap();
    }

    pub(super) async fn install(&self, objects: &[Value]) {
        self.put(objects).await;
        self.until_it_says("Ready").await;
    }

    pub(super) async fn until_it_says(&self, reason: &str) -> String {
        self.until_owner_says(&self.of(EXTENSION).await, "e", reason).await
    }

    /// Waits until an owner's `Ready` condition, as `Reason: message`, starts with this.
    pub(super) async fn until_owner_says(&self, owners: &Endpoint, name: &str, start: &str) -> String {
        let says = |owner: &Value| ready(owner).is_some_and(|said| said.starts_with(start));
        ready(&self.until(owners, name, says).await).unwrap()
    }

    pub(super) async fn begin_removal(&self) {
        self.of(EXTENSION).await.delete("e", Propagation::Background).await.unwrap();
    }

    pub(super) async fn until_removed(&self) {
        self.until_gone(&self.of(EXTENSION).await, "e").await;
    }

    /// Waits until the object passes `test`, and shows it if it never does.
    pub(super) async fn until(&self, objects: &Endpoint, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        let deadline = self.runtime.elapsed() + std::time::Duration::from_secs(100);
        let passes = async || {
            let object = objects.get(name).await.ok()?;
            assert!(test(&object) || self.runtime.elapsed() < deadline, "gave up waiting, at {object}");
            test(&object).then_some(object)
        };
        self.eventually(&format!("{name} to exist"), passes).await
    }

    /// Causes a pass over the Extension, and waits until that has found this many objects that need no write.
    pub(super) async fn until_quiet(&self, objects: usize) {
        let skips = || self.skips.0.load(Ordering::Relaxed);
        let (before, now) = (skips(), format!("{:?}", self.runtime.elapsed()));
        let poke = json!({"metadata": {"annotations": {"poked": format!("{now} {before}")}}});
        self.by_hand(EXTENSION).await.merge("e", poke).await.unwrap();
        self.eventually("a pass that writes nothing", async || (skips() >= before + objects).then_some(()))
            .await;
    }
}
