use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use kube_core::ObjectMeta;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Key, Kind, text::elide};

mod applied;
mod fields;
mod layout;
mod scan;

pub(crate) use fields::Fields;
use layout::{Layout, Part};
pub use scan::Scan;

/// An object of any kind, held as its JSON text and a small header, and decoded on demand. Cheap to clone.
///
/// Its `Debug` form shows the header only, so a Secret cannot reach a log through it.
#[derive(Clone)]
pub struct RawObject(Arc<Layout>);

/// JSON that is not an object, or that does not fit the Rust type asked for.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(String);

impl RawObject {
    /// Takes a server's reply whole. `kind` is written into it, since the items of a list may lack it.
    pub fn parse(kind: &Kind, json: &str) -> Result<Self, DecodeError> {
        Self::build(kind, Scan::of(json, false))
    }

    /// Like [`parse`](Self::parse) followed by [`trimmed`](Self::trimmed), in one go.
    pub fn parse_trimmed(kind: &Kind, json: &str) -> Result<Self, DecodeError> {
        Self::build(kind, Scan::of(json, true))
    }

    /// Like [`parse_trimmed`](Self::parse_trimmed), for an item of a list that need not be scanned again.
    #[doc(hidden)]
    pub fn from_scan(kind: &Kind, scan: Scan<'_>) -> Result<Self, DecodeError> {
        Self::build(kind, Ok(scan))
    }

    /// Takes a JSON value that names its own `apiVersion` and `kind`.
    pub fn from_value(value: &Value) -> Result<Self, DecodeError> {
        match (value["apiVersion"].as_str(), value["kind"].as_str()) {
            (Some(api_version), Some(kind)) => Self::parse(&Kind::new(api_version, kind), &value.to_string()),
            _ => Err(DecodeError("an object needs an apiVersion and a kind".into())),
        }
    }

    fn build(kind: &Kind, scan: serde_json::Result<Scan<'_>>) -> Result<Self, DecodeError> {
        scan.and_then(|scan| Layout::new(kind, scan))
            .map(|layout| Self(Arc::new(layout)))
            .map_err(|error| DecodeError(format!("a {kind} is not a well-formed object: {error}")))
    }

    /// The object without `metadata.managedFields`, as stores hold it. What Kelson's own field managers have
    /// applied is still known.
    #[must_use]
    pub fn trimmed(&self) -> Self {
        self.0.trimmed().map_or_else(|| self.clone(), |layout| Self(Arc::new(layout)))
    }

    /// The kind.
    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// The namespace and name.
    pub fn key(&self) -> Key {
        Key::new(self.namespace(), self.name())
    }

    /// `metadata.namespace`.
    pub fn namespace(&self) -> Option<&str> {
        self.0.filled(Part::Namespace)
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        self.0.part(Part::Name)
    }

    /// `metadata.uid`.
    pub fn uid(&self) -> &str {
        self.0.part(Part::Uid)
    }

    /// `metadata.resourceVersion`.
    pub fn resource_version(&self) -> &str {
        self.0.part(Part::Version)
    }

    /// `metadata.generation`.
    pub fn generation(&self) -> Option<i64> {
        Some(self.0.generation).filter(|generation| *generation != 0)
    }

    /// Whether it has a deletion timestamp.
    pub fn is_terminating(&self) -> bool {
        self.0.terminating
    }

    /// The UID that stores index it by: that of its controller reference, or else the one in its mark or its
    /// owner label.
    pub fn owner_uid(&self) -> Option<&str> {
        self.0.filled(Part::Owner)
    }

    /// `metadata.labels`, decoded.
    pub fn labels(&self) -> BTreeMap<String, String> {
        #[derive(Default, Deserialize)]
        struct Labels {
            labels: Option<BTreeMap<String, String>>,
        }
        self.metadata_as::<Labels>().unwrap_or_default().labels.unwrap_or_default()
    }

    /// `metadata`, decoded.
    pub fn metadata(&self) -> Result<ObjectMeta, DecodeError> {
        serde_json::from_str(self.0.metadata()).map_err(|error| self.undecodable("metadata", &error))
    }

    /// `status`, decoded; null if it has none.
    pub(crate) fn status(&self) -> Result<Value, DecodeError> {
        #[derive(Deserialize)]
        struct StatusOnly {
            #[serde(default)]
            status: Value,
        }
        self.decode().map(|StatusOnly { status }| status)
    }

