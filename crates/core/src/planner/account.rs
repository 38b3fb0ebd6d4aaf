use std::fmt;

use serde::{Deserialize, Serialize};

use crate::object::Key;

/// Who nested steps act as. It is a reference and holds no credentials, so the inventory can store it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Account {
    /// The operator itself.
    #[default]
    Operator,
    /// A ServiceAccount, impersonated. It must exist.
    #[non_exhaustive]
    ServiceAccount {
        /// Its namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
    /// A kubeconfig in a Secret. It may not use exec plugins, auth providers or file paths.
    #[non_exhaustive]
    Kubeconfig {
        /// The Secret's namespace.
        namespace: String,
        /// The Secret's name.
        name: String,
        /// The entry of the Secret.
        key: String,
    },
    /// A cluster that the operator's `main` gave to the adapter.
    #[non_exhaustive]
    Cluster {
        /// The name that it was given under.
        name: String,
    },
}

impl Account {
    /// A ServiceAccount. A bare name is in the owner's namespace.
    pub fn service_account(account: impl Into<Key>) -> Self {
        let key = account.into();
        Self::ServiceAccount {
            namespace: key.namespace().unwrap_or_default().into(),
            name: key.name().into(),
        }
    }

    /// The kubeconfig in one entry of a Secret. A bare name is in the owner's namespace.
    pub fn kubeconfig(secret: impl Into<Key>, key: &str) -> Self {
        let secret = secret.into();
        let namespace = secret.namespace().unwrap_or_default().into();
        Self::Kubeconfig { namespace, name: secret.name().into(), key: key.into() }
    }

    /// A cluster that the operator's `main` gave to the adapter.
    pub fn cluster(name: &str) -> Self {
        Self::Cluster { name: name.into() }
    }

    /// The namespace of the ServiceAccount or Secret.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::ServiceAccount { namespace, .. } | Self::Kubeconfig { namespace, .. } => Some(namespace),
            Self::Operator | Self::Cluster { .. } => None,
        }
    }

    pub(crate) fn or_namespace(mut self, default: Option<&str>) -> Self {
        if let Self::ServiceAccount { namespace, .. } | Self::Kubeconfig { namespace, .. } = &mut self
            && namespace.is_empty()
        {
            *namespace = default.unwrap_or_default().into();
        }
        self
    }

    pub(crate) fn is_operator(&self) -> bool {
        *self == Self::Operator
    }

    /// Whether it acts in the cluster that holds the owner.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Operator | Self::ServiceAccount { .. })
    }

    /// The account, if it stands for another cluster than the owner's.
    pub(crate) fn remote(&self) -> Option<&Self> {
        Some(self).filter(|account| !account.is_local())
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("the operator"),
            Self::ServiceAccount { namespace, name } => write!(f, "ServiceAccount {namespace}/{name}"),
            Self::Kubeconfig { namespace, name, .. } => {
                write!(f, "the kubeconfig in Secret {namespace}/{name}")
            }
            Self::Cluster { name } => write!(f, "cluster {name}"),
        }
    }
}
