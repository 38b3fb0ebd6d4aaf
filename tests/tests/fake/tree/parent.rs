use super::rig::*;

async fn copy_value(cx: &Context, app: &mut App) -> Result {
    log(cx, &app.spec.value);
    app.status.get_or_insert_default().note = Some(app.spec.value.clone());
    if app.spec.on { Err(Error::terminal("it is on").with_reason("Refused")) } else { Ok(()) }
}

#[test]
fn status_is_written_once_and_its_echo_causes_no_pass() {
    let rig = Rig::running(step("copy", copy_value));
    assert_eq!(rig.lines(), ["one"]);
    assert_eq!(rig.writes(), ["patch App a/status"]);
    assert_eq!((rig.status().note.unwrap(), rig.status().observed_generation), ("one".into(), Some(1)));
    assert_eq!(rig.reasons(), ["StatusPatched"]);
}

#[test]
fn a_later_identical_pass_does_not_write_status() {
    let rig = Rig::running(step("copy", copy_value));
    rig.writes();
    rig.advance(minutes(7));
    rig.poke();
    assert_eq!((rig.lines().len(), rig.writes()), (2, vec![]));
}

#[test]
fn a_failed_pass_writes_its_status_but_not_its_generation() {
    let rig = Rig::running(step("copy", copy_value));
    rig.change(|spec| (spec.value, spec.on) = ("two".into(), true));
    assert_eq!((rig.status().note.unwrap(), rig.status().observed_generation), ("two".into(), Some(1)));
    assert_eq!(rig.condition("Ready"), "False Refused: copy: it is on");
    rig.change(|spec| spec.on = false);
    assert_eq!((rig.condition("Ready"), rig.status().observed_generation), ("True Ready".into(), Some(3)));
}

#[test]
fn defaults_outlast_a_patch_of_the_owner_and_are_never_stored() {
    let read = step("read", async |cx, app: &mut App| {
        log(cx, format!("{:?} {:?}", app.spec.items, app.labels()));
        Ok(())
    });
    let rig = Rig::new();
    rig.start(controller(with_finalizer("example.com/hold", read)).defaults(|app| {
        app.spec.items.push("default".into());
        app.labels_mut().insert("tier".into(), "free".into());
    }));
    assert_eq!(rig.lines(), [r#"["default"] {"tier": "free"}"#]);
    assert_eq!((rig.app().spec.items, rig.app().metadata.labels), (vec![], None));
}

#[test]
fn a_deleted_owner_gets_no_further_pass() {
    let rig = Rig::running(step("poll", async |cx, _: &mut App| {
        log(cx, "pass");
        Ok(Outcome::requeue_after(minutes(1)))
    }));
    rig.remove();
    rig.advance(minutes(5));
    assert_eq!(rig.lines(), ["pass"]);
}

#[test]
fn an_owner_type_without_status_works() {
    let rig = Rig::new();
    rig.create(&Fleet::new("f", FleetSpec {}));
    rig.start(Controller::new("fleet", Child::new("map", |_, _: &Fleet| Ok(map_in("default", "f-map")))));
    assert_eq!(rig.writes(), ["patch ConfigMap f-map"]);
}

#[test]
fn a_conflict_is_retried_without_a_warning_or_a_condition() {
    let rig = Rig::new();
    rig.inject(Match::writes().of::<ConfigMap>().nth(2), Fault::error(Reason::Conflict));
    rig.start(controller(Child::new("map", value_map)));
    let steady = rig.status().conditions[0].last_transition_time.clone();
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.value_of("a-map").unwrap(), "two");
    assert_eq!(rig.status().conditions[0].last_transition_time, steady);
    assert!(!rig.reasons().iter().any(|reason| reason.ends_with("Failed")), "{:?}", rig.reasons());
}

#[test]
fn a_failed_status_write_is_reported_and_retried() {
    let rig = Rig::new();
    rig.inject(Match::writes().subresource("status").once(), Fault::error(Reason::Internal));
    rig.start(controller(step("copy", copy_value)));
    assert_eq!(rig.reasons(), ["StatusFailed", "StatusPatched"]);
    assert_eq!(rig.condition("Ready"), "True Ready");
}

#[test]
fn a_panic_fails_that_pass_alone() {
    let rig = Rig::new();
    rig.create(&app("b"));
    rig.start(controller(step("risky", async |cx, app: &mut App| {
        assert!(cx.key().name() != "a" || app.spec.on, "a deliberate panic");
        Ok(())
    })));
    assert_eq!(rig.condition("Ready"), "False Panicked: the pass panicked: see the operator's log");
    assert_eq!(rig.condition_of("b", "Ready"), "True Ready");
    rig.change(|spec| spec.on = true);
    assert_eq!(rig.condition("Ready"), "True Ready");
}

#[test]
fn a_timeout_fails_that_pass_and_frees_its_worker() {
    let rig = Rig::new();
    rig.create(&app("b"));
    let hang = step(
        "hang",
        async |cx, _: &mut App| {
            if cx.key().name() == "a" { std::future::pending().await } else { Ok(()) }
        },
    );
    rig.spawn(controller(hang).concurrency(1).timeout(seconds(20)));
    rig.advance(seconds(21));
    assert_eq!(rig.condition("Ready"), "False TimedOut: the pass took more than 20s");
    assert_eq!(rig.condition_of("b", "Ready"), "True Ready");
}

#[test]
fn a_paused_owner_is_left_alone_until_the_annotation_goes() {
    let rig = Rig::running(Child::new("map", value_map));
    rig.annotate(marks::PAUSED_ANNOTATION, Some("true"));
    rig.change(|spec| spec.value = "two".into());
    rig.writes();
    rig.edit("a-map", |map: &mut ConfigMap| map.metadata.labels = None);
    rig.settle();
    assert_eq!((rig.writes(), rig.status().observed_generation), (vec![], Some(1)));
    assert_eq!(rig.condition("Paused"), "True Annotated: kelson.dev/paused is true");

    rig.annotate(marks::PAUSED_ANNOTATION, None);
    assert_eq!((rig.value_of("a-map").unwrap(), rig.condition("Paused")), ("two".into(), "absent".into()));
}

#[test]
fn an_undecodable_owner_is_reported_and_holds_no_other_up() {
    let rig = Rig::new();
    let undecodable = |name| {
        let spec = json!({"value": "x", "items": [], "on": false, "peer": "not an address"});
        rig.objects(Kind::of::<App>()).create(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    };
    undecodable("before");
    rig.start(controller(Child::new("map", value_map)));
    undecodable("during");
    rig.create(&app("z"));
    rig.settle();
    assert_eq!(rig.maps(), ["a-map", "z-map"]);
    let reports: Vec<_> = rig.notes().into_iter().filter(|note| note.starts_with("Undecodable")).collect();
    assert!(reports.len() == 2 && reports.iter().all(|note| note.contains("spec.peer")), "{reports:?}");

    rig.objects(Kind::of::<App>()).patch("before", Patch::Merge(json!({"spec": {"peer": null}}))).unwrap();
    rig.settle();
    assert_eq!(rig.condition_of("before", "Ready"), "True Ready");
}
