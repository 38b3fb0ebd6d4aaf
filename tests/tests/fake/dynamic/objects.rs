//! Installing, repairing, pruning and tearing down a list of objects.

use kelson::port::Propagation;
use kelson_examples::extension::Extension;
use kelson_fake::{Fault, Match, Verb};
use kelson_tests::bundles::*;
use serde_json::{Value, json};

use super::stage::*;

fn whole_bundle() -> Vec<Value> {
    let inside =
        [object(WIDGET, "w"), map("m"), object(ACCOUNT, "runner")].map(|object| within("apps", object));
    [inside.as_slice(), &[widgets(GROUP, &["v1"]), object(NAMESPACE, "apps")]].concat()
}

/// Its account gets the right to the ConfigMap from the bundle itself.
fn self_granting_bundle() -> Vec<Value> {
    let [role, binding] = grant("Role", ("default", "installer"), rules(&["configmaps"]));
    vec![within("apps", map("m")), within("apps", binding), within("apps", role), object(NAMESPACE, "apps")]
}

#[test]
fn what_others_need_is_installed_first_and_removed_last() {
    let stage = Stage::cluster_wide(rules(&["*"]));
    stage.put("e", &whole_bundle());
    stage.assert_ready("e");
    assert_eq!(
        stage.asked(Match::writes())[2..],
        ["patch ServiceAccount", "patch ConfigMap", "patch Widget"]
    );
    assert_eq!(stage.watched_kinds("e"), [CRD, WIDGET, MAP, NAMESPACE, ACCOUNT]);

    stage.remove("e");
    stage.assert_gone("e");
    let deletes = stage.asked(Match::verb(Verb::Delete));
    let kinds = ["Widget", "CustomResourceDefinition", "ConfigMap", "ServiceAccount", "Namespace"];
    assert_eq!(deletes, kinds.map(|kind| format!("delete {kind}")));
    assert!(!stage.has(NAMESPACE, "apps") && !stage.has(CRD, "widgets.parts.example"));
    assert!(stage.operator.watches().iter().all(|watch| watch.key.kind().name() == "Extension"));
}

#[test]
fn an_unchanged_pass_costs_no_request_and_a_restart_no_write() {
    let stage = Stage::cluster_wide(rules(&["*"]));
    stage.put("e", &[whole_bundle(), vec![secret("s")]].concat());
    stage.operator.clear();
    stage.operator.resync();
    stage.settle();
    assert_eq!((stage.operator.passes().len(), stage.operator.calls(Match::any()).len()), (1, 0));
    stage.operator.restart();
    stage.settle();
    assert_eq!(stage.operator.writes(), [""; 0]);
}

#[test]
fn an_edited_a_deleted_and_an_unlabelled_object_are_repaired() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &[map("edited"), map("deleted"), map("unlabelled")]);
    stage.recolour("edited");
    stage.destroy(MAP, "deleted");
    stage.merge(MAP, "unlabelled", json!({"metadata": {"labels": null}, "data": null}));
    stage.settle();
    assert_eq!(["edited", "deleted", "unlabelled"].map(|name| stage.colour(name)), ["red"; 3]);
}

#[test]
fn a_leaving_kind_is_watched_until_it_is_pruned_and_a_kept_one_is_untouched() {
    let stage = Stage::new(&["*"]);
    stage.put("e", &[secret("a"), map("b")]);
    stage.merge(SECRET, "a", json!({"metadata": {"finalizers": ["test.example/hold"]}}));
    stage.operator.clear();
    stage.put("e", &[map("b"), object(ACCOUNT, "c")]);
    assert_eq!(stage.watched_kinds("e"), [MAP, SECRET, ACCOUNT]);

    stage.merge(SECRET, "a", json!({"metadata": {"finalizers": null}}));
    stage.settle();
    stage.assert_ready("e");
    assert_eq!(stage.watched_kinds("e"), [MAP, ACCOUNT]);
    assert_eq!(informers(&stage.operator).len(), 2);
    assert_eq!(stage.asked(Match::verb(Verb::Watch)), ["watch ServiceAccount"]);
    assert_eq!(stage.asked(Match::any().kind(&MAP.parse().unwrap())), [""; 0]);
}

#[test]
fn an_object_that_moves_to_another_version_is_the_same_object() {
    for still_served in [&["v2", "v1"][..], &["v2"]] {
        let stage = Stage::new(&["*"]);
        stage.apply_json(widgets(GROUP, &["v2", "v1"]));
        stage.put("e", &[object(WIDGET, "kept"), object(WIDGET, "dropped")]);
        let newer = "parts.example/v2/Widget";
        let uid = || stage.objects(newer).get("kept").unwrap()["metadata"]["uid"].take();
        let before = uid();
        stage.apply_json(widgets(GROUP, still_served));
        stage.settle();
        stage.put("e", &[object(newer, "kept")]);
        stage.assert_ready("e");
        assert_eq!((uid(), stage.has(newer, "dropped")), (before, false));
        assert_eq!(stage.watched_kinds("e"), [newer]);
        assert_eq!(informers(&stage.operator).len(), 1);
    }
}

