//! Where an Extension's objects come from, and what bad input does.

use kelson_examples::extension::Extension;
use kelson_fake::Match;
use kelson_tests::bundles::*;
use serde_json::json;

use super::stage::*;

#[test]
fn bad_manifests_change_and_prune_nothing() {
    let stage = Stage::new(&["*"]);
    stage.put("e", &[map("a"), secret("b")]);
    stage.operator.clear();
    for (second, cause) in [
        ("---\nkey: [".into(), "document 2"),
        (text(&[json!({"apiVersion": "v1", "metadata": {"name": "x"}})]), "no kind"),
        (text(&[json!({"apiVersion": "v1", "kind": "Secret"})]), "no metadata.name"),
        (text(&[within("default", map("new"))]), "already defined in spec.manifests, document 1"),
        (format!("---\nkey: {}{}", "[".repeat(200), "]".repeat(200)), "nested deeper"),
    ] {
        stage.change("e", |e| e.spec.manifests = Some(text(&[map("new")]) + &second));
        stage.assert_fails("e", "InvalidManifests", cause);
        stage.operator.restart();
        stage.settle();
        assert_eq!(stage.watched_kinds("e"), [MAP, SECRET]);
    }
    assert_eq!(stage.asked(Match::writes()), [""; 0]);
}

#[test]
fn one_cluster_scoped_object_under_two_namespaces_is_a_duplicate() {
    let stage = Stage::cluster_wide(rules(&["*"]));
    stage.put(
        "e",
        &[map("m"), within("a", object(NAMESPACE, "apps")), within("b", object(NAMESPACE, "apps"))],
    );
    stage.assert_fails("e", "Invalid", "objects 2 and 3 are both Namespace apps");
    assert_eq!(stage.asked(Match::writes()), [""; 0]);
}

#[test]
fn a_bundle_is_followed_and_its_absence_prunes_nothing() {
    let stage = Stage::new(&["secrets"]);
    let publish = |files| {
        stage.apply_json(with(object(MAP, "bundle"), "data", files));
        stage.settle();
    };
    stage.put("e", &[secret("inline")]);
    stage.change("e", |e| e.spec.manifests_from = Some("bundle".into()));
    stage.assert_fails("e", "BundleMissing", "bundle");
    publish(json!({"a.yaml": text(&[secret("a")]), "b.json": secret("b").to_string()}));
    stage.assert_ready("e");
    publish(json!({"a.yaml": text(&[secret("a")])}));
    publish(json!({"a.yaml": "{"}));
    stage.assert_fails("e", "InvalidManifests", "bundle/a.yaml");
    stage.destroy(MAP, "bundle");
    stage.settle();
    assert_eq!(["inline", "a", "b"].map(|name| stage.has(SECRET, name)), [true, true, false]);
    assert_eq!(stage.watched_kinds("e"), [SECRET]);

    stage.remove("e");
    stage.assert_gone("e");
    assert_eq!(stage.asked(Match::writes()).iter().filter(|call| *call == "delete Secret").count(), 3);
}

#[test]
fn an_extension_without_manifests_is_ready_and_holds_nothing() {
    let stage = Stage::new(&["*"]);
    stage.put("e", &[map("m")]);
    stage.change("e", |e| e.spec.manifests = None);
    stage.assert_ready("e");
    let metadata = stage.get::<Extension>("e").unwrap().metadata;
    assert!(
        metadata.finalizers.unwrap_or_default().is_empty()
            && metadata.annotations.unwrap_or_default().is_empty()
    );
    assert!(
        !stage.has(MAP, "m") && stage.watched_kinds("e").is_empty() && informers(&stage.operator).is_empty()
    );
}

#[test]
fn an_export_of_another_extensions_object_installs_as_a_new_one() {
    let stage = Stage::new(&["*"]);
    stage.put("first", &[map("m")]);
    let export = stage.objects(MAP).get("m").unwrap();
    stage.remove("first");
    stage.put("second", &[export]);
    stage.assert_ready("second");
    assert_eq!(stage.colour("m"), "red");
}
