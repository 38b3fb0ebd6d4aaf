//! Two small kinds of owner, for tests of the tree.
#![allow(
    missing_docs,
    reason = "the derived types have none, and the fields mean what each test makes of them"
)]

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kelson::{Controller, Step};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tree.test", version = "v1", kind = "App", namespaced, status = "AppStatus")]
pub struct AppSpec {
    pub value: String,
    pub items: Vec<String>,
    pub on: bool,
    /// The server accepts any text here, so it can make an owner undecodable.
    #[schemars(with = "Option<String>")]
    pub peer: Option<IpAddr>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AppStatus {
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
    pub lights: Vec<Light>,
    pub note: Option<String>,
}

/// A condition type that is not the standard one.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Light {
    pub name: String,
    pub lit: bool,
}

impl kelson::status::ConditionType for Light {
    fn to_standard(&self) -> Condition {
        Condition {
            type_: self.name.clone(),
            status: if self.lit { "True" } else { "False" }.into(),
            last_transition_time: Time(jiff::Timestamp::UNIX_EPOCH),
            message: String::new(),
            reason: String::new(),
            observed_generation: None,
        }
    }

    fn from_standard(condition: Condition, _: Option<&Self>) -> Self {
        Self { name: condition.type_, lit: condition.status == "True" }
    }
}

/// Cluster-scoped, and without a status.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tree.test", version = "v1", kind = "Fleet")]
pub struct FleetSpec {}

/// An App whose value is `one`.
pub fn app(name: &str) -> App {
    App::new(name, AppSpec { value: "one".into(), ..AppSpec::default() })
}

/// A controller named `app` that stores conditions and the observed generation.
pub fn controller(tree: impl Step<App>) -> Controller<App> {
    Controller::new("app", tree)
        .conditions(|app| &mut app.status.get_or_insert_default().conditions)
        .observed_generation(|app| &mut app.status.get_or_insert_default().observed_generation)
}
