//! Reading and writing untyped objects, where a missing or mistyped part counts as empty.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kelson::object::Selector;
use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(crate) fn contains(list: &Value, wanted: &str) -> bool {
    items(list).iter().any(|item| item == wanted)
}

/// The value at a dotted path, or null.
pub(crate) fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split('.').filter(|name| !name.is_empty()).fold(value, |value, name| &value[name])
}

/// The items of the list `name`, without creating it.
pub(crate) fn items_mut<'a>(object: &'a mut Value, name: &str) -> &'a mut [Value] {
    object.get_mut(name).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// The place at a dotted path, with the objects that lead to it created.
pub(crate) fn place<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').filter(|name| !name.is_empty()).fold(value, |value, name| {
        if !value.is_object() {
            *value = Value::Object(Map::new());
        }
        &mut value[name]
    })
}

/// Sets the value at a dotted path. Null and an empty list remove it.
pub(crate) fn set(object: &mut Value, path: &str, value: impl Into<Value>) {
    let value = value.into();
    if value.is_null() || value.as_array().is_some_and(Vec::is_empty) {
        take(object, path);
    } else {
        *place(object, path) = value;
    }
}

/// Sets the value at a dotted path unless there is one.
pub(crate) fn fill(object: &mut Value, path: &str, value: impl Into<Value>) {
    if at(object, path).is_null() {
        set(object, path, value);
    }
}

/// Removes the value at a dotted path and returns it, or null.
pub(crate) fn take(object: &mut Value, path: &str) -> Value {
    match path.split_once('.') {
        Some((name, rest)) => object.get_mut(name).map_or(Value::Null, |inner| take(inner, rest)),
        None => object.as_object_mut().and_then(|map| map.remove(path)).unwrap_or_default(),
    }
}

/// Makes the value at a dotted path what it is in `source`.
pub(crate) fn copy(object: &mut Value, path: &str, source: &Value) {
    set(object, path, at(source, path).clone());
}

/// Whether a label selector matches `labels`. One that is missing or malformed matches nothing.
pub(crate) fn selects(selector: &Value, labels: &Value) -> bool {
    let selector =
        LabelSelector::deserialize(selector).ok().and_then(|given| Selector::try_from(&given).ok());
    let labels = entries(labels).map(|(key, value)| (key.clone(), text(value).into()));
    selector.is_some_and(|selector| selector.matches(&labels.collect()))
}
