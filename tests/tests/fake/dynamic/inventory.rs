//! An inventory that someone has erased, garbled or edited.

use kelson::object::Identity;
use kelson_examples::extension::Extension;
use kelson_fake::Match;
use kelson_tests::bundles::*;
use serde_json::json;

use super::stage::*;

const INSTALLER: Option<(&str, &str)> = Some(("default", "installer"));

fn record(stage: &Stage) -> Option<String> {
    stage.get::<Extension>("e")?.metadata.annotations?.remove(INVENTORY)
}

fn rewrite(stage: &Stage, text: Option<&str>) {
    stage.merge(
        "demo.kelson.example/v1/Extension",
        "e",
        json!({"metadata": {"annotations": {INVENTORY: text}}}),
    );
}

/// An Extension with an object that no garbage collector would remove.
fn installed() -> Stage {
    let stage = Stage::cluster_wide(rules(&["configmaps", "namespaces"]));
    stage.create_namespace("far");
    stage.put("e", &[within("far", map("m"))]);
    stage
}

fn damaged() -> Vec<Option<String>> {
    let texts = [
        "}{".into(),
        inventory(&[]),
        inventory(&[json!(7)]),
        inventory(&[entry("content", MAP, "../far", INSTALLER)]),
        inventory(&[entry("content", MAP, "far", None)]),
        inventory(&[entry("content", MAP, "far", Some(("far", "admin")))]),
    ];
    texts.into_iter().map(Some).chain([None]).collect()
}

#[test]
fn a_damaged_record_is_rebuilt() {
    let stage = installed();
    let before = record(&stage);
    for text in damaged() {
        stage.operator.crash();
        rewrite(&stage, text.as_deref());
        stage.operator.restart();
        stage.settle();
        stage.assert_ready("e");
        assert_eq!(record(&stage), before, "{text:?}");
    }
}

#[test]
fn a_teardown_finds_the_objects_of_a_damaged_record() {
    for text in damaged() {
        let stage = installed();
        stage.operator.crash();
        rewrite(&stage, text.as_deref());
        stage.delete::<Extension>("e");
        stage.operator.restart();
        stage.settle();
        stage.assert_gone("e");
        assert!(!stage.has(MAP, ("far", "m")), "{text:?}");
    }
}

#[test]
fn a_record_erased_together_with_the_manifests_still_prunes() {
    let stage = installed();
    stage.change("e", |e| {
        (e.metadata.annotations, e.metadata.finalizers, e.spec.manifests) = (None, None, None)
    });
    assert!(!stage.has(MAP, ("far", "m")));
}

#[test]
fn an_edited_record_cannot_choose_who_the_operator_acts_as() {
    for (step, deleting) in
        [("content", false), ("content", true), ("no-such-step", false), ("no-such-step", true)]
    {
        let stage = installed();
        stage.allow("far", "admin", &["*"]);
        stage.apply_json(within("far", secret("theirs")));
        let accounts = [
            json!({"type": "kubeconfig", "namespace": "default", "name": "k", "key": "k"}),
            json!({"type": "cluster", "name": "edge"}),
        ];
        let mut entries =
            vec![entry(step, SECRET, "far", None), entry(step, SECRET, "far", Some(("far", "admin")))];
        entries.extend(accounts.map(|account| with(entry(step, SECRET, "far", None), "account", account)));
        stage.operator.clear();
        rewrite(&stage, Some(&inventory(&entries)));
        if deleting {
            stage.delete::<Extension>("e");
        }
        stage.settle();
        for call in stage.operator.calls(Match::any()) {
            let is_own_business = *call.identity() == Identity::Operator
                && call.kind().is_none_or(|kind| kind.name() != "Secret");
            assert!(is_own_business || *call.identity() == account("installer"), "{call}");
        }
        assert!(stage.has(SECRET, ("far", "theirs")));
        assert!(stage.operator.events().iter().any(|event| event.reason == "InventoryRefused"));
        if deleting {
            stage.assert_gone("e");
        } else {
            stage.assert_ready("e");
        }
    }
}

#[test]
fn an_entry_that_was_edited_in_can_be_edited_out() {
    let stage = installed();
    let before = record(&stage);
    rewrite(&stage, Some(&inventory(&[entry("content", SECRET, "far", INSTALLER)])));
    stage.settle();
    stage.assert_fails("e", "Forbidden", "secrets");
    rewrite(&stage, before.as_deref());
    stage.settle();
    stage.assert_ready("e");
}

#[test]
fn copied_marks_and_anothers_objects_are_not_deleted() {
    let stage = installed();
    stage.put("neighbour", &[map("neighbours")]);
    let ours = stage.objects(MAP).get(("far", "m")).unwrap()["metadata"].take();
    for (namespace, name) in [("far", "copy"), ("default", "m")] {
        let metadata = json!({"namespace": namespace, "name": name, "labels": ours["labels"], "annotations": ours["annotations"]});
        stage.apply_json(with(map(name), "metadata", metadata));
    }
    rewrite(&stage, Some(&inventory(&["far", "default"].map(|at| entry("content", MAP, at, INSTALLER)))));
    stage.settle();
    stage.remove("e");
    stage.assert_gone("e");
    let keys = [("far", "m"), ("far", "copy"), ("default", "m"), ("default", "neighbours")];
    assert_eq!(keys.map(|key| stage.has(MAP, key)), [false, true, true, true]);
}

#[test]
fn a_record_of_a_later_format_stops_the_owner_and_is_left_alone() {
    let (stage, later) = (installed(), r#"{"version":2,"places":[]}"#);
    rewrite(&stage, Some(later));
    stage.remove("e");
    stage.assert_fails("e", "InventoryTooNew", "format 2");
    assert!(record(&stage).as_deref() == Some(later) && stage.has(MAP, ("far", "m")));
}
