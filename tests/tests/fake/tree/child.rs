use k8s_openapi::api::rbac::v1::ClusterRole;

use super::rig::*;

fn reflect(_: &Context, app: &mut App, report: &Report<ConfigMap>) {
    let (name, reason) = (report.object().map(ResourceExt::name_any), report.error().map(Error::reason));
    app.status.get_or_insert_default().note =
        Some(format!("{} {}", name.unwrap_or("-".into()), reason.unwrap_or("-")));
}

#[test]
fn a_child_is_created_updated_and_deleted_with_an_event_for_each() {
    let optional = |_: &Context, app: &App| Ok((!app.spec.on).then(|| map(&app.spec.value)));
    let rig = Rig::running(Child::new("map", optional).reflect(reflect));
    assert_eq!(rig.status().note.unwrap(), "a-map -");
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.value_of("a-map").unwrap(), "two");
    rig.change(|spec| spec.on = true);
    assert_eq!((rig.maps(), rig.status().note.unwrap()), (vec![], "- -".into()));
    let notes: Vec<_> = rig.notes().into_iter().filter(|note| note.contains("ConfigMap")).collect();
    assert_eq!(
        notes,
        ["Created", "Updated", "Deleted"].map(|did| format!("{did}: {did} ConfigMap default/a-map"))
    );
}

#[test]
fn an_edited_or_deleted_child_is_repaired() {
    let rig = Rig::running(Child::new("map", value_map));
    rig.set_value("a-map", "drifted");
    assert_eq!(rig.value_of("a-map").unwrap(), "one");
    rig.delete::<ConfigMap>("a-map");
    rig.settle();
    assert_eq!(rig.value_of("a-map").unwrap(), "one");
}

#[test]
fn a_child_that_loses_its_labels_is_not_taken_for_deleted() {
    let rig = Rig::running(Child::new("map", |_, app: &App| Ok(named(&app.spec.value, "x"))));
    let uid = rig.edit("one", |map: &mut ConfigMap| map.metadata.labels = None).uid();
    rig.settle();
    assert_eq!((rig.map("one").uid(), rig.map("one").labels().len()), (uid, 2));

    rig.edit("one", |map: &mut ConfigMap| map.metadata.labels = None);
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.maps(), ["two"]);
}

#[test]
fn a_hold_or_a_failing_desired_function_leaves_the_child_as_it_is() {
    let desired = |_: &Context, app: &App| match &*app.spec.value {
        "hold" => Ok(Desired::hold("not now")),
        "fail" => Err(Error::terminal("no")),
        value => Ok(Desired::Object(map(value))),
    };
    let rig = Rig::running(Child::new("map", desired).condition("MapReady").reflect(reflect));
    let after = |value: &str| {
        rig.change(|spec| spec.value = value.into());
        [rig.value_of("a-map").unwrap(), rig.condition("MapReady"), rig.status().note.unwrap()]
    };
    assert_eq!(after("hold"), ["one", "False Waiting: not now", "a-map -"]);
    assert_eq!(after("fail"), ["one", "False Failed: no", "a-map Invalid"]);
}

#[test]
fn an_async_desired_function_follows_what_it_reads() {
    let copy = async |view: &View, _: &App| {
        Ok(view.get::<ConfigMap>("source").await?.map(|source| ConfigMap { data: source.data, ..map("") }))
    };
    let rig = Rig::running(Child::new_async("copy", copy));
    rig.create(&named("source", "x"));
    rig.settle();
    assert_eq!(rig.value_of("a-copy").unwrap(), "x");
    rig.delete::<ConfigMap>("source");
    rig.settle();
    assert_eq!(rig.maps(), NOTHING);
}

#[test]
fn a_stranger_under_the_name_is_reflected_and_waited_for() {
    for merges in [false, true] {
        let rig = Rig::new();
        let stranger = rig.create(&named("a-map", "theirs"));
        rig.start(controller(map_child(merges).reflect(reflect)));
        assert_eq!((rig.map("a-map"), rig.status().note.unwrap()), (stranger, "- AlreadyExists".into()));
        rig.writes();
        rig.advance(minutes(30));
        assert_eq!(rig.writes(), NOTHING);
        rig.delete::<ConfigMap>("a-map");
        rig.settle();
        assert_eq!([rig.value_of("a-map").unwrap(), rig.condition("Ready")], ["one", "True Ready"]);
    }
}

