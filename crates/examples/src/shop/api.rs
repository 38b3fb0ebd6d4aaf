#![allow(missing_docs, reason = "the fields of the derived `Shop` have none")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Status,
    blocks::{DatabaseRef, RedisSpec},
};

/// A web shop, and the services that it needs.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.kelson.example", version = "v1", kind = "Shop", namespaced, status = "Status")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
pub struct ShopSpec {
    /// The image of the web server.
    pub image: String,
    /// Its cache.
    pub cache: RedisSpec,
    /// A second Redis, for sessions.
    pub sessions: Option<RedisSpec>,
    /// A Database that another operator runs.
    pub database: Option<DatabaseRef>,
}
