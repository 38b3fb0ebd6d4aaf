use std::{error::Error as StdError, fmt, sync::Arc, time::Duration};

use super::Outcome;
use crate::{
    object::{DecodeError, InvalidSelector, ManifestError, text::elide},
    port::{ApiError, Reason},
    status::Verdict,
};

/// What the server says, with a 500 although the fault is ours, of an applied value that it cannot parse, such as a
/// quantity.
const UNDECODABLE_APPLY: &str = "unable to convert unstructured object";
/// The same, of an applied field that the schema lacks or gives another type.
const MISFIT_APPLY: &str = "failed to create typed patch object";
/// Follows that, if a list has two items with one key, such as a variable's name.
const REPEATED_KEY: &str = "duplicate entries for key";

/// The result of a step, or of a function that a step calls.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a step failed. It makes the owner's `Ready` condition False, with this reason and message.
///
/// An error is transient, and retried with backoff, or terminal, and waits for a change. `?` converts any standard
/// error: input that the server or a decoder rejects is terminal, and everything else is transient. Kelson's own writes
/// are retried slowly even then, since the cause of a refusal may lie outside the owner.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    class: Class,
    reason: String,
    message: String,
    path: Option<Arc<str>>,
    retry_within: Option<Duration>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// In order of precedence when errors are joined.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Transient,
    Terminal,
    /// What we read was stale. The retry is quiet.
    Conflict,
}

/// Nothing that we can watch tells us when a right is granted, or an admission policy is lifted.
const FORBIDDEN_RETRY: Duration = Duration::from_secs(15);

impl Error {
    fn new(class: Class, reason: &str, message: String) -> Self {
        Self(Box::new(Details {
            class,
            reason: reason.into(),
            message,
            path: None,
            retry_within: None,
            source: None,
        }))
    }

    /// An error that may pass by itself.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(Class::Transient, "Error", message.to_string())
    }

    /// An error that only a change to the owner, or to something that it tracks, can cure.
    pub fn terminal(message: impl fmt::Display) -> Self {
        Self::new(Class::Terminal, "Invalid", message.to_string())
    }

    /// Converts as `?` does, for what `?` cannot take: a `Box<dyn Error>`, or an `anyhow::Error`.
    ///
    /// ```
    /// let boxed: Box<dyn std::error::Error + Send + Sync> = std::fmt::Error.into();
    /// assert!(kelson::Error::from_boxed(boxed).downcast_ref::<std::fmt::Error>().is_some());
    /// ```
    pub fn from_boxed(source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let source = source.into();
        let any: &(dyn StdError + 'static) = &*source;
        let mut message = source.to_string();
        for cause in std::iter::successors(any.source(), |cause| (*cause).source()).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        // The server quotes what it rejects, which may be megabytes long.
        if any.is::<ApiError>() {
            message = elide(&message).into();
        }
        let mut error = match any.downcast_ref::<ApiError>().map(ApiError::reason) {
            Some(Reason::Conflict) => Self::conflict(message),
            Some(Reason::Invalid | Reason::BadRequest | Reason::TooLarge) => Self::terminal(message),
            Some(Reason::Internal) if message.contains(UNDECODABLE_APPLY) => Self::terminal(message),
            Some(Reason::Internal) if message.contains(MISFIT_APPLY) && message.contains(REPEATED_KEY) => {
                let place = message.split_once("): ").map_or(&*message, |(_, place)| place);
                Self::terminal(format!("a list has the same item twice, and one must go: {place}"))
            }
            // An update of the CRD may cure it, and that wakes no one.
            Some(Reason::Internal) if message.contains(MISFIT_APPLY) => {
                Self::transient(message).with_reason("Invalid")
            }
            Some(Reason::Forbidden) => {
                Self::transient(message).with_reason("Forbidden").retry_within(FORBIDDEN_RETRY)
            }
            Some(reason) => Self::transient(message).with_reason(format!("{reason:?}")),
            None if any.is::<DecodeError>() => Self::terminal(message).with_reason("Undecodable"),
            None if any.is::<ManifestError>() => Self::terminal(message).with_reason("InvalidManifests"),
            None if any.is::<InvalidSelector>() => Self::terminal(message),
            None => Self::transient(message),
        };
        error.0.source = Some(source.into());
        error
    }

    pub(crate) fn conflict(message: impl fmt::Display) -> Self {
        Self::new(Class::Conflict, "Conflict", message.to_string())
    }

    /// Sets the reason that conditions and events show: one word in UpperCamelCase.
    #[must_use]
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.0.reason = reason.into();
        self
    }

    /// Retries after `delay` at the latest, whatever the backoff has grown to, and even if it is terminal.
    #[must_use]
    pub fn retry_within(mut self, delay: Duration) -> Self {
        self.0.retry_within = Some(self.0.retry_within.map_or(delay, |earlier| earlier.min(delay)));
        self
    }

    /// For a write that holds no input to correct, such as a delete. If that is called invalid, a policy refused it.
    pub(crate) fn until_admitted(self) -> Self {
        if self.is_terminal() { self.retry_within(FORBIDDEN_RETRY) } else { self }
    }

    /// Says what was being done, in front of the message.
    #[must_use]
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    /// The reason that conditions and events show.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// The message, without the step's path.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether it waits for a change.
    pub fn is_terminal(&self) -> bool {
        self.0.class == Class::Terminal
    }

    /// Whether a write failed because what the pass read was stale. Such a pass is repeated quietly.
    pub fn is_conflict(&self) -> bool {
        self.0.class == Class::Conflict
    }

    /// The error that it was converted from, if that is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.source.as_deref()?.downcast_ref()
    }

    /// Why the cluster refused, if it did.
    pub fn api_reason(&self) -> Option<Reason> {
        self.downcast_ref::<ApiError>().map(ApiError::reason)
    }

    /// One error for two. It is retried if either would be, and quiet only if both are.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let (mut joined, other) = if self.is_conflict() { (other, self) } else { (self, other) };
        if other.is_conflict() && joined.is_terminal() {
            joined.0.class = Class::Transient;
        }
        joined.0.class = joined.0.class.min(other.0.class);
        if !other.is_conflict() && !joined.0.message.contains(other.message()) {
            joined.0.message = format!("{joined}; {other}");
            joined.0.path = Some("".into());
        }
        other.0.retry_within.into_iter().fold(joined, Self::retry_within)
    }

    /// The merged outcome of `results`, or all of their errors.
    pub(crate) fn gather(results: impl IntoIterator<Item = Result<Outcome>>) -> Result<Outcome> {
        let joined = results.into_iter().reduce(|all, next| match (all, next) {
            (Ok(all), Ok(next)) => Ok(all.and(next)),
            (Err(all), Err(next)) => Err(all.and(next)),
            (Err(error), Ok(outcome)) | (Ok(outcome), Err(error)) => {
                Err(outcome.delay().into_iter().fold(error, Self::retry_within))
            }
        });
        joined.unwrap_or_else(|| Ok(Outcome::done()))
    }

    /// Names the step that it came from, unless a nested one has.
    pub(crate) fn at(mut self, path: &Arc<str>) -> Self {
        self.0.path.get_or_insert_with(|| path.clone());
        self
    }

    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    pub(crate) fn retry_limit(&self) -> Option<Duration> {
        self.0.retry_within
    }

    pub(crate) fn verdict(&self) -> Verdict {
        Verdict::no(self.reason()).because(self.to_string())
    }
}

