//! Installing, upgrading and removing lists of objects.
#![allow(missing_docs, reason = "each case is named for what it shows")]

use kelson::{Readiness, port::Propagation, tree::Objects};
use serde_json::{Value, json};

use super::stage::*;
use crate::{
    bundles::{grant, map, object, rules, widgets, with},
    conformance::{
        Session,
        samples::{DEFINITION, DEPLOYMENT, HOLD, MAP},
    },
    owners::{App, app, controller},
};

const JOB: &str = "batch/v1/Job";
const ROLE: &str = "rbac.authorization.k8s.io/v1/ClusterRole";

/// The CRD of a kind that no other session has, and that kind.
fn own_widgets(session: &Session) -> (Value, String) {
    let group = format!("{}.example", session.namespace);
    (widgets(&group, &["v1"]), format!("{group}/v1/Widget"))
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

pub async fn a_job_with_a_ttl_runs_once_for_each_content(session: &Session) {
    with_extensions(session, async |stage| {
        let job = |image| {
            let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
            with(object(JOB, "once"), "spec", json!({"ttlSecondsAfterFinished": 3600, "template": {"spec": pod}}))
        };
        let (jobs, maps, time) = (stage.by_hand(JOB).await, stage.of(MAP).await, "2030-01-01T00:00:00Z");
        let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
        let done = json!({"status": {"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions}});

        stage.install(&[job("main:1"), map("old")]).await;
        jobs.at("status").merge("once", done).await.unwrap();
        stage.until(&jobs, "once", |job| job["spec"]["ttlSecondsAfterFinished"] == 3600).await;
        jobs.delete("once", Propagation::Foreground).await.unwrap();
        stage.until_gone(&jobs, "once").await;
        stage.install(&[job("main:1"), map("old"), map("new")]).await;
        assert!(jobs.get("once").await.is_err());

        for image in ["main:2", "main:3"] {
            stage.install(&[job(image)]).await;
            assert_eq!(jobs.get("once").await.unwrap()["spec"]["template"]["spec"]["containers"][0]["image"], image);
        }
        assert!(maps.get("old").await.is_err());
    })
    .await;
}

pub async fn a_webhook_goes_in_after_the_resources_that_it_would_refuse(session: &Session) {
    with_extensions(session, async |stage| {
        let ((definition, kind), name) = (own_widgets(stage), &*stage.namespace);
        let rule = json!({"apiGroups": [definition["spec"]["group"]], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]});
        let hook = json!({"name": "closed.test.example", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "rules": [rule], "clientConfig": {"url": "https://127.0.0.1:1/"}});
        let hooks = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";
        stage.install(&[with(object(hooks, name), "webhooks", json!([hook])), object(&kind, "w"), definition]).await;
        let (widget, hook) = (stage.of(&kind).await.get("w").await, stage.of(hooks).await.get(name).await);
        assert!(version(&widget.unwrap()) < version(&hook.unwrap()));
        stage.begin_removal().await;
        stage.until_removed().await;
    })
    .await;
}

pub async fn an_operator_outlives_the_resources_that_it_must_finalize(session: &Session) {
    with_extensions(session, async |stage| {
        let (definition, kind) = own_widgets(stage);
        stage.install(&[definition.clone(), deployment("operator", json!([{"name": "A"}]))]).await;
        let (widgets, deployments) = (stage.by_hand(&kind).await, stage.of(DEPLOYMENT).await);
        let theirs = json!({"metadata": {"name": "w", "finalizers": [HOLD]}});
        stage.eventually("its URL", async || widgets.create(theirs.clone()).await.ok()).await;

        stage.begin_removal().await;
        stage.until(&widgets, "w", |widget| widget["metadata"]["deletionTimestamp"].is_string()).await;
        stage.until_it_says("Terminating: CustomResourceDefinition").await;
        assert!(deployments.get("operator").await.unwrap()["metadata"]["deletionTimestamp"].is_null());
        widgets.merge("w", json!({"metadata": {"finalizers": null}})).await.unwrap();
        stage.until_removed().await;
        let name = definition["metadata"]["name"].as_str().unwrap();
        assert!(
            deployments.get("operator").await.is_err() && stage.of(DEFINITION).await.get(name).await.is_err()
        );
    })
    .await;
}

pub async fn an_aggregated_role_is_removed_before_its_parts(session: &Session) {
    with_extensions(session, async |stage| {
        let (roles, sum) = (stage.of(ROLE).await, format!("{}-sum", stage.namespace));
        let rule = json!({"clusterRoleSelectors": [{"matchLabels": {"into": sum}}]});
        let parts = ["pods", "secrets", "services", "nodes"].map(|resource| {
            let mut part = with(object(ROLE, &format!("{sum}-{resource}")), "rules", rules(&[resource]));
            part["metadata"]["labels"] = json!({"into": sum});
            part
        });
        let bundle = [&parts[..], &[with(object(ROLE, &sum), "aggregationRule", rule)]].concat();
        // A role that came back would be a stranger's to the next round.
        for _ in 0..5 {
            stage.install(&bundle).await;
            stage.until(&roles, &sum, |role| role["rules"][3].is_object()).await;
            stage.begin_removal().await;
            stage.until_removed().await;
            assert!(roles.get(&sum).await.is_err());
        }
    })
    .await;
}

pub async fn annotations_retain_and_recreate_and_a_binding_follows_its_role(session: &Session) {
    with_extensions(session, async |stage| {
        let bundle = |colour: &str| {
            let frozen =
                with(with(map("frozen"), "immutable", json!(true)), "data", json!({"colour": colour}));
            let [_, mut binding] = grant("Role", (&stage.namespace, "user"), json!([]));
            binding["roleRef"]["name"] = colour.into();
            [
                annotated(frozen, "kelson.dev/recreate", "true"),
                binding,
                annotated(map("kept"), "kelson.dev/retain", "true"),
            ]
        };
        stage.install(&bundle("red")).await;
        stage.install(&bundle("blue")).await;
        let (maps, bindings) =
            (stage.of(MAP).await, stage.of("rbac.authorization.k8s.io/v1/RoleBinding").await);
        assert_eq!(maps.get("frozen").await.unwrap()["data"]["colour"], "blue");
        assert_eq!(bindings.get("user").await.unwrap()["roleRef"]["name"], "blue");

        let uid = async || maps.get("kept").await.unwrap()["metadata"]["uid"].take();
        let before = uid().await;
        stage.begin_removal().await;
        stage.until_removed().await;
        assert!(maps.get("frozen").await.is_err());
        stage.install(&bundle("red")).await;
        assert_eq!(uid().await, before);
    })
    .await;
}

pub async fn a_list_waits_for_a_stale_a_reconciling_or_a_stalled_resource(session: &Session) {
    let (apps, (mut definition, kind)) =
        (define::<App>(session, "tree.test/v1/App").await, own_widgets(session));
    definition["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let list = [definition, with(object(&kind, "w"), "spec", json!({}))];
    let content = Objects::new("content", move |_, _: &App| Ok(list.clone())).ready_when(Readiness::of);
    with_operator(session, controller(content), async |stage| {
        apps.create(json!(app("a"))).await.unwrap();
        stage.until_owner_says(&apps, "a", "Ready").await;
        let (widgets, holding) =
            (stage.by_hand(&kind).await, |name| json!([{"type": name, "status": "True"}]));
        for (seen, conditions, reason, why) in [
            (0, json!([]), "Waiting", "has not seen the latest change"),
            (1, holding("Stalled"), "Failed", "Stalled is True"),
            (1, holding("Reconciling"), "Waiting", "Reconciling is True"),
            (1, json!([]), "Ready", ""),
        ] {
            let status = json!({"status": {"observedGeneration": seen, "conditions": conditions}});
            widgets.at("status").merge("w", status).await.unwrap();
            let said = stage.until_owner_says(&apps, "a", reason).await;
            assert!(said.contains(why), "{said}");
        }
    })
    .await;
}
