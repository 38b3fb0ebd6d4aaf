//! The job that every contender does: what the example operator makes of a Site with pages and a Service.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{ConfigMap, Container, PodSpec, PodTemplateSpec, Service, ServicePort, ServiceSpec},
    },
    apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, ObjectMeta, Time},
};
use kube::{CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, CustomResource)]
#[kube(group = "demo.kelson.example", version = "v1", kind = "Site", namespaced)]
#[kube(status = "SiteStatus", schema = "disabled")]
pub(crate) struct SiteSpec {
    image: String,
    replicas: Option<i32>,
    pages: Option<BTreeMap<String, String>>,
    #[serde(default)]
    pub(super) expose: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SiteStatus {
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
}

impl Site {
    pub(super) fn content(&self) -> ConfigMap {
        ConfigMap { metadata: self.child(), data: self.spec.pages.clone(), ..Default::default() }
    }

    pub(super) fn server(&self) -> Deployment {
        let container =
            Container { name: "server".into(), image: Some(self.spec.image.clone()), ..Default::default() };
        let spec = DeploymentSpec {
            replicas: self.spec.replicas,
            selector: LabelSelector { match_labels: self.pod_labels(), ..Default::default() },
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { labels: self.pod_labels(), ..Default::default() }),
                spec: Some(PodSpec { containers: vec![container], ..Default::default() }),
            },
            ..Default::default()
        };
        Deployment { metadata: self.child(), spec, status: None }
    }

    pub(super) fn service(&self) -> Service {
        let spec = ServiceSpec {
            cluster_ip: Some("None".into()),
            selector: self.pod_labels(),
            ports: Some(vec![ServicePort { port: 80, ..Default::default() }]),
            ..Default::default()
        };
        Service { metadata: self.child(), spec: Some(spec), status: None }
    }

    pub(super) fn status_for(&self, server: &Deployment) -> SiteStatus {
        let (status, reason, message) = match waiting_for(server) {
            Some(why) => ("False", "Waiting", format!("Deployment {}: {why}", server.name_any())),
            None => ("True", "Ready", String::new()),
        };
        let conditions =
            ["Ready", "ServerReady"].map(|type_| self.condition(type_, status, reason, message.clone()));
        SiteStatus { observed_generation: self.metadata.generation, conditions: conditions.into() }
    }

    /// A condition that keeps its time for as long as it keeps its status.
    fn condition(&self, type_: &str, status: &str, reason: &str, message: String) -> Condition {
        let mut present = self.status.iter().flat_map(|status| &status.conditions);
        let unchanged = present.find(|condition| condition.type_ == type_ && condition.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: self.metadata.generation,
            last_transition_time: unchanged
                .map_or_else(|| Time(jiff::Timestamp::now()), |it| it.last_transition_time.clone()),
        }
    }

    fn child(&self) -> ObjectMeta {
        let mut owner = self.controller_owner_ref(&()).expect("a stored Site has a name and a UID");
        owner.block_owner_deletion = Some(true);
        ObjectMeta {
            name: Some(self.name_any()),
            namespace: self.namespace(),
            owner_references: Some(vec![owner]),
            ..Default::default()
        }
    }

    fn pod_labels(&self) -> Option<BTreeMap<String, String>> {
        Some([("demo.kelson.example/site".into(), self.name_any())].into())
    }
}

fn waiting_for(server: &Deployment) -> Option<&'static str> {
    let status =
        server.status.as_ref().filter(|status| status.observed_generation >= server.metadata.generation);
    let Some(status) = status.filter(|status| status.observed_generation.is_some()) else {
        return Some("its controller has not seen the latest change");
    };
    let counts =
        [status.replicas, status.updated_replicas, status.available_replicas].map(Option::unwrap_or_default);
    (counts != [server.spec.replicas.unwrap_or(1); 3]).then_some("it is rolling out")
}
