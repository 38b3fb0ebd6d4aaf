use super::rig::*;

fn by_item() -> ChildSet<App, ConfigMap> {
    ChildSet::new("part", |_, app: &App| Ok(app.spec.items.clone().into_iter().map(|item| (item, map("x")))))
}

/// The ids are positions, and the items are names.
fn by_position() -> ChildSet<App, ConfigMap> {
    ChildSet::new("part", |_, app: &App| {
        Ok(app.spec.items.clone().into_iter().map(|name| named(&name, "x")).enumerate())
    })
}

#[test]
fn members_come_and_go_by_id_and_the_rest_are_untouched() {
    let rig = Rig::running(by_item().condition("Parts").reflect(|_, app, reports| {
        app.status.get_or_insert_default().note = Some(reports.keys().cloned().collect());
    }));
    rig.set_items(&["x", "y"]);
    rig.writes();
    rig.set_items(&["z", "y"]);
    assert_eq!(rig.writes(), ["patch ConfigMap a-part-z", "delete ConfigMap a-part-x", "patch App a/status"]);
    assert_eq!([rig.status().note.unwrap(), rig.condition("Parts")], ["yz", "True Ready"]);
    rig.set_items(&[]);
    assert_eq!((rig.maps(), rig.condition("Parts")), (vec![], "absent".into()));
}

#[test]
fn a_duplicate_id_is_an_error_and_changes_nothing() {
    let rig = Rig::running(by_item());
    rig.set_items(&["x"]);
    rig.set_items(&["y", "y"]);
    assert_eq!(rig.condition("Ready"), r#"False InvalidId: part: the id "y" is used twice"#);
    assert_eq!(rig.maps(), ["a-part-x"]);
}

#[test]
fn a_failing_member_holds_no_other_up_and_stops_pruning() {
    let rig = Rig::running(by_position());
    rig.set_items(&["old"]);
    rig.set_items(&["Not_Valid", "new"]);
    assert_eq!(rig.maps(), ["new", "old"]);
    assert!(rig.condition("Ready").contains("cannot create ConfigMap default/Not_Valid"));
}

#[test]
fn names_that_move_between_ids_keep_their_objects() {
    let rig = Rig::running(by_position());
    rig.set_items(&["x", "y", "z"]);
    let uids = || ["y", "z"].map(|name| rig.map(name).uid());
    let before = uids();
    for items in [["y", "z"], ["z", "y"]] {
        rig.set_items(&items);
        assert_eq!(rig.condition("Ready"), "True Ready");
        assert_eq!((rig.maps(), uids()), (vec!["y".into(), "z".into()], before.clone()));
    }
    rig.set_items(&["y", "y"]);
    assert!(rig.condition("Ready").starts_with("False NameClash"), "{}", rig.condition("Ready"));
}

#[test]
fn the_desired_function_sees_the_live_set_by_id() {
    let growing = ChildSet::new("part", |cx, app: &App| {
        let mut ids: Vec<_> =
            cx.live_set::<ConfigMap>()?.into_keys().chain([app.spec.value.clone()]).collect();
        ids.dedup();
        Ok(ids.into_iter().map(|id| (id, map("x"))))
    });
    let rig = Rig::running(growing);
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.maps(), ["a-part-one", "a-part-two"]);
}

#[test]
fn a_set_across_namespaces_is_torn_down_with_its_owner() {
    let spread =
        ChildSet::new("copy", |_, _: &App| Ok(["default", "other"].map(|at| (at, map_in(at, "copy")))));
    let rig = Rig::running(spread.unowned());
    assert_eq!(rig.maps(), ["copy", "copy"]);
    rig.remove();
    assert_eq!((rig.maps(), rig.get::<App>("a").is_none()), (vec![], true));
}

/// Each member keeps the value that it has, and a new one gets a random value.
pub(super) fn passwords() -> ChildSet<App, ConfigMap> {
    ChildSet::new("part", |cx, app: &App| {
        let mut live = cx.live_set::<ConfigMap>()?;
        let member = |id: String| {
            let data = live.remove(&id).map_or_else(|| map(&cx.random_text(8)).data, |live| live.data);
            (id, ConfigMap { data, ..ConfigMap::default() })
        };
        Ok(["x".into()].into_iter().chain(app.spec.items.clone()).map(member).collect::<Vec<_>>())
    })
}

#[test]
fn a_set_sees_an_object_before_it_adopts_it_and_writes_a_new_one_once() {
    let rig = Rig::new();
    rig.create(&named("a-part-x", "theirs"));
    rig.set_items(&["y"]);
    rig.start(controller(passwords().adopt(|_| true)));
    assert_eq!([rig.value_of("a-part-x").unwrap(), rig.condition("Ready")], ["theirs", "True Ready"]);
    assert_eq!(rig.writes().iter().filter(|write| write.ends_with("a-part-y")).count(), 1);
}

#[test]
fn a_set_keeps_its_values_when_it_becomes_retained_and_when_its_owner_is_made_anew() {
    let rig = Rig::running(passwords());
    let before = rig.value_of("a-part-x");
    rig.start(controller(passwords().retain()));
    assert_eq!(rig.value_of("a-part-x"), before);
    rig.remove();
    rig.create(&app("a"));
    rig.settle();
    assert_eq!((rig.value_of("a-part-x"), rig.condition("Ready")), (before, "True Ready".into()));
}

#[test]
fn a_member_that_derives_from_an_adopted_one_follows_it() {
    let rig = Rig::new();
    rig.create(&named("a-part-x", "theirs"));
    let shared = ChildSet::new("part", |cx, _: &App| {
        let data = cx.live_set::<ConfigMap>()?.remove("x").unwrap_or_else(|| map("new")).data;
        Ok(["x", "y"].map(|id| (id, ConfigMap { data: data.clone(), ..ConfigMap::default() })))
    });
    rig.start(controller(shared.adopt(|_| true)));
    assert_eq!(["a-part-x", "a-part-y"].map(|name| rig.value_of(name).unwrap()), ["theirs"; 2]);
}
