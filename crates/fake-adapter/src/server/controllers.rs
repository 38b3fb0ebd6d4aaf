//! The cluster's own controllers: for namespaces, default accounts, CRDs and the protection of claims.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use kelson::{
    object::{Key, Kind},
    port::{ApiError, Delete, Propagation},
};
use serde_json::{Value, json};

use super::{
    aggregation::CLUSTER_ROLES,
    routing::{Server, Target},
    store::{Address, Change, Stored},
};
use crate::{
    json::{items, set, take, text},
    rules::prepare::{CLAIM_PROTECTION, add_to},
};

pub(super) const NAMESPACES: &str = "namespaces";
pub(super) const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub(super) const DEFINITION_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
const ACCOUNTS: &str = "serviceaccounts";
pub(super) const CLAIMS: &str = "persistentvolumeclaims";
pub(super) const PODS: &str = "pods";

/// The objects that the controllers have yet to look at, each once.
#[derive(Default)]
pub(super) struct Agenda {
    order: VecDeque<Address>,
    queued: BTreeSet<Address>,
    /// What the collector passed over while it was paused. None while it runs.
    deferred: Option<BTreeSet<Address>>,
}

impl Agenda {
    pub(super) fn push(&mut self, address: Address) {
        if self.queued.insert(address.clone()) {
            self.order.push_back(address);
        }
    }

    fn pop(&mut self) -> Option<Address> {
        self.order.pop_front().inspect(|address| _ = self.queued.remove(address))
    }
}

