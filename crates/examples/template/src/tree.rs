//! What should exist for each owner. Kelson applies it, repairs it, reports on it and tears it down.

use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use kelson::{block::Rollout, prelude::*};
use serde_json::{from_value, json};

use crate::api;

/// The names of the controller and of its nodes are stored in clusters, so choose them to last.
pub fn controller() -> Controller<api::{{kind}}> {
    let tree = nodes().inline(|owner: &api::{{kind}}| owner.spec.clone());
    Controller::new("{{project-name}}", tree)
        .crd()
        .conditions(|owner| &mut owner.status.get_or_insert_default().conditions)
        .observed_generation(|owner| &mut owner.status.get_or_insert_default().observed_generation)
}

/// Each node is written once what it needs is ready.
fn nodes() -> Block<api::{{kind}}Spec> {
    Block::<api::{{kind}}Spec>::new(|b| {
        let settings = b.config_map("settings", (), |scope, ()| {
            Ok([("GREETING", scope.input().greeting.clone())])
        });
        let server = b.manage("server", settings, server);
        b.manage("service", server, service);
    })
}

fn server(scope: &Scope<api::{{kind}}Spec>, settings: core::ConfigMap) -> Result<apps::Deployment> {
    let mut template = from_value(json!({
        "metadata": { "labels": scope.labels() },
        "spec": {
            "containers": [{
                "name": "server",
                "image": scope.input().image,
                "envFrom": [{ "configMapRef": { "name": settings.metadata.name } }],
            }],
        },
    }))?;
    // New settings roll the Pods.
    Rollout::new().on(&settings).stamp(&mut template)?;
    Ok(from_value(json!({
        "metadata": {},
        "spec": { "replicas": scope.input().replicas, "selector": scope.selector(), "template": template },
    }))?)
}

fn service(_: &Scope<api::{{kind}}Spec>, server: apps::Deployment) -> Result<core::Service> {
    Ok(from_value(json!({
        "metadata": {},
        "spec": { "selector": server.spec.selector.match_labels, "ports": [{ "name": "http", "port": 80 }] },
    }))?)
}
