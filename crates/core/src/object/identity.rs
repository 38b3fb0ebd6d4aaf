use std::{fmt, sync::Arc};

use super::Key;

/// A cluster, and who the operator is there. Identities never share a connection's cache.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Identity {
    /// The operator's own.
    #[default]
    Operator,
    /// A ServiceAccount of the operator's cluster, impersonated.
    ServiceAccount(Key),
    /// A cluster that the operator's `main` gave to the adapter under this name.
    Cluster(Arc<str>),
    /// A kubeconfig read from the cluster, and so untrusted: adapters refuse one that uses exec plugins, auth
    /// providers or file paths.
    #[non_exhaustive]
    Kubeconfig {
        /// The Secret that it came from.
        secret: Key,
        /// Its text, which is never shown.
        text: Arc<str>,
    },
}

impl Identity {
    /// The identity that the `text` of a kubeconfig gives, which was read from `secret`.
    pub fn kubeconfig(secret: impl Into<Key>, text: impl Into<Arc<str>>) -> Self {
        Self::Kubeconfig { secret: secret.into(), text: text.into() }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("the operator"),
            Self::ServiceAccount(key) => write!(f, "ServiceAccount {key}"),
            Self::Cluster(name) => write!(f, "cluster {name}"),
            Self::Kubeconfig { secret, .. } => write!(f, "the kubeconfig in Secret {secret}"),
        }
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