impl Server {
    /// Makes what a new cluster has.
    pub(super) fn bootstrap(&mut self) {
        let role = json!({"metadata": {"name": "cluster-admin"},
            "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
        let made = self
            .make(&Kind::new("v1", "Namespace"), &"default".into(), json!({"metadata": {"name": "default"}}))
            .and_then(|()| {
                self.make(&Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole"), &"".into(), role)
            });
        debug_assert_eq!(made, Ok(()));
        self.run_controllers();
    }

    pub(crate) fn pause_collector(&mut self) {
        self.agenda.deferred.get_or_insert_default();
    }

    pub(crate) fn resume_collector(&mut self) {
        self.agenda.deferred.take().into_iter().flatten().for_each(|address| self.agenda.push(address));
        self.run_controllers();
    }

    /// Puts on the agenda whatever a change may concern.
    pub(super) fn notice(&mut self, change: &Change) {
        let (bucket, key) = &change.address;
        let mut concerned = Vec::new();
        if let Some(old) = &change.old {
            if change.new.as_ref().is_none_or(|new| new.is_terminating()) {
                concerned.extend(self.store.dependents(old.uid()).map(|dependent| dependent.address()));
            }
            concerned
                .extend(old.references().iter().filter_map(|reference| self.owner_address(old, reference)));
            if **bucket == *PODS {
                concerned
                    .extend(claims_of(old).map(|claim| (CLAIMS.into(), Key::new(key.namespace(), claim))));
            }
            if change.new.is_none() {
                concerned.extend(key.namespace().map(|namespace| (NAMESPACES.into(), namespace.into())));
                concerned.extend(old.resource.custom.then(|| (DEFINITIONS.into(), Key::from(&**bucket))));
            }
        }
        if **bucket == *CLUSTER_ROLES {
            concerned.extend(self.aggregated_roles());
        }
        concerned.extend(self.concerned_workloads(change));
        concerned.push(change.address.clone());
        concerned.into_iter().for_each(|address| self.agenda.push(address));
        if **bucket == *DEFINITIONS {
            match (&change.old, &change.new) {
                (Some(old), Some(new)) if old.value["spec"] == new.value["spec"] => {}
                (_, Some(new)) => self.catalog.define(&new.value),
                (_, None) => self.catalog.forget(key.name()),
            }
        }
    }

    pub(super) fn run_controllers(&mut self) {
        while let Some(address) = self.agenda.pop() {
            if let Err(error) = self.attend(&address).and_then(|()| self.attend_workload(&address)) {
                tracing::warn!(resource = %address.0, key = %address.1, %error, "a controller of the fake cluster failed");
            }
        }
    }

    fn attend(&mut self, address: &Address) -> Result<(), ApiError> {
        let (bucket, key) = address;
        if let Some(deferred) = &mut self.agenda.deferred {
            deferred.insert(address.clone());
        } else if let Some(object) = self.store.get(bucket, key).cloned() {
            self.collect(&object)?;
        }
        if **bucket == *CLUSTER_ROLES {
            return self.aggregate(address);
        }
        let Some(object) = self.store.get(bucket, key).cloned() else { return Ok(()) };
        match (&**bucket, object.is_terminating()) {
            (NAMESPACES, false) => self.provide_account(key.name()),
            (NAMESPACES, true) => self.empty_namespace(&object),
            (DEFINITIONS, false) => self.establish(&object),
            (DEFINITIONS, true) => self.remove_instances(&object),
            (CLAIMS, false) if !object.has_finalizer(CLAIM_PROTECTION) => {
                self.amend(&object, "", |claim| add_to(claim, "metadata.finalizers", CLAIM_PROTECTION))
            }
            (CLAIMS, true) => self.release_unused_claim(&object),
            _ => Ok(()),
        }
    }

    fn provide_account(&mut self, namespace: &str) -> Result<(), ApiError> {
        let key = Key::new(Some(namespace), "default");
        if self.store.get(ACCOUNTS, &key).is_some() {
            return Ok(());
        }
        self.make(&Kind::new("v1", "ServiceAccount"), &key, json!({"metadata": {"name": "default"}}))
    }

    fn empty_namespace(&mut self, namespace: &Arc<Stored>) -> Result<(), ApiError> {
        let name = Some(namespace.key.name());
        let content = |server: &Self| {
            Vec::from_iter(
                server.store.buckets().flat_map(|bucket| server.store.within(bucket, name)).cloned(),
            )
        };
        for object in content(self).iter().filter(|object| !object.is_terminating()) {
            self.remove(object, Propagation::Background)?;
        }
        if !content(self).is_empty() || namespace.value["spec"]["finalizers"].is_null() {
            return Ok(());
        }
        if items(&namespace.value["metadata"]["finalizers"]).is_empty() {
            self.commit(namespace.address(), None);
            return Ok(());
        }
        let mut value = namespace.value.clone();
        take(&mut value, "spec.finalizers");
        let target = Target::internal(&namespace.resource, &namespace.key);
        self.store_version(&target, value, namespace.managers.clone()).map(drop)
    }

    fn establish(&mut self, definition: &Arc<Stored>) -> Result<(), ApiError> {
        let (spec, since) = (&definition.value["spec"], &definition.value["metadata"]["creationTimestamp"]);
        let condition = |name: &str, reason: &str, message: &str| json!({"type": name, "status": "True", "reason": reason, "message": message, "lastTransitionTime": since});
        let mut status = definition.value["status"].clone();
        status["acceptedNames"] = spec["names"].clone();
        status["conditions"] = json!([
            condition("NamesAccepted", "NoConflicts", "no conflicts found"),
            condition("Established", "InitialNamesAccepted", "the initial names have been accepted"),
        ]);
        for version in items(&spec["versions"]).iter().filter(|version| version["storage"] == true) {
            add_to(&mut status, "storedVersions", text(&version["name"]));
        }
        if status == definition.value["status"] {
            return Ok(());
        }
        self.amend(definition, "status", |value| value["status"] = status)
    }

    fn remove_instances(&mut self, definition: &Arc<Stored>) -> Result<(), ApiError> {
        let bucket = definition.key.name();
        let instances = self.store.within(bucket, None).filter(|object| object.resource.custom);
        let (lingering, fresh): (Vec<_>, Vec<_>) =
            instances.cloned().partition(|object| object.is_terminating());
        // Removing one puts the definition back on the agenda.
        fresh.iter().try_for_each(|object| self.remove(object, Propagation::Background))?;
        if lingering.is_empty() && fresh.is_empty() {
            self.release(definition, DEFINITION_CLEANUP)?;
        }
        Ok(())
    }

    fn release_unused_claim(&mut self, claim: &Arc<Stored>) -> Result<(), ApiError> {
        let uses = |pod: &Arc<Stored>| {
            pod.value["spec"]["nodeName"].is_string() && claims_of(pod).any(|name| name == claim.key.name())
        };
        if self.store.within(PODS, claim.key.namespace()).any(uses) {
            return Ok(());
        }
        self.release(claim, CLAIM_PROTECTION)
    }

    pub(super) fn make(&mut self, kind: &Kind, key: &Key, body: Value) -> Result<(), ApiError> {
        let resource = self.catalog.get(kind)?.clone();
        self.create(&Target::internal(&resource, key), body).map(drop)
    }

    pub(super) fn remove(&mut self, object: &Stored, propagation: Propagation) -> Result<(), ApiError> {
        self.delete(&Target::internal(&object.resource, &object.key), &Delete::new(propagation)).map(drop)
    }

    /// Takes a finalizer off an object.
    pub(super) fn release(&mut self, object: &Arc<Stored>, finalizer: &str) -> Result<(), ApiError> {
        self.amend(object, "", |value| {
            let kept = items(&value["metadata"]["finalizers"]).iter().filter(|name| *name != finalizer);
            let kept: Vec<_> = kept.cloned().collect();
            set(value, "metadata.finalizers", kept);
        })
    }

    /// Updates the latest version of an object.
    pub(super) fn amend(
        &mut self,
        object: &Stored,
        subresource: &str,
        change: impl FnOnce(&mut Value),
    ) -> Result<(), ApiError> {
        let target = Target { subresource, ..Target::internal(&object.resource, &object.key) };
        let live = self.live(&target)?;
        let mut value = live.value.clone();
        change(&mut value);
        self.replace(&target, &live, value, &Value::Null).map(drop)
    }
}

pub(super) fn claims_of(pod: &Stored) -> impl Iterator<Item = &str> {
    items(&pod.value["spec"]["volumes"])
        .iter()
        .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}
