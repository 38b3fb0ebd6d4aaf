//! What a cloud gives a cluster: volumes for claims, and addresses for load balancers.

use std::sync::Arc;

use kelson::port::ApiError;
use serde_json::json;

use crate::{
    json::{at, set},
    server::{Server, store::Stored},
};

impl Server {
    /// Binds a claim, and grows it as it asks. No PersistentVolume stands behind it.
    pub(super) fn provision_volume(&mut self, claim: &Arc<Stored>) -> Result<(), ApiError> {
        let (spec, status) = (&claim.value["spec"], &claim.value["status"]);
        let size = at(spec, "resources.requests.storage");
        if status["phase"] == "Lost" || (status["phase"] == "Bound" && status["capacity"]["storage"] == *size)
        {
            return Ok(());
        }
        if spec["volumeName"].is_null() {
            self.amend(claim, "", |value| set(value, "spec.volumeName", format!("pvc-{}", claim.uid())))?;
        }
        let bound =
            json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": {"storage": size}});
        self.amend(claim, "status", |value| value["status"] = bound)
    }

    pub(super) fn provision_balancer(&mut self, service: &Arc<Stored>) -> Result<(), ApiError> {
        const INGRESS: &str = "status.loadBalancer.ingress";
        if service.value["spec"]["type"] != "LoadBalancer" || !at(&service.value, INGRESS).is_null() {
            return Ok(());
        }
        self.amend(service, "status", |value| set(value, INGRESS, json!([{"ip": "192.0.2.1"}])))
    }
}
