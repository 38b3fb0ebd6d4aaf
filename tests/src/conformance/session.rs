use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kelson::{
    object::{Identity, Kind, Served},
    port::{
        ApiError, Cause, Connection, Connector, Delete, Operation, Patch, Propagation, Query, Reason,
        Request, Runtime,
    },
};
use serde_json::{Value, json};

use super::samples;

const POLL: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(120);

/// One test's namespace in a cluster, reached through the ports alone.
pub struct Session {
    pub(crate) connector: Arc<dyn Connector>,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) connection: Arc<dyn Connection>,
    pub(crate) namespace: String,
}

impl Session {
    /// Makes the namespace.
    pub async fn open(connector: Arc<dyn Connector>, runtime: Arc<dyn Runtime>, namespace: &str) -> Self {
        let connection = connector.connect(&Identity::Operator).await.unwrap();
        let session = Self { connector, runtime, connection, namespace: namespace.into() };
        session.of("v1/Namespace").await.create(json!({"metadata": {"name": namespace}})).await.unwrap();
        session
    }

    /// The objects of a kind, once it is served.
    pub(crate) async fn of(&self, kind: &str) -> Endpoint {
        let kind: Kind = kind.parse().unwrap();
        let served =
            self.eventually(&format!("{kind} to be served"), async || self.discover(&kind).await).await;
        let (connection, namespace) = (self.connection.clone(), self.namespace.clone());
        Endpoint { connection, served, namespace, manager: "one", subresource: None, dry_run: false }
    }

    pub(crate) async fn discover(&self, kind: &Kind) -> Option<Served> {
        self.connection
            .kinds(kind.api_version())
            .await
            .unwrap()
            .into_iter()
            .find(|served| served.kind() == kind)
    }

    /// The sample custom kind, which all sessions share.
    pub(crate) async fn widgets(&self) -> Endpoint {
        self.define("conformance.test").await
    }

    /// The shared custom kind that has patterns, formats and rules.
    pub(crate) async fn gadgets(&self) -> Endpoint {
        self.install(samples::documents("custom.yaml").remove(0), samples::GADGET).await
    }

    pub(crate) async fn define(&self, group: &str) -> Endpoint {
        self.install(samples::widget_definition(group), &format!("{group}/v1/Widget")).await
    }

    async fn install(&self, definition: Value, kind: &str) -> Endpoint {
        let definitions = self.of(samples::DEFINITION).await;
        // Two sessions may create it at the same moment.
        self.eventually("the CRD to apply", async || definitions.apply(definition.clone()).await.ok()).await;
        let objects = self.of(kind).await;
        self.eventually("its URL", async || self.connection.list(&objects.query(), 1, None).await.ok()).await;
        objects
    }

    /// Asks until there is an answer: a real cluster's controllers take their time.
    pub(crate) async fn eventually<T>(&self, what: &str, probe: impl AsyncFn() -> Option<T>) -> T {
        let deadline = self.runtime.elapsed() + PATIENCE;
        loop {
            if let Some(answer) = probe().await {
                return answer;
            }
            assert!(self.runtime.elapsed() < deadline, "gave up waiting for {what}");
            self.runtime.sleep(POLL).await;
        }
    }

    pub(crate) async fn until_gone(&self, objects: &Endpoint, name: &str) {
        let is_gone =
            async || objects.get(name).await.err().filter(|error| error.reason() == Reason::NotFound);
        self.eventually(&format!("{name} to go"), is_gone).await;
    }
}

pub(crate) type Reply = Result<Value, ApiError>;

/// One kind in the session's namespace, and the options of requests for it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) connection: Arc<dyn Connection>,
    pub(crate) served: Served,
    pub(crate) namespace: String,
    pub(crate) manager: &'static str,
    pub(crate) subresource: Option<&'static str>,
    pub(crate) dry_run: bool,
}

impl Endpoint {
    pub(crate) fn by(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
    }

    pub(crate) fn at(&self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self.clone() }
    }

    pub(crate) fn query(&self) -> Query {
        Query::new(&self.served).within(Some(&self.namespace))
    }

    /// The reply is null for an object that is gone.
    pub(crate) async fn send(&self, name: &str, operation: Operation) -> Reply {
        let namespace = if self.served.is_namespaced() { &self.namespace } else { "" };
        let mut request = Request::new(&self.served, (namespace, name), operation).manager(self.manager);
        (request.subresource, request.dry_run) = (self.subresource.map(Arc::from), self.dry_run);
        Ok(self.connection.send(&request).await?.map_or(Value::Null, |object| object.decode().unwrap()))
    }

    /// Sends an object, with its type filled in, to the name in it.
    pub(crate) async fn write(&self, mut object: Value, operation: impl FnOnce(Value) -> Operation) -> Reply {
        if object["kind"].is_null() {
            object["apiVersion"] = self.served.kind().api_version().into();
            object["kind"] = self.served.kind().name().into();
        }
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        self.send(&name, operation(object)).await
    }

    pub(crate) async fn get(&self, name: &str) -> Reply {
        self.send(name, Operation::Get).await
    }

    pub(crate) async fn create(&self, object: Value) -> Reply {
        self.write(object, Operation::Create).await
    }

    pub(crate) async fn update(&self, object: Value) -> Reply {
        self.write(object, Operation::Update).await
    }

    pub(crate) async fn apply(&self, object: Value) -> Reply {
        self.write(object, |object| Operation::Patch(Patch::Apply(object))).await
    }

    pub(crate) async fn force(&self, object: Value) -> Reply {
        self.write(object, |object| Operation::Patch(Patch::ForceApply(object))).await
    }

    pub(crate) async fn merge(&self, name: &str, patch: Value) -> Reply {
        self.send(name, Operation::Patch(Patch::Merge(patch))).await
    }

    pub(crate) async fn json_patch(&self, name: &str, operations: Value) -> Reply {
        self.send(name, Operation::Patch(Patch::Json(operations))).await
    }

    pub(crate) async fn delete(&self, name: &str, propagation: Propagation) -> Reply {
        self.send(name, Operation::Delete(Delete::new(propagation))).await
    }
}

/// An error's reason and its distinct causes, as in `Invalid spec.selector:FieldValueInvalid`.
fn summary(error: &ApiError) -> String {
    let mut causes: Vec<_> =
        error.causes().iter().map(|cause| format!(" {}:{}", cause.field, cause.reason)).collect();
    causes.sort();
    causes.dedup();
    format!("{:?}{}", error.reason(), causes.concat())
}

#[track_caller]
pub(super) fn refusal(reply: Reply) -> String {
    summary(&reply.unwrap_err())
}

/// An error's distinct causes, sorted, as in `spec.selector: Invalid value: field is immutable`.
///
/// The rejected value and any diff are left out, since a real server spells them in terms of its own Go types.
pub(crate) fn complaints(error: &ApiError) -> Vec<String> {
    let complaint = |cause: &Cause| {
        let message = cause.message.lines().next().unwrap_or_default();
        let (summary, rest) = message.split_once(": ").unwrap_or((message, ""));
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let why = match values.next() {
            Some(Ok(_)) if !matches!(summary, "Forbidden" | "Required value") => {
                &rest[values.byte_offset()..]
            }
            _ => &message[summary.len()..],
        };
        format!("{}: {summary}{why}", cause.field)
    };
    let mut all = BTreeSet::from_iter(error.causes().iter().map(complaint));
    if all.is_empty() {
        all.insert(format!("{:?}", error.reason()));
    }
    Vec::from_iter(all)
}
