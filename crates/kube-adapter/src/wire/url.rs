use std::fmt::Display;

use http::Uri;
use kelson::{
    object::Served,
    port::{ApiError, Query, Reason},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// kube panics if this and the server's own URL come to 64 KiB.
const LONGEST: usize = 60 * 1024;

/// A path and query under construction. Whatever goes into it stays one segment or one value.
pub(super) struct Url {
    text: String,
    has_query: bool,
}

impl Url {
    /// Where the versions of a group are listed.
    pub(super) fn group(group: &str) -> Result<Self, ApiError> {
        let root = Self { text: String::with_capacity(160), has_query: false };
        match group {
            "" => root.segment("root", "api"),
            group => root.segment("root", "apis")?.segment("group", group),
        }
    }

    /// Where the kinds of an `apiVersion` are listed.
    pub(super) fn api_version(api_version: &str) -> Result<Self, ApiError> {
        match api_version.split_once('/') {
            Some(("", _)) => Err(bad_request(format!("{api_version:?} is not a valid apiVersion"))),
            Some((group, version)) => Self::group(group)?.segment("version", version),
            None => Self::group("")?.segment("version", api_version),
        }
    }

    /// The objects of a kind, in one namespace or in all.
    pub(super) fn collection(served: &Served, namespace: Option<&str>) -> Result<Self, ApiError> {
        let mut url = Self::api_version(served.kind().api_version())?;
        if let Some(namespace) = namespace.filter(|_| served.is_namespaced()) {
            url = url.segment("resource", "namespaces")?.segment("namespace", namespace)?;
        }
        url.segment("resource", served.plural())
    }

    /// The objects that a query selects.
    pub(super) fn query(query: &Query) -> Result<Self, ApiError> {
        let mut url = Self::collection(&query.served, query.namespace.as_deref())?;
        if !query.labels.is_empty() {
            url.parameter("labelSelector", &query.labels.query().map_err(bad_request)?);
        }
        if !query.fields.is_empty() {
            let terms = query.fields.iter().map(|(path, value)| field_term(path, value));
            url.parameter("fieldSelector", &terms.collect::<Result<Vec<_>, _>>()?.join(","));
        }
        Ok(url)
    }

    /// Adds one segment. The server decodes a path before it routes it, so escaping cannot make a slash safe.
    pub(super) fn segment(mut self, what: &str, segment: &str) -> Result<Self, ApiError> {
        if matches!(segment, "" | "." | "..") || segment.contains(['/', '%']) {
            let rule = r#"it may not be empty, "." or "..", or contain "/" or "%""#;
            return Err(bad_request(format!("{segment:?} is not a valid {what}: {rule}")));
        }
        self.text.push('/');
        self.text.extend(utf8_percent_encode(segment, RESERVED));
        Ok(self)
    }

    pub(super) fn parameter(&mut self, name: &str, value: &str) {
        self.text.extend([if self.has_query { "&" } else { "?" }, name, "="]);
        self.text.extend(utf8_percent_encode(value, RESERVED));
        self.has_query = true;
    }

    pub(super) fn finish(self) -> Result<Uri, ApiError> {
        if self.text.len() > LONGEST {
            return Err(bad_request(format!("the request's URL is longer than {LONGEST} bytes")));
        }
        Uri::try_from(self.text).map_err(bad_request)
    }
}

/// A selector has an escape for values, and none for paths.
fn field_term(path: &str, value: &str) -> Result<String, ApiError> {
    if path.is_empty() || path.contains(['\\', ',', '=', '!']) {
        return Err(bad_request(format!("{path:?} is not a field that can be selected on")));
    }
    Ok(format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")))
}

pub(super) fn bad_request(message: impl Display) -> ApiError {
    ApiError::new(Reason::BadRequest, message.to_string())
}

#[cfg(test)]
mod tests {
    use kelson::object::{Kind, Selector};

    use super::*;

    fn roles() -> Served {
        Served::new(Kind::new("rbac.authorization.k8s.io/v1", "Role"), "roles", true)
    }

    #[test]
    fn a_name_stays_one_segment() {
        let url = Url::collection(&roles(), Some("n")).unwrap().segment("name", "a:b ?#é").unwrap();
        let expected = "/apis/rbac.authorization.k8s.io/v1/namespaces/n/roles/a%3Ab%20%3F%23%C3%A9";
        assert_eq!(url.finish().unwrap(), expected);
    }

    #[test]
    fn what_would_change_the_path_is_refused() {
        for bad in ["", ".", "..", "a/b", "%2e%2e"] {
            assert!(Url::collection(&roles(), Some(bad)).is_err(), "namespace {bad:?}");
            assert!(Url::api_version(&format!("{bad}/v1")).is_err(), "group {bad:?}");
            assert!(Url::api_version(&format!("apps/{bad}")).is_err(), "version {bad:?}");
        }
        let long = Url::group(&"a".repeat(LONGEST)).unwrap();
        assert_eq!(long.finish().unwrap_err().reason(), Reason::BadRequest);
    }

    #[test]
    fn selector_values_stay_values() {
        let query = Query::new(&roles()).matching(Selector::default().exists("a/b"));
        let url = Url::query(&query.field("metadata.name", r"x,y=z\&")).unwrap().finish().unwrap();
        let expected = "labelSelector=a%2Fb&fieldSelector=metadata.name%3Dx%5C%2Cy%5C%3Dz%5C%5C%26";
        assert_eq!(url.query(), Some(expected));
        assert!(Url::query(&Query::new(&roles()).field("a=b,c", "d")).is_err());
    }
}
