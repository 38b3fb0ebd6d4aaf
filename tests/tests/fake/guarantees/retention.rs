//! A wish to retain needs no successful render or write.

use k8s_openapi::api::apps::v1::Deployment;
use kelson::block;

use super::*;

fn store() -> Block<bool> {
    Block::new(|b| _ = b.claim("data", |_| block::Claim::new("1Gi")).retain_if(|keep| *keep))
}

/// The store's input comes from a Deployment.
fn behind_a_server() -> Stage {
    let stage = Stage::new("", || {
        let block = Block::<AppSpec>::new(|b| {
            let server = b.manage("server", (), |scope, ()| Ok(workload::<Deployment>(scope.labels())));
            b.mount_with("store", store(), server, |scope, _| Ok(is_on(scope.input(), "keep")));
        });
        block.mount("db", spec)
    });
    stage.make_ready::<Deployment>("a-db-server");
    stage.settle();
    assert_eq!(stage.names::<Claim>(), ["a-db-store-data"]);
    stage
}

#[test]
fn a_wish_holds_for_a_mount_that_waits_for_its_input() {
    for propagation in [Propagation::Background, Propagation::Foreground] {
        for (knobs, left) in [("keep", 1), ("other", 0)] {
            let stage = behind_a_server();
            stage.make_failed::<Deployment>("a-db-server");
            stage.set(knobs);
            stage.remove(propagation);
            assert_eq!(stage.list::<Claim>().len(), left, "{knobs}, {propagation:?}");
        }
    }
}

#[test]
fn an_object_whose_retention_cannot_be_known_is_released_with_a_warning() {
    let stage = behind_a_server();
    stage.while_down(|stage| {
        stage.delete::<Deployment>("a-db-server");
        stage.delete::<App>("a");
    });
    assert_eq!((stage.list::<App>().len(), stage.list::<Claim>().len()), (0, 1));
    assert!(stage.has_event("RetentionUnknown"));
}

/// A Secret in `namespace`, whose policy fails while `unknown` is on. With `moved`, an earlier step wants its name.
fn after_an_unknown_wish(namespace: &'static str) -> Stage {
    let stage = Stage::new("", move || {
        let secret = move |password: &str, unknown: bool| {
            let metadata =
                json!({"name": "s", "namespace": namespace, "labels": {"unknown": unknown.to_string()}});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}})
        };
        let first = move |_: &Context, app: &App| {
            let is_listed = !is_on(&app.spec, "dropped");
            Ok(Vec::from_iter(is_listed.then(|| secret("first", is_on(&app.spec, "unknown")))))
        };
        let second = move |_: &Context, app: &App| {
            Ok(Vec::from_iter(is_on(&app.spec, "moved").then(|| secret("second", false))))
        };
        let policy = |object: &Value| match object["metadata"]["labels"]["unknown"] == "true" {
            true => Err(Error::terminal("no policy")),
            false => Ok(kelson::tree::Policy::new()),
        };
        sequence![Objects::new("second", second), Objects::new("first", first).policy(policy)]
    });
    stage.set("unknown");
    stage
}

#[test]
fn what_is_dropped_while_its_wish_is_unknown_is_neither_deleted_nor_taken_over() {
    for namespace in ["default", "other"] {
        for knobs in ["dropped", "dropped moved"] {
            let stage = after_an_unknown_wish(namespace);
            stage.set(knobs);
            stage.remove(Propagation::Foreground);
            let data = stage.get::<Secret>((namespace, "s")).and_then(|secret| secret.data);
            assert_eq!(
                data.map(|data| data["password"].0.clone()),
                Some(b"first".into()),
                "{namespace}: {knobs}"
            );
        }
    }
}

#[test]
fn once_its_wish_is_known_again_it_is_written_no_further_and_can_be_pruned() {
    for (namespace, writes) in [("default", 2), ("other", 1)] {
        let stage = after_an_unknown_wish(namespace);
        let count = || stage.calls(Match::writes().of::<Secret>()).len();
        let before = count();
        stage.set("");
        stage.while_down(|_| {});
        assert_eq!(count() - before, writes, "{namespace}");
        stage.set("dropped");
        assert!(stage.get::<Secret>((namespace, "s")).is_none(), "{namespace}");
    }
}

