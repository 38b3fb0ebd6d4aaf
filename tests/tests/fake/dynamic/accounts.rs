//! Acting as a ServiceAccount.

use kelson::object::Identity;
use kelson_examples::extension::Extension;
use kelson_fake::Match;
use kelson_tests::bundles::*;

use super::stage::*;

const BINDING: &str = "rbac.authorization.k8s.io/v1/RoleBinding";

fn act_as(stage: &Stage, name: &str) {
    stage.change("e", |e| e.spec.service_account = name.into());
}

#[test]
fn a_forbidden_kind_fails_one_owner_at_once_and_heals_unprompted() {
    let stage = Stage::new(&["configmaps"]);
    stage.create(&extension("denied", &[secret("s"), map("a")]));
    stage.create(&extension("allowed", &[map("b")]));
    stage.advance(seconds(0));
    stage.assert_fails(
        "denied",
        "Forbidden",
        r#"User "system:serviceaccount:default:installer" cannot list resource "secrets""#,
    );
    stage.assert_ready("allowed");
    assert_eq!(stage.watched_kinds("denied"), [MAP]);

    stage.advance(seconds(3600));
    stage.allow("default", "installer", &["configmaps", "secrets"]);
    stage.advance(seconds(15));
    stage.assert_ready("denied");
    assert_eq!(stage.watched_kinds("denied"), [MAP, SECRET]);
}

#[test]
fn a_forbidden_write_heals_unprompted() {
    let stage = Stage::new(&["configmaps"]);
    let mut read_only = rules(&["configmaps"]);
    read_only[0]["verbs"] = ["list", "watch"].into();
    grant("Role", ("default", "installer"), read_only)
        .into_iter()
        .for_each(|rbac| _ = stage.apply_json(rbac));
    stage.put("e", &[map("m")]);
    stage.advance(seconds(3600));
    stage.assert_fails("e", "Forbidden", "cannot patch");
    stage.allow("default", "installer", &["configmaps"]);
    stage.advance(seconds(20));
    stage.assert_ready("e");
}

#[test]
fn a_forbidden_kind_that_leaves_the_manifests_is_no_longer_tried() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &[secret("s"), map("Bad_Name")]);
    stage.put("e", &[map("Bad_Name")]);
    assert_eq!(informers(&stage.operator), ["v1/ConfigMap as ServiceAccount default/installer"]);
    stage.put("e", &[secret("s")]);
    stage.remove("e");
    stage.assert_gone("e");
}

#[test]
fn revoked_rights_show_within_five_minutes() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &[map("m")]);
    stage.destroy(BINDING, "installer");
    stage.advance(seconds(300));
    stage.assert_fails("e", "Forbidden", "configmaps");
    assert!(stage.watched_kinds("e").is_empty());
}

#[test]
fn accounts_never_share_a_watch() {
    let stage = Stage::new(&["configmaps"]);
    stage.allow("default", "powerless", &["events"]);
    stage.put("other", &[map("a")]);
    stage.put("e", &[map("b")]);
    act_as(&stage, "powerless");
    stage.assert_fails("e", "Forbidden", "default:powerless");
    stage.assert_ready("other");
}

#[test]
fn a_new_account_takes_over_the_objects_the_watches_and_the_pruning() {
    let stage = Stage::new(&["*"]);
    stage.allow("default", "successor", &["*"]);
    stage.put("e", &[map("m"), secret("s")]);
    stage.destroy(ACCOUNT, "installer");
    stage.operator.clear();
    stage.change("e", |e| {
        (e.spec.service_account, e.spec.manifests) = ("successor".into(), Some(text(&[map("m")])))
    });
    stage.assert_ready("e");
    assert_eq!(informers(&stage.operator), ["v1/ConfigMap as ServiceAccount default/successor"]);
    assert_eq!(stage.asked(Match::any()), [""; 0]);
    assert!(!stage.has(SECRET, "s"));
}

