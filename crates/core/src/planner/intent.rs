//! What a child, a block node or a list of objects asks for.

use std::collections::BTreeMap;

use crate::object::Kind;

/// Whether an object gets an owner reference, if it is not retained.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// It does, and an illegal one is refused.
    Required,
    WhereLegal,
    None,
}

/// Whether the objects at a path are to outlive it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retention {
    No,
    Yes,
    /// The input that would say cannot be had.
    Unknown,
}

/// What a pass knows of a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    /// It has not run, or waits, holds or has failed. All of its objects stay.
    Pending,
    /// Its object has the desired form. Any other at this path is left over.
    Written,
    Unwanted,
}

/// One wanted object, apart from its content.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Intent<'a> {
    pub(crate) kind: &'a Kind,
    pub(crate) path: &'a str,
    /// Higher is torn down first.
    pub(crate) order: u32,
    pub(crate) ownership: Ownership,
    pub(crate) retain: bool,
}

/// Values that hold for a path and all below it, up to a path with a value of its own.
#[derive(Debug, Clone)]
pub(crate) struct PathMap<T>(BTreeMap<String, T>);

impl<T> Default for PathMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> PathMap<T> {
    pub(crate) fn set(&mut self, path: &str, value: T) {
        self.0.insert(path.into(), value);
    }

    /// As [`set`](Self::set), and drops the values below `path`.
    pub(crate) fn reset(&mut self, path: &str, value: T) {
        // `0` is the character after `/`.
        self.0.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).for_each(drop);
        self.set(path, value);
    }

    pub(crate) fn get(&self, path: &str) -> Option<T> {
        ancestors(path).find_map(|path| self.0.get(path)).copied()
    }

    /// The paths below `path` that have a value of their own.
    pub(crate) fn below(&self, path: &str) -> impl Iterator<Item = &str> {
        self.0.range(format!("{path}/")..format!("{path}0")).map(|(path, _)| &**path)
    }
}

/// `path`, and then each path above it.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0))
}