#[test]
fn a_wish_holds_in_the_edit_that_switches_its_mount_off() {
    let stage = Stage::new("", || {
        store().mount("db", |app: &App| is_on(&app.spec, "keep")).when(|app| !is_on(&app.spec, "off"))
    });
    stage.set("keep off");
    assert_eq!(stage.names::<Claim>(), ["a-db-data"]);
}

#[test]
fn a_wish_that_could_not_be_written_outlasts_its_input_and_a_restart() {
    let stage = Stage::new("", || {
        store().mount("db", |app: &App| (!is_on(&app.spec, "off")).then(|| is_on(&app.spec, "keep")))
    });
    let refusal = stage.inject(Match::writes().of::<Claim>(), Fault::error(Reason::Internal));
    stage.set("keep");
    stage.while_down(|stage| {
        refusal.remove();
        stage.edit_only("off");
    });
    assert_eq!(stage.names::<Claim>(), ["a-db-data"]);
    assert_eq!(stage.get::<App>("a").unwrap().finalizers(), [""; 0]);
}

#[test]
fn a_wish_wins_over_another_node_that_wants_the_name_in_the_same_edit() {
    let stage = Stage::new("data=x", || {
        let block = Block::<AppSpec>::new(|b| {
            let claim =
                |name| b.claim(name, |_| block::Claim::new("1Gi")).when(move |spec| is_on(spec, name));
            claim("data").retain_if(|spec| is_on(spec, "keep"));
            claim("scratch");
        });
        let renamed = |name| move |app: &App| knob(&app.spec, name);
        block.mount("db", spec).rename("data", renamed("data")).rename("scratch", renamed("scratch"))
    });
    stage.set("keep scratch=x");
    assert_eq!(
        stage.state(),
        "False NameClash: db/scratch cannot have PersistentVolumeClaim default/x: db/data retains it"
    );
    stage.remove(Propagation::Background);
    assert_eq!(stage.names::<Claim>(), ["x"]);
}

#[test]
fn a_child_that_becomes_retained_is_so_although_it_holds_or_fails() {
    for answer in [Ok(Desired::<Claim>::hold("not now")), Err(Error::terminal("no"))] {
        let stage = Stage::new("", || Child::new("data", |_, _: &App| Ok(claim("data"))));
        stage.operator.crash();
        stage.run(move || {
            let answer = answer.clone();
            controller(Child::<App, Claim>::new("data", move |_, _| answer.clone()).retain())
        });
        stage.rest();
        stage.remove(Propagation::Foreground);
        assert_eq!(stage.get::<Claim>("data").unwrap().labels().len(), 0);
    }
}

#[test]
fn a_wish_to_retain_covers_a_password_that_only_its_copy_has() {
    let stage = Stage::new("name=x", generated);
    let before = stage.password("x").unwrap();
    stage.inject(
        Match::verb(Verb::Patch)
            .of::<Secret>()
            .named("x")
            .when(|call| call.body().is_some_and(|body| body["metadata"]["uid"].is_null())),
        Fault::error(Reason::Internal),
    );
    stage.set("name=x type=example.com/other");
    assert!(
        stage.password("x").is_none() && stage.names::<Secret>().len() == 1,
        "precondition {:?}",
        stage.names::<Secret>()
    );
    stage.set("name=x type=example.com/other keep");
    stage.remove(Propagation::Background);
    let left: Vec<_> = stage.names::<Secret>().iter().filter_map(|name| stage.password(name)).collect();
    assert_eq!(left, [before]);
}

