//! Single passes, outside the loop: one for real, for tests, and one as a dry run, for plans.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Operator, parent::contain, start::Shared, worker::Worker};
use crate::{
    object::{Identity, Key, Kind, RawObject, json::map_at},
    port::{Operation, Ports, Reason, Request},
    step::{Context, Error, Outcome, Pass, Planned, Result, Trigger},
};

/// What the next pass over one owner would do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// The controller that would run it.
    pub controller: String,
    /// The owner's kind.
    pub kind: Kind,
    /// The owner.
    pub key: Key,
    /// Whether the owner is not in the cluster yet. Its UID, and generated names, will then be others.
    pub is_new: bool,
    /// Its writes, and what a dry run cannot know, in order.
    pub entries: Vec<Planned>,
    /// The error that it would end with.
    pub error: Option<Error>,
}

impl Operator {
    /// Runs one pass over a stored owner, with each controller of its kind, and stops. The test kit calls this.
    pub async fn pass(self, ports: Ports, kind: &Kind, key: &Key) -> Result<Outcome> {
        let mut results = Vec::new();
        for worker in self.start_for(&ports, std::slice::from_ref(kind)).await? {
            if let Some(owner) = worker.owner(key)? {
                results.push(one_pass(&worker, &owner, false).await.0);
            }
        }
        ports.cache.shut_down();
        Error::gather(results)
    }

    /// Shows what the next pass would do if `owners` were stored as given. Nothing is stored: every write is a
    /// server-side dry run, and steps and nodes with effects outside the cluster are skipped.
    ///
    /// An owner without a namespace is in `namespace`.
    pub async fn plan(self, ports: Ports, owners: Vec<Value>, namespace: &str) -> Result<Vec<Plan>> {
        let given: Vec<_> = owners.iter().map(RawObject::from_value).collect::<Result<_, _>>()?;
        let kinds: Vec<_> = given.iter().map(|owner| owner.kind().clone()).collect();
        let workers = self.events(false).start_for(&ports, &kinds).await?;
        let mut plans = Vec::new();
        for (json, owner) in owners.into_iter().zip(given) {
            for worker in workers.iter().filter(|worker| worker.env.owners.kind() == owner.kind()) {
                let namespace = Some(owner.namespace().unwrap_or(namespace))
                    .filter(|_| worker.env.owners.is_namespaced());
                let key = Key::new(namespace, owner.name());
                let rehearsed = as_if_stored(worker, &key, json.clone()).await;
                let (stored, is_new) =
                    rehearsed.map_err(|error| error.context(format_args!("cannot store {owner}")))?;
                let (result, entries) = one_pass(worker, &stored, true).await;
                let (controller, kind) = (worker.env.name.to_string(), owner.kind().clone());
                plans.push(Plan { controller, kind, key, is_new, entries, error: result.err() });
            }
        }
        ports.cache.shut_down();
        Ok(plans)
    }

    async fn start_for(self, ports: &Ports, kinds: &[Kind]) -> Result<Vec<Arc<Worker>>> {
        self.check().map_err(Error::terminal)?;
        let Self { controllers, reach, values, events, .. } = self;
        if let Some(kind) =
            kinds.iter().find(|kind| !controllers.iter().any(|known| known.settings.kind == **kind))
        {
            return Err(Error::terminal(format!("the operator has no controller for {kind}")));
        }
        let shared = Shared {
            ports: ports.clone(),
            events: ports.events.clone().filter(|_| events),
            fence: None,
            reach,
            values,
        };
        let mut workers = Vec::new();
        for controller in controllers {
            if kinds.contains(&controller.settings.kind) {
                workers.push(controller.start(&shared).await?);
            }
        }
        Ok(workers)
    }
}

async fn one_pass(worker: &Worker, owner: &RawObject, planned: bool) -> (Result<Outcome>, Vec<Planned>) {
    let pass = match owner.metadata() {
        Ok(metadata) => {
            Pass::new(&worker.env, metadata, vec![Trigger::External], worker.reconciler.refresh())
        }
        Err(error) => return (Err(error.into()), Vec::new()),
    };
    pass.state.lock().plan = planned.then(Vec::new);
    let cx = Context::root(pass);
    let result = contain(worker.reconciler.reconcile(&cx, owner)).await;
    (result, cx.pass.state.lock().plan.take().unwrap_or_default())
}

/// The owner with the server's defaults, and with the status and metadata that it has now; and whether it is new.
async fn as_if_stored(worker: &Worker, key: &Key, mut given: Value) -> Result<(RawObject, bool)> {
    let (cache, served) = (&worker.env.ports.cache, &worker.env.owners);
    let live = match cache.send(&Identity::Operator, &Request::new(served, key, Operation::Get), None).await {
        Err(error) if error.reason() == Reason::NotFound => None,
        reply => reply?,
    };
    let mut metadata = match &live {
        Some(live) => live.trimmed().decode::<Value>()?["metadata"].take(),
        None => json!({"name": key.name(), "namespace": key.namespace()}),
    };
    for field in ["labels", "annotations"] {
        for (name, value) in given["metadata"][field].as_object().into_iter().flatten() {
            map_at(&mut metadata, &[field]).insert(name.clone(), value.clone());
        }
    }
    map_at(&mut given, &[]).insert("metadata".into(), metadata);
    let operation = if live.is_some() { Operation::Update(given) } else { Operation::Create(given) };
    let reply =
        cache.send(&Identity::Operator, &Request::new(served, key, operation).dry_run(), None).await?;
    Ok((reply.ok_or_else(|| Error::transient("the reply was empty"))?.trimmed(), live.is_none()))
}
