use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::rig::*;

/// Declares `A` and `B`, and says of each what the item at its position says.
fn reporter() -> impl Step<App> {
    let report = step("report", async |cx, app: &mut App| {
        for (name, word) in ["A", "B"].into_iter().zip(&app.spec.items) {
            cx.set_condition(name, if word == "Fine" { Verdict::yes(word) } else { Verdict::no(word) });
        }
        Ok(())
    });
    report.condition("A").condition("B")
}

#[test]
fn declared_conditions_start_unknown_and_false_outranks_unknown() {
    let rig = Rig::running(reporter());
    assert_eq!(["Ready", "A", "B"].map(|name| rig.condition(name)), ["Unknown Pending"; 3]);
    rig.set_items(&["Down"]);
    assert_eq!(rig.condition("Ready"), "False Down");
    rig.set_items(&["Fine"]);
    assert_eq!(rig.condition("Ready"), "Unknown Pending");
    rig.set_items(&["Fine", "Fine"]);
    assert_eq!(rig.condition("Ready"), "True Ready");
}

#[test]
fn the_transition_time_moves_only_with_the_status() {
    let rig = Rig::running(reporter());
    let time_after = |word| {
        rig.advance(Duration::from_millis(10_250));
        rig.set_items(&[word]);
        rig.status().conditions[1].last_transition_time.0
    };
    let [down, still_down, fine] = ["Down", "Broken", "Fine"].map(time_after);
    assert!(down == still_down && down < fine && fine.subsec_nanosecond() == 0);
}

#[test]
fn conditions_and_the_roll_up_can_be_renamed_omitted_or_advisory() {
    let types = |rig: &Rig| Vec::from_iter(rig.status().conditions.into_iter().map(|it| it.type_));
    let rig = Rig::new();
    rig.start(
        controller(reporter())
            .rename_condition("Ready", "Available")
            .advisory_condition("A")
            .omit_condition("B"),
    );
    rig.set_items(&["Down", "Fine"]);
    assert_eq!(types(&rig), ["Available", "A"]);
    assert_eq!(rig.condition("Available"), "True Ready");
    rig.set_items(&["Fine", "Hidden"]);
    assert_eq!(rig.condition("Available"), "False Hidden");

    let rig = Rig::new();
    rig.start(controller(reporter()).omit_condition("Ready"));
    assert_eq!(types(&rig), ["A", "B"]);
}

#[test]
fn a_condition_that_someone_else_set_stays_and_does_not_count() {
    let rig = Rig::running(Child::new("map", value_map));
    rig.edit_status("a", |app: &mut App| {
        let conditions = &mut app.status.as_mut().unwrap().conditions;
        conditions.push(Condition { type_: "Audit".into(), status: "False".into(), ..conditions[0].clone() });
    });
    rig.change(|spec| spec.value = "two".into());
    assert_eq!([rig.condition("Ready"), rig.condition("Audit")], ["True Ready", "False Ready"]);
}

#[test]
fn a_crd_keeps_its_own_condition_type() {
    let rig = Rig::new();
    rig.start(
        Controller::new("app", reporter()).conditions(|app| &mut app.status.get_or_insert_default().lights),
    );
    rig.set_items(&["Fine", "Down"]);
    let lights: Vec<_> =
        rig.status().lights.into_iter().map(|it| format!("{} {}", it.name, it.lit)).collect();
    assert_eq!(lights, ["Ready false", "A true", "B false"]);
    rig.writes();
    rig.poke();
    assert_eq!(rig.writes(), NOTHING);
}