#[test]
fn invalid_and_forbidden_reach_reflect_and_a_granted_right_is_noticed() {
    let rig = Rig::new();
    let refusal = rig.inject(Match::writes().of::<ConfigMap>(), Fault::error(Reason::Forbidden));
    rig.start(controller(Child::new("map", |_, app: &App| Ok(named(&app.spec.value, "x"))).reflect(reflect)));
    rig.advance(minutes(30));
    assert_eq!(rig.status().note.unwrap(), "- Forbidden");
    refusal.remove();
    rig.advance(seconds(15));
    assert_eq!(rig.status().note.unwrap(), "one -");

    rig.change(|spec| spec.value = "Not_Valid".into());
    assert_eq!((rig.status().note.unwrap(), rig.maps()), ("one Invalid".into(), vec!["one".into()]));
    assert!(rig.reasons().contains(&"CreateFailed".into()));
}

#[test]
fn of_duplicates_one_is_kept_and_what_the_filter_rejects_is_left() {
    let rig = Rig::new();
    for (name, value) in [("a-1", "mine"), ("a-2", "mine"), ("a-3", "not mine")] {
        let mut duplicate = named(name, value);
        duplicate.owner_references_mut().extend(rig.app().controller_owner_ref(&()));
        duplicate.labels_mut().insert(marks::CONTROLLER_LABEL.into(), "app".into());
        rig.create(&duplicate);
    }
    let child =
        Child::new("map", generated_map).claim_if(|map| map.data.as_ref().unwrap()["value"] == "mine");
    rig.start(controller(child));
    assert_eq!(rig.maps(), ["a-1", "a-3"]);
    assert_eq!([rig.value_of("a-1").unwrap(), rig.value_of("a-3").unwrap()], ["one", "not mine"]);
}

#[test]
fn two_steps_that_want_one_name_are_both_named() {
    let child = |name| Child::new(name, |_, _: &App| Ok(named("same", "x")));
    let rig = Rig::running(sequence![child("one"), child("two")]);
    assert_eq!(rig.condition("Ready"), "False NameClash: two: one and two both want ConfigMap default/same");
}

fn role<P>(_: &Context, _: &P) -> Result<ClusterRole> {
    Ok(ClusterRole::default())
}

#[test]
fn illegal_owner_references_are_refused_before_any_write() {
    let elsewhere = Child::new("map", |_, _: &App| Ok(map_in("other", "copy")));
    let rig = Rig::running(elsewhere);
    assert!(rig.condition("Ready").starts_with("False IllegalOwnerReference"), "{}", rig.condition("Ready"));
    assert_eq!(rig.writes(), ["patch App a/status"]);

    let fault = Operator::from(controller(Child::new("role", role))).check().unwrap_err().to_string();
    assert!(fault.contains("role: a ClusterRole cannot refer to a namespaced owner"), "{fault}");
}

#[test]
fn every_legal_pairing_of_scopes_wakes_the_owner_and_goes_with_it() {
    let rig = Rig::new();
    rig.create(&Fleet::new("f", FleetSpec {}));
    let of_app = sequence![
        Child::new("map", value_map),
        Child::new("copy", |_, _: &App| Ok(map_in("other", "a-copy"))).unowned(),
        Child::new("role", role).unowned(),
    ];
    let of_fleet =
        sequence![Child::new("map", |_, _: &Fleet| Ok(map_in("other", "f-map"))), Child::new("role", role)];
    rig.start(Operator::new().controller(controller(of_app)).controller(Controller::new("fleet", of_fleet)));
    let maps = [("default", "a-map"), ("other", "a-copy"), ("other", "f-map")];
    let references = || {
        let maps = maps.map(|key| rig.get::<ConfigMap>(key).map(|map| map.owner_references().len()));
        let roles =
            ["a-role", "f-role"].map(|name| Some(rig.get::<ClusterRole>(name)?.owner_references().len()));
        json!([maps, roles])
    };
    for index in 0..5 {
        match maps.get(index) {
            Some(key) => rig.delete::<ConfigMap>(*key),
            None => rig.delete::<ClusterRole>(["a-role", "f-role"][index - 3]),
        }
        rig.settle();
        assert_eq!(references(), json!([[1, 0, 1], [0, 1]]));
    }
    rig.delete::<Fleet>("f");
    rig.remove();
    assert_eq!(references(), json!([[null, null, null], [null, null]]));
}
