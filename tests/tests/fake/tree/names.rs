//! Names that pass from one step to another.

use super::rig::*;

/// Two children, named by the App's first and second item. `-` asks for none.
fn pair() -> Rig {
    let child = |path: &'static str, index: usize| {
        Child::new(path, move |_, app: &App| {
            Ok(app.spec.items.get(index).filter(|name| *name != "-").map(|name| named(name, path)))
        })
    };
    Rig::running(sequence![child("first", 0), child("second", 1)])
}

#[test]
fn a_name_passes_between_steps_in_either_direction() {
    let rig = pair();
    for (items, holder) in [(["-", "x"], "second"), (["x", "-"], "first"), (["-", "x"], "second")] {
        rig.set_items(&items);
        assert_eq!(rig.condition("Ready"), "True Ready");
        assert_eq!(rig.value_of("x").unwrap(), holder);
    }
}

#[test]
fn two_steps_swap_their_names() {
    let rig = pair();
    rig.set_items(&["x", "y"]);
    rig.set_items(&["y", "x"]);
    assert_eq!(rig.condition("Ready"), "True Ready");
    assert_eq!(["y", "x"].map(|name| rig.value_of(name).unwrap()), ["first", "second"]);
}

#[test]
fn a_name_that_a_later_step_still_wants_is_a_clash_and_nothing_is_lost() {
    let rig = pair();
    rig.set_items(&["x", "y"]);
    rig.set_items(&["y", "y"]);
    assert_eq!(
        rig.condition("Ready"),
        "False NameClash: second: first and second both want ConfigMap default/y"
    );
    assert_eq!(["x", "y"].map(|name| rig.value_of(name).unwrap()), ["first", "second"]);
}
