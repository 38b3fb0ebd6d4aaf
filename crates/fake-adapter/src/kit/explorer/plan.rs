//! What an explorer has been told, without the owner's type.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kelson::{Key, Kind, Operator};
use serde_json::{Value, json};

use super::{Check, draw::Specs, fresh::Memo};
use crate::{Cluster, Launch, Transition};

pub(super) type Hook = Box<dyn Fn(&Cluster) + Send + Sync>;
type Invariant = Box<dyn Fn(&Cluster, &[Transition]) + Send + Sync>;

/// Every history has one owner of this name at a time, in `default` if its kind has namespaces.
pub(super) const OWNER: &str = "a";

pub(super) struct Plan {
    pub(super) kind: Kind,
    pub(super) definition: Value,
    /// Whether an owner fits its Rust type.
    pub(super) decodes: fn(&Value) -> bool,
    pub(super) specs: Specs,
    pub(super) operator: Box<dyn Fn(&Cluster) -> Operator + Send + Sync>,
    pub(super) launch: Box<dyn Fn(Launch) -> Launch + Send + Sync>,
    pub(super) replicas: usize,
    pub(super) workloads: Hook,
    pub(super) given: Vec<Hook>,
    pub(super) actions: BTreeMap<String, Hook>,
    pub(super) invariants: Vec<(String, Invariant)>,
    pub(super) ignored: Vec<(Kind, String)>,
    pub(super) refusals: Vec<String>,
    pub(super) unchecked: BTreeSet<Check>,
    pub(super) avoided: BTreeSet<String>,
    pub(super) patience: Duration,
    pub(super) fresh: Memo,
}

impl Plan {
    pub(super) fn checks(&self, check: Check) -> bool {
        !self.unchecked.contains(&check)
    }

    pub(super) fn owner(&self, spec: &Value) -> Value {
        let (version, kind) = (self.kind.api_version(), self.kind.name());
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": OWNER}, "spec": spec})
    }

    pub(super) fn is_owner(&self, kind: &Kind, key: &Key) -> bool {
        *kind == self.kind && key.name() == OWNER && key.namespace().is_none_or(|found| found == "default")
    }

    pub(super) fn live_owner(&self, cluster: &Cluster) -> Option<Value> {
        cluster.objects(&self.kind).get(OWNER).ok()
    }
}
