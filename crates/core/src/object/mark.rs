//! The mark: what a managed object says about its owner and its place in the owner's tree.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Key, Kind, RawObject, digest};

/// The value of [`MARK_ANNOTATION`](super::marks::MARK_ANNOTATION). Its JSON is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Mark {
    /// Absent in this format. A later release that changes what a mark means sets it, and this one then leaves
    /// the object alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<u32>,
    pub(crate) controller: String,
    /// The owner's `Kind.group`.
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    /// The owner's UID. Empty on a retained object that has been released.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) uid: String,
    pub(crate) path: String,
    /// The former path that its default name and selector come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) born: Option<String>,
    /// Objects of a higher order are torn down first.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) order: u32,
    /// Whether it was given an owner reference, so that losing it can be noticed.
    #[serde(rename = "ref", skip_serializing_if = "is_default")]
    pub(crate) referenced: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) retain: bool,
    /// Whether the wish to retain it has been unknown since it was last written. Any owner reference was removed then.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unsure: bool,
    /// Whether it is a Namespace or a CRD that has held a kept object, and so is retained whatever its step says.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) holds: bool,
    /// How often the path's values have moved to another object. Of the objects at one path, the highest has those
    /// in use.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) moves: u32,
    /// Whether it is a copy that keeps the values of an object while that is replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) backup: bool,
    /// Binds the mark to the one object that it was written on. A copy on another object proves nothing.
    pub(crate) seal: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Mark {
    pub(crate) fn seal_for(kind: &Kind, namespace: Option<&str>, name: &str) -> String {
        digest::of_parts(&[kind.group(), kind.name(), namespace.unwrap_or_default(), name], 12)
    }

    pub(crate) fn kind_text(kind: &Kind) -> String {
        match kind.group() {
            "" => kind.name().into(),
            group => [kind.name(), ".", group].concat(),
        }
    }

    pub(crate) fn owner(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }

    /// Whether both name the same controller and owner, perhaps in different lives of that owner.
    pub(crate) fn same_owner_name(&self, other: &Self) -> bool {
        (self.version, &self.controller, &self.kind, &self.namespace, &self.name)
            == (other.version, &other.controller, &other.kind, &other.namespace, &other.name)
    }

    /// The mark of the same object once it is retained.
    pub(crate) fn retained(&self) -> Self {
        Self { retain: true, referenced: false, unsure: false, ..self.clone() }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// A controller reference.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    controller: Option<bool>,
}

/// All that an object's metadata says about who manages it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Provenance {
    /// Its mark, if that was written for this very object.
    pub(crate) mark: Option<Mark>,
    pub(crate) controller: Option<Reference>,
    pub(crate) digest: Option<String>,
    pub(crate) created: String,
}

impl Provenance {
    pub(crate) fn of(object: &RawObject) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Annotations<'a> {
            #[serde(rename = "kelson.dev/mark", borrow)]
            mark: Cow<'a, str>,
            #[serde(rename = "kelson.dev/digest")]
            digest: Option<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata<'a> {
            #[serde(borrow)]
            annotations: Option<Annotations<'a>>,
            owner_references: Option<Vec<Reference>>,
            creation_timestamp: Option<String>,
        }
        let metadata: Metadata = object.metadata_as().unwrap_or_default();
        let annotations = metadata.annotations.unwrap_or_default();
        let sealed =
            |mark: &Mark| mark.seal == Mark::seal_for(object.kind(), object.namespace(), object.name());
        Self {
            mark: serde_json::from_str(&annotations.mark).ok().filter(sealed),
            controller: metadata.owner_references.into_iter().flatten().find(|r| r.controller == Some(true)),
            digest: annotations.digest,
            created: metadata.creation_timestamp.unwrap_or_default(),
        }
    }

    /// Whether the object provably belongs to the owner `uid` under `controller`.
    pub(crate) fn belongs_to(&self, controller: &str, uid: &str) -> bool {
        let marked = self
            .mark
            .as_ref()
            .map(|mark| mark.version.is_none() && mark.controller == controller && mark.uid == uid);
        let referenced = self.controller.as_ref().map(|reference| reference.uid == uid);
        matches!((marked, referenced), (Some(true), Some(true) | None) | (None, Some(true)))
    }

    pub(crate) fn is_unsure(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.unsure)
    }

    /// Whether it was given an owner reference, and someone has taken that away.
    pub(crate) fn is_orphaned(&self) -> bool {
        self.controller.is_none()
            && self.mark.as_ref().is_some_and(|mark| mark.referenced && mark.version.is_none())
    }
}

/// In the path of a node, it stands for the id of every item of a `mount_each`.
pub(crate) const ANY_ITEM: &str = "*";

/// Whether `path` is `prefix`, or lies below it.
pub(crate) fn is_under(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `name` below `parent`, which is empty at the root.
pub(crate) fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}/{name}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mark_of_a_later_format_proves_nothing() {
        let mark = Mark { version: Some(2), controller: "site".into(), uid: "u".into(), ..Mark::default() };
        let controller = Some(Reference { uid: "u".into(), ..Reference::default() });
        assert!(
            !Provenance { mark: Some(mark), controller, ..Provenance::default() }.belongs_to("site", "u")
        );
    }

    #[test]
    fn a_mark_copied_onto_another_object_proves_nothing() {
        let seal = Mark::seal_for(&Kind::new("apps/v1", "Deployment"), Some("n"), "web");
        let mark = Mark { controller: "site".into(), uid: "u".into(), seal, ..Mark::default() };
        let is_ours = |kind: &str, namespace: &str| {
            let metadata = json!({"name": "web", "namespace": namespace, "annotations": {"kelson.dev/mark": mark.to_json()}});
            let object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata});
            Provenance::of(&RawObject::from_value(&object).unwrap()).belongs_to("site", "u")
        };
        assert!(is_ours("Deployment", "n"));
        assert!(!is_ours("ReplicaSet", "n"));
        assert!(!is_ours("Deployment", "elsewhere"));
    }
}