impl<E: StdError + Send + Sync + 'static> From<E> for Error {
    fn from(source: E) -> Self {
        Self::from_boxed(source)
    }
}

impl From<Error> for Box<dyn StdError + Send + Sync> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.path.as_deref() {
            None | Some("") => f.write_str(self.message()),
            Some(path) => write!(f, "{path}: {}", self.message()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.reason())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_errors_keep_every_cause_and_the_keener_retry() {
        let invalid = || Error::terminal("bad image").at(&"web".into());
        let joined = invalid().and(Error::transient("timed out").at(&"dns".into()));
        assert_eq!(
            (joined.to_string().as_str(), joined.is_terminal()),
            ("web: bad image; dns: timed out", false)
        );

        let joined = Error::conflict("stale").and(invalid());
        assert_eq!(joined.to_string(), "web: bad image");
        assert!(!joined.is_terminal() && !joined.is_conflict());
    }

    #[test]
    fn a_500_that_blames_the_applied_object_is_invalid_input() {
        for (message, reason, terminal) in [
            (
                "unable to convert unstructured object to /v1, Kind=Pod: quantities must match",
                "Invalid",
                true,
            ),
            (
                "failed to create typed patch object: .spec.shape: field not declared in schema",
                "Invalid",
                false,
            ),
            ("failed to convert new object to proper version: conversion webhook failed", "Internal", false),
        ] {
            let error = Error::from(ApiError::new(Reason::Internal, message));
            assert_eq!((error.reason(), error.is_terminal()), (reason, terminal), "{message}");
        }
    }

    #[test]
    fn a_failure_keeps_the_requeue_of_the_steps_before_it() {
        let minute = Duration::from_secs(60);
        let error =
            Error::gather([Ok(Outcome::requeue_after(minute)), Err(Error::terminal("no"))]).unwrap_err();
        assert_eq!(error.retry_limit(), Some(minute));
    }
}
