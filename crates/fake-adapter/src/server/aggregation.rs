//! The controller that fills an aggregated ClusterRole with the rules of those that it selects.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use kelson::{
    object::{Key, Kind},
    port::ApiError,
};
use serde_json::{Value, json};

use super::{
    routing::{Server, Target},
    store::{Address, Stored},
    timers::Wait,
};
use crate::json::{at, items, selects, set};

pub(super) const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
const MANAGER: &str = "clusterrole-aggregation-controller";

/// From the controller's reading to its write. The real one applies without a precondition, so a role that is
/// deleted in between comes back, with nothing but its rules.
const LAG: SignedDuration = SignedDuration::from_millis(10);

/// The writes that are on their way, by role: when each arrives, and its rules.
#[derive(Default)]
pub(super) struct Aggregator(BTreeMap<Key, (Timestamp, Vec<Value>)>);

fn selectors(role: &Stored) -> &[Value] {
    items(at(&role.value, "aggregationRule.clusterRoleSelectors"))
}

impl Server {
    pub(super) fn aggregated_roles(&self) -> impl Iterator<Item = Address> {
        self.store
            .within(CLUSTER_ROLES, None)
            .filter(|role| !selectors(role).is_empty())
            .map(|role| role.address())
    }

    pub(super) fn aggregate(&mut self, address: &Address) -> Result<(), ApiError> {
        let key = &address.1;
        if let Some((arrival, rules)) = self.aggregator.0.remove(key) {
            if arrival > self.clock {
                self.aggregator.0.insert(key.clone(), (arrival, rules));
                return Ok(());
            }
            self.apply_rules(key, rules)?;
        }
        let Some(role) = self.store.get(CLUSTER_ROLES, key).filter(|role| !selectors(role).is_empty()) else {
            return Ok(());
        };
        let rules = gathered(role, &Vec::from_iter(self.store.within(CLUSTER_ROLES, None)));
        // An apply that has no rules removes none that someone else wrote.
        if rules != items(&role.value["rules"]) && (!rules.is_empty() || role.managers.has(MANAGER)) {
            let arrival = self.clock + LAG;
            self.aggregator.0.insert(key.clone(), (arrival, rules));
            self.has_reached(arrival, address.clone(), Wait::Busy);
        }
        Ok(())
    }

    fn apply_rules(&mut self, key: &Key, rules: Vec<Value>) -> Result<(), ApiError> {
        let kind = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole");
        let mut role =
            json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": key.name()}});
        set(&mut role, "rules", rules);
        let resource = self.catalog.get(&kind)?.clone();
        self.apply(&Target { manager: MANAGER, ..Target::internal(&resource, key) }, &role, true).map(drop)
    }
}

fn gathered(role: &Stored, all: &[&Arc<Stored>]) -> Vec<Value> {
    let mut rules = Vec::new();
    for selector in selectors(role) {
        let parts = all
            .iter()
            .filter(|part| part.key != role.key && selects(selector, &part.value["metadata"]["labels"]));
        for rule in parts.flat_map(|part| items(&part.value["rules"])) {
            if !rules.contains(rule) {
                rules.push(rule.clone());
            }
        }
    }
    rules
}
