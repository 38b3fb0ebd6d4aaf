use kelson::{controller::Watch, object::Selector};

use super::rig::*;

fn why() -> Controller<App> {
    controller(step("why", async |cx, _: &mut App| {
        log(cx, format!("{}: {}", cx.key().name(), cx.triggers()[0]));
        Ok(())
    }))
}

/// A ConfigMap's value names the owner that it wakes.
fn by_value() -> Watch<ConfigMap> {
    Watch::map(|map: &ConfigMap| [map.data.as_ref().unwrap()["value"].clone()])
}

#[test]
fn a_pass_knows_its_cause_and_every_owner_is_resynced() {
    let rig = Rig::new();
    rig.start(why().resync(minutes(60)));
    rig.poke();
    rig.advance(minutes(60));
    assert_eq!(rig.lines(), ["a: start-up", "a: the owner", "a: resync"]);
}

#[test]
fn a_watch_wakes_the_owners_mapped_before_and_after_a_change() {
    let rig = Rig::new();
    rig.create(&app("b"));
    rig.create(&named("m", "a"));
    rig.start(why().watch(by_value()));
    rig.lines();
    rig.set_value("m", "b");
    assert_eq!(rig.lines(), ["a: ConfigMap default/m", "b: ConfigMap default/m"]);
}

#[test]
fn a_filter_drops_updates_but_never_a_creation_or_a_deletion() {
    let rig = Rig::new();
    rig.start(why().watch(Watch::<ConfigMap>::every_owner().filter(|_, _| false)));
    rig.lines();
    rig.create(&named("m", "x"));
    rig.settle();
    rig.set_value("m", "y");
    assert_eq!(rig.lines().len(), 1);
    rig.delete::<ConfigMap>("m");
    rig.settle();
    assert_eq!(rig.lines().len(), 1);
}

#[test]
fn a_panic_in_a_mapping_or_an_index_does_not_end_the_watch() {
    let rig = Rig::new();
    rig.start(
        why()
            .watch(by_value())
            .index("keys", |map: &ConfigMap| map.data.clone().unwrap().into_keys().collect()),
    );
    rig.create(&ConfigMap { data: None, ..named("empty", "") });
    rig.settle();
    rig.create(&named("m", "a"));
    rig.settle();
    assert_eq!(rig.lines(), ["a: start-up", "a: ConfigMap default/empty", "a: ConfigMap default/m"]);
}

#[test]
fn a_stream_wakes_the_owners_that_it_names_and_may_end() {
    let (rig, (sender, keys)) = (Rig::new(), futures::channel::mpsc::unbounded());
    rig.start(why().trigger(keys));
    for name in ["a", "a", "missing"] {
        sender.unbounded_send(("default", name).into()).unwrap();
    }
    drop(sender);
    rig.settle();
    rig.poke();
    assert_eq!(rig.lines(), ["a: start-up", "a: external", "a: the owner"]);
}

#[test]
fn only_owners_in_the_controllers_namespaces_and_selector_are_reconciled() {
    let rig = Rig::new();
    for (namespace, name, shard) in
        [("other", "in", "1"), ("other", "unselected", "2"), ("default", "outside", "1")]
    {
        let mut app = app(name);
        app.metadata.namespace = Some(namespace.into());
        app.labels_mut().insert("shard".into(), shard.into());
        rig.create(&app);
    }
    rig.start(why().namespaces(["other"]).selector(Selector::default().equals("shard", "1")));
    assert_eq!(rig.lines(), ["in: start-up"]);
}

#[test]
fn controllers_of_one_process_share_a_watch_and_keep_to_their_own_children() {
    let rig = Rig::new();
    let making =
        |name: &'static str| Controller::new(name, Child::new("map", move |_, _: &App| Ok(named(name, "x"))));
    rig.start(Operator::new().controller(making("one")).controller(making("two")));
    rig.poke();
    assert_eq!(rig.calls(Match::verb(Verb::Watch).of::<App>()).len(), 1);
    assert_eq!((rig.writes().len(), rig.maps()), (2, vec!["one".into(), "two".into()]));
}

/// Logs the value of the ConfigMap `m`.
fn reader() -> impl Step<App> {
    step("reader", async |cx, _: &mut App| {
        let found = cx.track_and_get::<ConfigMap>("m").await?;
        log(cx, found.map_or("none".into(), |map| map.data.unwrap()["value"].clone()));
        Ok(())
    })
}

#[test]
fn a_step_runs_again_if_a_later_one_writes_what_it_tracked() {
    let child = || Child::new("m", |_, app: &App| Ok(named("m", if app.spec.on { "on" } else { "off" })));
    let rig = Rig::running(sequence![reader(), child()]);
    assert_eq!(rig.lines(), ["none", "off"]);
    rig.change(|spec| spec.on = true);
    assert_eq!(rig.lines(), ["off", "on"]);

    assert_eq!(Rig::running(sequence![child(), reader()]).lines(), ["off"]);
}

#[test]
fn a_tracked_child_that_differs_each_time_does_not_make_the_passes_endless() {
    let count = std::sync::atomic::AtomicUsize::new(0);
    let next = move || count.fetch_add(1, std::sync::atomic::Ordering::Relaxed).to_string();
    let rig = Rig::running(sequence![reader(), Child::new("m", move |_, _: &App| Ok(named("m", &next())))]);
    assert_eq!(rig.lines(), ["none", "0", "1", "2"]);
}

#[test]
fn a_step_runs_again_if_a_later_one_takes_an_object_out_of_the_list_that_it_tracked() {
    let count = step("count", async |cx, _: &mut App| {
        log(cx, cx.track_and_list::<ConfigMap>(Selector::default().equals("on", "true")).await?.len());
        Ok(())
    });
    let child = Child::new("m", |_, app: &App| {
        let mut map = named("m", "v");
        map.labels_mut().insert("on".into(), app.spec.on.to_string());
        Ok(map)
    });
    let rig = Rig::running(sequence![count, child]);
    assert_eq!(rig.lines(), ["0"]);
    rig.change(|spec| spec.on = true);
    assert_eq!(rig.lines(), ["0", "1"]);
    rig.change(|spec| spec.on = false);
    assert_eq!(rig.lines(), ["1", "0"]);
}

#[test]
fn edits_in_quick_succession_do_not_use_up_the_repeats() {
    let child = Child::new("m", |_, app: &App| Ok(named("m", &app.spec.items.len().to_string())));
    let rig = Rig::running(sequence![reader(), child]);
    let add = |app: &mut App| app.spec.items.extend((app.spec.items.len() < 4).then(|| "x".into()));
    rig.inject(
        Match::writes().of::<ConfigMap>(),
        Fault::before(move |cluster, _| _ = cluster.edit("a", add)),
    );
    rig.change(|spec| spec.items.push("x".into()));
    assert_eq!(rig.lines().last().unwrap(), "4");
}
