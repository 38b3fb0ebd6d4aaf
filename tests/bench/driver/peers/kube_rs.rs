//! The Site operator as kube-rs operators are usually written: `owns`, and an apply of each child on each pass.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Service},
    },
};
use kelson_tests::live::wait::Watched;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        Controller,
        controller::{self, Action},
        watcher::Config,
    },
};
use serde_json::json;

use super::site::Site;
use crate::contender::WORKERS;

pub(crate) async fn run() {
    let client = Client::try_default().await.expect("there is a kubeconfig");
    Controller::new(Api::<Site>::all(client.clone()), Config::default())
        .owns(Api::<ConfigMap>::all(client.clone()), Config::default())
        .owns(Api::<Deployment>::all(client.clone()), Config::default())
        .owns(Api::<Service>::all(client.clone()), Config::default())
        .with_config(controller::Config::default().concurrency(WORKERS))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(1)), Arc::new(client))
        .for_each(async |result| _ = result.inspect_err(|error| eprintln!("{error}")))
        .await;
}

async fn reconcile(site: Arc<Site>, client: Arc<Client>) -> kube::Result<Action> {
    apply(&client, site.content()).await?;
    let server = apply(&client, site.server()).await?;
    if site.spec.expose {
        apply(&client, site.service()).await?;
    }
    let status = Patch::Merge(json!({"status": site.status_for(&server)}));
    api(&client, &*site).patch_status(&site.name_any(), &PatchParams::default(), &status).await?;
    Ok(Action::await_change())
}

async fn apply<K>(client: &Client, object: K) -> kube::Result<K>
where
    K: Watched + Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    api(client, &object)
        .patch(&object.name_any(), &PatchParams::apply("site").force(), &Patch::Apply(&object))
        .await
}

fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(client: &Client, object: &K) -> Api<K> {
    Api::namespaced(client.clone(), &object.namespace().unwrap_or_default())
}
