use std::fmt;

use crate::object::{Kind, Object, RawObject};

/// Whether what depends on an object can go ahead. These three states are final.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Readiness {
    /// It can.
    Ready,
    /// Not yet, and why.
    Waiting(String),
    /// Not without a change, and why.
    Failed(String),
}

impl Readiness {
    /// [`Waiting`](Self::Waiting), from anything that gives a `String`.
    pub fn waiting(why: impl Into<String>) -> Self {
        Self::Waiting(why.into())
    }

    /// [`Failed`](Self::Failed), from anything that gives a `String`.
    pub fn failed(why: impl Into<String>) -> Self {
        Self::Failed(why.into())
    }

    /// What the built-in rules say of an object.
    ///
    /// | kind | ready when |
    /// | --- | --- |
    /// | Deployment, StatefulSet, DaemonSet, ReplicaSet | this generation is observed and fully rolled out; a missed progress deadline is Failed |
    /// | Job | complete; a failed one is Failed |
    /// | Pod | Ready or succeeded; a failed one is Failed |
    /// | CustomResourceDefinition | established |
    /// | Service | a LoadBalancer has an address; any other exists |
    /// | PersistentVolumeClaim | it exists; a lost one is Failed |
    /// | others | `observedGeneration`, if set, is this generation; `Reconciling` is not True; and `Ready` or `Available` is True, or they have neither. `Stalled` is Failed |
    pub fn of(object: &RawObject) -> Self {
        super::rules::judge(object, false)
    }

    /// As [`of`](Self::of), but a StatefulSet or a DaemonSet is ready only when every Pod has its latest template,
    /// also under `OnDelete` or a partition. Give it to `ready_when`.
    ///
    /// ```
    /// use k8s_openapi::api::apps::v1::StatefulSet;
    /// use kelson::Readiness;
    ///
    /// let set: StatefulSet = serde_json::from_value(serde_json::json!({
    ///     "spec": {"replicas": 3, "updateStrategy": {"type": "OnDelete"}},
    ///     "status": {"replicas": 3, "readyReplicas": 3, "updatedReplicas": 1},
    /// }))?;
    /// assert_eq!(Readiness::fully_updated(&set), Readiness::waiting("1 of 3 replicas updated"));
    /// # Ok::<(), serde_json::Error>(())
    /// ```
    pub fn fully_updated<T: Object>(object: &T) -> Self {
        let json = serde_json::to_string(object).unwrap_or_default();
        match RawObject::parse(&Kind::of::<T>(), &json) {
            Ok(object) => super::rules::judge_strictly(&object),
            Err(error) => Self::failed(error.to_string()),
        }
    }

    /// As [`of`](Self::of), for an object that another operator runs: a custom resource with no status is Waiting.
    pub(crate) fn of_observed(object: &RawObject) -> Self {
        super::rules::judge(object, true)
    }

    /// Whether it is [`Ready`](Self::Ready).
    pub fn is_ready(&self) -> bool {
        *self == Self::Ready
    }

    /// Says what the reason is about.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        match self {
            Self::Ready => Self::Ready,
            Self::Waiting(why) => Self::Waiting(format!("{subject}: {why}")),
            Self::Failed(why) => Self::Failed(format!("{subject}: {why}")),
        }
    }

    /// The worst of `all`, with the reasons of all that are as bad.
    pub(crate) fn worst(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().fold(Self::Ready, |worst, next| match (worst, next) {
            (worst, next) if worst == next => worst,
            (Self::Failed(first), Self::Failed(second)) => Self::Failed(first + "; " + &second),
            (Self::Waiting(first), Self::Waiting(second)) => Self::Waiting(first + "; " + &second),
            (worst @ Self::Failed(_), _) | (worst, Self::Ready) | (_, worst) => worst,
        })
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("ready"),
            Self::Waiting(why) => write!(f, "waiting: {why}"),
            Self::Failed(why) => write!(f, "failed: {why}"),
        }
    }
}
