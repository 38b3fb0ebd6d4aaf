use super::rig::*;

#[test]
fn a_generated_name_gives_one_child_however_late_its_events_and_lost_its_reply() {
    for loses_the_reply in [false, true] {
        let rig = Rig::new();
        rig.inject(Match::any().of::<ConfigMap>(), Fault::late_events(seconds(5)));
        rig.inject(Match::writes().of::<ConfigMap>().times(loses_the_reply.into()), Fault::lost_reply());
        let poll =
            step("poll", async |_, _: &mut App| Ok(Outcome::requeue_after(Duration::from_millis(1500))));
        rig.start(controller(sequence![poll, Child::new("map", generated_map)]));
        rig.advance(seconds(20));
        let calls = rig.calls(Match::writes().of::<ConfigMap>());
        let effects: Vec<_> = calls.iter().map(Call::effect).filter(|it| *it != Effect::None).collect();
        assert_eq!((effects, rig.condition("Ready")), (vec![Effect::Created], "True Ready".into()));
    }
}

#[test]
fn a_child_added_and_deleted_before_the_reply_to_its_create_is_made_again() {
    let rig = Rig::new();
    let create = || Match::writes().of::<ConfigMap>().once();
    rig.inject(create(), Fault::after(|cluster, _| cluster.delete::<ConfigMap>("a-map")));
    rig.inject(create(), Fault::delayed_reply(seconds(2)));
    rig.start(controller(Child::new("map", value_map)));
    assert_eq!(rig.value_of("a-map").unwrap(), "one");
}

#[test]
fn a_write_meant_for_a_replaced_child_fails() {
    let optional = |_: &Context, app: &App| Ok((!app.spec.on).then(|| map(&app.spec.value)));
    for (child, deletes) in
        [(map_child(false), false), (map_child(true), false), (Child::new("map", optional), true)]
    {
        let rig = Rig::running(child);
        let replace = Fault::before(|cluster, _| {
            cluster.delete::<ConfigMap>("a-map");
            cluster.create(&named("a-map", "theirs"));
        });
        rig.inject(Match::writes().of::<ConfigMap>().once(), replace);
        rig.writes();
        rig.change(|spec| (spec.value, spec.on) = ("two".into(), deletes));
        assert!(rig.calls(Match::writes().of::<ConfigMap>())[0].error().is_some());
        assert_eq!(
            (rig.value_of("a-map").unwrap(), rig.map("a-map").metadata.labels),
            ("theirs".into(), None)
        );
    }
}

#[test]
fn a_write_derived_from_the_live_child_carries_its_version() {
    let highest = |cx: &Context, app: &App| {
        let live = cx.live::<ConfigMap>()?.and_then(|live| live.data?.remove("value"));
        Ok(map(&live.unwrap_or_default().max(app.spec.value.clone())))
    };
    let rig = Rig::running(Child::new("map", highest));
    let raise = Fault::before(|cluster, _| {
        _ = cluster.edit("a-map", |it: &mut ConfigMap| it.data = map("zenith").data)
    });
    rig.inject(Match::writes().of::<ConfigMap>().once(), raise);
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.value_of("a-map").unwrap(), "zenith");
}

#[test]
fn a_spec_change_just_before_a_status_write_that_changes_nothing_is_reconciled() {
    let rig = Rig::new();
    let overtake = Fault::before(|cluster, call| {
        let status = json!({"status": call.body().unwrap()["status"]});
        cluster.objects(Kind::of::<App>()).patch_status("a", Patch::Merge(status)).unwrap();
        cluster.edit("a", |app: &mut App| app.spec.value = "two".into());
    });
    rig.inject(Match::writes().subresource("status").once(), overtake);
    rig.start(controller(Child::new("map", value_map)));
    assert_eq!((rig.value_of("a-map").unwrap(), rig.status().observed_generation), ("two".into(), Some(2)));
}

#[test]
fn an_edit_of_a_child_just_before_an_apply_that_changes_nothing_is_seen() {
    let rig = Rig::running(map_child(false).reflect(|cx, _, report| {
        log(cx, report.object().unwrap().labels().contains_key("seen").to_string());
    }));
    let label = Fault::after(|cluster, _| {
        cluster.edit("a-map", |map: &mut ConfigMap| _ = map.labels_mut().insert("seen".into(), "1".into()));
    });
    rig.inject(Match::writes().of::<ConfigMap>().once(), label);
    rig.change(|spec| spec.value = "two".into());
    assert_eq!(rig.lines().pop().unwrap(), "true");
}

