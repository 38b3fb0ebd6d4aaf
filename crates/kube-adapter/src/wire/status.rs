use std::time::Duration;

use http::StatusCode;
use kelson::port::{ApiError, Reason};
use kube::core::{Status, TypeMeta, response::StatusCause};

/// What the server says of a URL that it has no route for.
const NO_ROUTE: &str = "the server could not find the requested resource";

/// Reads the reply to a failed call. Any other body than a `Status` is left unquoted: it may be a proxy's
/// page, or come from whatever an untrusted kubeconfig points at.
pub(super) fn error_of_reply(code: StatusCode, body: &[u8]) -> ApiError {
    let is_status = serde_json::from_slice::<TypeMeta>(body).is_ok_and(|types| types.kind == "Status");
    let status = serde_json::from_slice::<Status>(body).ok().filter(|_| is_status);
    let mut status = status.unwrap_or_default().with_code(code.as_u16());
    if status.message.is_empty() {
        status.message = match code {
            StatusCode::NOT_FOUND => NO_ROUTE.into(),
            code => format!("the server answered {code}"),
        };
    }
    error_of(&status)
}

pub(super) fn error_of(status: &Status) -> ApiError {
    let mut error = ApiError::new(reason(status), &status.message);
    for cause in causes(status) {
        error = error.with_cause(&cause.field, &cause.reason, &cause.message);
    }
    match status.details.as_ref().map_or(0, |details| details.retry_after_seconds) {
        0 => error,
        seconds => error.with_retry_after(Duration::from_secs(seconds.into())),
    }
}

fn causes(status: &Status) -> impl Iterator<Item = &StatusCause> {
    status.details.iter().flat_map(|details| &details.causes)
}

fn reason(status: &Status) -> Reason {
    // A version from the future, as after etcd is restored, is cured as one from the past is: by a relist.
    if causes(status).any(|cause| cause.reason == "ResourceVersionTooLarge") {
        return Reason::Expired;
    }
    let names_no_object = status.details.as_ref().is_none_or(|details| details.name.is_empty());
    match (status.code, status.reason.as_str()) {
        (400, _) => Reason::BadRequest,
        (401, _) => Reason::Unauthorized,
        (403, _) => Reason::Forbidden,
        (404, _) if names_no_object && status.message.starts_with(NO_ROUTE) => Reason::UnknownKind,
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
        (status["apiVersion"], status["kind"]) = (json!("v1"), json!("Status"));
        error_of_reply(code.try_into().unwrap(), status.to_string().as_bytes())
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
        let error = error_of_reply(StatusCode::BAD_GATEWAY, br#"{"message": "private"}"#);
        assert_eq!(
            (error.reason(), error.message()),
            (Reason::Unavailable, "the server answered 502 Bad Gateway")
        );
        let error = error_of_reply(StatusCode::NOT_FOUND, b"404 page not found");
        assert_eq!(error.reason(), Reason::UnknownKind);
    }
}
