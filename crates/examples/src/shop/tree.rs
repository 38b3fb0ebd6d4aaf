use k8s_openapi::api::apps::v1::Deployment;
use kelson::{block::Rollout, prelude::*};
use serde_json::{from_value, json};

use super::{Shop, ShopSpec};
use crate::blocks::{Endpoint, database, redis};

/// The Shop operator.
pub fn controller() -> Controller<Shop> {
    Controller::new("shop", shop().inline(|shop: &Shop| shop.spec.clone()))
        .conditions(|shop| &mut shop.status.get_or_insert_default().conditions)
        .observed_generation(|shop| &mut shop.status.get_or_insert_default().observed_generation)
}

fn shop() -> Block<ShopSpec> {
    Block::new(|b| {
        let cache = b.mount("cache", redis(), |shop: &ShopSpec| shop.cache.clone());
        let sessions = b.mount("sessions", redis(), |shop| shop.sessions.clone());
        let database = b.mount("database", database(), |shop| shop.database.clone());
        b.manage("web", (cache, sessions.optional(), database.optional()), web);
    })
}

fn web(
    scope: &Scope<ShopSpec>,
    (cache, sessions, database): (Endpoint, Option<Endpoint>, Option<Endpoint>),
) -> Result<Deployment> {
    let endpoints = [("CACHE", Some(cache)), ("SESSIONS", sessions), ("DATABASE", database)];
    let endpoints = || endpoints.iter().filter_map(|(prefix, endpoint)| Some((prefix, endpoint.as_ref()?)));
    let env: Vec<_> = endpoints().flat_map(|(prefix, endpoint)| endpoint.env(prefix)).collect();
    let mut template = from_value(json!({
        "metadata": {"labels": scope.labels()},
        "spec": {"containers": [{"name": "web", "image": scope.input().image, "env": env}]},
    }))?;
    let passwords = endpoints().filter_map(|(_, endpoint)| endpoint.secret.as_ref());
    passwords.fold(Rollout::new(), Rollout::on).stamp(&mut template)?;
    Ok(from_value(json!({"metadata": {}, "spec": {"selector": scope.selector(), "template": template}}))?)
}
