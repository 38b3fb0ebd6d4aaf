//! A Namespace that holds a kept object is kept too, whichever step manages it.

use k8s_openapi::api::core::v1::Namespace;
use kube::CustomResourceExt;

use super::*;

fn namespace() -> Namespace {
    from_value(json!({"metadata": {"name": "data"}})).unwrap()
}

fn inside() -> Claim {
    let mut claim = claim("volume");
    claim.metadata.namespace = Some("data".into());
    claim
}

/// Each of the knobs `space` and `claim` has its object.
fn tree(retains: bool) -> impl Step<App> {
    let space = Child::new("space", |_, app: &App| Ok(is_on(&app.spec, "space").then(namespace))).unowned();
    let claim = Child::new("claim", |_, app: &App| Ok(is_on(&app.spec, "claim").then(inside))).unowned();
    sequence![space, if retains { claim.retain() } else { claim }]
}

#[test]
fn a_namespace_goes_only_if_nothing_in_it_is_or_was_retained() {
    let ways: [&[&str]; 5] = [&[], &[""], &["claim"], &["space", ""], &["claim", "", "space", ""]];
    for (edits, retains) in ways.into_iter().flat_map(|edits| [(edits, true), (edits, false)]) {
        let stage = Stage::new("space claim", move || tree(retains));
        edits.iter().for_each(|knobs| stage.while_down(|stage| stage.edit_only(knobs)));
        stage.remove(Propagation::Background);
        let left =
            (stage.get::<Namespace>("data").is_some(), stage.get::<Claim>(("data", "volume")).is_some());
        assert_eq!(left, (retains, retains), "{edits:?}");
    }
}

#[test]
fn a_successor_that_adopts_the_namespace_keeps_it_too() {
    let stage = Stage::new("space claim", || tree(true));
    stage.remove(Propagation::Background);
    stage.make("space");
    assert_eq!(stage.state(), "True Ready");
    stage.remove(Propagation::Background);
    assert!(stage.get::<Claim>(("data", "volume")).is_some());
}

#[test]
fn the_garbage_collector_does_not_take_the_namespace_of_a_retained_object() {
    for propagation in [Propagation::Background, Propagation::Foreground] {
        let rig = Rig::new();
        let space = Child::new("space", |_, _: &Fleet| Ok(namespace()));
        let claim = Child::new("claim", |_, _: &Fleet| Ok(inside())).retain();
        rig.create(&Fleet::new("f", FleetSpec {}));
        rig.start(Controller::new("fleet", sequence![space, claim]));
        rig.delete_with::<Fleet>("f", propagation);
        rig.advance(minutes(1));
        assert!(rig.get::<Fleet>("f").is_none() && rig.get::<Claim>(("data", "volume")).is_some());
    }
}

#[test]
fn nor_does_it_take_that_of_an_object_whose_wish_is_unknown() {
    let rig = Rig::new();
    let space = Child::new("space", |_, _: &Fleet| Ok(namespace()));
    let list = |_: &Context, fleet: &Fleet| {
        let mut claim = inside();
        claim.annotations_mut().clone_from(fleet.labels());
        Ok(vec![json!(claim)])
    };
    let claim =
        Objects::new("claim", list).policy(|object| kelson::tree::Policy::new().with_annotations(object));
    rig.create(&Fleet::new("f", FleetSpec {}));
    rig.start(Controller::new("fleet", sequence![space, claim]));
    rig.edit("f", |fleet: &mut Fleet| {
        _ = fleet.labels_mut().insert("kelson.dev/retain".into(), "ture".into())
    });
    rig.advance(minutes(1));
    rig.delete_with::<Fleet>("f", Propagation::Foreground);
    rig.advance(minutes(1));
    assert!(rig.get::<Fleet>("f").is_none() && rig.get::<Claim>(("data", "volume")).is_some());
}

/// A Namespace, and a later block with a claim in it, which the knob `keep` retains.
fn with_a_wish() -> impl Step<App> {
    let space = Child::new("space", |_, app: &App| Ok((!is_on(&app.spec, "off")).then(namespace))).unowned();
    let store = Block::<AppSpec>::new(|b| {
        b.manage("claim", (), |_, ()| Ok(inside()))
            .when(|spec| !is_on(spec, "off"))
            .retain_if(|spec| is_on(spec, "keep"));
    });
    sequence![space, store.mount("db", spec)]
}

#[test]
fn a_later_steps_wish_in_the_last_edit_keeps_the_namespace() {
    for (knobs, is_kept) in [("keep", true), ("keep off", true), ("other", false), ("off", false)] {
        let stage = Stage::new("", with_a_wish);
        stage.edit_only(knobs);
        if knobs.contains("off") {
            stage.settle();
        } else {
            stage.remove(Propagation::Background);
        }
        let left =
            (stage.get::<Namespace>("data").is_some(), stage.get::<Claim>(("data", "volume")).is_some());
        assert_eq!(left, (is_kept, is_kept), "{knobs}");
    }
}

