use super::rig::*;

fn failing(name: &str) -> impl Step<App> + use<> {
    step(name, async |cx, _: &mut App| Err::<(), _>(Error::terminal(format!("{} broke", cx.path()))))
}

fn requeue_in(name: &str, delay: Duration) -> impl Step<App> + use<> {
    stateful(name, delay, async |delay, _, _: &mut App| Ok(Outcome::requeue_after(*delay)))
}

#[test]
fn a_sequence_runs_in_order_and_stops_at_an_error() {
    let rig = Rig::running(sequence![
        logged("one"),
        sequence![logged("two")].named("group"),
        failing("x"),
        logged("y")
    ]);
    assert_eq!(rig.lines(), ["one", "group/two"]);
    assert_eq!(rig.condition("Ready"), "False Invalid: x: x broke");
}

#[test]
fn a_halt_stops_outer_sequences_without_an_error_and_keeps_the_shortest_delay() {
    let halt = step("halt", async |_, _: &mut App| Ok(Outcome::halt()));
    let inner = sequence![requeue_in("soon", minutes(2)), halt, logged("skipped")];
    let rig = Rig::running(sequence![logged("first"), requeue_in("late", minutes(9)), inner, logged("too")]);
    assert_eq!(rig.status().observed_generation, Some(1));
    assert_eq!(rig.condition("Ready"), "False Waiting: halted at halt");
    rig.advance(seconds(110));
    assert_eq!(rig.lines(), ["first"]);
    rig.advance(seconds(10));
    assert_eq!(rig.lines(), ["first"]);
}

#[test]
fn a_pass_asked_for_at_once_sees_the_status_just_written() {
    let rig = Rig::new();
    rig.inject(Match::any().of::<App>(), Fault::late_events(seconds(5)));
    rig.start(controller(step("count", async |cx, app: &mut App| {
        let note = app.status.get_or_insert_default().note.get_or_insert_default();
        log(cx, &note);
        note.push('x');
        Ok(if note.len() < 3 { Outcome::requeue() } else { Outcome::done() })
    })));
    assert_eq!(rig.lines(), ["", "x", "xx"]);
}

#[test]
fn always_runs_every_step_and_joins_the_errors() {
    let rig = Rig::running(always![failing("x"), logged("between"), failing("y")]);
    assert_eq!(rig.lines(), ["between"]);
    assert_eq!(rig.condition("Ready"), "False Invalid: x: x broke; y: y broke");
}

#[test]
fn recover_turns_an_error_into_an_outcome() {
    let handled = recover(failing("x"), |_, _, error| Ok(Outcome::wait(format!("after {error}"))));
    let rig = Rig::running(sequence![handled, logged("next")]);
    assert_eq!(rig.lines(), ["next"]);
    assert_eq!(rig.condition("Ready"), "False Waiting: after x: x broke");
}

#[test]
fn what_the_other_branch_made_is_torn_down_with_its_conditions_and_finalizers() {
    let external = step("dns", async |_, _: &mut App| Ok(())).finalize(async |cx, _| {
        log(cx, "cleaned up");
        Ok(())
    });
    let on =
        sequence![Child::new("on", value_map).condition("On"), with_finalizer("example.com/dns", external)];
    let rig = Rig::running(when(|_, app: &App| app.spec.on, on).otherwise(Child::new("off", value_map)));
    let state = || json!([rig.maps(), rig.condition("On"), rig.app().finalizers(), rig.lines()]);
    assert_eq!(state(), json!([["a-off"], "absent", [], []]));
    rig.change(|spec| spec.on = true);
    assert_eq!(state(), json!([["a-on"], "True Ready", ["example.com/dns"], []]));
    rig.change(|spec| spec.on = false);
    assert_eq!(state(), json!([["a-off"], "absent", [], ["cleaned up"]]));
}

#[test]
fn both_branches_may_use_one_object_name() {
    let branch = |name: &'static str| Child::new(name, move |_, _: &App| Ok(named("shared", name)));
    let rig = Rig::running(when(|_, app: &App| app.spec.on, branch("on")).otherwise(branch("off")));
    rig.change(|spec| spec.on = true);
    assert_eq!((rig.value_of("shared").unwrap(), rig.condition("Ready")), ("on".into(), "True Ready".into()));
}

#[derive(Serialize, Deserialize)]
struct Noted {
    status: Note,
}

#[derive(Serialize, Deserialize)]
struct Note {
    note: Option<String>,
}

#[test]
fn a_cast_copies_only_its_changes_back_also_after_an_error() {
    let child = Child::new("map", |_, _: &Noted| Ok(map("x"))).finalizer("example.com/map");
    let write = step("write", async |_, noted: &mut Noted| {
        noted.status.note = Some("from the duck".into());
        Err::<(), _>(Error::terminal("afterwards"))
    });
    let after = step("after", async |cx, app: &mut App| {
        log(cx, format!("{} {}", app.spec.value, app.finalizers().len()));
        Ok(())
    });
    let rig = Rig::running(always![cast(sequence![child, write]), after]);
    assert_eq!(rig.lines(), ["one 2"]);
    assert_eq!(rig.status().note.unwrap(), "from the duck");
    assert_eq!(rig.condition("Ready"), "False Invalid: write: afterwards");
    assert_eq!(rig.map("a-map").owner_references()[0].uid, rig.app().uid().unwrap());
}

#[test]
fn an_owner_that_does_not_fit_the_duck_type_says_which_field() {
    #[derive(Serialize, Deserialize)]
    struct Numbered {
        kind: u32,
    }
    let rig = Rig::running(cast(step("never", async |_, _: &mut Numbered| Ok(()))));
    assert!(rig.condition("Ready").contains("Numbered: kind: invalid type"), "{}", rig.condition("Ready"));
}
