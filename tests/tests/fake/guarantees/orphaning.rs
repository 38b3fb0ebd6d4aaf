//! Orphaning is one fact about the owner.

use k8s_openapi::api::core::v1::Namespace;

use super::*;

/// A Namespace, and a ConfigMap for each knob.
fn bundle() -> impl Step<App> {
    Objects::new("content", |_, app: &App| {
        let maps = app.spec.items.iter().map(|name| json!(named(name, "v")));
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data"}});
        Ok(maps.chain([namespace]).collect::<Vec<_>>())
    })
}

fn orphan(cluster: &Cluster, _: &Call) {
    cluster.delete_with::<App>("a", Propagation::Orphan);
}

#[test]
fn a_create_in_flight_does_not_hide_an_orphaning_even_from_a_restarted_operator() {
    for crashes in [false, true] {
        let stage = Stage::new("x", bundle);
        stage.inject(Match::writes().named("y").once(), Fault::before(orphan));
        stage.inject(Match::writes().named("y").times(crashes.into()), Fault::crash());
        stage.set("x y");
        stage.operator.restart();
        stage.rest();
        assert_eq!((stage.names::<App>(), stage.names::<ConfigMap>()), (vec![], items("x y")));
        assert!(stage.get::<Namespace>("data").is_some());
    }
}

#[test]
fn an_update_in_flight_does_not_put_the_reference_back() {
    let stage = Stage::new("one", || Child::new("map", |_, app: &App| Ok(map(&app.spec.items[0]))));
    stage.inject(Match::writes().of::<ConfigMap>().once(), Fault::before(orphan));
    stage.set("two");
    assert_eq!((stage.names::<App>(), stage.names::<ConfigMap>()), (vec![], items("a-map")));
}

#[test]
fn it_is_not_missed_when_an_object_with_a_late_reference_goes_while_it_is_looked_at() {
    let stage = Stage::new("keep", || {
        let block = Block::<AppSpec>::new(|b| {
            b.manage("near", (), |_, ()| Ok(map("v")));
            b.manage("late", (), |_, ()| Ok(map("v"))).retain_if(|spec| is_on(spec, "keep"));
        });
        block.mount("m", spec)
    });
    stage.rest();
    let late = || Match::writes().named("a-m-late").once();
    stage.inject(late(), Fault::before(orphan));
    stage.inject(late(), Fault::crash());
    stage.set("");
    let delete = |cluster: &Cluster, _: &Call| cluster.delete::<ConfigMap>("a-m-late");
    let deleted = stage.inject(Match::verb(Verb::Get).named("a-m-late").once(), Fault::before(delete));
    stage.operator.restart();
    stage.rest();
    assert_eq!(
        (deleted.hits(), stage.names::<App>(), stage.names::<ConfigMap>()),
        (1, vec![], items("a-m-near"))
    );
}

#[test]
fn it_covers_external_nodes_and_objects_that_never_had_a_reference() {
    for is_down in [false, true] {
        let bucket = Bucket::default();
        let shared = bucket.clone();
        let stage = Stage::new(if is_down { "witness" } else { "" }, move || {
            sequence![
                Block::<()>::new(|b| _ = b.external("bucket", shared.clone())).mount("m", |_: &App| ()),
                Child::new("far", |_, _: &App| Ok(map_in("other", "far"))).unowned(),
                Child::new("near", |_, app: &App| Ok(is_on(&app.spec, "witness").then(|| map("v")))),
            ]
        });
        match is_down {
            true => stage.while_down(|stage| stage.delete_with::<App>("a", Propagation::Orphan)),
            false => stage.remove(Propagation::Orphan),
        }
        assert!(stage.list::<App>().is_empty() && *bucket.0.lock());
        assert_eq!(stage.get::<ConfigMap>(("other", "far")).unwrap().labels().len(), 0);
    }
}

