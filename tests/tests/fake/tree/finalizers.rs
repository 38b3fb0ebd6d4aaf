use super::rig::*;

const HOLD: &str = "example.com/hold";

/// Its clean-up ends as the owner's value says.
fn cleaner() -> kelson::tree::SyncStep<App> {
    let sync = step("clean", async |cx, app: &mut App| {
        log(cx, format!("sync {:?}", app.finalizers()));
        Ok(())
    });
    sync.finalize(async |cx, app| {
        log(cx, "finalize");
        match &*app.spec.value {
            "error" => Err(Error::terminal("not yet")),
            "halt" => Ok(Outcome::halt()),
            "requeue" => Ok(Outcome::requeue_after(minutes(60))),
            "wait" => Ok(Outcome::wait("draining")),
            _ => Ok(Outcome::done()),
        }
    })
}

#[test]
fn a_finalizer_goes_on_first_and_off_only_after_a_clean_finish() {
    let rig = Rig::running(with_finalizer(HOLD, cleaner()));
    assert_eq!(rig.lines(), [r#"sync ["example.com/hold"]"#]);
    rig.edit("a", |app: &mut App| app.spec.value = "error".into());
    rig.remove();
    assert_eq!(rig.condition("Ready"), "False Invalid: clean: not yet");
    for ending in ["halt", "requeue", "wait"] {
        rig.change(|spec| spec.value = ending.into());
        assert_eq!(rig.app().finalizers(), [HOLD], "{ending}");
    }
    assert_eq!(rig.condition("Ready"), "False Terminating: draining");
    rig.change(|spec| spec.value = "done".into());
    assert!(rig.get::<App>("a").is_none());
    assert_eq!(rig.lines(), ["finalize"; 5]);
}

#[test]
fn sync_runs_for_a_terminating_owner_if_it_opts_in() {
    let rig = Rig::running(with_finalizer(HOLD, cleaner().during_teardown()));
    rig.lines();
    rig.remove();
    assert_eq!(rig.lines(), [r#"sync ["example.com/hold"]"#, "finalize"]);
}

#[test]
fn a_terminating_owner_gets_no_finalizer_and_no_child() {
    let rig = Rig::new();
    rig.edit("a", |app: &mut App| app.finalizers_mut().push("example.com/other".into()));
    rig.delete::<App>("a");
    rig.start(controller(with_finalizer(HOLD, sequence![cleaner(), Child::new("map", value_map).unowned()])));
    assert_eq!((rig.writes(), rig.lines()), (vec!["patch App a/status".into()], vec![]));
}

#[test]
fn two_controllers_add_and_remove_their_finalizers_beside_one_from_a_plain_update() {
    let rig = Rig::new();
    let mut updated = json!(rig.app());
    updated["metadata"]["finalizers"] = json!(["example.com/one"]);
    rig.objects(Kind::of::<App>()).update(updated).unwrap();
    rig.inject(Match::writes().of::<App>(), Fault::stall(Duration::from_millis(50)));
    let holding = |name: &str| {
        let steps = with_finalizer(&format!("example.com/{name}-too"), logged("held"));
        Controller::new(name, with_finalizer(&format!("example.com/{name}"), steps))
    };
    rig.start(Operator::new().controller(holding("one")).controller(holding("two")));
    let mut finalizers = rig.app().finalizers().to_vec();
    finalizers.sort();
    assert_eq!(finalizers, ["one", "one-too", "two", "two-too"].map(|name| format!("example.com/{name}")));
    rig.remove();
    assert!(rig.get::<App>("a").is_none());
}

#[test]
fn a_child_with_its_own_finalizer_is_deleted_once_and_holds_the_owner_until_it_is_gone() {
    let rig = Rig::running(Child::new("map", value_map).finalizer(HOLD));
    assert_eq!(rig.writes(), ["patch App a", "patch ConfigMap a-map", "patch App a/status"]);
    rig.edit("a-map", |map: &mut ConfigMap| map.finalizers_mut().push("example.com/child".into()));
    rig.remove();
    rig.poke();
    rig.advance(minutes(10));
    assert_eq!(rig.calls(Match::verb(Verb::Delete)).len(), 1);
    assert!(rig.app().finalizers().contains(&HOLD.into()));
    assert_eq!(rig.condition("Ready"), "False Terminating: ConfigMap default/a-map is being deleted");

    rig.edit("a-map", |map: &mut ConfigMap| map.finalizers_mut().clear());
    rig.settle();
    assert!(rig.get::<App>("a").is_none());
}

#[test]
fn teardown_calls_neither_hook_and_clears_the_finalizer_of_a_child_that_never_existed() {
    let rig = Rig::new();
    rig.edit("a", |app: &mut App| app.finalizers_mut().push(HOLD.into()));
    rig.delete::<App>("a");
    let desired = |cx: &Context, app: &App| {
        log(cx, "desired");
        value_map(cx, app)
    };
    rig.start(controller(Child::new("map", desired).finalizer(HOLD).reflect(|cx, _, _| log(cx, "reflect"))));
    assert_eq!((rig.get::<App>("a").is_none(), rig.lines()), (true, vec![]));
}

#[test]
fn an_owner_has_a_record_and_finalizers_only_while_something_is_inventoried() {
    let elsewhere = |_: &Context, app: &App| Ok(app.spec.on.then(|| map_in("other", "copy")));
    let rig = Rig::running(Child::new("copy", elsewhere).finalizer(HOLD));
    let marks = || (rig.app().finalizers().len(), rig.app().annotations().len(), rig.maps().len());
    assert_eq!(marks(), (0, 0, 0));
    rig.change(|spec| spec.on = true);
    assert_eq!(marks(), (2, 1, 1));
    rig.change(|spec| spec.on = false);
    assert_eq!(marks(), (0, 0, 0));
}

#[test]
fn a_teardown_that_admission_refuses_goes_on_once_the_policy_is_lifted() {
    let child = || Child::new("map", value_map);
    for (child, refused, reason) in [
        (child().unowned(), Match::verb(Verb::Delete).of::<ConfigMap>(), Reason::Invalid),
        (child().retain(), Match::writes().of::<ConfigMap>(), Reason::BadRequest),
        (
            child().unowned(),
            Match::writes().of::<App>().when(|call| call.subresource().is_none()),
            Reason::Invalid,
        ),
    ] {
        let rig = Rig::running(child);
        rig.delete::<App>("a");
        rig.inject(refused, Fault::error(reason));
        rig.advance(minutes(10));
        assert!(rig.get::<App>("a").is_some());
        rig.clear_faults();
        rig.advance(seconds(16));
        assert!(rig.get::<App>("a").is_none(), "{}", rig.condition("Ready"));
    }
}

#[test]
fn a_child_that_becomes_a_plain_one_lets_its_owner_go() {
    let child = || Child::new("map", value_map);
    let plain = || controller(child()).former_finalizer(HOLD);
    for inventoried in [child().unowned(), child().retain(), child().finalizer(HOLD)] {
        let rig = Rig::running(inventoried);
        let uid = rig.map("a-map").uid();
        rig.start(plain());
        assert_eq!((rig.app().finalizers().len(), rig.app().annotations().len()), (0, 0));
        assert_eq!(rig.map("a-map").uid(), uid);
        rig.remove();
        assert_eq!((rig.get::<App>("a").is_none(), rig.maps()), (true, vec![]));
    }
}

#[test]
fn a_child_that_becomes_a_plain_one_stays_inventoried_while_it_is_held() {
    let rig = Rig::running(Child::new("map", value_map).unowned());
    rig.start(controller(Child::new("map", |_, _: &App| Ok(Desired::<ConfigMap>::hold("not now")))));
    assert_eq!(rig.app().finalizers().len(), 1);
    rig.remove();
    assert_eq!((rig.get::<App>("a").is_none(), rig.maps()), (true, vec![]));
}
