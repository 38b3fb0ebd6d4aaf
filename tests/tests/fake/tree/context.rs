use kelson::object::Selector;

use super::rig::*;

#[test]
fn the_stash_lasts_for_one_pass_and_now_does_not_move_in_it() {
    let first = step("first", async |cx, _: &mut App| {
        log(cx, format!("stashed: {}", cx.stashed::<jiff::Timestamp>().is_some()));
        cx.stash(cx.now());
        tokio::time::sleep(Duration::from_millis(500)).await;
        Ok(())
    });
    let second = step("second", async |cx, _: &mut App| {
        log(cx, format!("same: {}", *cx.stashed::<jiff::Timestamp>().unwrap() == cx.now()));
        Ok(())
    });
    let rig = Rig::running(sequence![first, second]);
    rig.poke();
    assert_eq!(rig.lines(), ["stashed: false", "same: true"].repeat(2));
}

#[test]
fn a_value_comes_from_the_controller_before_the_operator_and_a_missing_one_is_named() {
    let read = step("read", async |cx, _: &mut App| {
        log(cx, format!("{} {}", cx.value::<u8>()?, cx.value::<char>()?));
        cx.value::<bool>().map(drop)
    });
    let rig = Rig::new();
    rig.start(Operator::from(controller(read).value(1_u8)).value(2_u8).value('c'));
    assert_eq!(rig.lines(), ["1 c"]);
    assert!(rig.condition("Ready").contains("the operator has no value of type bool"));
}

