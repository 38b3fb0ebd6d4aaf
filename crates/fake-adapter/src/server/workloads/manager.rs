//! Running the controllers: what each is shown, and carrying out its plan.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kelson::{
    object::{Key, Kind},
    port::{ApiError, Propagation},
};
use serde_json::Value;

use super::{
    Workloads, daemon_set, deployment,
    job::{self, Tallies},
    plan::{Action, Plan, controller_reference, key},
    pods::has_ended,
    replica_set, stateful_set,
};
use crate::{
    json::{entries, selects, set, text},
    schema::builtin,
    server::{
        Change, Server,
        controllers::{CLAIMS, PODS},
        store::{Address, Stored},
    },
};

const DAEMON_SETS: &str = "daemonsets.apps";
const DEPLOYMENTS: &str = "deployments.apps";
const JOBS: &str = "jobs.batch";
const REPLICA_SETS: &str = "replicasets.apps";
const REVISIONS: &str = "controllerrevisions.apps";
const SERVICES: &str = "services";
const STATEFUL_SETS: &str = "statefulsets.apps";

/// The settings, and what the controllers remember of objects, by UID.
#[derive(Default)]
pub(in crate::server) struct Manager {
    settings: Workloads,
    /// What each Pod is doing, and since when.
    pub(super) stages: BTreeMap<String, (&'static str, Timestamp)>,
    tallies: Tallies,
}

fn controller_uid(object: &Stored) -> Option<&str> {
    object.references().iter().find(|owner| owner["controller"] == true).map(|owner| text(&owner["uid"]))
}

impl Server {
    /// Starts the controllers, or changes their settings.
    pub(crate) fn run_workloads(&mut self, settings: Workloads) {
        self.workloads.get_or_insert_default().settings = settings;
        self.queue_workloads();
        self.run_controllers();
    }

    /// Makes the controllers forget what they have seen, and look at everything again.
    pub(in crate::server) fn restart_workloads(&mut self) {
        if let Some(Manager { settings, .. }) = self.workloads.take() {
            self.workloads = Some(Manager { settings, ..Manager::default() });
            self.queue_workloads();
        }
    }

    fn queue_workloads(&mut self) {
        for bucket in [CLAIMS, SERVICES, PODS, REPLICA_SETS, DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, JOBS] {
            self.store.within(bucket, None).for_each(|object| self.agenda.push(object.address()));
        }
    }

    /// The workloads and Pods that a change concerns, beside the object itself and its owners.
    pub(in crate::server) fn concerned_workloads(&mut self, change: &Change) -> Vec<Address> {
        let Some(manager) = &mut self.workloads else { return Vec::new() };
        let (bucket, key) = &change.address;
        let all = |buckets: &[&str]| {
            Vec::from_iter(
                buckets
                    .iter()
                    .flat_map(|bucket| self.store.within(bucket, key.namespace()))
                    .map(|it| it.address()),
            )
        };
        if let (Some(old), None) = (&change.old, &change.new) {
            manager.stages.remove(old.uid());
            manager.tallies.remove(old.uid());
        }
        match (&**bucket, &change.old, &change.new) {
            (CLAIMS, None, _) | (CLAIMS, _, None) => all(&[PODS, STATEFUL_SETS]),
            (PODS | REPLICA_SETS | REVISIONS, _, Some(new)) if controller_uid(new).is_none() => {
                all(&[REPLICA_SETS, DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS])
            }
            // A workload may wait for the name to be free, and a Deployment for the last Pod of an old ReplicaSet.
            (PODS | REPLICA_SETS | REVISIONS, _, None) => {
                let prefixes = key.name().rmatch_indices('-').take(1).map(|(end, _)| &key.name()[..end]);
                let owners =
                    prefixes.flat_map(|name| [STATEFUL_SETS, DEPLOYMENTS].map(|bucket| (bucket, name)));
                let mut concerned = Vec::from_iter(
                    owners.map(|(bucket, name)| (bucket.into(), Key::new(key.namespace(), name))),
                );
                let owners = change
                    .old
                    .iter()
                    .flat_map(|old| old.references().iter().filter_map(|it| self.owner_address(old, it)));
                for owner in owners.filter_map(|(bucket, key)| self.store.get(&bucket, &key)) {
                    concerned
                        .extend(owner.references().iter().filter_map(|it| self.owner_address(owner, it)));
                }
                concerned
            }
            _ => Vec::new(),
        }
    }

    /// Does what the object's own controller would, if it has one and they run.
    pub(in crate::server) fn attend_workload(&mut self, address: &Address) -> Result<(), ApiError> {
        let (Some(manager), Some(object)) =
            (&self.workloads, self.store.get(&address.0, &address.1).cloned())
        else {
            return Ok(());
        };
        let (settings, before) = (manager.settings.clone(), self.store.version());
        let plan = match &*address.0 {
            PODS => return self.run_pod(&object, &settings),
            _ if object.is_terminating() => return Ok(()),
            CLAIMS => return self.provision_volume(&object),
            SERVICES => return self.provision_balancer(&object),
            DEPLOYMENTS | REPLICA_SETS | STATEFUL_SETS | DAEMON_SETS | JOBS => self.plan(&object)?,
            _ => return Ok(()),
        };
        for (time, wait) in plan.wakes {
            self.has_reached(time, object.address(), wait);
        }
        let done = plan.actions.into_iter().try_for_each(|action| self.act(&object, action));
        if self.store.version() != before {
            self.agenda.push(object.address());
        } else if !plan.status.is_null() {
            self.write_status(&object, plan.status, &plan.annotations)?;
        }
        done
    }