/// A claim whose policy fails while `unknown` is on, and an object that cannot have a reference.
fn with_an_unknown_wish(knobs: &str) -> Stage {
    let stage = Stage::new(knobs, || {
        let list = |_: &Context, app: &App| {
            let mut data = json!(claim("data"));
            data["metadata"]["labels"] = json!({"unknown": is_on(&app.spec, "unknown").to_string()});
            match knob(&app.spec, "list").as_deref() {
                Some("fails") => Err(Error::terminal("no list")),
                list => Ok(Vec::from_iter(list.is_none().then_some(data))),
            }
        };
        let policy = |object: &Value| match object["metadata"]["labels"]["unknown"] == "true" {
            true => Err(Error::terminal("no policy")),
            false => Ok(kelson::tree::Policy::new()),
        };
        sequence![
            Child::new("far", |_, _: &App| Ok(map_in("other", "far"))).unowned(),
            Child::new("near", |_, app: &App| Ok(is_on(&app.spec, "witness").then(|| map("v")))),
            Objects::new("content", list).policy(policy),
        ]
    });
    stage.set(&format!("{knobs} unknown"));
    let data = stage.get::<Claim>("data").unwrap();
    assert_eq!(data.owner_references(), []);
    assert!(data.annotations()[marks::MARK_ANNOTATION].contains(r#","unsure":true,"seal":"#));
    stage
}

fn left(stage: &Stage) -> (usize, bool, bool) {
    let has_far = stage.get::<ConfigMap>(("other", "far")).is_some();
    (stage.list::<App>().len(), stage.get::<Claim>("data").is_some(), has_far)
}

#[test]
fn it_is_assumed_when_an_unknown_wish_has_taken_the_last_reference() {
    let stage = with_an_unknown_wish("");
    stage.while_down(|stage| {
        stage.edit_only("");
        stage.delete_with::<App>("a", Propagation::Orphan);
    });
    assert_eq!(left(&stage), (0, true, true));
    assert!(stage.has_event("OrphaningUnknown"));
}

#[test]
fn it_is_not_assumed_once_the_wish_is_known_again() {
    let stage = with_an_unknown_wish("");
    stage.set("");
    stage.while_down(|stage| stage.delete::<App>("a"));
    assert_eq!(left(&stage), (0, false, false));
}

#[test]
fn it_is_not_assumed_by_an_operator_that_saw_the_deletion_or_has_a_witness() {
    let seen = [Propagation::Background, Propagation::Foreground].map(|propagation| {
        let stage = with_an_unknown_wish("");
        stage.remove(propagation);
        stage
    });
    let witnessed = with_an_unknown_wish("witness");
    witnessed.while_down(|stage| stage.delete::<App>("a"));
    for stage in seen.iter().chain([&witnessed]) {
        assert_eq!((left(stage), stage.has_event("OrphaningUnknown")), ((0, true, false), false));
    }
}

#[test]
fn a_write_in_flight_is_no_witness_against_an_unknown_wish() {
    for (name, knobs, nth) in [("a-near", "witness", 1), ("data", "", 1), ("data", "", 2)] {
        let stage = with_an_unknown_wish("");
        let write = || Match::writes().named(name).nth(nth);
        stage.inject(write(), Fault::before(orphan));
        let crash = stage.inject(write(), Fault::crash());
        stage.set(knobs);
        stage.operator.restart();
        stage.rest();
        assert_eq!((crash.hits(), left(&stage)), (1, (0, true, true)), "write {nth} of {name}");
    }
}

#[test]
fn a_wish_stays_unknown_when_the_list_fails_or_drops_the_object() {
    for knobs in ["list=fails", "list=empty"] {
        let stage = with_an_unknown_wish("");
        stage.set(knobs);
        stage.remove(Propagation::Background);
        assert_eq!((left(&stage), stage.has_event("RetentionUnknown")), ((0, true, false), true), "{knobs}");
    }
}

#[test]
fn it_is_remembered_wherever_the_operator_dies_in_the_teardown() {
    for nth in 1.. {
        let stage = Stage::new("x y", bundle);
        let crash = stage.inject(Match::writes().nth(nth), Fault::crash());
        stage.delete_with::<App>("a", Propagation::Orphan);
        stage.settle();
        stage.operator.restart();
        stage.rest();
        assert!(stage.list::<App>().is_empty() && stage.get::<Namespace>("data").is_some(), "write {nth}");
        if crash.hits() == 0 {
            return assert!(nth > 4);
        }
    }
}

#[test]
fn the_annotation_reaches_the_objects_of_steps_that_fail_or_do_not_run() {
    let stage = Stage::new("", || {
        let first = |_: &Context, app: &App| match is_on(&app.spec, "fail") {
            true => Err(Error::terminal("no")),
            false => Ok(map("v")),
        };
        sequence![Child::new("first", first), Child::new("second", value_map)]
    });
    stage.set("fail");
    stage.merge(
        "tree.test/v1/App",
        "a",
        json!({"metadata": {"annotations": {marks::ORPHAN_ANNOTATION: "true"}}}),
    );
    stage.rest();
    stage.remove(Propagation::Background);
    assert_eq!(stage.names::<ConfigMap>(), ["a-first", "a-second"]);
}

#[test]
fn it_is_not_missed_when_the_write_of_another_controller_overtakes_the_watch() {
    let stage = Cluster::new();
    stage.install::<App>();
    stage.create_namespace("other");
    stage.create(&app("a"));
    let operator = || {
        let far = Child::new("far", |_, _: &App| Ok(map_in("other", "far"))).unowned();
        let note = step("note", async |cx, app: &mut App| {
            app.status.get_or_insert_default().note = Some(cx.now().to_string());
            Ok(())
        });
        let every = Duration::from_secs(5);
        Operator::from(Controller::new("far", far).resync(every))
            .controller(Controller::new("note", note).resync(every))
    };
    let _running = stage.run(operator);
    stage.settle();
    stage.inject(Match::verb(Verb::Watch).of::<App>(), Fault::late_events(minutes(20)));
    stage.delete_with::<App>("a", Propagation::Orphan);
    stage.advance(minutes(15));
    assert_eq!(stage.get::<ConfigMap>(("other", "far")).unwrap().labels().len(), 2);
    stage.clear_faults();
    stage.advance(minutes(15));
    assert!(stage.list::<App>().is_empty());
    assert_eq!(stage.get::<ConfigMap>(("other", "far")).unwrap().labels().len(), 0);
}
