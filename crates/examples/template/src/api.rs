//! The custom resource. Its CRD is derived from these types.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};

/// A server, with its settings and a Service.
#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "{{group}}", version = "v1", kind = "{{kind}}", namespaced)]
#[kube(status = "{{kind}}Status")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct {{kind}}Spec {
    /// The server's image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// How many Pods run it. Left out, an autoscaler may own the number.
    #[schemars(range(min = 0, max = 100))]
    pub replicas: Option<i32>,
    /// What the server finds in `$GREETING`.
    #[serde(default)]
    pub greeting: String,
}

/// What the operator reports.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct {{kind}}Status {
    /// The last generation that was reconciled without an error.
    pub observed_generation: Option<i64>,
    /// `Ready`, and the conditions that it sums up.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
