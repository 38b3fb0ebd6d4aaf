use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson::{controller::Plan, port::Reason, prelude::*, step::Action};
use kelson_examples::site::Site;
use kelson_fake::{Cluster, Effect, Fault, Match, Verb};
use serde_json::{Value, json};

use super::sites::{cluster, operator, site};

/// Plans one owner, and checks that nothing was stored.
fn plan(cluster: &Cluster, operator: impl Into<Operator>, owner: Value) -> Result<Plan> {
    let ports = cluster.process("planner").ports();
    let plans = cluster.block_on(operator.into().plan(ports, [owner], "default"));
    assert!(cluster.calls(Match::any().process("planner")).iter().all(|call| call.effect() == Effect::None));
    Ok(plans?.remove(0))
}

fn converged(owner: Value) -> Cluster {
    let cluster = cluster();
    cluster.apply_json(owner);
    let running = cluster.run(operator);
    cluster.settle();
    running.stop();
    cluster
}

#[test]
fn a_converged_owner_has_no_changes() {
    let cluster = converged(site("default", "one"));
    let plan = plan(&cluster, operator(), site("default", "one")).unwrap();
    assert_eq!(plan.to_string(), "Site default/web (controller site)\n  no changes\n");
}

#[test]
fn a_change_shows_field_by_field_and_the_next_pass_makes_the_same_writes() {
    let mut exposed = site("default", "one");
    exposed["spec"]["expose"] = json!(true);
    let cluster = converged(exposed);
    let plan = plan(&cluster, operator(), site("default", "two\nlines")).unwrap();
    let expected = r#"Site default/web (controller site)
  ~ change ConfigMap default/web [content]
      ~ data["index.html"]: "one" -> "two\nlines"
  - delete Service default/web [service]
  ~ change Site default/web
"#;
    assert!(plan.to_string().starts_with(expected), "{plan}");

    cluster.apply_json(site("default", "two\nlines"));
    let running = cluster.run(operator);
    cluster.settle();
    let writes =
        ["patch ConfigMap default/web", "delete Service default/web", "patch Site default/web (status)"];
    assert_eq!((running.writes(), plan.entries.len()), (writes.map(String::from).to_vec(), 3));
}

#[test]
fn a_step_with_outside_effects_is_marked_and_not_run() {
    async fn call_out(_: &Context, _: &mut Site) -> Result {
        Err(Error::terminal("it ran"))
    }
    let content = Child::new("content", |_, _: &Site| Ok(ConfigMap::default()));
    let tree = sequence![step("dns", call_out).external(), content];
    let plan = plan(&cluster(), Controller::new("site", tree), site("default", "one")).unwrap();
    let expected = "\
Site default/web (new, controller site)
  ! skipped [dns]: it has effects outside the cluster
  + create ConfigMap default/web-content [content]
";
    assert_eq!(plan.to_string(), expected);
}

