//! Ceded fields: set when the object is created, and then left to others.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::items::has_key;
use crate::object::{Fields, json::map_at};

/// A JSON pointer into the desired object, in which `*` stands for every item of a list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pointer(Vec<String>);

impl Pointer {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let refuse =
            |why: &str| Err(format!("cannot cede {:?}: {why}", &text[..text.floor_char_boundary(200)]));
        let Some(rest) = text.strip_prefix('/').filter(|rest| !rest.split('/').any(str::is_empty)) else {
            return refuse("a field is named by a JSON pointer, such as /spec/replicas");
        };
        if rest.split('~').skip(1).any(|escaped| !escaped.starts_with(['0', '1'])) {
            return refuse("a JSON pointer spells ~ as ~0, and / as ~1");
        }
        let tokens: Vec<_> =
            rest.split('/').map(|token| token.replace("~1", "/").replace("~0", "~")).collect();
        match &tokens.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["metadata", "labels" | "annotations", key] if !key.starts_with("kelson.dev/") => {
                Ok(Self(tokens))
            }
            ["metadata" | "apiVersion" | "kind", ..] => {
                refuse("of an object's identity and metadata, only a label or an annotation can be ceded")
            }
            // A Secret's `stringData` is sent as `data`.
            ["stringData", ..] => Ok(Self([&["data".into()], &tokens[1..]].concat())),
            _ => Ok(Self(tokens)),
        }
    }
}

/// The `caBundle`s of `desired` that hold no certificate, and so wait for an injector.
pub(super) fn placeholders(desired: &Value) -> Vec<Pointer> {
    let pointers = match desired["kind"].as_str() {
        Some("ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration") => {
            let count = desired["webhooks"].as_array().map_or(0, Vec::len);
            (0..count).map(|index| format!("/webhooks/{index}/clientConfig/caBundle")).collect()
        }
        Some("CustomResourceDefinition") => vec!["/spec/conversion/webhook/clientConfig/caBundle".into()],
        Some("APIService") => vec!["/spec/caBundle".into()],
        _ => Vec::new(),
    };
    let is_placeholder = |pointer: &String| {
        let bundle = desired.pointer(pointer).and_then(Value::as_str);
        let has_certificate = |pem: Vec<u8>| memchr::memmem::find(&pem, b"-----BEGIN").is_some();
        // What is not base64 is a mistake, which the server reports.
        bundle.is_some_and(|bundle| BASE64_STANDARD.decode(bundle).is_ok_and(|pem| !has_certificate(pem)))
    };
    pointers.into_iter().filter(is_placeholder).filter_map(|pointer| Pointer::parse(&pointer).ok()).collect()
}

/// Removes the [`placeholders`]. A CRD that has one is never established.
pub(crate) fn drop_placeholders(body: &mut Value) {
    for Pointer(tokens) in placeholders(body) {
        let parent = format!("/{}", tokens[..tokens.len() - 1].join("/"));
        body.pointer_mut(&parent).and_then(Value::as_object_mut).and_then(|config| config.remove("caBundle"));
    }
}

/// Changes `body` so that writing it leaves the ceded field as `live` has it.
///
/// An apply removes what it stops sending, unless another manager owns that. So with the fields that we `own`, it
/// goes on sending the part that is ours, and only that. Without them, it sends the whole live value.
pub(super) fn keep_live(body: &mut Value, live: &Value, own: Option<&Fields>, pointer: &Pointer) {
    keep(body, live, own, &pointer.0);
}

fn keep(body: &mut Value, live: &Value, own: Option<&Fields>, tokens: &[String]) {
    let [token, rest @ ..] = tokens else { return };
    // What is owned whole is sent whole.
    let own = own.filter(|own| !own.is_leaf());
    if let Value::Array(items) = body {
        let is_named = |(index, _): &(usize, &mut Value)| token == "*" || token.parse() == Ok(*index);
        for (index, item) in items.iter_mut().enumerate().filter(is_named) {
            // An item that is new is being created, with all of its fields.
            match counterpart(item, index, live, own) {
                Some((live, _)) if rest.is_empty() => item.clone_from(live),
                Some((live, own)) => keep(item, live, own, rest),
                None => {}
            }
        }
        return;
    }
    let below = own.and_then(|own| own.named(token));
    if !rest.is_empty() {
        let is_lost = own.is_some() && below.is_none();
        match body.get_mut(token) {
            Some(value) => keep(value, &live[token], below, rest),
            None if is_lost || !live[token].is_object() => {}
            None => {
                let mut value = Value::Object(Map::new());
                keep(&mut value, &live[token], below, rest);
                if value.as_object().is_some_and(|value| !value.is_empty()) {
                    map_at(body, &[]).insert(token.clone(), value);
                }
            }
        }
        return;
    }
    let kept = match (own, below) {
        (None, _) => live.get(token).cloned(),
        (Some(_), below) => live.get(token).zip(below).map(|(value, own)| owned_part(value, own)),
    };
    if let Value::Object(fields) = body {
        fields.remove(token);
        fields.extend(kept.map(|kept| (token.clone(), kept)));
    }
}

