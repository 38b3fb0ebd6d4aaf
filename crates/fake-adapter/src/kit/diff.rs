//! Showing objects, and how two differ, in a failure message.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

pub(super) fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
}

/// Each line on a new line, further in.
pub(super) fn indented(text: &str) -> String {
    text.trim_start_matches('\n').lines().map(|line| format!("\n    {line}")).collect()
}

/// The lines of `old` that are gone (`-`) and those of `new` that came (`+`), under the fields that lead to them.
pub(super) fn between(old: &Value, new: &Value) -> String {
    let (old, new) = (yaml(old), yaml(new));
    let (mut shown, mut parents) = (String::new(), Vec::<(usize, Option<&str>)>::new());
    let diff = TextDiff::from_lines(&old, &new);
    for change in diff.iter_all_changes() {
        let line = change.value().trim_end();
        let depth = line.len() - line.trim_start().len() + usize::from(line.trim_start().starts_with('-'));
        parents.retain(|(parent, _)| *parent < depth);
        if change.tag() == ChangeTag::Equal {
            parents.push((depth, Some(line)));
        } else {
            let unshown = parents.iter_mut().filter_map(|(_, parent)| parent.take());
            shown.extend(unshown.map(|parent| format!("\n      {parent}")));
            shown.push_str(&format!("\n    {} {line}", change.tag()));
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_shows_only_what_changed_and_the_way_to_it() {
        let object =
            |size| json!({"kind": "A", "spec": {"colour": "red", "inner": {"other": 1, "size": size}}});
        let expected = "\n      spec:\n        inner:\n    -     size: 1\n    +     size: 2";
        assert_eq!(between(&object(1), &object(2)), expected);
    }
}
