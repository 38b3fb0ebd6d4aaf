use super::rig::*;

fn adopting(child: Child<App, ConfigMap>) -> Controller<App> {
    controller(child.adopt(|map| map.name_any().starts_with("a-") && map.data != self::map("unwanted").data))
}

#[test]
fn an_object_is_adopted_only_if_the_predicate_accepts_it() {
    for merges in [false, true] {
        let rig = Rig::new();
        let uid = rig.create(&named("a-map", "unwanted")).uid();
        rig.start(adopting(map_child(merges)));
        assert!(rig.condition("Ready").starts_with("False AlreadyExists"));
        rig.set_value("a-map", "wanted");
        assert_eq!((rig.map("a-map").uid(), rig.value_of("a-map").unwrap()), (uid, "one".into()));
        rig.remove();
        assert_eq!(rig.maps(), NOTHING);
    }
}

#[test]
fn an_object_with_another_controller_is_never_adopted() {
    let rig = Rig::new();
    let mut theirs = named("a-map", "theirs");
    theirs
        .owner_references_mut()
        .extend(rig.create(&Fleet::new("f", FleetSpec {})).controller_owner_ref(&()));
    let theirs = rig.create(&theirs);
    rig.start(adopting(map_child(false)));
    assert_eq!(rig.map("a-map"), theirs);
}

#[test]
fn an_adopted_object_keeps_its_generated_name() {
    let rig = Rig::new();
    rig.create(&named("a-x7k2p", "old"));
    rig.start(adopting(Child::new("map", generated_map)));
    assert_eq!((rig.maps(), rig.value_of("a-x7k2p").unwrap()), (vec!["a-x7k2p".into()], "one".into()));
}

#[test]
fn the_fields_of_a_former_manager_become_ours_and_those_of_others_stay() {
    let rig = Rig::new();
    let mut old = named("a-map", "old");
    old.data.as_mut().unwrap().insert("obsolete".into(), "1".into());
    old.owner_references_mut().extend(rig.app().controller_owner_ref(&()));
    rig.as_manager("old-operator").create(&old);
    rig.edit("a-map", |map: &mut ConfigMap| {
        map.data.as_mut().unwrap().extend([("theirs".into(), "1".into())])
    });
    rig.start(controller(map_child(false)).former_manager("old-operator"));
    assert_eq!(json!(rig.map("a-map").data), json!({"value": "one", "theirs": "1"}));
}

#[test]
fn a_former_finalizer_is_replaced_and_its_clean_up_still_runs() {
    let rig = Rig::new();
    rig.create(&app("going"));
    for name in ["a", "going"] {
        rig.edit(name, |app: &mut App| app.finalizers_mut().push("old.example/hold".into()));
    }
    rig.delete::<App>("going");
    let clean = step("clean", async |_, _: &mut App| Ok(())).finalize(async |cx, _| {
        log(cx, cx.key().name());
        Ok(())
    });
    rig.start(controller(with_finalizer("new.example/hold", clean)).former_finalizer("old.example/hold"));
    assert_eq!(rig.app().finalizers(), ["new.example/hold"]);
    assert_eq!((rig.lines(), rig.get::<App>("going").is_none()), (vec!["going".into()], true));
}

#[test]
fn a_step_at_a_new_path_keeps_the_object_of_its_former_one() {
    for unowned in [false, true] {
        let at =
            |name| if unowned { Child::new(name, value_map).unowned() } else { Child::new(name, value_map) };
        let rig = Rig::running(at("old"));
        let uid = rig.map("a-old").uid();
        rig.start(controller(at("new")).former_path("old", "new"));
        rig.start(controller(at("new")));
        assert_eq!((rig.maps(), rig.map("a-old").uid()), (vec!["a-old".into()], uid));
    }
}

#[test]
fn the_inventoried_object_of_a_step_that_left_the_code_is_pruned() {
    let rig = Rig::running(Child::new("old", value_map).unowned());
    rig.start(controller(logged("new")));
    assert_eq!((rig.maps(), rig.app().finalizers().len()), (vec![], 0));
}

fn owned_and_unowned() -> impl Step<App> {
    sequence![Child::new("owned", value_map), Child::new("unowned", value_map).unowned()]
}

#[test]
fn deleting_the_owner_with_orphaning_releases_a_child_that_a_finalizer_holds() {
    let rig = Rig::running(Child::new("map", value_map).finalizer("example.com/map"));
    rig.delete_with::<App>("a", Propagation::Orphan);
    rig.settle();
    assert_eq!((rig.get::<App>("a").is_none(), rig.map("a-map").labels().len()), (true, 0));
}

#[test]
fn deleting_the_owner_with_orphaning_spares_an_unowned_child_too() {
    let rig = Rig::running(owned_and_unowned());
    rig.delete_with::<App>("a", Propagation::Orphan);
    rig.settle();
    assert!(rig.get::<App>("a").is_none());
    assert_eq!(rig.maps(), ["a-owned", "a-unowned"]);
}

#[test]
fn the_orphan_annotation_spares_everything() {
    let rig = Rig::running(owned_and_unowned());
    rig.annotate(marks::ORPHAN_ANNOTATION, Some("true"));
    rig.remove();
    assert!(rig.get::<App>("a").is_none());
    assert_eq!(rig.maps(), ["a-owned", "a-unowned"]);
}

#[test]
fn a_retained_object_outlives_its_owner_and_only_a_namesake_adopts_it() {
    let rig = Rig::running(Child::new("data", |_, app: &App| Ok(named("data", &app.name_any()))).retain());
    let uid = rig.map("data").uid();
    rig.delete_with::<App>("a", Propagation::Foreground);
    rig.settle();
    rig.create(&app("b"));
    rig.settle();
    assert!(rig.condition_of("b", "Ready").starts_with("False AlreadyExists"));
    rig.create(&app("a"));
    rig.settle();
    assert_eq!((rig.condition("Ready"), rig.map("data").uid()), ("True Ready".into(), uid));
}

#[test]
fn a_pass_that_recovered_from_an_error_leaves_what_a_skipped_step_may_take_over() {
    let data = |path| Child::new(path, |_, _: &App| Ok(named("data", "x"))).unowned();
    let release = || {
        let gate = step(
            "gate",
            async |_, app: &mut App| if app.spec.on { Ok(()) } else { Err(Error::terminal("shut")) },
        );
        let tree = recover(sequence![gate, data("new")], |_, _, _| Ok(Outcome::done()));
        controller(tree).former_finalizer("old.example/hold")
    };
    for deletes in [false, true] {
        let rig = Rig::running(with_finalizer("old.example/hold", data("old")));
        let uid = rig.map("data").uid();
        rig.start(release());
        assert_eq!((rig.maps().len(), rig.app().finalizers().len()), (1, 2));
        if deletes {
            rig.remove();
            assert_eq!((rig.get::<App>("a").is_none(), rig.maps()), (true, vec![]));
        } else {
            rig.change(|spec| spec.on = true);
            assert_eq!((rig.map("data").uid(), rig.app().finalizers().len()), (uid, 1));
        }
    }
}