#[test]
fn the_former_account_prunes_what_the_new_one_may_not_see() {
    let stage = Stage::new(&["*"]);
    stage.allow("default", "narrow", &["configmaps"]);
    stage.put("e", &[map("m"), secret("s")]);
    stage.change("e", |e| {
        (e.spec.service_account, e.spec.manifests) = ("narrow".into(), Some(text(&[map("m")])))
    });
    stage.assert_ready("e");
    assert_eq!(informers(&stage.operator), ["v1/ConfigMap as ServiceAccount default/narrow"]);
    assert!(!stage.has(SECRET, "s"));
}

#[test]
fn the_former_accounts_watches_end_even_if_the_new_one_fails() {
    for name in ["powerless", "missing"] {
        let stage = Stage::new(&["configmaps"]);
        stage.allow("default", "powerless", &["events"]);
        stage.put("e", &[map("m")]);
        act_as(&stage, name);
        stage.assert_fails("e", "Forbidden", name);
        assert!(stage.watched_kinds("e").is_empty());
        assert!(stage.open_watches().iter().all(|watch| *watch.identity() == Identity::Operator));
        assert!(stage.has(MAP, "m"));
    }
}

#[test]
fn a_deleted_account_is_not_used_until_it_is_back() {
    let stage = Stage::new(&["configmaps"]);
    stage.put("e", &[map("m")]);
    stage.destroy(ACCOUNT, "installer");
    stage.settle();
    stage.recolour("m");
    stage.settle();
    stage.assert_fails("e", "Forbidden", "ServiceAccount default/installer: it does not exist");
    assert!(stage.colour("m") == "blue" && informers(&stage.operator).is_empty());
    stage.apply_json(object(ACCOUNT, "installer"));
    stage.settle();
    assert_eq!(stage.colour("m"), "red");
}

#[test]
fn a_forbidden_teardown_waits_for_rights_or_for_another_account() {
    for (kind, cure) in [(BINDING, "installer"), (ACCOUNT, "successor")] {
        let stage = Stage::new(&["configmaps"]);
        stage.put("e", &[map("m")]);
        stage.destroy(kind, "installer");
        stage.remove("e");
        stage.advance(seconds(600));
        stage.assert_fails("e", "Forbidden", "installer");
        assert!(
            stage
                .operator
                .calls(Match::any().identity(Identity::Operator).kind(&MAP.parse().unwrap()))
                .is_empty()
        );

        stage.allow("default", cure, &["configmaps"]);
        act_as(&stage, cure);
        stage.advance(seconds(20));
        stage.assert_gone("e");
        assert_eq!(
            stage.operator.calls(Match::writes().named("m")).last().unwrap().to_string(),
            format!("delete ConfigMap default/m as ServiceAccount default/{cure}")
        );
    }
}

#[test]
fn a_deleted_namespace_of_owners_reports_what_it_abandons_and_goes() {
    let stage = Stage::new(&["events"]);
    stage.create_namespace("team");
    stage.allow("team", "installer", &["*"]);
    grant("Role", ("team", "installer"), rules(&["*"]))
        .into_iter()
        .for_each(|rbac| _ = stage.apply_json(rbac));
    for name in ["a", "b", "c"] {
        let mut owner = extension(name, &[map(name), within("default", secret(name))]);
        owner.metadata.namespace = Some("team".into());
        stage.create(&owner);
    }
    stage.settle();
    stage.operator.clear();
    stage.destroy(NAMESPACE, "team");
    stage.advance(seconds(20));
    assert!(stage.list::<Extension>().is_empty() && !stage.has(NAMESPACE, "team"));
    assert!(stage.has(SECRET, "a"));
    assert_eq!(stage.operator.measured("Abandoned"), 6);
    assert!(
        stage
            .operator
            .events()
            .iter()
            .any(|event| event.message.starts_with("Abandoned v1/Secret in default"))
    );
    assert!(stage.operator.writes().iter().all(|write| write.contains("Extension")));
}
