#![allow(missing_docs, reason = "the fields of the derived `Site` have none")]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Status, blocks::RedisSpec};

/// A web site: some pages, and a server for them.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "demo.kelson.example", version = "v1", kind = "Site", namespaced, status = "Status")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct SiteSpec {
    /// The server's image.
    pub image: String,
    /// Left out, an autoscaler may own the number.
    pub replicas: Option<i32>,
    /// The container's CPU limit.
    pub cpu: Option<String>,
    /// The pages, by file name.
    #[serde(default)]
    pub pages: BTreeMap<String, String>,
    /// Whether there is a headless Service.
    #[serde(default)]
    pub expose: bool,
    /// Someone else's ConfigMap, whose entries become the server's env values.
    pub settings_from: Option<String>,
    /// Whether a Job warms the site up.
    #[serde(default)]
    pub warmup: bool,
    /// A namespace that gets a copy of the pages, if it accepts mirrors.
    pub mirror_to: Option<String>,
    /// A Redis for the server.
    pub cache: Option<RedisSpec>,
}