#[test]
fn an_erased_inventory_does_not_hide_what_a_namespace_holds() {
    for retains in [true, false] {
        let stage = Stage::new("space claim", move || tree(retains));
        stage.while_down(|stage| {
            let erased = json!({"metadata": {"annotations": {"inventory.kelson.dev/app": null}}});
            stage.merge("tree.test/v1/App", "a", erased);
            stage.delete::<App>("a");
        });
        assert_eq!((stage.list::<App>().len(), stage.get::<Namespace>("data").is_some()), (0, retains));
    }
}

#[test]
fn a_namespace_whose_step_has_left_the_code_is_kept_with_its_retained_object() {
    let stage = Stage::new("", || {
        let store = Block::<AppSpec>::new(|b| {
            let space = b.manage("space", (), |_, ()| Ok(namespace()));
            b.manage("claim", space.order_only(), |_, ()| Ok(inside())).retain();
        });
        store.mount("db", spec)
    });
    stage.operator.stop();
    let _next = stage.run(|| controller(step("idle", async |_, _: &mut App| Ok(()))));
    stage.rest();
    stage.remove(Propagation::Background);
    assert!(stage.get::<Claim>(("data", "volume")).is_some());
}

#[test]
fn an_object_is_not_released_until_its_namespace_is_marked() {
    let stage = Stage::new("space claim", || tree(true));
    stage.inject(Match::writes().of::<Namespace>().times(2), Fault::error(Reason::Forbidden));
    stage.set("space");
    stage.remove(Propagation::Background);
    assert!(stage.get::<Claim>(("data", "volume")).is_some());
}

#[test]
fn a_search_that_fails_unseen_does_not_let_the_namespace_go() {
    let stage = Stage::new("space claim", || {
        let space =
            Child::new("space", |_, app: &App| Ok(is_on(&app.spec, "space").then(namespace))).unowned();
        let claim = Child::new("claim", |_, _: &App| Ok(inside())).unowned().retain();
        sequence![space, recover(claim, |_, _, _| Ok(Outcome::requeue_after(minutes(1))))]
    });
    stage.while_down(|stage| {
        stage.merge(
            "tree.test/v1/App",
            "a",
            json!({"metadata": {"annotations": {"inventory.kelson.dev/app": null}}}),
        );
        stage.edit_only("claim");
        stage.inject(Match::verb(Verb::List).of::<Claim>().times(4), Fault::error(Reason::Internal));
    });
    assert!(stage.get::<Claim>(("data", "volume")).is_some());
}

#[test]
fn a_namespace_that_waits_for_an_inventory_that_cannot_be_stored_backs_off() {
    let stage = Stage::new("space claim", || tree(false));
    stage.inject(Match::writes().of::<App>().subresource(""), Fault::error(Reason::Internal));
    stage.operator.clear();
    stage.edit_only("");
    stage.advance(minutes(1));
    assert!(stage.operator.passes().len() < 30, "{}", stage.operator.passes().len());
}

#[test]
fn a_crd_is_not_recreated_under_a_later_steps_object() {
    let stage = Stage::new("", || {
        let crd = |_: &Context, app: &App| {
            let mut crd = Fleet::crd();
            if is_on(&app.spec, "moved") {
                crd.spec.scope = "Namespaced".into();
            }
            Ok(crd)
        };
        let fleet = Block::<AppSpec>::new(|b| {
            b.manage("fleet", (), |_, ()| Ok(Fleet::new("f", FleetSpec {})))
                .retain_if(|spec| is_on(spec, "moved"));
        });
        sequence![Child::new("crd", crd).unowned().recreate(Propagation::Background), fleet.mount("db", spec)]
    });
    let uid = stage.uid::<Fleet>("f").unwrap();
    stage.set("moved");
    assert_eq!(stage.uid::<Fleet>("f"), Some(uid));
    assert_ne!(stage.state(), "True");
}

#[test]
fn a_search_whose_findings_could_not_be_stored_is_repeated() {
    for (write, has_external) in (1..=4).flat_map(|write| [(write, true), (write, false)]) {
        let stage = Stage::new("space", move || {
            let space =
                Child::new("space", |_, app: &App| Ok(is_on(&app.spec, "space").then(namespace))).unowned();
            let config = Block::<AppSpec>::new(|b| _ = b.config_map("map", (), |_, ()| Ok([("a", "b")])));
            let store = Block::<AppSpec>::new(|b| {
                let claim = b.manage("claim", (), |_, ()| Ok(inside())).retain();
                if has_external {
                    b.external("outside", Bucket::default());
                } else {
                    claim.when(|spec| is_on(spec, "space"));
                }
            });
            let (first, second) = (config.mount("config", spec), store.mount("db", spec));
            let (first, second) = if has_external { (first, second) } else { (second, first) };
            sequence![space, first, second]
        });
        stage.while_down(|stage| {
            stage.merge(
                "tree.test/v1/App",
                "a",
                json!({"metadata": {"annotations": {"inventory.kelson.dev/app": null}}}),
            );
            let edit =
                |cluster: &Cluster, _: &_| _ = cluster.edit("a", |app: &mut App| app.spec.items.clear());
            stage.inject(Match::writes().of::<App>().subresource("").nth(write), Fault::before(edit));
        });
        assert!(stage.get::<Claim>(("data", "volume")).is_some(), "{write} {has_external}");
    }
}
