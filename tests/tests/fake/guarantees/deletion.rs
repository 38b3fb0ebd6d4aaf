//! Only what is known to be unwanted is deleted.

use k8s_openapi::api::core::v1::Namespace;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kelson_tests::workloads::stateful_set;

use super::*;

#[test]
fn a_child_keeps_its_object_while_the_one_under_its_new_name_is_still_going() {
    let stage = Stage::new("name=x", || {
        Child::new("map", |_, app: &App| Ok(named(&knob(&app.spec, "name").unwrap(), "v")))
    });
    stage.merge("v1/ConfigMap", "x", json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    stage.set("name=y");
    stage.set("name=x");
    assert_eq!(stage.names::<ConfigMap>(), ["x", "y"]);
    stage.merge("v1/ConfigMap", "x", json!({"metadata": {"finalizers": null}}));
    stage.rest();
    assert_eq!(stage.names::<ConfigMap>(), ["x"]);
}

#[test]
fn nothing_is_pruned_for_a_list_that_left_an_undecodable_object_out() {
    async fn peers(view: &View, _: &App) -> Result<Vec<(String, Claim)>> {
        let peers = view.list::<App>(Lookup::within("other")).await?;
        Ok(peers.iter().map(|peer| (peer.name_any(), claim(&peer.name_any()))).collect())
    }
    async fn stash(cx: &Context, _: &mut App) -> Result {
        cx.stash(cx.track_and_list::<App>(Lookup::within("other")).await?.len());
        Ok(())
    }
    let is_first = |_: &Context, app: &App| app.name_any() == "a";
    let stage = Stage::new("", move || {
        let has_peers = |cx: &Context, _: &App| cx.stashed::<usize>().is_some_and(|count| *count > 0);
        let later = when(has_peers, Child::new("map", value_map));
        when(is_first, sequence![step("count", stash), later, ChildSet::new_async("data", peers)])
    });
    let mut peer = app("peer");
    peer.metadata.namespace = Some("other".into());
    stage.create(&peer);
    stage.rest();
    stage.merge("tree.test/v1/App", ("other", "peer"), json!({"spec": {"peer": "no address"}}));
    stage.rest();
    assert_eq!((stage.names::<Claim>(), stage.names::<ConfigMap>()), (items("peer"), items("a-map")));
    assert!(
        stage.state().message.contains("nothing is pruned: cannot decode App other/peer"),
        "{}",
        stage.state()
    );

    stage.delete::<App>(("other", "peer"));
    stage.rest();
    assert_eq!((stage.names::<Claim>(), stage.names::<ConfigMap>()), (vec![], vec![]));
}

/// Has the Namespace `data` while the knob `in` names it.
fn list(name: &'static str) -> Objects<App> {
    Objects::new(name, move |_, app: &App| match knob(&app.spec, "broken") {
        Some(broken) if broken == name => Err(Error::terminal("no list")),
        _ => Ok((knob(&app.spec, "in").as_deref() == Some(name))
            .then(|| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data"}}))),
    })
}

#[test]
fn a_namespace_that_moves_to_another_step_stays_the_same_object() {
    let stage = Stage::new("in=first", || sequence![list("first"), list("second")]);
    let before = stage.uid::<Namespace>("data");
    for knobs in ["in=second", "in=first", "in=second broken=second", "in=second"] {
        stage.set(knobs);
        assert_eq!(stage.uid::<Namespace>("data"), before, "{knobs}");
    }
    assert_eq!(stage.state(), "True");
    stage.set("in=first");
    stage.set("");
    assert_eq!((stage.uid::<Namespace>("data"), stage.state() == "True"), (None, true));
}

#[test]
fn a_claim_that_both_branches_want_survives_the_switch() {
    let stage = Stage::new("", || {
        let child = |name| Child::new(name, |_, _: &App| Ok(claim("data")));
        when(|_, app: &App| is_on(&app.spec, "on"), child("then")).otherwise(child("else"))
    });
    let before = stage.uid::<Claim>("data");
    for knobs in ["on", ""] {
        stage.set(knobs);
        assert_eq!((stage.uid::<Claim>("data"), stage.state() == "True"), (before.clone(), true));
    }
}

#[test]
fn nothing_is_deleted_for_an_owner_whose_orphan_annotation_the_cache_has_yet_to_show() {
    let stage =
        Stage::new("on", || Child::new("map", |_, app: &App| Ok(is_on(&app.spec, "on").then(|| map("v")))));
    stage.inject(Match::any().of::<App>(), Fault::late_events(seconds(5)));
    stage.edit_only("");
    stage.advance(seconds(2));
    stage.merge(
        "tree.test/v1/App",
        "a",
        json!({"metadata": {"annotations": {marks::ORPHAN_ANNOTATION: "true"}}}),
    );
    stage.rest();
    assert_eq!(stage.names::<ConfigMap>(), ["a-map"]);
}

#[test]
fn a_claim_stays_for_a_later_step_that_holds_and_goes_once_that_has_a_name() {
    let stage = Stage::new("x y z hold", || {
        let ids =
            |app: &App| ["x", "y", "z"].into_iter().filter(|id| is_on(&app.spec, id)).collect::<Vec<_>>();
        let set =
            ChildSet::new("set", move |_, app: &App| Ok(ids(app).into_iter().map(|id| (id, claim(id)))));
        let later = |_: &Context, app: &App| match is_on(&app.spec, "hold") {
            true => Ok(Desired::hold("not now")),
            false => Ok(Desired::Object(claim("later"))),
        };
        sequence![set, Child::<App, Claim>::new("later", later)]
    });
    stage.set("x y hold");
    assert_eq!(
        stage.state(),
        "False Waiting: PersistentVolumeClaim default/z stays until later has said whether it wants it"
    );
    stage.set("x y");
    assert_eq!(stage.names::<Claim>(), ["later", "x", "y"]);
}

#[test]
fn a_claim_that_a_member_holds_on_is_not_deleted() {
    let stage = Stage::new("id=p size=2Gi", || {
        ChildSet::<App, Claim>::new("set", |cx, app: &App| {
            let (id, size) = (knob(&app.spec, "id").unwrap(), knob(&app.spec, "size").unwrap());
            let had = cx
                .live_set::<Claim>()?
                .get(&id)
                .map(|it| json!(it)["spec"]["resources"]["requests"]["storage"].clone());
            let mut wanted = json!(claim("data"));
            wanted["spec"]["resources"]["requests"]["storage"] = json!(size);
            let desired: Desired<Claim> = match had {
                Some(had) if had != size => Desired::hold("cannot resize"),
                _ => Desired::Object(from_value(wanted)?),
            };
            Ok(vec![(id, desired)])
        })
    });
    let before = stage.uid::<Claim>("data");
    assert!(before.is_some(), "precondition");
    stage.set("id=q size=1Gi");
    assert_eq!(stage.uid::<Claim>("data"), before);
}

#[test]
fn a_claim_that_a_waiting_node_wants_is_not_deleted() {
    let stage = Stage::new("", || {
        let block = Block::<AppSpec>::new(|b| {
            let server = b.manage("server", (), |scope, ()| Ok(workload::<Deployment>(scope.labels())));
            b.manage("old", (), |_, ()| Ok(claim("data"))).when(|spec| !is_on(spec, "on"));
            b.manage("new", server, |_, _| Ok(claim("data"))).when(|spec| is_on(spec, "on"));
        });
        block.mount("db", spec)
    });
    let before = stage.uid::<Claim>("data");
    assert!(before.is_some(), "precondition");
    stage.set("on");
    assert_eq!(stage.uid::<Claim>("data"), before);
}

#[test]
fn a_gate_that_waits_for_the_old_stateful_set_to_go_opens() {
    let stage = Stage::new("", || {
        let child = |name: &'static str, wanted: bool| {
            Child::new(name, move |_, app: &App| {
                Ok((is_on(&app.spec, "on") == wanted).then(|| stateful_set(1, "1Gi", "Filesystem")))
            })
        };
        let gate = step("gate", async |cx, app: &mut App| {
            let old = cx.track_and_get::<StatefulSet>("a-old").await?;
            Ok(if is_on(&app.spec, "on") && old.is_some() { Outcome::halt() } else { Outcome::done() })
        });
        sequence![child("old", false), gate, child("new", true)]
    });
    stage.set("on");
    assert_eq!(stage.names::<StatefulSet>(), ["a-new"], "{}", stage.state());
}

#[test]
fn an_undecodable_neighbour_does_not_hold_a_deleted_owner() {
    async fn count(cx: &Context, _: &mut App) -> Result {
        cx.track_and_list::<App>(Lookup::within("other")).await.map(drop)
    }
    let stage = Stage::new("", || {
        let bucket =
            Block::<()>::new(|b| _ = b.external("bucket", Bucket::default())).mount("m", |_: &App| ());
        sequence![step("count", count).during_teardown(), bucket]
    });
    stage.apply_json(json!({"apiVersion": "tree.test/v1", "kind": "App", "metadata": {"name": "peer", "namespace": "other"},
        "spec": {"value": "", "items": [], "on": false, "peer": "no address"}}));
    stage.rest();
    stage.remove(Propagation::Background);
}

/// A step that wants the claim `x` while the knob `on` is set.
fn first_holder() -> impl Step<App> {
    when(has_on, Child::new("old", |_, _: &App| Ok(claim("x"))))
}

#[test]
fn a_claim_stays_for_a_step_that_has_another_and_has_yet_to_ask_for_it() {
    let stage = Stage::new("on name=z", || {
        let later = Child::new("new", |_, app: &App| {
            knob(&app.spec, "name").map(|name| claim(&name)).ok_or(Error::terminal("no name"))
        });
        sequence![first_holder(), later]
    });
    let before = stage.uid::<Claim>("x");
    stage.set("");
    stage.set("name=x");
    assert_eq!((stage.uid::<Claim>("x"), stage.names::<Claim>()), (before, items("x")));
}

#[test]
fn a_claim_stays_for_a_member_that_holds() {
    let stage = Stage::new("on", || {
        let later = ChildSet::<App, Claim>::new("new", |_, app: &App| {
            let desired =
                if is_on(&app.spec, "hold") { Desired::hold("not yet") } else { Desired::Object(claim("x")) };
            Ok(Vec::from_iter((!is_on(&app.spec, "on")).then_some(("a", desired))))
        });
        sequence![first_holder(), later]
    });
    let before = stage.uid::<Claim>("x");
    stage.set("hold");
    stage.set("");
    assert_eq!((stage.uid::<Claim>("x"), stage.names::<Claim>()), (before, items("x")));
}

#[test]
fn a_secret_is_pruned_although_a_skipped_step_has_one_too() {
    let stage = Stage::new("on", || {
        let gate = step(
            "gate",
            async |_, app: &mut App| if is_on(&app.spec, "on") { Ok(()) } else { Err(Error::terminal("no")) },
        );
        sequence![when(has_on, login("guest", "guest")), gate, login("admin", "admin"), generated()]
    });
    stage.set("");
    assert_eq!(stage.names::<Secret>(), ["a-db-secret", "admin"]);
}

#[test]
fn a_claim_in_another_namespace_stays_for_a_renamed_node_that_waits() {
    let far = || {
        let mut claim = claim("data");
        claim.metadata.namespace = Some("other".into());
        claim
    };
    let stage = Stage::new("on", move || {
        let block = Block::<AppSpec>::new(|b| {
            let gate = b.manage("gate", (), |scope, ()| match is_on(scope.input(), "hold") {
                true => Err(Error::terminal("no")),
                false => Ok(map("v")),
            });
            b.manage("data", gate, move |_, _| Ok(far()));
        });
        let mount = block.mount("m", spec).rename("data", |_| Some("data".into()));
        when(has_on, Child::new("old", move |_, _: &App| Ok(far())).unowned()).otherwise(mount)
    });
    let uids = || stage.list::<Claim>().iter().map(ResourceExt::uid).collect::<Vec<_>>();
    let before = uids();
    stage.set("hold");
    stage.set("");
    assert_eq!((before.len(), uids()), (1, before));
}
