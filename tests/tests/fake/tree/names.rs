//! Names that pass from one step to another.

use super::rig::*;

/// A child that is named by one of the App's items. `-` asks for none.
fn child(path: &'static str, index: usize) -> Child<App, ConfigMap> {
    Child::new(path, move |_, app: &App| {
        Ok(app.spec.items.get(index).filter(|name| *name != "-").map(|name| named(name, path)))
    })
}

fn pair() -> Rig {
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

/// As [`child`], and it keeps the value that its object has.
fn keeping(path: &'static str, index: usize) -> Child<App, ConfigMap> {
    Child::new(path, move |cx, app: &App| {
        let data = cx.live::<ConfigMap>()?.map_or_else(|| map(&cx.random_text(8)).data, |live| live.data);
        Ok(app.spec.items.get(index).map(|name| ConfigMap { data, ..named(name, path) }))
    })
}

#[test]
fn steps_that_keep_values_swap_names_only_by_way_of_a_free_one() {
    let rig = Rig::running(sequence![keeping("first", 0), keeping("second", 1)]);
    rig.set_items(&["x", "y"]);
    let before = ["x", "y"].map(|name| rig.value_of(name));
    rig.set_items(&["y", "x"]);
    assert_eq!(["x", "y"].map(|name| rig.value_of(name)), before);
    assert!(rig.condition("Ready").starts_with("False NameClash"), "{}", rig.condition("Ready"));
    rig.set_items(&["z", "x"]);
    rig.set_items(&["y", "x"]);
    assert_eq!(
        (["y", "x"].map(|name| rig.value_of(name)), rig.condition("Ready")),
        (before, "True Ready".into())
    );
}

#[test]
fn a_retained_object_is_not_taken_in_a_swap() {
    let rig = Rig::running(sequence![child("first", 0).retain(), child("second", 1)]);
    rig.set_items(&["x", "y"]);
    rig.set_items(&["y", "x"]);
    rig.remove();
    assert_eq!(rig.value_of("x").unwrap(), "first");
}

#[test]
fn a_step_that_fails_or_waits_for_a_stranger_keeps_its_former_object() {
    let rig = Rig::running(always![child("first", 0), child("second", 1)]);
    rig.create(&named("theirs", "x"));
    rig.set_items(&["x", "y"]);
    for name in ["Not_Valid", "theirs"] {
        rig.set_items(&[name, "x"]);
        assert_eq!(["x", "y"].map(|name| rig.value_of(name).unwrap()), ["first", "second"]);
    }
}

#[test]
fn three_steps_rotate_their_names_in_either_direction() {
    let rig = Rig::running(sequence![child("first", 0), child("second", 1), child("third", 2)]);
    for items in [["x", "y", "z"], ["y", "z", "x"], ["x", "y", "z"]] {
        rig.set_items(&items);
        assert_eq!(items.map(|name| rig.value_of(name).unwrap()), ["first", "second", "third"]);
    }
}

#[test]
fn an_unowned_object_that_has_changed_hands_is_not_deleted_from_a_stale_cache() {
    let rig = Rig::running(child("first", 0).unowned());
    rig.set_items(&["x"]);
    let take = Fault::before(|cluster, _| {
        _ = cluster.edit("x", |map: &mut ConfigMap| map.annotations_mut().clear())
    });
    rig.inject(Match::verb(Verb::Delete).once(), take);
    rig.set_items(&["y"]);
    assert_eq!(rig.maps(), ["x", "y"]);
}

/// As [`child`], as a list.
fn list(path: &'static str, index: usize) -> Objects<App> {
    Objects::new(path, move |_, app: &App| Ok(app.spec.items.get(index).map(|name| json!(named(name, path)))))
}

#[test]
fn a_list_exchanges_objects_with_a_list_or_a_child_in_one_edit() {
    for rig in [
        Rig::running(sequence![list("first", 0), list("second", 1)]),
        Rig::running(sequence![list("first", 0), child("second", 1)]),
        Rig::running(sequence![child("first", 0), list("second", 1)]),
    ] {
        rig.set_items(&["x", "y"]);
        rig.set_items(&["y", "x"]);
        assert_eq!(rig.condition("Ready"), "True Ready");
        assert_eq!(["y", "x"].map(|name| rig.value_of(name).unwrap()), ["first", "second"]);
    }
}
