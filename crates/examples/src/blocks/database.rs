#![allow(missing_docs, reason = "the fields of the derived `Database` have none")]

use kelson::prelude::*;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Endpoint;
use crate::Status;

/// A database that another operator runs.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "db.vendor.example", version = "v1", kind = "Database", namespaced, status = "DatabaseStatus")]
pub struct DatabaseSpec {
    /// The engine, such as `postgres`.
    pub engine: Option<String>,
}

/// What that operator reports.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseStatus {
    /// Its `Ready` condition.
    #[serde(flatten)]
    pub common: Status,
    /// Where it listens.
    pub host: Option<String>,
}

/// Names a [`Database`] in the owner's namespace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseRef {
    /// Its name.
    pub name: String,
}

/// Waits for a [`Database`], which it never writes. Its CRD need not be installed.
pub fn database() -> Block<DatabaseRef, Endpoint> {
    Block::<DatabaseRef, _>::new(|b| {
        let instance = b
            .observe("instance", (), |scope, ()| Ok(scope.input().name.as_str().into()))
            .ready_when(readiness);
        b.output(instance, |_, instance| {
            Ok(Endpoint {
                host: instance.status.and_then(|status| status.host).unwrap_or_default(),
                port: 5432,
                secret: None,
            })
        })
    })
}

/// Its operator may say Ready before it has written the host.
fn readiness(database: &Database) -> Readiness {
    let Some(status) = &database.status else { return Readiness::waiting("it has no status yet") };
    match status.common.conditions.iter().find(|condition| condition.type_ == "Ready") {
        Some(ready) if ready.status != "True" => {
            Readiness::waiting(format!("it is not ready: {}", ready.reason))
        }
        Some(ready)
            if ready.observed_generation.is_some_and(|seen| Some(seen) < database.metadata.generation) =>
        {
            Readiness::waiting("its operator has not seen the latest change")
        }
        Some(_) if status.host.is_some() => Readiness::Ready,
        Some(_) => Readiness::waiting("it has no host yet"),
        None => Readiness::waiting("it has no Ready condition yet"),
    }
}