#[test]
fn a_stored_wish_wins_over_a_takeover() {
    let stage = Stage::new("", || {
        let store = Block::<bool>::new(|b| {
            _ = b.manage("data", (), |_, ()| Ok(claim("data"))).retain_if(|keep| *keep)
        });
        let scratch =
            Child::new("scratch", |_, app: &App| Ok(is_on(&app.spec, "off").then(|| claim("data"))));
        sequence![
            scratch,
            store.mount("db", |app: &App| (!is_on(&app.spec, "off")).then(|| is_on(&app.spec, "keep")))
        ]
    });
    let is_mark = |call: &Call| call.body().is_some_and(|body| body.to_string().contains("retain"));
    let refusal = stage.inject(Match::writes().of::<Claim>().when(is_mark), Fault::error(Reason::Internal));
    stage.set("keep");
    assert!(
        format!("{:?}", stage.get::<App>("a").unwrap().annotations()).contains("retained"),
        "precondition"
    );
    stage.set("off");
    refusal.remove();
    stage.rest();
    stage.remove(Propagation::Background);
    assert_eq!(stage.names::<Claim>(), ["data"]);
}

fn check() -> impl Step<App> {
    step(
        "check",
        async |_, app: &mut App| if is_on(&app.spec, "fail") { Err(Error::terminal("no")) } else { Ok(()) },
    )
}

#[test]
fn a_wish_to_retain_holds_behind_a_step_that_fails() {
    let stage = Stage::new("", || {
        let store =
            Block::<bool>::new(|b| _ = b.claim("data", |_| block::Claim::new("1Gi")).retain_if(|keep| *keep));
        sequence![check(), store.mount("db", |app: &App| is_on(&app.spec, "keep"))]
    });
    stage.set("fail");
    stage.set("fail keep");
    stage.remove(Propagation::Foreground);
    assert_eq!(stage.names::<Claim>(), ["a-db-data"]);
}

#[test]
fn a_child_that_becomes_retained_is_so_behind_a_step_that_fails() {
    let stage = Stage::new("", || sequence![check(), Child::new("data", |_, _: &App| Ok(claim("data")))]);
    stage.set("fail");
    stage.operator.crash();
    let _operator = stage
        .run(|| controller(sequence![check(), Child::new("data", |_, _: &App| Ok(claim("data"))).retain()]));
    stage.rest();
    stage.remove(Propagation::Background);
    assert_eq!(stage.names::<Claim>(), ["data"]);
}

#[test]
fn a_wish_to_retain_holds_behind_a_step_that_panics() {
    let stage = Stage::new("", || {
        let fragile = step("fragile", async |_, app: &mut App| {
            assert!(!is_on(&app.spec, "keep"), "a fault of the operator's own");
            Ok(())
        });
        sequence![fragile, generated()]
    });
    stage.set("keep");
    assert!(stage.get::<Secret>("a-db-secret").unwrap().owner_references().is_empty());
}

#[test]
fn a_retained_copy_outlives_an_original_that_is_being_deleted() {
    let stage = Stage::new("name=x", generated);
    let before = stage.password("x");
    stage.merge("v1/Secret", "x", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    stage.set("name=x type=example.com/other");
    stage.set("name=x type=example.com/other keep");
    stage.remove(Propagation::Background);
    stage.merge("v1/Secret", "x", json!({"metadata": {"finalizers": null}}));
    assert_eq!(stage.names::<Secret>().iter().map(|name| stage.password(name)).collect::<Vec<_>>(), [before]);
}

#[test]
fn a_wish_to_retain_holds_behind_a_finalizer_that_cannot_be_added() {
    let stage = Stage::new("", generated);
    stage.operator.crash();
    let adds_it = |call: &Call| call.body().is_some_and(|body| body.to_string().contains("example.com/new"));
    stage.inject(Match::writes().of::<App>().when(adds_it), Fault::error(Reason::Forbidden));
    stage.edit_only("keep");
    let _operator = stage.run(|| controller(with_finalizer("example.com/new", generated())));
    stage.rest();
    assert!(stage.get::<Secret>("a-db-secret").unwrap().owner_references().is_empty());
}