#[test]
fn the_value_of_a_secret_is_masked_wherever_it_is_copied() {
    async fn leak(view: &View, _: &Site) -> Result<ConfigMap> {
        let password = view.get::<Secret>("theirs").await?.unwrap().data.unwrap().remove("password").unwrap();
        let url = format!("db://app:{}@db?key=correct-horse", String::from_utf8(password.0).unwrap());
        Ok(ConfigMap { data: Some([("url".into(), url)].into()), ..ConfigMap::default() })
    }
    let key = Child::new("key", |_, _: &Site| {
        Ok(Secret { string_data: Some([("key".into(), "correct-horse".into())].into()), ..Secret::default() })
    });
    let cluster = cluster();
    cluster.apply_yaml(
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {password: hunter2}}",
    );
    let tree = sequence![key, Child::new_async("settings", leak)];
    let shown = plan(&cluster, Controller::new("site", tree), site("default", "one")).unwrap().to_string();
    assert!(shown.contains(r#"+ data.key: "(secret)""#), "{shown}");
    assert!(shown.contains(r#"+ data.url: "db://app:(secret)@db?key=(secret)""#), "{shown}");
}

#[test]
fn what_depends_on_an_object_that_is_not_there_yet_is_unknown() {
    let manifests = "{apiVersion: v1, kind: Namespace, metadata: {name: later}}\n---\n\
                     {apiVersion: v1, kind: ConfigMap, metadata: {name: inside, namespace: later}}";
    let tree = Objects::new("content", move |_: &Context, _: &Site| {
        Ok(kelson::object::Manifests::parse(manifests)?)
    });
    let plan = plan(&cluster(), Controller::new("site", tree), site("default", "one")).unwrap();
    let line = "? unknown ConfigMap later/inside [content]: its namespace does not exist yet";
    assert!(plan.error.is_none() && plan.to_string().contains(line), "{plan}");
}

#[test]
fn a_slow_first_list_does_not_fail_a_plan() {
    let cluster = cluster();
    cluster
        .inject(Match::verb(Verb::List).of::<ConfigMap>(), Fault::delayed_reply(super::sites::seconds(12)));
    let plan = plan(&cluster, operator(), site("default", "one")).unwrap();
    assert!(plan.error.is_none() && plan.entries.len() == 3, "{plan}");
}

#[test]
fn a_read_that_fails_fails_the_plan_and_is_not_taken_for_absence() {
    let cluster = converged(site("default", "one"));
    cluster.inject(Match::verb(Verb::Get).of::<ConfigMap>(), Fault::error(Reason::Internal));
    let plan = plan(&cluster, operator(), site("default", "two")).unwrap();
    assert!(plan.to_string().contains("  x fails: content: "), "{plan}");
    assert!(!plan.entries.iter().any(|entry| matches!(entry.action, Action::Create(_))));
}

#[test]
fn an_owner_that_no_pass_would_see_is_refused_with_the_cause() {
    let (cluster, mut invalid) = (cluster(), site("default", "one"));
    invalid["spec"] = json!({});
    let stranger = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}});
    for (operator, owner, cause) in [
        (operator(), invalid, "spec.image"),
        (operator(), stranger, "no controller for v1/ConfigMap"),
        (operator().namespaces(["other"]), site("default", "one"), "outside the namespaces"),
    ] {
        let error = plan(&cluster, operator, owner).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_node_that_waits_for_a_rollout_is_unknown_and_a_generated_password_is_masked() {
    let cluster = Cluster::new();
    kelson_examples::operators::crds().iter().for_each(|crd| _ = cluster.apply(crd));
    let shop = json!({
        "apiVersion": "demo.kelson.example/v1", "kind": "Shop", "metadata": {"name": "s"},
        "spec": {"image": "shop:1", "cache": {"image": "redis:7", "storage": "1Gi"}},
    });
    let plan = plan(&cluster, kelson_examples::shop::controller(), shop).unwrap();
    let action = |path: &str| &plan.entries.iter().find(|entry| entry.path == path).unwrap().action;
    assert!(matches!(action("cache/server"), Action::Create(_)), "{plan}");
    assert!(
        matches!([action("cache/service"), action("web")], [Action::Unknown(_), Action::Unknown(_)]),
        "{plan}"
    );
    assert!(plan.to_string().contains(r#"+ data.password: "(secret)""#), "{plan}");
}

#[test]
fn the_value_of_a_secret_is_masked_in_the_error() {
    async fn quote(view: &View, _: &Site) -> Result<ConfigMap> {
        let password = view.get::<Secret>("theirs").await?.unwrap().data.unwrap().remove("password").unwrap();
        Err(Error::terminal(format!("{} is too short", String::from_utf8(password.0)?)))
    }
    let cluster = cluster();
    cluster.apply_yaml(
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {password: hunter2}}",
    );
    let controller = Controller::new("site", Child::new_async("settings", quote));
    let plan = plan(&cluster, controller, site("default", "one")).unwrap();
    assert_eq!(plan.error.unwrap().to_string(), "settings: (secret) is too short");
}
