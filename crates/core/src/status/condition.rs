use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::Readiness;

/// What a step says of one condition. Kelson adds the time and the generation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub(super) status: &'static str,
    pub(super) reason: String,
    pub(super) message: String,
}

/// Well below the 32 KiB that the standard schema allows, since every watcher of the owner pays for it.
const MESSAGE_LIMIT: usize = 4096;

impl Verdict {
    pub(super) const WAITING: &str = "Waiting";

    /// `True`. The reason is one word in UpperCamelCase.
    pub fn yes(reason: impl Into<String>) -> Self {
        Self { status: "True", reason: reason.into(), message: String::new() }
    }

    /// `False`.
    pub fn no(reason: impl Into<String>) -> Self {
        Self { status: "False", ..Self::yes(reason) }
    }

    /// `Unknown`.
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { status: "Unknown", ..Self::yes(reason) }
    }

    /// Adds a sentence for people. It is cut at 4 KiB.
    #[must_use]
    pub fn because(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        if self.message.len() > MESSAGE_LIMIT {
            self.message.truncate(self.message.floor_char_boundary(MESSAGE_LIMIT - 3));
            self.message.push_str("...");
        }
        self
    }
}

/// Ready is `True`. Waiting and Failed are `False`, with those words as the reason.
impl From<Readiness> for Verdict {
    fn from(readiness: Readiness) -> Self {
        match readiness {
            Readiness::Ready => Self::yes("Ready"),
            Readiness::Waiting(why) => Self::no(Self::WAITING).because(why),
            Readiness::Failed(why) => Self::no("Failed").because(why),
        }
    }
}

/// Lets a CRD keep a condition type of its own, by converting it to and from the standard one.
pub trait ConditionType: Clone + Send + 'static {
    /// This condition in the standard form.
    fn to_standard(&self) -> Condition;

    /// The standard form as this type. `previous` is the condition that it replaces, for fields of your own.
    ///
    /// It is called only when [`to_standard`](Self::to_standard) of `previous` differs from `condition`.
    fn from_standard(condition: Condition, previous: Option<&Self>) -> Self;
}

impl ConditionType for Condition {
    fn to_standard(&self) -> Condition {
        self.clone()
    }

    fn from_standard(condition: Condition, _: Option<&Self>) -> Self {
        condition
    }
}

/// The condition of a top-level node or mount: `cache` gives `CacheReady`, and `eu/read-replica` gives `EuReadReplicaReady`.
pub(crate) fn condition_of(path: &str) -> String {
    let capitalised = path.split(['/', '-']).flat_map(|word| {
        word.chars().enumerate().map(|(index, c)| if index == 0 { c.to_ascii_uppercase() } else { c })
    });
    capitalised.chain("Ready".chars()).collect()
}
