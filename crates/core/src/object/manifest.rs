mod entry;
mod error;
mod json;
mod limits;
pub(crate) mod memory;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use std::{collections::BTreeMap, fmt, io::Read};

use entry::{Entry, Id};
pub use error::ManifestError;
use error::{Fault, Place};
use flate2::read::MultiGzDecoder;
use limits::Usage;
use serde_json::Value;

/// Objects of any kinds, read from YAML or JSON text, in the order in which they were written.
///
/// ```
/// use kelson::object::Manifests;
///
/// let mut bundle = Manifests::default().default_namespace("shop");
/// bundle.add("a.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: token, uid: 1f3c}")?;
/// assert_eq!(bundle.iter().next().unwrap()["metadata"], serde_json::json!({"name": "token"}));
///
/// let again = r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token", "namespace": "shop"}}"#;
/// assert_eq!(
///     bundle.add("b.json", again).unwrap_err().to_string(),
///     "b.json, document 1, line 1: Secret shop/token is already defined in a.yaml, document 1, line 1"
/// );
/// # Ok::<(), kelson::object::ManifestError>(())
/// ```
///
/// # What it reads
///
/// - YAML with any number of documents, empty ones too, with anchors and merge keys; JSON objects one after
///   another; an array of objects. A byte order mark and CRLF make no difference.
/// - `kind: List` and typed lists such as `ConfigMapList`, which give their items. A named object of a kind that
///   merely ends in `List` is an object.
/// - Exports. It drops `status`, the metadata that a server sets, `ownerReferences`, kubectl's last-applied
///   annotation, a Deployment's revision annotation, and the marks that Kelson leaves.
///
/// YAML means what it means to kubectl: `yes` and `on` are true, `0644` is 420, `1e3` is 1000, a date is text,
/// and a merge key overrides the keys that stand before it.
///
/// # What it refuses
///
/// Text that does not parse, a repeated key, an object without a well-formed `apiVersion`, `kind` and name,
/// labels or annotations that are not text, two objects of one group, kind, namespace and name, and input past
/// these limits, which count all sources together:
///
/// | limit | value |
/// | --- | --- |
/// | text | 32 MiB |
/// | text that comes from gzip | 8 MiB |
/// | objects | 20,000 |
/// | keys and values | 2,000,000 |
/// | nesting, within a document | 100 levels |
/// | memory of the values, with what aliases copy and two more copies of the largest object | 28 MiB, or 17 times the text if that is more |
///
/// Neither an error nor the `Debug` form shows a field's value.
#[derive(Clone, Default)]
pub struct Manifests {
    objects: Vec<Value>,
    places: BTreeMap<Id, Place>,
    default_namespace: Option<String>,
    usage: Usage,
    /// How many bytes of text have come from gzip.
    unpacked: usize,
}

/// Less than the limit for all text, since a few kilobytes of gzip can reach it, and the memory allowed grows with it.
const MAX_UNPACKED: usize = 8 << 20;

/// A document that is not empty.
struct Document {
    number: usize,
    line: usize,
    value: Value,
}

impl Manifests {
    /// Reads one text.
    pub fn parse(text: &str) -> Result<Self, ManifestError> {
        let mut manifests = Self::default();
        manifests.add("", text)?;
        Ok(manifests)
    }

    /// Says where objects without a namespace will go, so that later calls of [`add`](Self::add) catch a
    /// duplicate that spells it out. It changes no object, since only a cluster knows which kinds have namespaces.
    #[must_use]
    pub fn default_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.default_namespace = Some(namespace.into());
        self
    }

    /// Reads one more text, which errors call `source`. After an error, nothing of it has been added.
    pub fn add(&mut self, source: &str, text: &str) -> Result<(), ManifestError> {
        let (source, mut usage) = (Place::new(source), self.usage);
        usage.count_text(text).map_err(|cause| source.refuse(cause))?;
        let documents = read(text, &mut usage).map_err(|fault| source.fault(fault))?;

        let (mut objects, mut places) = (Vec::new(), BTreeMap::new());
        for Document { number, line, value } in documents {
            entry::unpack(value, source.document(number, line), &mut |Entry { id, place, object }| {
                usage.count_object(&object).map_err(|cause| place.refuse(cause))?;
                let spellings = id.spellings(self.default_namespace.as_deref());
                if let Some(first) = spellings.iter().find_map(|id| self.places.get(id).or(places.get(id))) {
                    return Err(place.refuse(format!("{id} is already defined in {first}")));
                }
                places.insert(id, place);
                objects.push(object);
                Ok(())
            })?;
        }
        self.objects.extend(objects);
        self.places.extend(places);
        self.usage = usage;
        Ok(())
    }

    /// As [`add`](Self::add), for a text that is compressed with gzip.
    pub fn add_gzip(&mut self, source: &str, gzip: &[u8]) -> Result<(), ManifestError> {
        let (place, room, mut bytes) = (Place::new(source), MAX_UNPACKED - self.unpacked, Vec::new());
        let unpacked = MultiGzDecoder::new(gzip).take(room as u64 + 1).read_to_end(&mut bytes);
        if unpacked.map_err(|error| place.refuse(format_args!("not valid gzip: {error}")))? > room {
            return Err(place.refuse(format_args!("unpacks to over the limit of {} MiB", MAX_UNPACKED >> 20)));
        }
        self.add(source, str::from_utf8(&bytes).map_err(|_| place.refuse("not UTF-8 text, once unpacked"))?)?;
        self.unpacked += bytes.len();
        Ok(())
    }

    /// How many objects there are.
    pub fn len(&self) -> usize {
        self.objects.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// The objects. Each has an `apiVersion`, a `kind` and a `metadata.name`.
    pub fn iter(&self) -> std::slice::Iter<'_, Value> {
        self.objects.iter()
    }
}

fn read(text: &str, usage: &mut Usage) -> Result<Vec<Document>, Fault> {
    // Files that were joined bring a byte order mark each.
    let text = &text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml::read(text, usage);
    }
    match json::split(text) {
        Ok(pieces) => json::read(pieces, usage),
        // YAML can start with a bracket too. The reading that got further has the better explanation.
        Err(as_json) => yaml::read(text, usage)
            .map_err(|as_yaml| if as_yaml.is_further_than(&as_json) { as_yaml } else { as_json }),
    }
}

impl IntoIterator for Manifests {
    type Item = Value;
    type IntoIter = std::vec::IntoIter<Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.objects.into_iter()
    }
}

impl<'a> IntoIterator for &'a Manifests {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.places.keys().map(Id::to_string)).finish()
    }
}