#[test]
fn patches_of_the_owner_reach_the_working_copy_and_are_sent_only_if_they_change_it() {
    let rig = Rig::running(step("mark", async |cx, app: &mut App| {
        cx.set_label(app, "on", app.spec.on.then_some("yes")).await?;
        cx.set_annotation(app, "note", Some("x")).await?;
        assert_eq!(
            app.metadata.resource_version,
            cx.get_uncached::<App>("a").await?.unwrap().resource_version()
        );
        log(cx, json!([app.labels(), app.annotations()]).to_string());
        Ok(())
    }));
    rig.writes();
    rig.change(|spec| spec.on = true);
    assert_eq!(rig.writes(), ["patch App a", "patch App a/status"]);
    rig.change(|spec| spec.on = false);
    let [off, on] = [r#"[{},{"note":"x"}]"#, r#"[{"on":"yes"},{"note":"x"}]"#];
    assert_eq!((rig.lines(), rig.app().labels().len()), (vec![off.into(), on.into(), off.into()], 0));
}

#[test]
fn cached_reads_see_the_steps_own_writes_before_the_watch_does() {
    let rig = Rig::new();
    rig.inject(Match::any().of::<ConfigMap>(), Fault::late_events(seconds(5)));
    rig.start(controller(step("write", async |cx, _: &mut App| {
        let seen = async || {
            cx.get::<ConfigMap>("m").await.map(|it| log(cx, json!(it.map(|it| it.data)).to_string()))
        };
        seen().await?;
        let created = cx.create(&named("m", "1")).await?;
        seen().await?;
        cx.update(&ConfigMap { data: map("2").data, ..created.clone() }).await?;
        assert!(cx.update(&created).await.unwrap_err().is_conflict());
        cx.apply(&named("m", "3")).await?;
        cx.patch::<ConfigMap>("m", json!({"data": {"more": "4"}})).await?;
        seen().await?;
        cx.delete(&created).await?;
        seen().await
    })));
    assert_eq!(rig.lines(), ["null", r#"{"value":"1"}"#, r#"{"more":"4","value":"3"}"#, "null"]);
}

#[test]
fn a_track_wakes_the_owner_until_its_step_runs_without_it() {
    let rig = Rig::running(step("read", async |cx, app: &mut App| {
        cx.get::<ConfigMap>("untracked").await?;
        let found = cx.track_and_get::<ConfigMap>(&app.spec.value).await?;
        log(cx, found.and_then(|map| map.data?.remove("value")).unwrap_or("none".into()));
        Ok(())
    }));
    rig.create(&named("one", "appeared"));
    rig.settle();
    rig.set_value("one", "changed");
    rig.delete::<ConfigMap>("one");
    rig.settle();
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.lines(), ["none", "appeared", "changed", "none", "none"]);

    rig.create(&named("one", "x"));
    rig.create(&named("untracked", "x"));
    rig.settle();
    assert_eq!(rig.lines(), NOTHING);
    rig.remove();
    assert!(rig.open_watches().iter().all(|watch| watch.kind() == Some(&Kind::of::<App>())));
}

#[test]
fn a_tracked_list_wakes_the_owner_when_an_object_enters_or_leaves_it() {
    let rig = Rig::running(step("list", async |cx, _: &mut App| {
        let maps = cx.track_and_list::<ConfigMap>(Selector::default().equals("pick", "yes")).await?;
        log(cx, maps.len().to_string());
        Ok(())
    }));
    rig.create(&named("m", "x"));
    for pick in ["no", "yes", "no", "never"] {
        rig.edit("m", |map: &mut ConfigMap| {
            map.metadata.labels = Some([("pick".into(), pick.into())].into())
        });
        rig.settle();
    }
    assert_eq!(rig.lines(), ["0", "1", "0"]);
}

#[test]
fn indexes_serve_steps_and_a_reader_outside_any_pass() {
    let peers = step("peers", async |cx, app: &mut App| {
        let peers = cx.indexed::<App>("value", &app.spec.value).await?;
        log(cx, peers.iter().map(ResourceExt::name_any).collect::<String>());
        Ok(())
    });
    let indexed = controller(peers).index("value", |app: &App| vec![app.spec.value.clone()]);
    let (rig, reader) = (Rig::new(), indexed.reader());
    rig.create(&app("b"));
    rig.create(&named("m", "x"));
    rig.start(indexed);
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.lines(), ["ab", "ab", "a"]);
    rig.block_on(async {
        assert_eq!(reader.indexed::<App>("value", "one").await.unwrap()[0].name_any(), "b");
        assert_eq!(reader.list::<App>(Lookup::everywhere()).await.unwrap().len(), 2);
        assert_eq!(reader.get::<ConfigMap>(("default", "m")).await.unwrap().unwrap().data, map("x").data);
        assert_eq!(reader.get::<App>("a").await.unwrap_err().message(), "App a needs a namespace");
        assert!(
            reader.indexed::<App>("typo", "x").await.unwrap_err().message().contains(r#"no index "typo""#)
        );
    });
}

#[test]
fn steps_and_owners_that_apply_to_one_object_keep_each_others_fields() {
    let applying = |name| {
        step(name, async |cx, _: &mut App| {
            let data = Some([(format!("{}.{}", cx.key().name(), cx.path()), String::new())].into());
            cx.apply(&ConfigMap { data, ..named("shared", "") }).await.map(drop)
        })
    };
    let rig = Rig::new();
    rig.create(&app("b"));
    rig.start(controller(sequence![applying("one"), applying("two")]));
    assert_eq!(json!(rig.map("shared").data), json!({"a.one": "", "a.two": "", "b.one": "", "b.two": ""}));
    let by_a = Match::writes().when(|call| json!(call.body())["data"]["a.one"].is_string());
    let first = &rig.calls(by_a)[0];
    assert_eq!(first.request().unwrap().manager.as_deref(), Some("kelson-step/app/ce1587c093c5"));
}

#[test]
fn the_reader_of_an_operator_that_cannot_start_fails() {
    let (cluster, doomed) = (Cluster::new(), controller(logged("never")));
    let (reader, doomed) = (doomed.reader(), parking_lot::Mutex::new(Some(doomed)));
    assert!(cluster.try_run(move || doomed.lock().take().unwrap()).is_err());
    let error = cluster.block_on(reader.get::<App>(("default", "a"))).unwrap_err();
    assert_eq!(error.message(), "the operator has stopped");
}
