#![allow(missing_docs, reason = "the fields of the derived `Extension` have none")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Status;

/// A bundle of manifests, installed and kept in repair.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "demo.kelson.example",
    version = "v1",
    kind = "Extension",
    namespaced,
    status = "ExtensionStatus"
)]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionSpec {
    /// The account, in this namespace, that reads, writes and watches the content.
    pub service_account: String,
    /// YAML or JSON. An object without a namespace goes into this one.
    pub manifests: Option<String>,
    /// A ConfigMap in this namespace whose entries are such files.
    pub manifests_from: Option<String>,
}

/// What an Extension reports.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionStatus {
    /// The generation and the conditions.
    #[serde(flatten)]
    pub common: Status,
    /// The kinds of its content that are being watched, sorted.
    #[serde(default)]
    pub watched_kinds: Vec<String>,
}
