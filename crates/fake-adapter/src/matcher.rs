use std::{fmt, sync::Arc};

use kelson::object::{Identity, Kind, Object};

use crate::{Call, Verb, log::Subject};

/// Picks calls: those that a [`Fault`](crate::Fault) is aimed at, or those to read from the log.
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use kelson_fake::Match;
///
/// let second_write_to_web = Match::writes().of::<Deployment>().named("web").nth(2);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Match {
    tests: Vec<Arc<Test>>,
    skip: usize,
    times: Option<usize>,
}

type Test = dyn Fn(&Call) -> bool + Send + Sync;

impl Match {
    /// Every call.
    pub fn any() -> Self {
        Self::default()
    }

    /// Creates, updates, patches and deletes.
    pub fn writes() -> Self {
        Self::any().when(|call| call.verb().is_write())
    }

    /// The calls with one verb.
    pub fn verb(verb: Verb) -> Self {
        Self::any().when(move |call| call.verb() == verb)
    }

    /// The pages of lists after their first.
    pub fn later_pages() -> Self {
        Self::any().when(|call| matches!(call.subject, Subject::Collection(_, true)))
    }

    /// Only those for the kind of `T`.
    pub fn of<T: Object>(self) -> Self {
        self.kind(&Kind::of::<T>())
    }

    /// Only those for one kind.
    pub fn kind(self, kind: &Kind) -> Self {
        let kind = kind.clone();
        self.when(move |call| call.kind() == Some(&kind))
    }

    /// Only those for an object of this name.
    pub fn named(self, name: &str) -> Self {
        let name = name.to_owned();
        self.when(move |call| call.key().is_some_and(|key| key.name() == name))
    }

    /// Only those in one namespace.
    pub fn within(self, namespace: &str) -> Self {
        let namespace = namespace.to_owned();
        self.when(move |call| call.namespace() == Some(&namespace))
    }

    /// Only those for one subresource, or with `""` for none.
    pub fn subresource(self, name: &str) -> Self {
        let name = name.to_owned();
        self.when(move |call| call.subresource().unwrap_or_default() == name)
    }

    /// Only those made as one identity.
    pub fn identity(self, identity: Identity) -> Self {
        self.when(move |call| *call.identity() == identity)
    }

    /// Only those from the processes of this name.
    pub fn process(self, name: &str) -> Self {
        let name = name.to_owned();
        self.when(move |call| call.process() == name)
    }

    /// Only those that pass a test, which must not use the cluster. A fault asks before there is a result.
    pub fn when(mut self, test: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Self {
        self.tests.push(Arc::new(test));
        self
    }

    /// Only the `n`th of them, counting from one. With [`times`](Self::times), that many from the `n`th on.
    ///
    /// # Panics
    /// If `n` is zero.
    #[track_caller]
    pub fn nth(self, n: usize) -> Self {
        assert!(n > 0, "Match::nth counts from one");
        Self { skip: n - 1, times: self.times.or(Some(1)), ..self }
    }

    /// Only the first `count` of them.
    pub fn times(self, count: usize) -> Self {
        Self { times: Some(count), ..self }
    }

    /// Only the first of them.
    pub fn once(self) -> Self {
        self.times(1)
    }

    pub(crate) fn fits(&self, call: &Call) -> bool {
        self.tests.iter().all(|test| test(call))
    }

    /// Whether a fitting call is picked, given how many fitted before it.
    pub(crate) fn picks(&self, earlier: usize) -> bool {
        earlier.checked_sub(self.skip).is_some_and(|index| self.times.is_none_or(|times| index < times))
    }

    pub(crate) fn select<T>(
        &self,
        all: impl Iterator<Item = T>,
        call: impl Fn(&T) -> &Call,
    ) -> impl Iterator<Item = T> {
        all.filter(move |item| self.fits(call(item))).skip(self.skip).take(self.times.unwrap_or(usize::MAX))
    }
}

impl fmt::Debug for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Match").field("skip", &self.skip).field("times", &self.times).finish_non_exhaustive()
    }
}
