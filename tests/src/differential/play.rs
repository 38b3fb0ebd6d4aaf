//! Playing an episode on one cluster.

use std::time::Duration;

use futures::StreamExt;
use kelson::port::{ApiError, Delete, Operation, Request, WatchEvent};
use serde_json::{Value, json};

use super::{
    Episode, Transcript,
    bodies::{CLAIM, WIDGET, samples},
    dice::Dice,
    episode::{Action, Guard, Step},
};
use crate::conformance::{
    Endpoint, Session,
    samples::{GADGET, MAP, reference_to},
};

/// The object that is made last, to mark the end of the events.
const LAST: &str = "last";

impl Episode {
    /// Plays it in a session's namespace.
    pub async fn play(&self, session: &Session) -> Transcript {
        let objects = match self.kind {
            WIDGET => session.widgets().await,
            GADGET => session.gadgets().await,
            kind => session.of(kind).await,
        };
        let query = objects.query().matching(self.watched.parse().unwrap());
        let start = session.connection.list(&query, 1, None).await.unwrap().version;
        let mut events = session.connection.watch(&query, &start, Duration::from_secs(600)).await.unwrap();

        let mut transcript = Transcript::default();
        for step in &self.steps {
            let Step { name, manager, subresource, dry_run, guard, action, body } = step;
            let what = format!(
                "{action:?} {name} {subresource:?} by {manager}, dry run {dry_run}, {guard:?}: {body}"
            );
            transcript.reply(what, perform(&objects, step).await);
            if self.kind == MAP || self.kind == CLAIM {
                session
                    .eventually("the cluster's controllers", async || {
                        is_settled(&objects).await.then_some(())
                    })
                    .await;
            }
        }

        self.mark_end(&objects).await;
        loop {
            let (what, object) = match events.next().await.unwrap().unwrap() {
                WatchEvent::Added(object) if object.name() == LAST => return transcript,
                WatchEvent::Added(object) => ("added", object),
                WatchEvent::Modified(object) => ("modified", object),
                WatchEvent::Deleted(object) => ("deleted", object),
                _ => continue,
            };
            transcript.event(what, object.decode().unwrap());
        }
    }

    async fn mark_end(&self, objects: &Endpoint) {
        let (pattern, mut dice) =
            (samples().into_iter().find(|s| s.kind == self.kind).unwrap().body, Dice::new(0));
        for _ in 0..20 {
            let mut object = dice.expand(&pattern);
            object["metadata"] = json!({"name": LAST, "labels": {"watched": "yes"}});
            if objects.create(object).await.is_ok() {
                return;
            }
        }
        panic!("cannot create a {}", self.kind);
    }
}

async fn perform(objects: &Endpoint, step: &Step) -> Result<Value, ApiError> {
    let Step { name, manager, subresource, dry_run, guard, action, .. } = *step;
    let endpoint = Endpoint { manager, subresource, dry_run, ..objects.clone() };
    let current =
        async |field: &str| Some(objects.get(name).await.ok()?["metadata"][field].as_str()?.to_owned());
    let (uid, version) = match guard {
        Guard::None => (None, None),
        Guard::CurrentVersion => (None, current("resourceVersion").await),
        Guard::StaleVersion => (None, Some(Request::CREATE_ONLY.into())),
        Guard::CurrentUid => (current("uid").await, None),
        Guard::OtherUid => (Some("other".into()), None),
    };
    let addressed = |mut object: Value| {
        for (field, value) in
            [("name", Some(name)), ("uid", uid.as_deref()), ("resourceVersion", version.as_deref())]
        {
            value.into_iter().for_each(|value| object["metadata"][field] = value.into());
        }
        object
    };
    if is_listed_difference(&endpoint, step).await {
        return endpoint.get(name).await;
    }
    let body = step.body.clone();
    match action {
        Action::Get => endpoint.get(name).await,
        Action::List => {
            let page = objects.connection.list(&objects.query(), 10, None).await?;
            Ok(page.items.iter().map(|object| object.decode::<Value>().unwrap()).collect())
        }
        Action::Create => endpoint.create(addressed(body)).await,
        Action::Replace => endpoint.update(addressed(body)).await,
        Action::Edit => {
            let mut object = endpoint.get(name).await?;
            for (field, value) in body.as_object().unwrap().iter().filter(|(field, _)| *field != "metadata") {
                object[field] = value.clone();
            }
            endpoint.update(addressed(object)).await
        }
        Action::Merge => endpoint.merge(name, addressed(body)).await,
        Action::JsonPatch => endpoint.json_patch(name, body).await,
        Action::Apply => endpoint.apply(addressed(body)).await,
        Action::ForceApply => endpoint.force(addressed(body)).await,
        Action::Delete(propagation) => {
            let mut options = Delete::new(propagation);
            (options.uid, options.resource_version) = (uid, version);
            endpoint.send(name, Operation::Delete(options)).await
        }
        Action::Adopt => {
            let references = [reference_to(&objects.get("a").await?)];
            endpoint.merge("b", json!({"metadata": {"ownerReferences": references}})).await
        }
    }
}

/// The writes that `docs/fake-cluster.md` says a real server treats otherwise. A read takes their place.
async fn is_listed_difference(endpoint: &Endpoint, step: &Step) -> bool {
    let replicas = |scale: &Value| scale["spec"]["replicas"].as_i64().unwrap_or_default();
    match step.subresource {
        Some("status") => {
            endpoint.served.kind().name() == "Service" && endpoint.get(step.name).await.is_err()
        }
        Some("scale") => {
            endpoint.get(step.name).await.is_ok_and(|scale| replicas(&scale) == replicas(&step.body))
        }
        _ => false,
    }
}

/// Whether the collector and the protection of claims have nothing left to do.
async fn is_settled(objects: &Endpoint) -> bool {
    let page = objects.connection.list(&objects.query(), 10, None).await.unwrap();
    let all: Vec<_> = page.items.iter().map(|object| object.metadata().unwrap()).collect();
    let has =
        |index: usize, finalizer: &str| all[index].finalizers.iter().flatten().any(|name| name == finalizer);
    let ending_with =
        |index: usize, finalizer: &str| all[index].deletion_timestamp.is_some() && has(index, finalizer);
    let owner_of = |index: usize| all[index].owner_references.iter().flatten().next().map(|owner| &owner.uid);
    (0..all.len()).all(|index| {
        let has_dependent = (0..all.len()).any(|other| owner_of(other) == all[index].uid.as_ref());
        let owner_stays = owner_of(index).is_none_or(|uid| {
            (0..all.len()).any(|other| {
                all[other].uid.as_ref() == Some(uid) && !ending_with(other, "foregroundDeletion")
            })
        });
        (owner_stays || all[index].deletion_timestamp.is_some())
            && (has_dependent || !ending_with(index, "foregroundDeletion"))
            && !ending_with(index, "orphan")
            && (objects.served.kind().name() != "PersistentVolumeClaim"
                || has(index, "kubernetes.io/pvc-protection") == all[index].deletion_timestamp.is_none())
    })
}
