//! An object that a pass has read.

use std::cmp::Reverse;

use serde_json::Value;

use crate::object::{
    RawObject, json,
    mark::{Mark, Provenance},
};

/// An object, and what its metadata says about who manages it.
#[derive(Debug, Clone)]
pub(crate) struct Found {
    pub(crate) object: RawObject,
    pub(crate) provenance: Provenance,
    /// Where its mark puts it in today's tree.
    pub(crate) path: String,
    /// The number of the place of the snapshot that it was read from.
    pub(crate) place: usize,
}

impl Found {
    pub(crate) fn mark(&self) -> Option<&Mark> {
        self.provenance.mark.as_ref()
    }

    pub(crate) fn is_retained(&self) -> bool {
        self.mark().is_some_and(|mark| mark.retain)
    }

    /// Whether it only keeps the values of an object that is being replaced.
    pub(crate) fn is_backup(&self) -> bool {
        self.mark().is_some_and(|mark| mark.backup)
    }

    /// This object as the backup of itself.
    pub(crate) fn as_backup(&self) -> Self {
        let mut backup = self.clone();
        backup
            .provenance
            .mark
            .get_or_insert_with(|| Mark { path: self.path.clone(), ..Mark::default() })
            .backup = true;
        backup
    }

    pub(crate) fn moves(&self) -> u32 {
        self.mark().map_or(0, |mark| mark.moves)
    }

    /// The path that the default name and selector of an object at `path` come from, if it derives from this one.
    pub(crate) fn original_path<'a>(&'a self, path: &'a str) -> &'a str {
        let mark = self.mark().filter(|_| self.path == path);
        mark.map_or(path, |mark| mark.born.as_deref().unwrap_or(&mark.path))
    }

    /// Of the objects at one path, the lowest is the current one: that with the latest values, and then an original, a
    /// living, a marked and the oldest one.
    pub(crate) fn rank(&self) -> (Reverse<u32>, [bool; 3], &str) {
        let flaws = [self.is_backup(), self.object.is_terminating(), self.mark().is_none()];
        (Reverse(self.moves()), flaws, &self.provenance.created)
    }

    /// Whether deleting it may destroy data that creating it again would not bring back.
    pub(crate) fn holds_data(&self) -> bool {
        let kind = self.object.kind();
        match (kind.group(), kind.name()) {
            ("", "Namespace" | "PersistentVolumeClaim" | "PersistentVolume")
            | ("apiextensions.k8s.io", _) => true,
            ("apps", "StatefulSet") => self.object.decode().is_ok_and(|set: Value| {
                set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
            }),
            _ => !kind.is_built_in(),
        }
    }

    /// Whether writing `desired` over it would leave its content as it is.
    pub(crate) fn has_content_of(&self, desired: &Value) -> bool {
        // A claim's data is in its volume, which no write to the claim touches.
        if self.object.kind().is("", "PersistentVolumeClaim") {
            return true;
        }
        let live: Value = self.object.decode().unwrap_or_default();
        let mut fields = desired.as_object().into_iter().flatten();
        live["data"] == desired["data"]
            && fields.all(|(name, value)| name == "metadata" || json::contains(&live[name], value))
    }
}
