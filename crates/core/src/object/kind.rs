use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A Rust type that stands for one Kubernetes kind.
///
/// Every `k8s-openapi` type and every `#[derive(CustomResource)]` type implements it already.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes object type",
    note = "use a `k8s-openapi` type, or the type that `#[derive(CustomResource)]` makes (`Site`, not `SiteSpec`)"
)]
pub trait Object:
    kube_core::Resource<DynamicType = ()> + Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
}

#[diagnostic::do_not_recommend]
impl<T> Object for T where
    T: kube_core::Resource<DynamicType = ()> + Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
}

/// A group, version and kind. Cheap to clone. Written as `apps/v1/Deployment` or `v1/ConfigMap`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Kind(Arc<(Box<str>, Box<str>)>);

impl Kind {
    /// The kind with this `apiVersion` and `kind`.
    pub fn new(api_version: &str, name: &str) -> Self {
        Self(Arc::new((api_version.into(), name.into())))
    }

    /// The kind of a Rust type.
    pub fn of<T: Object>() -> Self {
        Self::new(&T::api_version(&()), &T::kind(&()))
    }

    /// The value of `apiVersion`.
    pub fn api_version(&self) -> &str {
        &self.0.0
    }

    /// The API group, empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// The version within the group.
    pub fn version(&self) -> &str {
        self.api_version().split_once('/').map_or(self.api_version(), |(_, version)| version)
    }

    /// The value of `kind`.
    pub fn name(&self) -> &str {
        &self.0.1
    }

    /// Whether this is the named kind of `group`, in any version.
    pub fn is(&self, group: &str, name: &str) -> bool {
        self.name() == name && self.group() == group
    }

    /// Whether the API server itself serves the group. Some `k8s.io` groups, such as the Gateway API, are CRDs.
    pub(crate) fn is_built_in(&self) -> bool {
        match self.group().strip_suffix(".k8s.io") {
            Some(group) => {
                !group.contains('.') || matches!(group, "rbac.authorization" | "flowcontrol.apiserver")
            }
            None => !self.group().contains('.'),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version(), self.name())
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is not of the form `group/version/Kind` or `version/Kind`.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0:?} is not a kind: expected group/version/Kind or version/Kind")]
pub struct InvalidKind(String);

impl FromStr for Kind {
    type Err = InvalidKind;

    fn from_str(text: &str) -> Result<Self, InvalidKind> {
        let word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
        };
        match text.rsplit_once('/') {
            Some((api_version, name)) if text.split('/').count() <= 3 && text.split('/').all(word) => {
                Ok(Self::new(api_version, name))
            }
            _ => Err(InvalidKind(text.into())),
        }
    }
}

impl TryFrom<String> for Kind {
    type Error = InvalidKind;

    fn try_from(text: String) -> Result<Self, InvalidKind> {
        text.parse()
    }
}

impl From<Kind> for String {
    fn from(kind: Kind) -> Self {
        kind.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes_and_nothing_else() {
        let kind: Kind = "apps/v1/Deployment".parse().unwrap();
        assert_eq!((kind.group(), kind.version(), kind.name()), ("apps", "v1", "Deployment"));
        assert_eq!("v1/Secret".parse::<Kind>().unwrap().group(), "");
        for bad in ["", "Secret", "v1/", "../v1/Secret", "a/b/c/D", "v1?x/Secret"] {
            assert!(bad.parse::<Kind>().is_err(), "{bad}");
        }
    }
}
