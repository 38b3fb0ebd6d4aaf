use std::{collections::BTreeMap, sync::Arc};

use super::Kind;

/// How a cluster serves a kind, as discovery reports it. Cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Served {
    kind: Kind,
    plural: Arc<str>,
    namespaced: bool,
    status: bool,
}

impl Served {
    /// A kind served under the resource name `plural`, without a status subresource.
    pub fn new(kind: Kind, plural: &str, namespaced: bool) -> Self {
        Self { kind, plural: plural.into(), namespaced, status: false }
    }

    /// Says whether the kind has a status subresource.
    #[must_use]
    pub fn with_status(mut self, status: bool) -> Self {
        self.status = status;
        self
    }

    /// The kind.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The resource name, as in URLs and RBAC rules.
    pub fn plural(&self) -> &str {
        &self.plural
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }

    /// Whether it has a status subresource.
    pub fn has_status(&self) -> bool {
        self.status
    }
}

/// The kinds that have been registered, each with its discovered resource and scope.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scheme(BTreeMap<Kind, Served>);

impl Scheme {
    /// Adds a kind, or replaces what was known of it.
    pub fn register(&mut self, served: Served) {
        self.0.insert(served.kind.clone(), served);
    }

    /// Forgets a kind that the cluster no longer serves.
    pub fn remove(&mut self, kind: &Kind) {
        self.0.remove(kind);
    }

    /// How `kind` is served, if it is registered.
    pub fn get(&self, kind: &Kind) -> Option<&Served> {
        self.0.get(kind)
    }

    /// Every registered kind, sorted.
    pub fn iter(&self) -> impl Iterator<Item = &Served> {
        self.0.values()
    }
}
