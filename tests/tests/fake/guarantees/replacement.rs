//! Nothing is deleted for replacement until the server would accept the replacement.

use k8s_openapi::api::apps::v1::StatefulSet;
use kelson_tests::workloads::stateful_set;

use super::*;

/// It refuses to scale down, and is made anew when its claim template changes.
fn server(propagation: Propagation) -> Child<App, StatefulSet> {
    let desired = |_: &Context, app: &App| {
        let knob = |key| knob(&app.spec, key);
        let (size, mode) = (knob("size").unwrap(), knob("mode").unwrap_or("Filesystem".into()));
        Ok(stateful_set(knob("replicas").unwrap().parse()?, &size, &mode))
    };
    let never_fewer = |live: &StatefulSet, set: &mut StatefulSet| {
        set.spec.replicas = set.spec.replicas.max(live.spec.replicas)
    };
    Child::new("server", desired).harmonize(never_fewer).recreate(propagation)
}

#[test]
fn a_replacement_that_the_server_refuses_leaves_the_object_in_place() {
    let stage = Stage::new("replicas=3 size=1Gi", || server(Propagation::Orphan));
    let before = stage.uid::<StatefulSet>("a-server");
    stage.set("replicas=3 size=1Gi mode=filesystem");
    assert_eq!(stage.uid::<StatefulSet>("a-server"), before);
    assert!(
        stage.state().reason == "Invalid" && stage.state().message.contains("volumeMode"),
        "{}",
        stage.state()
    );
}

/// Plays `edit` once for each of its writes, with a crash after that one.
fn at_every_crash(start: impl Fn() -> Stage, edit: &str, check: impl Fn(&Stage, &Stage)) {
    for nth in 1.. {
        let (stage, untouched) = (start(), start());
        let crash = stage.inject(Match::writes().nth(nth), Fault::crash());
        stage.set(edit);
        stage.operator.restart();
        stage.rest();
        assert_eq!(stage.state(), "True", "write {nth}");
        check(&stage, &untouched);
        if crash.hits() == 0 {
            return assert!(nth > 4);
        }
    }
}

#[test]
fn a_replacement_keeps_what_harmonize_kept_wherever_the_operator_dies() {
    for propagation in [Propagation::Background, Propagation::Orphan] {
        let start = || {
            let stage = Stage::new("replicas=3 size=1Gi", move || server(propagation));
            stage.set("replicas=1 size=1Gi");
            stage
        };
        at_every_crash(start, "replicas=1 size=2Gi", |stage, _| {
            let spec = json!(stage.get::<StatefulSet>("a-server").unwrap().spec);
            let size = &spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"];
            assert_eq!(json!([spec["replicas"], size]), json!([3, "2Gi"]));
            let owner = stage.get::<App>("a").unwrap();
            assert_eq!((owner.annotations().len(), owner.finalizers().len()), (0, 0));
        });
    }
}

#[test]
fn a_replacement_keeps_a_generated_password_wherever_the_operator_dies_and_never_puts_it_on_the_owner() {
    let start = || {
        let stage = Stage::new("name=x", generated);
        let has_backup = |call: &Call| call.body().is_some_and(|body| body.to_string().contains("backups"));
        stage.inject(Match::writes().of::<App>().when(has_backup), Fault::error(Reason::Invalid));
        stage
    };
    at_every_crash(start, "name=x type=example.com/other", |stage, untouched| {
        assert_eq!((stage.password("x"), stage.names::<Secret>()), (untouched.password("x"), items("x")));
        assert_eq!(stage.get::<Secret>("x").unwrap().type_.unwrap(), "example.com/other");
    });
}