    /// Some of `metadata`, borrowed where it can be.
    pub(crate) fn metadata_as<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(self.0.metadata()).ok()
    }

    /// The JSON text.
    pub fn json(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.0.part(Part::Json))
    }

    /// Decodes it into any type. The error names the object and the field.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        let json = self.json();
        serde_json::from_str(&json).map_err(|error| {
            // Tracking the path costs time, so only a failure pays for it.
            let tracked =
                serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(&json));
            self.undecodable(&tracked.err().map(|error| error.path().to_string()).unwrap_or_default(), &error)
        })
    }

    fn undecodable(&self, field: &str, error: &serde_json::Error) -> DecodeError {
        // serde quotes the value that it could not read.
        let cause = if self.kind().is("", "Secret") { "unexpected value".into() } else { error.to_string() };
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        DecodeError(elide(&format!("cannot decode {self}: {field}: {cause}")).into())
    }

    /// What the Kelson field manager `manager` has applied to the main resource.
    pub(crate) fn applied_fields(&self, manager: &str) -> Option<Arc<Fields>> {
        self.0.applied.fields(manager)
    }

    /// Whether Kelson's field managers own some of it, and the same of `other`.
    pub(crate) fn has_same_applied_fields(&self, other: &Self) -> bool {
        self.0.applied.is_same(&other.0.applied)
    }

    pub(crate) fn was_applied_by(&self, manager: &str) -> bool {
        self.0.applied.has(manager)
    }

    /// How many bytes it holds.
    pub fn size(&self) -> usize {
        self.0.size()
    }
}

/// Names the object, as in `Deployment shop/web`.
impl fmt::Display for RawObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind().name(), self.key())
    }
}

impl fmt::Debug for RawObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}@{}", self.resource_version())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config_map() -> Value {
        json!({"metadata": {"name": "a\"<b", "namespace": "n", "uid": "u", "resourceVersion": "7",
            "labels": {"kelson.dev/owner": "o"},
            "managedFields": [
                {"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:x": {}}},
                {"manager": "kelson/site", "operation": "Apply", "fieldsV1": {"f:data": {}}}]},
            "data": {"k": 1}})
    }

    #[test]
    fn a_list_item_gets_its_kind_and_a_header() {
        let raw = RawObject::parse(&Kind::new("v1", "ConfigMap"), &config_map().to_string()).unwrap();
        let mut expected = config_map();
        (expected["apiVersion"], expected["kind"]) = (json!("v1"), json!("ConfigMap"));
        assert_eq!(raw.decode::<Value>().unwrap(), expected);
        assert_eq!(
            format!("{raw:?} {} {:?}", raw.uid(), raw.owner_uid()),
            "ConfigMap n/a\"<b@7 u Some(\"o\")"
        );
    }

    #[test]
    fn trimming_keeps_only_what_we_applied() {
        let raw =
            RawObject::parse(&Kind::new("v1", "ConfigMap"), &config_map().to_string()).unwrap().trimmed();
        assert_eq!(raw.metadata().unwrap().managed_fields, None);
        assert_eq!(raw.applied_fields("kelson/site").as_deref(), Some(&Fields::new(json!({"f:data": {}}))));
        assert_eq!(raw.applied_fields("kubectl"), None);
    }

    #[test]
    fn trimming_later_gives_what_trimming_at_once_does() {
        let kind = Kind::new("v1", "Odd\"Kind");
        let alone = json!({"metadata": {"managedFields": []}, "a\"\n": 1});
        for object in [config_map(), alone, json!({"metadata": {"managedFields": null}}), json!({})] {
            let whole = RawObject::parse(&kind, &object.to_string()).unwrap();
            let at_once = RawObject::parse_trimmed(&kind, &object.to_string()).unwrap();
            let (stored, trimmed) = (whole.decode::<Value>().unwrap(), whole.trimmed());
            assert_eq!(stored["metadata"]["managedFields"], object["metadata"]["managedFields"]);
            assert_eq!((&stored["kind"], &stored["a\"\n"]), (&json!("Odd\"Kind"), &object["a\"\n"]));
            assert_eq!(trimmed.json(), at_once.json());
            assert_eq!(trimmed.metadata().unwrap(), at_once.metadata().unwrap());
        }
    }

    #[test]
    fn a_decode_error_names_the_field() {
        let raw = RawObject::parse(&Kind::new("v1", "ConfigMap"), &config_map().to_string()).unwrap();
        let error = raw.decode::<k8s_openapi::api::core::v1::ConfigMap>().unwrap_err().to_string();
        assert!(error.contains("data.k: invalid type"), "{error}");
    }
}
