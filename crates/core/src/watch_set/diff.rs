use std::cmp::Ordering;

use super::{WatchKey, WatchSet};

/// What separates one set of watches from the next. Keys in both sets are not mentioned.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diff {
    /// The keys to start watching, sorted.
    pub added: Vec<WatchKey>,
    /// The keys to stop watching, sorted.
    pub removed: Vec<WatchKey>,
}

impl Diff {
    /// Whether nothing starts and nothing stops.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// One walk over two sorted sequences, which allocates nothing if they are equal.
    pub(super) fn between<'a>(
        current: impl Iterator<Item = &'a WatchKey>,
        wanted: impl Iterator<Item = &'a WatchKey>,
    ) -> Self {
        let (mut current, mut wanted) = (current.peekable(), wanted.peekable());
        let mut diff = Self::default();
        while let (Some(old), Some(new)) = (current.peek(), wanted.peek()) {
            match old.cmp(new) {
                Ordering::Less => diff.removed.extend(current.next().cloned()),
                Ordering::Greater => diff.added.extend(wanted.next().cloned()),
                Ordering::Equal => _ = (current.next(), wanted.next()),
            }
        }
        diff.removed.extend(current.cloned());
        diff.added.extend(wanted.cloned());
        diff
    }
}

/// What to start and what to stop, to get from `current` to `wanted`.
///
/// ```
/// use kelson::{
///     object::{Identity, Kind},
///     watch_set::{WatchKey, diff},
/// };
///
/// let key = |kind| WatchKey::new(Identity::Operator, Kind::new("v1", kind));
/// let change = diff(&[key("Pod"), key("Secret")].into(), &[key("Secret"), key("Service")].into());
/// assert_eq!(change.added, [key("Service")]);
/// assert_eq!(change.removed, [key("Pod")]);
/// ```
pub fn diff(current: &WatchSet, wanted: &WatchSet) -> Diff {
    Diff::between(current.iter(), wanted.iter())
}
