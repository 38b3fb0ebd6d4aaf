//! Nothing of ours is left behind.

use super::*;

fn optional() -> Child<App, ConfigMap> {
    Child::new("map", |_, app: &App| Ok(is_on(&app.spec, "on").then(|| map("v"))))
}

#[test]
fn an_object_that_loses_its_labels_as_it_is_dropped_is_pruned() {
    for labels in LABELS {
        let stage = Stage::new("on", || optional().unowned());
        stage.edit_only("");
        stage.unlabel("v1/ConfigMap", "a-map", labels);
        stage.rest();
        assert_eq!(stage.names::<ConfigMap>(), NOTHING, "{labels:?}");
    }
}

#[test]
fn an_object_that_lost_either_label_while_the_operator_was_down_is_pruned_and_torn_down() {
    for (labels, is_plain, deletes) in LABELS[..2]
        .iter()
        .flat_map(|labels| [(labels, true, false), (labels, false, false), (labels, false, true)])
    {
        let stage = Stage::new("on", move || if is_plain { optional() } else { optional().unowned() });
        stage.while_down(|stage| {
            stage.unlabel("v1/ConfigMap", "a-map", labels);
            if deletes { stage.delete::<App>("a") } else { stage.edit_only("") }
        });
        assert_eq!(stage.names::<ConfigMap>(), NOTHING, "{labels:?}");
    }
}

fn erase_inventory(stage: &Stage) {
    stage.edit("a", |app: &mut App| app.metadata.annotations = None);
}

#[test]
fn with_an_erased_inventory_a_block_finds_its_object_in_another_namespace() {
    for deletes in [false, true] {
        let stage = Stage::new("on", || {
            let block = Block::<AppSpec>::new(|b| {
                b.manage("near", (), |_, ()| Ok(Secret::default()));
                b.manage("far", (), |_, ()| Ok(map_in("other", "far"))).when(|spec| is_on(spec, "on"));
            });
            sequence![Child::new("first", |_, _: &App| Ok(claim("first"))).unowned(), block.mount("m", spec)]
        });
        stage.while_down(|stage| {
            erase_inventory(stage);
            if deletes {
                stage.delete::<App>("a")
            } else {
                stage.edit_only("")
            }
            // The first step has stored its own entry by then, so the inventory no longer looks erased.
            stage.inject(Match::writes().once(), Fault::crash());
        });
        stage.operator.restart();
        stage.rest();
        assert_eq!((stage.names::<ConfigMap>(), stage.list::<App>().is_empty()), (vec![], deletes));
    }
}

#[test]
fn with_an_erased_inventory_a_teardown_waits_for_a_list_that_fails() {
    let stage = Stage::new("", || {
        Objects::new("content", |_, app: &App| match is_on(&app.spec, "broken") {
            true => Err(Error::transient("the registry is down")),
            false => Ok([json!(map_in("other", "far"))]),
        })
    });
    stage.while_down(|stage| {
        erase_inventory(stage);
        stage.edit_only("broken");
        stage.delete::<App>("a");
    });
    assert!(stage.state().message.contains("the inventory was erased"), "{}", stage.state());
    stage.set("");
    assert_eq!((stage.names::<ConfigMap>(), stage.names::<App>()), (vec![], vec![]));
}

#[test]
fn an_unowned_child_keeps_a_reference_to_the_owner_that_its_function_gives_it() {
    let stage = Stage::new("", || {
        let desired = |_: &Context, app: &App| {
            let mut map = map("v");
            map.owner_references_mut().extend(app.owner_ref(&()));
            Ok(map)
        };
        Child::new("map", desired).unowned()
    });
    let references = stage.get::<ConfigMap>("a-map").unwrap().metadata.owner_references.unwrap();
    assert_eq!((&*references[0].name, references[0].controller), ("a", None));
    stage.operator.assert_converged();
}

#[test]
fn an_unlabelled_secret_that_the_owner_controls_is_not_touched() {
    let stage = Stage::new("", || when(has_on, login("pw", "pw")));
    let owner = stage.get::<App>("a").unwrap().controller_owner_ref(&()).unwrap();
    stage.apply_json(json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "theirs"},
        "metadata": {"name": "tls", "namespace": "default", "ownerReferences": [owner]}}));
    stage.set("other");
    assert_eq!(stage.names::<Secret>(), ["tls"], "precondition");
    stage.set("on");
    let copied = stage.password("pw").unwrap() == b"theirs";
    assert_eq!((stage.names::<Secret>(), copied), (items("pw tls"), false));
}

#[test]
fn a_label_that_cannot_be_put_back_does_not_stop_the_teardown() {
    let stage = Stage::new("", || Child::new("map", value_map).unowned());
    let is_patch = |call: &Call| call.verb() != Verb::Delete;
    stage.inject(Match::writes().of::<ConfigMap>().when(is_patch), Fault::error(Reason::Invalid));
    stage.unlabel("v1/ConfigMap", "a-map", LABELS[0]);
    stage.rest();
    stage.remove(Propagation::Background);
}

#[test]
fn a_plain_child_whose_label_is_refused_does_not_stop_the_teardown_of_another() {
    let stage = Stage::new("", || sequence![Child::new("map", value_map), far()]);
    let is_patch = |call: &Call| call.verb() == Verb::Patch;
    stage.inject(Match::writes().of::<ConfigMap>().when(is_patch), Fault::error(Reason::Invalid));
    stage.unlabel("v1/ConfigMap", "a-map", LABELS[2]);
    stage.rest();
    stage.remove(Propagation::Background);
    assert_eq!(stage.names::<ConfigMap>(), NOTHING);
}

fn far() -> impl Step<App> {
    Child::new("far", |_, _: &App| Ok(map_in("other", "far"))).unowned()
}

#[test]
fn with_an_erased_inventory_an_external_node_that_has_not_run_since_is_cleaned_up() {
    let bucket = Bucket::default();
    let inner = bucket.clone();
    let stage = Stage::new("", move || {
        let gate = step(
            "gate",
            async |_, app: &mut App| {
                if is_on(&app.spec, "fail") { Err(Error::terminal("no")) } else { Ok(()) }
            },
        );
        let block = Block::<AppSpec>::new(|b| {
            b.manage("secret", (), |_, ()| Ok(Secret::default())).retain_if(|spec| is_on(spec, "keep"));
            b.external("bucket", inner.clone());
        });
        sequence![gate, block.mount("m", spec)]
    });
    stage.set("fail");
    assert!(*bucket.0.lock());
    stage.while_down(erase_inventory);
    stage.remove(Propagation::Background);
    assert!(!*bucket.0.lock());
}

#[test]
fn an_object_that_only_a_list_has_shown_gets_its_label_back() {
    let stage = Stage::new("", || {
        Child::new("p", |cx, app: &App| {
            let made = || is_on(&app.spec, "on").then(|| named("p", "v"));
            Ok(cx.live::<ConfigMap>()?.map(|_| named("p", "v")).or_else(made))
        })
    });
    let watches = Match::verb(Verb::Watch).of::<ConfigMap>();
    stage.black_hole_watches(watches.clone());
    stage.inject(Match::writes().of::<ConfigMap>().once(), Fault::lost_reply());
    stage.edit_only("on");
    stage.advance(seconds(2));
    stage.edit("p", |map: &mut ConfigMap| _ = map.labels_mut().remove(marks::CONTROLLER_LABEL));
    stage.expire_watches(watches);
    stage.advance(minutes(1));
    assert!(stage.get::<ConfigMap>("p").unwrap().labels().contains_key(marks::CONTROLLER_LABEL));
}
