use std::{collections::BTreeSet, fs};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Service},
};
use kelson::{
    Key, Kind,
    controller::Plan,
    step::{Action, FieldChange},
};
use kelson_examples::site::{self, Site};
use kelson_tests::live::{ControlPlane, Namespace, examples_output, wait};
use serde_json::{Value, json};

use super::sites::{site, store};

/// The Site `web` and its children, by kind, with null for what does not exist.
async fn snapshot(namespace: &Namespace) -> Value {
    json!({
        "Site": namespace.api::<Site>().get_opt("web").await.unwrap(),
        "ConfigMap": namespace.api::<ConfigMap>().get_opt("web").await.unwrap(),
        "Deployment": namespace.api::<Deployment>().get_opt("web").await.unwrap(),
        "Service": namespace.api::<Service>().get_opt("web").await.unwrap(),
    })
}

fn value_at<'a>(object: &'a Value, field: &str) -> Option<&'a Value> {
    // Every second piece is a key in quotes.
    let steps = field.split('"').enumerate().flat_map(|(index, piece)| match index % 2 {
        0 => piece.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect(),
        _ => vec![piece],
    });
    object.pointer(&steps.map(|step| format!("/{}", step.replace('/', "~1"))).collect::<String>())
}

fn assert_came_true(plan: &Plan, before: &Value, after: &Value) {
    let mut planned = BTreeSet::from(["Site"]);
    for entry in &plan.entries {
        let kind = entry.object.as_ref().unwrap().0.name();
        planned.insert(kind);
        assert_eq!(
            before[kind].is_null() && kind != "Site",
            matches!(entry.action, Action::Create(_)),
            "{entry}"
        );
        assert_eq!(after[kind].is_null(), entry.action == Action::Delete, "{entry}");
        let (Action::Create(fields) | Action::Change(fields)) = &entry.action else { continue };
        for change @ FieldChange { field, .. } in fields {
            assert_eq!(value_at(&before[kind], field), change.before.as_ref(), "{kind} {change}");
            assert_eq!(value_at(&after[kind], field), change.after.as_ref(), "{kind} {change}");
        }
    }
    let kinds = before.as_object().unwrap().keys().map(String::as_str);
    assert_eq!(kinds.filter(|kind| before[kind] != after[kind]).collect::<BTreeSet<_>>(), planned);
}

#[tokio::test]
async fn a_plan_stores_nothing_and_is_what_the_next_pass_does() {
    let plane = ControlPlane::shared();
    plane.install_example_crds().await;
    let namespace = plane.namespace("plan").await;
    let account = namespace.examples_account("planner").await;
    let creates =
        json!([{"apiGroups": ["demo.kelson.example"], "resources": ["sites"], "verbs": ["create"]}]);
    namespace.grant("planner", creates).await;
    let operator = || kelson::Operator::from(site::controller()).namespaces([namespace.name()]);

    let (mut first, mut second) = (site("web", "one"), site("web", "two"));
    first["spec"]["expose"] = json!(true);
    second["spec"]["cpu"] = json!("0.5");
    for owner in [first, second] {
        let before = snapshot(&namespace).await;
        let plans =
            operator().plan(account.runner().ports(), [owner.clone()], namespace.name()).await.unwrap();
        assert_eq!(snapshot(&namespace).await, before);
        assert_eq!((plans[0].is_new, plans[0].entries.len()), (before["Site"].is_null(), 4), "{}", plans[0]);

        store(&namespace, &owner).await.unwrap();
        let key = Key::new(Some(namespace.name()), "web");
        // On a busy machine the first lists of a cold cache may time out.
        let pass =
            || async { operator().pass(account.runner().ports(), &Kind::of::<Site>(), &key).await.ok() };
        wait::polling("a pass without an error", pass).await;
        assert_came_true(&plans[0], &before, &snapshot(&namespace).await);
    }
}

#[tokio::test]
async fn the_command_shows_a_diff_with_secrets_masked_and_sends_only_dry_runs() {
    let plane = ControlPlane::shared();
    plane.install_example_crds().await;
    let (namespace, audit) = (plane.namespace("plan").await, plane.audit());
    let account = namespace.examples_account("planner").await;
    namespace
        .grant(
            "planner",
            json!([{"apiGroups": ["demo.kelson.example"], "resources": ["*"], "verbs": ["create"]}]),
        )
        .await;
    namespace.service_account("installer").await;
    namespace
        .grant("installer", json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}]))
        .await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"a": "hunter2"}});
    let extension = json!({
        "apiVersion": "demo.kelson.example/v1", "kind": "Extension", "metadata": {"name": "tools"},
        "spec": {"serviceAccount": "installer", "manifests": secret.to_string()},
    });
    let file = account.file().with_extension("yaml");
    fs::write(&file, format!("{}\n---\n{extension}", site("web", "hello"))).unwrap();

    let shown = examples_output(&["plan", "-f", file.to_str().unwrap()], Some(&account)).await;
    println!("{shown}");
    let name = namespace.name();
    for line in [
        &format!("Site {name}/web (new, controller site)\n"),
        &format!("  + create ConfigMap {name}/web [content]\n      + data[\"index.html\"]: \"hello\"\n"),
        &format!("  + create Secret {name}/key"),
        "      + data.a: \"(secret)\"\n",
    ] {
        assert!(shown.contains(line), "no {line:?}");
    }
    assert!(!shown.contains("hunter2") && !shown.contains("aHVudGVyMg"));
    let user = namespace.user_name("planner");
    audit.wait_for(|entry| entry.user == user && entry.resource == "secrets" && entry.verb == "patch").await;
    let writes = audit.matching(|entry| entry.user == user && entry.is_write());
    assert!(writes.is_empty(), "{writes:#?}");
}