#[test]
fn a_failing_object_holds_up_pruning_and_nothing_else() {
    let stage = Stage::new(&["*"]);
    stage.put("e", &[secret("old")]);
    stage.put("e", &[map("Not_A_Name"), map("new")]);
    stage.assert_fails("e", "Invalid", "ConfigMap default/Not_A_Name");
    assert!(stage.has(MAP, "new") && stage.has(SECRET, "old"));
    assert_eq!(stage.watched_kinds("e"), [MAP, SECRET]);
    stage.put("e", &[map("new")]);
    stage.assert_ready("e");
    assert!(!stage.has(SECRET, "old"));
}

#[test]
fn many_failures_make_a_short_message() {
    let stage = Stage::new(&["*"]);
    stage.put("e", &Vec::from_iter((0..100).map(|n| map(&format!("Bad_{n}")))));
    stage.assert_fails("e", "Invalid", "and 95 more");
}

#[test]
fn an_unknown_kind_is_asked_for_by_kind_and_not_by_object() {
    let discoveries = |count: usize| {
        let stage = Stage::new(&["*"]);
        stage.put("e", &Vec::from_iter((0..count).map(|n| object(WIDGET, &format!("w{n}")))));
        stage.assert_fails("e", "UnknownKind", WIDGET);
        stage.operator.calls(Match::verb(Verb::Discover)).len()
    };
    assert_eq!(discoveries(50), discoveries(1));
}

#[test]
fn an_object_that_two_extensions_want_passes_on_when_the_first_goes() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("first", &[map("shared")]);
    stage.put("second", &[with(map("shared"), "data", json!({"colour": "green"})), map("own")]);
    stage.assert_fails("second", "AlreadyExists", "ConfigMap default/shared");
    assert_eq!([stage.colour("shared"), stage.colour("own")], ["red"; 2]);
    stage.remove("first");
    stage.assert_ready("second");
    assert_eq!(stage.colour("shared"), "green");
    assert_eq!(informers(&stage.operator).len(), 1);
}

#[test]
fn a_strangers_object_outlives_the_extension_that_wanted_its_name() {
    let stage = Stage::new(&["configmaps"]);
    stage.apply_json(map("theirs"));
    stage.put("e", &[map("theirs")]);
    stage.remove("e");
    stage.assert_gone("e");
    assert!(stage.has(MAP, "theirs"));
}

#[test]
fn a_bundle_that_grants_its_own_rights_is_removed_whole_wherever_the_operator_dies() {
    for nth in 1.. {
        let stage = Stage::cluster_wide(rules_to_delegate());
        stage.put("e", &self_granting_bundle());
        stage.assert_ready("e");
        let crash = stage.inject(Match::writes().nth(nth), Fault::crash());
        stage.remove("e");
        stage.operator.restart();
        stage.settle();
        stage.assert_gone("e");
        assert!(!stage.has(NAMESPACE, "apps"));
        if crash.hits() == 0 {
            break;
        }
    }
}

#[test]
fn rights_that_went_with_their_namespace_do_not_hold_up_a_teardown() {
    let stage = Stage::cluster_wide(rules_to_delegate());
    stage.put("e", &self_granting_bundle());
    stage.operator.crash();
    stage.destroy(NAMESPACE, "apps");
    stage.delete::<Extension>("e");
    stage.operator.restart();
    stage.settle();
    stage.assert_gone("e");
}

#[test]
fn an_orphaning_releases_everything_unmarked() {
    for by_annotation in [true, false] {
        let stage = Stage::cluster_wide(rules(&["*"]));
        stage.put("e", &[map("m"), object(NAMESPACE, "apps")]);
        if by_annotation {
            stage.change("e", |e| {
                _ = e
                    .metadata
                    .annotations
                    .get_or_insert_default()
                    .insert("kelson.dev/orphan".into(), "true".into())
            });
        }
        stage.delete_with::<Extension>(
            "e",
            if by_annotation { Propagation::Background } else { Propagation::Orphan },
        );
        stage.settle();
        stage.assert_gone("e");
        for (kind, name) in [(MAP, "m"), (NAMESPACE, "apps")] {
            let metadata = stage.objects(kind).get(name).unwrap()["metadata"].take();
            assert!(
                metadata["ownerReferences"].is_null() && metadata["labels"]["kelson.dev/owner"].is_null(),
                "{metadata}"
            );
        }
    }
}

#[test]
fn the_rules_of_an_aggregated_role_are_left_to_its_controller() {
    let stage = Stage::cluster_wide(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let kind = "rbac.authorization.k8s.io/v1/ClusterRole";
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]});
    stage.put("e", &[with(with(object(kind, "all"), "aggregationRule", selectors), "rules", json!([]))]);
    stage.operator.clear();
    stage.merge(kind, "all", json!({"rules": rules(&["pods"])}));
    stage.settle();
    assert_eq!(stage.operator.writes(), [""; 0]);
}

#[test]
fn thousands_of_objects_cost_one_write_each_and_survive_a_slow_list() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &Vec::from_iter((0..2000).map(|n| map(&format!("m{n}")))));
    assert_eq!((stage.asked(Match::any()).len(), stage.operator.passes().len()), (2002, 1));

    stage.inject(Match::verb(Verb::List).identity(account("installer")), Fault::stall(seconds(2)));
    stage.operator.clear();
    stage.operator.restart();
    stage.advance(seconds(20));
    stage.assert_ready("e");
    assert_eq!(stage.operator.writes(), [""; 0]);

    stage.remove("e");
    stage.advance(seconds(20));
    stage.assert_gone("e");
    assert_eq!(stage.asked(Match::writes()).len(), 2000);
}
