use std::{fmt, sync::Arc};

/// The namespace and name of an object. Cheap to clone.
///
/// Calls that take `impl Into<Key>` accept `"name"` or `("namespace", "name")`, and say which namespace a
/// bare name is looked up in.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    namespace: Option<Arc<str>>,
    name: Arc<str>,
}

impl Key {
    /// A key. An empty namespace counts as none.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.filter(|ns| !ns.is_empty()).map(Arc::from), name: name.into() }
    }

    /// The key of an object.
    pub fn of(object: &impl kube_core::Resource) -> Self {
        let meta = object.meta();
        Self::new(meta.namespace.as_deref(), meta.name.as_deref().unwrap_or_default())
    }

    /// The namespace; none for a cluster-scoped object.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        Self::new(None, name)
    }
}

impl From<&String> for Key {
    fn from(name: &String) -> Self {
        Self::new(None, name)
    }
}

impl From<String> for Key {
    fn from(name: String) -> Self {
        Self::new(None, &name)
    }
}

impl From<&Key> for Key {
    fn from(key: &Key) -> Self {
        key.clone()
    }
}

impl<N: AsRef<str>, M: AsRef<str>> From<(N, M)> for Key {
    fn from((namespace, name): (N, M)) -> Self {
        Self::new(Some(namespace.as_ref()), name.as_ref())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
