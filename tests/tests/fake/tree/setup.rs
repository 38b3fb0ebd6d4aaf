use kelson::object::Selector;

use super::rig::*;

fn faults(controller: Controller<App>) -> Vec<String> {
    let error = Operator::from(controller).check().unwrap_err().to_string();
    error.lines().map(|line| line.trim_start_matches(r#"controller "app": "#).into()).collect()
}

#[test]
fn every_fault_of_a_tree_is_listed_with_its_path() {
    let group = sequence![
        logged("twice"),
        with_finalizer("example.com/x", logged("twice")),
        Child::new("held", value_map).finalizer("example.com/x"),
        Child::new("bare", value_map).finalizer("bare").condition("Not a type"),
        Child::new("equal", value_map).equal(|_, _| true),
        logged("Upper"),
        step("own", async |_, _| Ok(())).describe(|setup| setup.fail("it needs a token")),
    ];
    assert_eq!(
        faults(controller(group.named("group"))),
        [
            r#"group/twice: the name "twice" is used twice here"#,
            "group/held: the finalizer example.com/x is also used at group",
            r#"group/bare: the finalizer "bare" is not of the form example.com/name"#,
            r#"group/bare: "Not a type" cannot be the type of a condition"#,
            "group/equal: `equal` has no effect without `merge`",
            r#"group/Upper: the name "Upper" is not a DNS label: use a-z, 0-9 and -, at most 63"#,
            "group/own: it needs a token",
        ]
    );
    let unselectable = Child::new("map", value_map).claim_matching(Selector::default().equals("a,b", "c"));
    assert!(faults(controller(unselectable))[0].starts_with("map: "));
}

#[test]
fn settings_that_contradict_the_tree_are_refused() {
    let child = Child::new("map", value_map).finalizer("kelson.dev/app").condition("MapReady");
    let contradictory = controller(child)
        .rename_condition("MapReady", "Ready")
        .rename_condition("Paused", "no good")
        .advisory_condition("Typo")
        .former_path("old", "missing");
    assert_eq!(
        faults(contradictory),
        [
            r#"no step declares the condition "Typo""#,
            r#"rename_condition("MapReady", "Ready"): Ready is stored under that type"#,
            r#"rename_condition("Paused", "no good"): that cannot be the type of a condition"#,
            "map: the finalizer kelson.dev/app is the controller's own, or a former one",
            r#"former_path("old", "missing"): the tree must have the second path only"#,
        ]
    );
}

#[test]
fn an_option_that_would_do_nothing_is_refused() {
    let tree = sequence![
        Child::new("judged", value_map).ready_when(|_| Readiness::Ready),
        Child::new("claiming", value_map).unowned().claim_if(|_| true),
        Child::new("kept", value_map).retain().unowned().recreate(Propagation::Background),
        step("leaky", async |_, _| Ok(())).finalize(async |_, _| Ok(())),
        step("held", async |_, _| Ok(()))
            .finalize(async |_, _| Ok(()))
            .describe(|setup| setup.finalizer("example.com/own")),
    ];
    assert_eq!(
        faults(Controller::new("app", tree).omit_condition("Ready")),
        [
            "judged: `ready_when` has no effect without `condition` or `reflect`",
            "claiming: `claim_if` and `claim_matching` have no effect with `unowned`, `retain` or `finalizer`",
            "kept: `recreate` has no effect with `retain`",
            "leaky: `finalize` needs a finalizer: put the step in `with_finalizer`",
            r#"the condition "Ready" is not stored: call Controller::conditions"#,
        ]
    );
}
