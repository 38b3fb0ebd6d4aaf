//! The explorer finds nothing in Ensemble and Binding. `KELSON_HISTORIES` makes it look longer.

use std::collections::BTreeSet;

use k8s_openapi::api::{batch::v1::Job, core::v1::Secret};
use kelson::{RawObject, object::marks};
use kelson_examples::{binding, ensemble};
use kelson_fake::{Check, Cluster, Effect, Explorer, Launch, Transition};
use kelson_tests::bindings::{KINDS, WIDGETS, container, sources, workload};
use proptest::sample::select;
use serde_json::{Value, json};

use super::workloads;

const HISTORIES: usize = 20;

fn json(object: &RawObject) -> Value {
    object.decode().unwrap()
}

/// Under one key and one owner, no Job is made after one has finished.
fn no_backup_runs_twice(_: &Cluster, changes: &[Transition]) {
    let mut finished = BTreeSet::new();
    for change in changes {
        let (object, kind) = (json(change.object()), change.object().kind().name());
        let key = object["metadata"]["annotations"][marks::RUN_ANNOTATION].to_string();
        match kind {
            // Another key, or none, ends the record.
            "Ensemble"
                if change
                    .previous()
                    .is_none_or(|old| json(old)["spec"]["backup"] != object["spec"]["backup"]) =>
            {
                finished.clear();
            }
            "Job" if change.effect() == Effect::Created => assert!(!finished.contains(&key), "{change}"),
            "Job" if object["spec"]["ttlSecondsAfterFinished"].is_number() && change.process().is_some() => {
                finished.insert(key);
            }
            _ => {}
        }
    }
}

fn ensembles() -> Explorer<ensemble::Ensemble> {
    let hooks = json!({"drain": ["drain"], "migrate": ["migrate"]});
    Explorer::new(ensemble::controller)
        .launch(Launch::declared_rights)
        .workloads(|cluster| cluster.run_workloads(workloads()))
        .sample(json!({"image": "store:1", "members": ["a", "b", "c"], "storage": "1Gi", "hooks": hooks}))
        .sample(json!({"members": ["a", "b"], "storage": "2Gi", "retain": true, "passwordEpoch": 1, "backup": "monday"}))
        .values("/spec/image", ["store:1", "store:2", "bad"])
        // A drain that names no program rightly keeps a member, which a fresh owner never had.
        .strategy("/spec/hooks/drain", |_| select(vec![json!([]), json!(["drain"]), json!(["drain", "--all"])]))
        // A password rotates, and a Job goes by its TTL.
        .ignore::<Secret>("/data/password")
        .ignore::<Secret>("/metadata/annotations")
        .ignore::<Job>("")
        .without(Check::Fields)
        .refusal("NoPod")
        .invariant("no backup runs twice", no_backup_runs_twice)
}

#[test]
fn ensemble_passes_the_explorer() {
    ensembles().histories(HISTORIES).run();
}

#[test]
fn reporting_a_rollout_that_reaches_its_deadline_during_the_last_checks_is_no_fault() {
    ensembles().replay(
        r#"
        - apply: {"backup":"monday","image":"bad","storage":"1Gi"}
        - settle
        - fail-read: 1
        - apply: {"backup":"monday","image":"bad","members":["b"],"passwordEpoch":1,"storage":"1Gi"}
        - settle
        - stale-server
        - apply: {"image":"bad","members":["b"],"storage":"1Gi"}
        - settle
        - stale-server
        - apply: {"hooks":{},"image":"bad","members":["b"],"storage":"1Gi"}
        "#,
    );
}

#[test]
fn a_backup_that_has_failed_under_the_wanted_key_is_no_fault_of_the_operator() {
    ensembles().replay(
        r#"
        - apply: {"backup":"monday","image":"bad","storage":"2Gi"}
        - settle
        - settle
        - stale-server
        - apply: {"backup":"monday","storage":"2Gi"}
        - settle
        - stale-server
        - apply: {"backup":"monday","passwordEpoch":1,"storage":"2Gi"}
        "#,
    );
}

#[test]
fn a_claim_that_its_pod_keeps_from_going_is_no_fault_of_the_operator() {
    ensembles().replay(
        "[apply: {members: [a], storage: 1Gi}, settle, remove: v1/PersistentVolumeClaim default/a-member-a-data]",
    );
}

#[test]
fn an_ignored_object_that_an_earlier_owner_orphaned_is_no_fault_of_the_operator() {
    ensembles().replay(
        "[apply: {backup: monday, storage: 2Gi, retain: true}, delete: orphan, apply: {backup: monday, storage: 2Gi}]",
    );
}

#[test]
fn an_adopted_claim_that_an_orphaned_pod_holds_is_no_fault_of_the_operator() {
    for end in ["delete: background", "apply: {storage: 2Gi}"] {
        ensembles().replay(&format!(
            "[apply: {{members: [a], storage: 2Gi}}, settle, apply: {{members: [b], retain: true, storage: 2Gi}}, delete: orphan,
            apply: {{members: [a], storage: 2Gi}}, {end}]"
        ));
    }
}

#[test]
fn a_member_whose_objects_only_the_cache_still_has_is_not_dropped_again_and_again() {
    ensembles().replay(
        "[apply: {members: [b, c], storage: 2Gi}, lose-reply: 5, lag: v1/ConfigMap, apply: {storage: 2Gi}]",
    );
}

#[test]
fn binding_passes_the_explorer() {
    let theirs = |containers: Vec<Value>| {
        move |cluster: &Cluster| {
            KINDS.into_iter().for_each(|kind| {
                _ = cluster.as_manager("theirs").apply_json(workload(kind, "a", &containers))
            });
        }
    };
    let target = |(version, kind): (&str, &str), how: &str, which: Value| json!({"apiVersion": version, "kind": kind, how: which});
    let targets = KINDS.map(|kind| {
        [
            target(kind, "name", json!("a")),
            target(kind, "selector", json!({"matchLabels": {"bound": "true"}})),
        ]
    });
    Explorer::new(binding::controller)
        .given(|cluster| cluster.apply_yaml(WIDGETS))
        .given(theirs(vec![container("x", &["own"]), container("y", &[])]))
        .action("change the containers", theirs(vec![container("x", &["own"]), container("z", &[])]))
        .values("/spec/workload", targets.concat())
        .invariant("what is theirs stays", |cluster, _| {
            for (version, kind) in KINDS {
                let sources = sources(&cluster.objects(format!("{version}/{kind}")).get("a").unwrap());
                assert!(sources.len() == 2 && sources[0].starts_with("x: own"), "{sources:?}");
            }
        })
        .histories(HISTORIES)
        .run();
}