#[test]
fn a_rival_that_keeps_reverting_a_field_is_throttled_named_and_outlasted() {
    for merges in [false, true] {
        let rig = Rig::running(map_child(merges));
        let revert = |cluster: &Cluster| {
            cluster.as_manager("rival").edit("a-map", |it: &mut ConfigMap| it.data = map("theirs").data);
        };
        let rival =
            rig.inject(Match::writes().of::<ConfigMap>(), Fault::after(move |cluster, _| revert(cluster)));
        revert(&rig);
        rig.advance(minutes(2));
        assert!((6..=15).contains(&rival.hits()), "{} writes", rival.hits());
        let report =
            r#"field manager "rival" keeps reverting ConfigMap default/a-map, so writes to it are throttled"#;
        assert_eq!(rig.condition("Ready"), format!("False Waiting: {report}"));
        assert!(rig.notes().contains(&format!("WriteThrottled: {report}")));

        rival.remove();
        rig.advance(seconds(30));
        assert_eq!([rig.value_of("a-map").unwrap(), rig.condition("Ready")], ["one", "True Ready"]);
    }
}

#[test]
fn a_rival_that_keeps_deleting_a_child_is_throttled_and_outlasted() {
    let rig = Rig::new();
    let delete = Fault::after(|cluster, _| cluster.delete::<ConfigMap>("a-map"));
    let rival = rig.inject(Match::writes().of::<ConfigMap>(), delete);
    rig.spawn(controller(Child::new("map", value_map)));
    rig.advance(minutes(2));
    assert!((6..=15).contains(&rival.hits()), "{} writes", rival.hits());
    assert!(rig.condition("Ready").contains("someone keeps deleting ConfigMap default/a-map"));
    rival.remove();
    rig.advance(seconds(30));
    assert_eq!([rig.value_of("a-map").unwrap(), rig.condition("Ready")], ["one", "True Ready"]);
}

#[test]
fn a_child_orphaned_before_the_cache_shows_its_owners_deletion_survives() {
    let rig = Rig::running(Child::new("map", value_map));
    rig.inject(Match::any().of::<App>(), Fault::late_events(seconds(5)));
    rig.delete_with::<App>("a", Propagation::Orphan);
    rig.advance(seconds(30));
    assert_eq!(rig.map("a-map").metadata.owner_references, None);
}

#[test]
fn a_child_collected_before_the_cache_shows_its_owners_deletion_is_not_made_again() {
    let rig = Rig::running(Child::new("map", value_map));
    rig.inject(Match::any().of::<App>(), Fault::late_events(seconds(5)));
    rig.writes();
    rig.delete::<App>("a");
    rig.advance(seconds(30));
    assert_eq!(rig.writes(), NOTHING);
}

#[test]
fn a_new_leader_removes_nothing_for_a_spec_that_its_watch_has_missed() {
    let operator = || {
        let set = ChildSet::new("part", |_, app: &App| {
            Ok(app.spec.items.clone().into_iter().map(|id| (id, map("x"))))
        });
        let fixed = Child::new("fixed", |_, app: &App| {
            Ok(ConfigMap { immutable: Some(true), ..map(&app.spec.value) })
        });
        controller(sequence![set, fixed.recreate(Propagation::Background)])
    };
    let edits: [fn(&mut App); 2] =
        [|app| app.spec.items.push("new".into()), |app| app.spec.value = "two".into()];
    for edit in edits {
        let rig = Rig::new();
        let stale = rig.run(operator);
        rig.settle();
        rig.black_hole_watches(Match::any().of::<App>());
        rig.edit("a", edit);
        // What a leader with a sound watch makes of the edit wakes the other.
        rig.start(operator());
        assert_eq!(stale.calls(Match::verb(Verb::Delete)).len(), 0);
        assert!(!stale.calls(Match::verb(Verb::Get).of::<App>()).is_empty());
    }
}
