use std::{collections::BTreeSet, fmt, sync::Arc};

use crate::object::{Identity, Kind, Selector};

/// What one informer watches. Informers are pooled by this key. Cheap to clone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchKey(Arc<Parts>);

/// The pool relies on the order: by kind, then by identity, and then the key that [`WatchKey::new`] gives first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Parts {
    kind: Kind,
    identity: Identity,
    namespace: Option<Box<str>>,
    name: Option<Box<str>>,
    selector: Selector,
}

/// The watches that a step, or an owner, holds.
pub type WatchSet = BTreeSet<WatchKey>;

impl WatchKey {
    /// Every object of `kind`, as `identity` sees them.
    pub fn new(identity: Identity, kind: Kind) -> Self {
        Self(Arc::new(Parts { kind, identity, namespace: None, name: None, selector: Selector::default() }))
    }

    /// Only those in one namespace. Give none for a cluster-scoped kind.
    #[must_use]
    pub fn within(mut self, namespace: Option<&str>) -> Self {
        Arc::make_mut(&mut self.0).namespace = namespace.map(Box::from);
        self
    }

    /// Only those of this name.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        Arc::make_mut(&mut self.0).name = Some(name.into());
        self
    }

    /// Only those whose labels match.
    #[must_use]
    pub fn matching(mut self, selector: Selector) -> Self {
        Arc::make_mut(&mut self.0).selector = selector;
        self
    }

    /// The kind watched.
    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// Who watches, and in which cluster.
    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// The namespace it is limited to.
    pub fn namespace(&self) -> Option<&str> {
        self.0.namespace.as_deref()
    }

    /// The name it is limited to.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// The labels it is limited to.
    pub fn selector(&self) -> &Selector {
        &self.0.selector
    }
}

impl fmt::Display for WatchKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind())?;
        if let Some(name) = self.name() {
            write!(f, " {name}")?;
        }
        if let Some(namespace) = self.namespace() {
            write!(f, " in {namespace}")?;
        }
        if !self.selector().is_empty() {
            write!(f, " with {}", self.selector())?;
        }
        write!(f, " as {}", self.identity())
    }
}

impl fmt::Debug for WatchKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
