//! The order of a plan's entries. Nodes run side by side, so the order in which they finish means nothing.

use std::collections::BTreeMap;

use crate::step::{Action, FieldChange, Outline, Planned};

/// Sorts entries by their place in the tree, then by object. The changes to the owner become one entry, the last.
pub(super) fn in_tree_order(entries: Vec<Planned>, outline: &Outline) -> Vec<Planned> {
    let mut places = BTreeMap::new();
    number(outline, &mut places);
    let place = |path: &str| {
        let mut outwards = std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
        outwards.find_map(|path| places.get(path).copied()).unwrap_or(usize::MAX)
    };
    let (own, mut entries): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .partition(|entry| entry.path.is_empty() && matches!(entry.action, Action::Change(_)));
    entries.sort_by_cached_key(|entry| (place(&entry.path), entry.path.clone(), entry.object.clone()));

    let mut objects = BTreeMap::<_, BTreeMap<String, FieldChange>>::new();
    for Planned { object, action, .. } in own {
        let (Action::Change(changes), fields) = (action, objects.entry(object).or_default()) else {
            continue;
        };
        for change in changes {
            let after = change.after.clone();
            fields.entry(change.field.clone()).or_insert(change).after = after;
        }
    }
    entries.extend(objects.into_iter().map(|(object, fields)| Planned {
        path: String::new(),
        object,
        action: Action::Change(fields.into_values().collect()),
    }));
    entries
}

fn number<'a>(outline: &'a Outline, places: &mut BTreeMap<&'a str, usize>) {
    if let Some(path) = &outline.path {
        let next = places.len();
        places.entry(path).or_insert(next);
    }
    outline.children.iter().for_each(|child| number(child, places));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Kind;

    #[test]
    fn the_order_is_the_trees_whichever_node_finished_first() {
        let named = |path: &str| Outline { path: Some(path.into()), ..Outline::default() };
        let outline = Outline { children: vec![named("web"), named("cache")], ..Outline::default() };
        let entry = |path: &str, name: &str, action| Planned {
            path: path.into(),
            object: Some((Kind::new("v1", "Pod"), name.into())),
            action,
        };
        let change = |before: i32, after: i32| {
            Action::Change(vec![FieldChange {
                field: "n".into(),
                before: Some(before.into()),
                after: Some(after.into()),
            }])
        };
        let sorted = [("web", "a"), ("web", "b"), ("cache/one", "c"), ("dropped", "a")];
        let sorted = sorted.map(|(path, name)| entry(path, name, Action::Delete));
        for turn in 0..sorted.len() {
            let mut entries = sorted.to_vec();
            entries.rotate_left(turn);
            entries.insert(0, entry("", "owner", change(1, 2)));
            entries.insert(2, entry("", "owner", change(2, 3)));
            assert_eq!(
                in_tree_order(entries, &outline),
                [&sorted[..], &[entry("", "owner", change(1, 3))]].concat()
            );
        }
    }
}
