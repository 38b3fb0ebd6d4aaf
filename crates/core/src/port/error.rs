use std::{sync::Arc, time::Duration};

/// Why a call to a cluster failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// 400, or a request that was not sent because it is malformed.
    BadRequest,
    /// 401, or an identity whose credentials cannot be used.
    Unauthorized,
    /// 403.
    Forbidden,
    /// 404 for an object, or for the namespace that it should be created in.
    NotFound,
    /// The cluster does not serve the kind: discovery lacks it, or its URL gives 404.
    UnknownKind,
    /// 405 or 415, or something that the fake cluster does not model.
    Unsupported,
    /// 409 from a create.
    AlreadyExists,
    /// 409 from a stale version, a failed precondition, or another manager's field.
    Conflict,
    /// 410: a version or continue token is too old.
    Expired,
    /// 413.
    TooLarge,
    /// 422.
    Invalid,
    /// 429.
    TooManyRequests,
    /// Any other failure that the server reported, or a reply that could not be read.
    Internal,
    /// 504, or no reply within the deadline. A write may have taken effect.
    Timeout,
    /// 503, or the connection failed. A write may have taken effect.
    Unavailable,
}

impl Reason {
    /// The HTTP status that a server gives for it.
    pub fn code(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound | Self::UnknownKind => 404,
            Self::Unsupported => 405,
            Self::AlreadyExists | Self::Conflict => 409,
            Self::Expired => 410,
            Self::TooLarge => 413,
            Self::Invalid => 422,
            Self::TooManyRequests => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
            Self::Timeout => 504,
        }
    }
}

/// One entry of a `Status`'s `details.causes`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// The field, such as `spec.selector`.
    pub field: String,
    /// The kind of fault, such as `FieldValueInvalid`.
    pub reason: String,
    /// What is wrong with it.
    pub message: String,
}

/// A failed call to a cluster, with the server's own message. Cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct ApiError(Arc<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    reason: Reason,
    message: String,
    causes: Vec<Cause>,
    retry_after: Option<Duration>,
    is_provisional: bool,
}

impl ApiError {
    /// An error without causes.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            reason,
            message: message.into(),
            causes: Vec::new(),
            retry_after: None,
            is_provisional: false,
        }))
    }

    /// Adds a cause.
    #[must_use]
    pub fn with_cause(mut self, field: &str, reason: &str, message: &str) -> Self {
        let cause = Cause { field: field.into(), reason: reason.into(), message: message.into() };
        Arc::make_mut(&mut self.0).causes.push(cause);
        self
    }

    /// Records how long the server asked the client to wait.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        Arc::make_mut(&mut self.0).retry_after = Some(delay);
        self
    }

    /// Sets [`is_provisional`](Self::is_provisional).
    #[doc(hidden)]
    #[must_use]
    pub fn provisional(mut self, is_provisional: bool) -> Self {
        Arc::make_mut(&mut self.0).is_provisional = is_provisional;
        self
    }

    /// Whether this failure of a watch only means that nothing is known yet: the server is slow, or has been out of
    /// reach for less than a minute.
    pub fn is_provisional(&self) -> bool {
        self.0.is_provisional
    }

    /// Why the call failed.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// The server's message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The fields at fault.
    pub fn causes(&self) -> &[Cause] {
        &self.0.causes
    }

    /// How long the server asked the client to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }
}