/// The live item that a desired one stands for: by the list's key, else by name, else by position.
fn counterpart<'a>(
    item: &Value,
    index: usize,
    live: &'a Value,
    own: Option<&'a Fields>,
) -> Option<(&'a Value, Option<&'a Fields>)> {
    let (live, keyed) = (live.as_array()?, own.map(Fields::items).unwrap_or_default());
    let fits = |key: &Map<_, _>| key.iter().all(|(name, value)| item[name] == *value || item[name].is_null());
    let fitting = keyed.iter().filter(|owned| fits(&owned.key("")));
    match fitting.min_by_key(|owned| !has_key(item, &owned.key(""))) {
        Some(owned) => Some((live.iter().find(|live| has_key(live, &owned.key("")))?, Some(&owned.fields))),
        None if item["name"].is_string() => {
            Some((live.iter().find(|live| live["name"] == item["name"])?, None))
        }
        None => Some((live.get(index).filter(|_| keyed.is_empty())?, None)),
    }
}

fn owned_part(live: &Value, own: &Fields) -> Value {
    match live {
        _ if own.is_leaf() => live.clone(),
        Value::Object(fields) => {
            let owned =
                |(name, value): (&String, _)| Some((name.clone(), owned_part(value, own.named(name)?)));
            Value::Object(fields.iter().filter_map(owned).collect())
        }
        Value::Array(items) => {
            let owned = |item: &Value| match own.items().iter().find(|owned| has_key(item, &owned.key(""))) {
                Some(owned) => Some(owned_part(item, &owned.fields)),
                None => own.has_value(item).then(|| item.clone()),
            };
            items.iter().filter_map(owned).collect()
        }
        _ => live.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(pointer: &str, mut desired: Value, live: Value, own: Value) -> Value {
        keep_live(&mut desired, &live, Some(&Fields::new(own)), &Pointer::parse(pointer).unwrap());
        desired
    }

    #[test]
    fn a_field_is_sent_as_it_is_until_someone_takes_it() {
        let (live, ours) = (json!({"spec": {"a": 1, "n": 5}}), json!({"f:spec": {"f:a": {}, "f:n": {}}}));
        for desired in [json!({"spec": {"a": 1, "n": 2}}), json!({"spec": {"a": 1}})] {
            assert_eq!(kept("/spec/n", desired.clone(), live.clone(), ours.clone()), live);
            let taken = json!({"f:spec": {"f:a": {}}});
            assert_eq!(kept("/spec/n", desired, live.clone(), taken), json!({"spec": {"a": 1}}));
        }
    }

    #[test]
    fn items_are_paired_by_key_and_a_new_one_is_created_whole() {
        let desired =
            json!({"c": [{"name": "new", "r": {"cpu": 1}}, {"name": "old", "r": {"cpu": 1, "ram": 1}}]});
        let live = json!({"c": [{"name": "old", "r": {"cpu": 9, "ram": 2}}]});
        let own = json!({"f:c": {r#"k:{"name":"old"}"#: {"f:name": {}, "f:r": {"f:ram": {}}}}});
        assert_eq!(
            kept("/c/*/r", desired, live, own),
            json!({"c": [{"name": "new", "r": {"cpu": 1}}, {"name": "old", "r": {"ram": 2}}]})
        );
    }

    #[test]
    fn inside_an_atomic_value_the_live_field_is_sent() {
        let (desired, live) = (json!({"l": [{"a": 1, "b": 1}]}), json!({"l": [{"a": 2, "b": 2}]}));
        assert_eq!(kept("/l/0/b", desired, live, json!({"f:x": {}})), json!({"l": [{"a": 1, "b": 2}]}));
    }

    #[test]
    fn only_a_bundle_without_a_certificate_is_a_placeholder() {
        let bundles = ["", "Cg==", &BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----"), "not base64"];
        let hooks = bundles.map(|bundle| json!({"clientConfig": {"caBundle": bundle}}));
        let mut object = json!({"kind": "MutatingWebhookConfiguration", "webhooks": hooks});
        drop_placeholders(&mut object);
        let stays = [0, 1, 2, 3].map(|index| object["webhooks"][index] == hooks[index]);
        assert_eq!(stays, [false, false, true, true]);
    }

    #[test]
    fn what_is_no_pointer_or_names_our_marks_is_refused() {
        for text in [
            "",
            "spec.replicas",
            "/spec/",
            "/a~b",
            "/kind",
            "/metadata/labels",
            "/metadata/labels/kelson.dev~1owner",
        ] {
            assert!(Pointer::parse(text).is_err(), "{text}");
        }
        assert_eq!(Pointer::parse("/metadata/labels/a~1b~0").unwrap().0[2], "a/b~");
    }
}
