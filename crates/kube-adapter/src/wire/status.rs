use std::time::Duration;

use http::StatusCode;
use kelson::port::{ApiError, Reason};
use serde::Deserialize;

/// What the server says of a URL that it has no route for.
const NO_ROUTE: &str = "the server could not find the requested resource";

/// The server's account of a failure.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    kind: String,
    code: u16,
    reason: String,
    message: String,
    details: Option<Details>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    causes: Option<Vec<Cause>>,
    retry_after_seconds: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    field: String,
    reason: String,
    message: String,
}

impl Status {
    /// Reads the reply to a failed call. Any other body than a `Status` is left unquoted: it may be a proxy's
    /// page, or come from whatever an untrusted kubeconfig points at.
    pub(super) fn of_reply(code: StatusCode, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<Self>(body).ok().filter(|status| status.kind == "Status");
        let mut status = Self { code: code.as_u16(), ..status.unwrap_or_default() };
        if status.message.is_empty() {
            status.message = match code {
                StatusCode::NOT_FOUND => NO_ROUTE.into(),
                code => format!("the server answered {code}"),
            };
        }
        status
    }

    pub(super) fn into_error(mut self) -> ApiError {
        let details = self.details.take().unwrap_or_default();
        let mut error = ApiError::new(self.reason(&details), self.message);
        for cause in details.causes.iter().flatten() {
            error = error.with_cause(&cause.field, &cause.reason, &cause.message);
        }
        match details.retry_after_seconds {
            0 => error,
            seconds => error.with_retry_after(Duration::from_secs(seconds.into())),
        }
    }

    fn reason(&self, details: &Details) -> Reason {
        // A version from the future, as after etcd is restored, is cured as one from the past is: by a relist.
        if details.causes.iter().flatten().any(|cause| cause.reason == "ResourceVersionTooLarge") {
            return Reason::Expired;
        }
        match (self.code, self.reason.as_str()) {
            (400, _) => Reason::BadRequest,
            (401, _) => Reason::Unauthorized,
            (403, _) => Reason::Forbidden,
            (404, _) if details.name.is_empty() && self.message.starts_with(NO_ROUTE) => Reason::UnknownKind,
            (404, _) => Reason::NotFound,
            (405 | 406 | 415, _) => Reason::Unsupported,
            (409, "AlreadyExists") => Reason::AlreadyExists,
            (409, _) => Reason::Conflict,
            (410, _) => Reason::Expired,
            (413 | 414 | 431, _) => Reason::TooLarge,
            (422, _) => Reason::Invalid,
            (429, _) => Reason::TooManyRequests,
            (408 | 504, _) | (500, "ServerTimeout") => Reason::Timeout,
            (502 | 503, _) => Reason::Unavailable,
            _ => Reason::Internal,
        }
    }
}

/// Cuts the values out of an error about a Secret. The server quotes a value of the wrong type, and the whole
/// object when it cannot decode the result of a patch.
pub(super) fn without_values(error: ApiError) -> ApiError {
    fn cut(message: &str) -> &str {
        let quotes = [": Invalid value: \"{", ": Invalid value: \"map[", ", got "];
        &message[..quotes.iter().filter_map(|quote| message.find(quote)).min().unwrap_or(message.len())]
    }
    if cut(error.message()) == error.message() {
        return error;
    }
    ApiError::new(
        error.reason(),
        format!("{} (the rest is left out: it quotes the Secret)", cut(error.message())),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn error(code: u16, mut status: Value) -> ApiError {
        status["kind"] = json!("Status");
        Status::of_reply(code.try_into().unwrap(), status.to_string().as_bytes()).into_error()
    }

    #[test]
    fn every_status_has_its_reason() {
        let too_new = json!({"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
        for (code, status, reason) in [
            (404, json!({"message": "pods \"a\" not found", "details": {"name": "a"}}), Reason::NotFound),
            (404, json!({"message": NO_ROUTE, "details": {}}), Reason::UnknownKind),
            (409, json!({"reason": "AlreadyExists"}), Reason::AlreadyExists),
            (409, json!({"reason": "Conflict", "details": null}), Reason::Conflict),
            (410, json!({"reason": "Gone"}), Reason::Expired),
            (415, json!({}), Reason::Unsupported),
            (500, json!({"reason": "ServerTimeout"}), Reason::Timeout),
            (500, json!({}), Reason::Internal),
            (504, json!({}), Reason::Timeout),
            (504, too_new, Reason::Expired),
            (302, json!({}), Reason::Internal),
        ] {
            assert_eq!(error(code, status.clone()).reason(), reason, "{code} {status}");
        }
    }

    #[test]
    fn a_body_that_is_no_status_is_not_quoted() {
        let error = Status::of_reply(StatusCode::BAD_GATEWAY, br#"{"message": "private"}"#).into_error();
        assert_eq!(
            (error.reason(), error.message()),
            (Reason::Unavailable, "the server answered 502 Bad Gateway")
        );
        let error = Status::of_reply(StatusCode::NOT_FOUND, b"404 page not found").into_error();
        assert_eq!(error.reason(), Reason::UnknownKind);
    }
}
