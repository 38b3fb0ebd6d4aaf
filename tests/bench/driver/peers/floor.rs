//! The four writes that an owner needs, and nothing else: no watch, no cache, no reply decoded.

use futures::{StreamExt, stream};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
    core::Request,
};
use serde::Serialize;
use serde_json::json;

use super::site::Site;
use crate::contender::WORKERS;

pub(crate) async fn run() {
    let client = Client::try_default().await.expect("there is a kubeconfig");
    let sites =
        Api::<Site>::all(client.clone()).list(&ListParams::default()).await.expect("Sites can be listed");
    stream::iter(&sites).for_each_concurrent(usize::from(WORKERS), |site| write(&client, site)).await;
    // Its usage is read while it lives.
    std::future::pending().await
}

async fn write(client: &Client, site: &Site) {
    let server = site.server();
    create(client, &site.content()).await;
    create(client, &server).await;
    create(client, &site.service()).await;
    let status = Patch::Merge(json!({"status": site.status_for(&server)}));
    let request =
        collection(site).patch_subresource("status", &site.name_any(), &PatchParams::default(), &status);
    client.request_text(request.expect("the request is valid")).await.expect("the status is written");
}

async fn create<K: Resource<DynamicType = ()> + Serialize>(client: &Client, object: &K) {
    let body = serde_json::to_vec(object).expect("an object is JSON");
    let request = collection(object).create(&PostParams::default(), body);
    client.request_text(request.expect("the request is valid")).await.expect("the object is created");
}

fn collection<K: Resource<DynamicType = ()>>(object: &K) -> Request {
    Request::new(K::url_path(&(), object.meta().namespace.as_deref()))
}
