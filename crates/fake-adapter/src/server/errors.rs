//! The failures that several verbs share, in the server's words.

use kelson::port::{ApiError, Reason};

pub(super) fn bad_request(message: impl Into<String>) -> ApiError {
    ApiError::new(Reason::BadRequest, message)
}

pub(super) fn not_found(bucket: &str, name: &str) -> ApiError {
    ApiError::new(Reason::NotFound, format!("{bucket} {name:?} not found"))
}

pub(super) fn forbidden(bucket: &str, name: &str, why: &str) -> ApiError {
    let subject = if name.is_empty() { bucket.into() } else { format!("{bucket} {name:?}") };
    ApiError::new(Reason::Forbidden, format!("{subject} is forbidden: {why}"))
}

pub(super) fn conflict(bucket: &str, name: &str, why: &str) -> ApiError {
    ApiError::new(Reason::Conflict, format!("Operation cannot be fulfilled on {bucket} {name:?}: {why}"))
}

pub(super) fn stale(bucket: &str, name: &str) -> ApiError {
    let why = "the object has been modified; please apply your changes to the latest version and try again";
    conflict(bucket, name, why)
}

pub(super) fn not_modelled(what: &str) -> ApiError {
    ApiError::new(Reason::Unsupported, format!("the fake cluster does not model {what}"))
}
