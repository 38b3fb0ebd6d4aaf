//! Objects as Rust values.

use kelson::{
    object::{Key, Kind, Object},
    port::{Patch, Propagation, Reason},
};
use kube_core::CustomResourceExt;
use serde_json::{Map, Value, json};

use super::untyped::accepted;
use crate::{Cluster, JsonObjects};

impl Cluster {
    /// Installs the CRD of a `#[derive(CustomResource)]` type.
    #[track_caller]
    pub fn install<T: CustomResourceExt>(&self) {
        self.apply(&T::crd());
    }

    /// Makes a namespace, unless it exists.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.apply_json(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    /// Creates an object, and returns it as stored.
    #[track_caller]
    pub fn create<T: Object>(&self, object: &T) -> T {
        decode(accepted(self.of::<T>().create(encode(object))))
    }

    /// Applies an object by force, and returns it as stored.
    #[track_caller]
    pub fn apply<T: Object>(&self, object: &T) -> T {
        decode(accepted(self.of::<T>().apply(encode(object))))
    }

    /// An object, if it exists.
    #[track_caller]
    pub fn get<T: Object>(&self, key: impl Into<Key>) -> Option<T> {
        match self.of::<T>().get(key) {
            Err(error) if error.reason() == Reason::NotFound => None,
            found => Some(decode(accepted(found))),
        }
    }

    /// The objects of every namespace, sorted by key, without their `managedFields`.
    #[track_caller]
    pub fn list<T: Object>(&self) -> Vec<T> {
        decode(accepted(self.of::<T>().list()).into())
    }

    /// Changes an object, as `kubectl edit` does, and returns it as stored.
    #[track_caller]
    pub fn edit<T: Object>(&self, key: impl Into<Key>, change: impl FnOnce(&mut T)) -> T {
        let key = key.into();
        decode(accepted(self.of::<T>().patch(&key, self.patch_for(&key, change))))
    }

    /// Changes an object's status, and returns the object as stored.
    #[track_caller]
    pub fn edit_status<T: Object>(&self, key: impl Into<Key>, change: impl FnOnce(&mut T)) -> T {
        let key = key.into();
        decode(accepted(self.of::<T>().patch_status(&key, self.patch_for(&key, change))))
    }

    /// Deletes an object, and its dependents in the background.
    #[track_caller]
    pub fn delete<T: Object>(&self, key: impl Into<Key>) {
        self.delete_with::<T>(key, Propagation::Background);
    }

    /// Deletes an object with a propagation policy.
    #[track_caller]
    pub fn delete_with<T: Object>(&self, key: impl Into<Key>, propagation: Propagation) {
        accepted(self.of::<T>().delete(key, propagation));
    }

    #[track_caller]
    fn of<T: Object>(&self) -> JsonObjects {
        self.objects(Kind::of::<T>())
    }

    /// A patch, so that fields which `T` does not know are kept.
    #[track_caller]
    fn patch_for<T: Object>(&self, key: &Key, change: impl FnOnce(&mut T)) -> Patch {
        let mut object: T = decode(accepted(self.of::<T>().get(key)));
        let before = encode(&object);
        change(&mut object);
        Patch::Merge(merge_patch(&before, &encode(&object)))
    }
}

#[track_caller]
fn encode(object: &impl Object) -> Value {
    accepted(serde_json::to_value(object))
}

#[track_caller]
fn decode<T: serde::de::DeserializeOwned>(value: Value) -> T {
    accepted(serde_json::from_value(value))
}

fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let changed = old.keys().chain(new.keys()).filter(|name| before[name] != after[name]);
    changed.map(|name| (name.clone(), merge_patch(&before[name], &after[name]))).collect::<Map<_, _>>().into()
}