    fn plan(&mut self, workload: &Arc<Stored>) -> Result<Plan, ApiError> {
        fn values(objects: &[Arc<Stored>]) -> Vec<&Value> {
            objects.iter().map(|object| &object.value).collect()
        }
        let (bucket, value, now) = (&*workload.resource.bucket, &workload.value, self.clock);
        let owned = self.adopt(workload, if bucket == DEPLOYMENTS { REPLICA_SETS } else { PODS })?;
        Ok(match bucket {
            DEPLOYMENTS => {
                let has_pods = |set: &Value| {
                    self.store.dependents(text(&set["metadata"]["uid"])).any(|pod| !has_ended(&pod.value))
                };
                deployment::plan(value, &values(&owned), has_pods, now)
            }
            STATEFUL_SETS => {
                let revisions = self.adopt(workload, REVISIONS)?;
                let claim = |name: &str| {
                    Some(&self.store.get(CLAIMS, &Key::new(workload.key.namespace(), name))?.value)
                };
                stateful_set::plan(value, &values(&owned), &values(&revisions), &claim, now)
            }
            JOBS => {
                let tally =
                    self.workloads.get_or_insert_default().tallies.entry(workload.uid().into()).or_default();
                job::plan(value, &values(&owned), tally, now)
            }
            DAEMON_SETS => daemon_set::plan(value, &values(&owned), now),
            _ => replica_set::plan(value, &values(&owned), now),
        })
    }

    /// Takes the objects that the workload selects and nobody controls, lets go of those that it no longer
    /// selects, and returns all that it then has.
    fn adopt(&mut self, workload: &Stored, bucket: &str) -> Result<Vec<Arc<Stored>>, ApiError> {
        let is_ours = |object: &Stored| controller_uid(object) == Some(workload.uid());
        let belongs = |object: &Stored| {
            let is_misnamed = bucket == PODS
                && *workload.resource.bucket == *STATEFUL_SETS
                && stateful_set::ordinal(&workload.value, &object.value).is_none();
            !is_misnamed && selects(&workload.value["spec"]["selector"], &object.value["metadata"]["labels"])
        };
        let candidates = self.store.within(bucket, workload.key.namespace()).filter(|object| {
            !object.is_terminating()
                && (is_ours(object) || controller_uid(object).is_none())
                && is_ours(object) != belongs(object)
        });
        for object in Vec::from_iter(candidates.cloned()) {
            let others = object.references().iter().filter(|owner| owner["uid"] != workload.uid()).cloned();
            let references =
                Vec::from_iter(others.chain(belongs(&object).then(|| controller_reference(&workload.value))));
            self.amend(&object, "", |value| set(value, "metadata.ownerReferences", references))?;
        }
        let dependents = self.store.dependents(workload.uid());
        Ok(dependents
            .filter(|object| *object.resource.bucket == *bucket && is_ours(object))
            .cloned()
            .collect())
    }

    fn act(&mut self, workload: &Stored, action: Action) -> Result<(), ApiError> {
        let kind = |object: &Value| Kind::new(text(&object["apiVersion"]), text(&object["kind"]));
        let stored = |server: &Self, object: &Value| {
            server.store.get(&server.catalog.get(&kind(object)).ok()?.bucket, &key(object)).cloned()
        };
        match action {
            Action::Create(object) => self.make(&kind(&object), &key(&object), object),
            Action::Update(object) => {
                stored(self, &object).map_or(Ok(()), |live| self.amend(&live, "", |value| *value = object))
            }
            Action::Delete(object) => {
                stored(self, &object).map_or(Ok(()), |live| self.remove(&live, Propagation::Background))
            }
            Action::Expire => self.remove(workload, Propagation::Foreground),
        }
    }

    fn write_status(
        &mut self,
        workload: &Stored,
        mut status: Value,
        annotations: &Value,
    ) -> Result<(), ApiError> {
        // Decoding leaves out the zeros that a real server leaves out.
        let decoded = builtin::decode(workload.resource.schema.entry("status"), &mut status);
        debug_assert_eq!(decoded, Ok(()));
        let is_annotated =
            entries(annotations).all(|(name, text)| workload.value["metadata"]["annotations"][name] == *text);
        if status == workload.value["status"] && is_annotated {
            return Ok(());
        }
        self.amend(workload, "status", |value| {
            value["status"] = status;
            entries(annotations)
                .for_each(|(name, text)| value["metadata"]["annotations"][name] = text.clone());
        })
    }
}
