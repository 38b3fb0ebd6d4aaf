//! Drift detection over generated objects, whose `fieldsV1` is worked out here as a server would.

use proptest::{collection::btree_map, prelude::*, sample::Index};
use serde_json::{Value, json};

use super::first_lost;
use crate::{object::Fields, testing::seeded};

/// Maps, lists that are keyed by `name`, and scalars. None is empty.
fn objects() -> impl Strategy<Value = Value> {
    let map =
        |values: BoxedStrategy<Value>| btree_map("[a-d]", values, 1..4).prop_map(Value::from_iter).boxed();
    let named = |(name, mut item): (String, Value)| {
        item["name"] = name.into();
        item
    };
    let values = any::<u8>().prop_map(Value::from).prop_recursive(3, 16, 3, move |inner| {
        let list = btree_map("[w-z]", map(inner.clone()), 1..4)
            .prop_map(move |items| items.into_iter().map(named).collect());
        prop_oneof![map(inner), list]
    });
    map(values.boxed())
}

fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(map) => map.iter().map(|(name, value)| (format!("f:{name}"), value)).collect(),
        Value::Array(items) => {
            items.iter().map(|item| (format!("k:{}", json!({"name": item["name"]})), item)).collect()
        }
        _ => Vec::new(),
    }
}

/// The `fieldsV1` of whoever applied `value`, less the field at `lost`.
fn owned(value: &Value, lost: &[String]) -> Value {
    let kept = children(value).into_iter().filter(|(key, _)| lost != std::slice::from_ref(key));
    let below = |key: &String| if lost.first() == Some(key) { &lost[1..] } else { &[] };
    let mut fields: Value = kept.map(|(key, value)| (key.clone(), owned(value, below(&key)))).collect();
    // A map that others have emptied is told from a scalar only by the live object.
    if value.is_object() && lost.len() == 1 {
        fields["f:another"] = json!({});
    }
    fields
}

/// The way to each scalar.
fn leaves(value: &Value) -> Vec<Vec<String>> {
    let below = |(key, child): (String, &Value)| {
        let rest = if children(child).is_empty() { vec![Vec::new()] } else { leaves(child) };
        rest.into_iter().map(move |rest| [vec![key.clone()], rest].concat())
    };
    children(value).into_iter().flat_map(below).collect()
}

/// `value` with someone else's entry in each map and list, and with its scalars normalised by the server.
fn with_additions(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let ours = map.iter().map(|(name, value)| (&**name, with_additions(value)));
            ours.chain([("theirs", json!(1))]).collect()
        }
        Value::Array(items) => {
            [json!({"name": "theirs"})].into_iter().chain(items.iter().map(with_additions)).collect()
        }
        Value::Number(number) => number.to_string().into(),
        _ => value.clone(),
    }
}

/// Reverses every list, and says whether that changed one.
fn reverse(value: &mut Value) -> bool {
    match value {
        Value::Object(map) => map.values_mut().map(reverse).filter(|changed| *changed).count() > 0,
        Value::Array(items) => {
            items.reverse();
            items.iter_mut().map(reverse).filter(|changed| *changed).count() > 0 || items.len() > 1
        }
        _ => false,
    }
}

fn lost(desired: &Value, fields: Value, live: Value) -> Option<Vec<String>> {
    first_lost(desired, &Fields::new(fields), "", false, || live)
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn what_others_add_and_the_server_normalises_is_no_drift(desired in objects()) {
        prop_assert_eq!(lost(&desired, owned(&desired, &[]), with_additions(&desired)), None);
    }

    #[test]
    fn any_one_field_that_we_no_longer_own_is_found_and_named(desired in objects(), which: Index) {
        let taken = which.get(&leaves(&desired)).clone();
        prop_assert_eq!(lost(&desired, owned(&desired, &taken), desired.clone()), Some(taken));
    }

    #[test]
    fn a_change_of_order_is_drift_although_we_own_every_field(desired in objects()) {
        let mut live = desired.clone();
        let has_changed = reverse(&mut live);
        prop_assert_eq!(lost(&desired, owned(&desired, &[]), live).is_some(), has_changed);
    }
}
