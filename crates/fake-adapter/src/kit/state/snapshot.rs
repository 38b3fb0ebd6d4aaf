//! The state of a simulation after a stage, without what depends on the way there.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use kelson::{Key, Kind, RawObject, object::marks};
use serde_json::Value;

use super::secrets;
use crate::{Cluster, json::text, kit::content};

/// Where an object is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::kit) struct Place {
    /// Empty for the first cluster.
    pub(in crate::kit) cluster: String,
    pub(in crate::kit) kind: Kind,
    pub(in crate::kit) key: Key,
}

impl Place {
    pub(in crate::kit) fn of(cluster: &str, object: &RawObject) -> Self {
        Self { cluster: cluster.into(), kind: object.kind().clone(), key: object.key() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.key)?;
        if self.cluster.is_empty() { Ok(()) } else { write!(f, " in cluster {}", self.cluster) }
    }
}

#[derive(Clone)]
pub(in crate::kit) struct Snapshot {
    pub(in crate::kit) objects: BTreeMap<Place, Value>,
}

impl Snapshot {
    pub(in crate::kit) fn take(clusters: &[Cluster], ignored: &[(Kind, String)]) -> Self {
        let all: Vec<_> = clusters
            .iter()
            .flat_map(|cluster| {
                cluster
                    .everything()
                    .into_iter()
                    .map(|object| (Place::of(&cluster.host.name, &object), object))
            })
            .filter(|(place, _)| {
                !place.kind.is("coordination.k8s.io", "Lease") && place.kind.name() != "Event"
            })
            .collect();
        Self::of(all, ignored)
    }

    pub(in crate::kit) fn of(all: Vec<(Place, RawObject)>, ignored: &[(Kind, String)]) -> Self {
        let secrets: Vec<_> = all.iter().flat_map(|(_, object)| secrets::plain_texts(object)).collect();
        let mut objects = BTreeMap::new();
        for (place, object) in all {
            let mut value = content::of(&object);
            for (_, pointer) in ignored.iter().filter(|(kind, _)| *kind == place.kind) {
                remove(&mut value, pointer);
            }
            level(&mut value, object.generation(), &secrets);
            objects.extend((!value.is_null()).then_some((place, value)));
        }
        Self { objects }
    }

    /// The managed objects whose owner has gone, other than retained and orphaned ones.
    pub(in crate::kit) fn strays(&self) -> Vec<&Place> {
        let alive: BTreeSet<_> =
            self.objects.values().map(|object| text(&object["metadata"]["uid"])).collect();
        let is_stray = |object: &Value| {
            let mark = text(&object["metadata"]["annotations"][marks::MARK_ANNOTATION]);
            let mark: Value = serde_json::from_str(mark).unwrap_or_default();
            let is_let_go = mark["retain"] == true || mark["ref"] == true;
            let is_going = !object["metadata"]["deletionTimestamp"].is_null();
            !is_let_go && !is_going && mark["uid"].as_str().is_some_and(|owner| !alive.contains(owner))
        };
        self.objects.iter().filter(|(_, object)| is_stray(object)).map(|(place, _)| place).collect()
    }
}

/// The pointer to a field that is left out of a snapshot.
#[track_caller]
pub(in crate::kit) fn checked_pointer(pointer: &str) -> String {
    assert!(
        pointer.is_empty() || pointer.starts_with('/'),
        "{pointer:?} is not a JSON Pointer such as /status/attempts"
    );
    pointer.into()
}

/// Nulls a whole object, and takes a field out, so that its absence does not differ from its presence.
fn remove(object: &mut Value, pointer: &str) {
    let Some((parent, name)) = pointer.rsplit_once('/') else { return *object = Value::Null };
    match object.pointer_mut(parent) {
        Some(Value::Object(fields)) => _ = fields.remove(&name.replace("~1", "/").replace("~0", "~")),
        _ => _ = object.pointer_mut(pointer).map(Value::take),
    }
}

/// Evens out what tells of history: counts of generations and moves, and the order in which things were added.
/// A copy of a secret gets the secret's alias, so that it is compared with it.
fn level(value: &mut Value, generation: Option<i64>, secrets: &[(String, String)]) {
    match value {
        Value::String(text) => {
            for (plain, alias) in secrets {
                if text.contains(plain) {
                    *text = text.replace(plain, alias);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| level(item, generation, secrets)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), &mut *field) {
                    ("observedGeneration", Value::Number(seen)) => {
                        *field = if seen.as_i64() == generation { "current" } else { "stale" }.into();
                    }
                    (marks::MARK_ANNOTATION, Value::String(mark)) => {
                        if let Some((before, after)) = mark.split_once(r#","moves":"#) {
                            *mark = format!("{before}{}", after.trim_start_matches(char::is_numeric));
                        }
                    }
                    ("finalizers", Value::Array(names)) => names.sort_by(|a, b| text(a).cmp(text(b))),
                    ("conditions", Value::Array(all)) => {
                        all.sort_by(|a, b| text(&a["type"]).cmp(text(&b["type"])))
                    }
                    _ => {}
                }
                level(field, generation, secrets);
            }
        }
        _ => {}
    }
}
