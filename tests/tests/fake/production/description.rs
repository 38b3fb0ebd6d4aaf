use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kelson::prelude::*;
use kelson_examples::site::Site;

use super::sites::elected;

async fn nothing(_: &Context, _: &mut Site) -> Result {
    Ok(())
}

fn content() -> impl Step<Site> {
    Child::new("content", |_, _: &Site| Ok(ConfigMap::default()))
}

fn rules(operator: &Operator) -> Vec<String> {
    let rules = operator.cluster_role("sites").unwrap().rules.unwrap().into_iter();
    let line = |rule: k8s_openapi::api::rbac::v1::PolicyRule| {
        let named = rule.resource_names.map(|names| format!(" {names:?}")).unwrap_or_default();
        format!("{}{named}: {}", rule.resources.unwrap().join(" "), rule.verbs.join(" "))
    };
    rules.map(line).collect()
}

#[test]
fn the_role_has_what_the_steps_declare_and_no_more() {
    let restart = step("restart", nothing).reads::<Secret>().needs::<Pod>(&["delete"]);
    let operator = Operator::from(Controller::new("site", sequence![restart, content()])).events(false);
    let expected = [
        "configmaps: create delete get list patch watch",
        "pods: delete",
        "secrets: get list watch",
        "sites: get list patch watch",
        "sites/finalizers: update",
        "sites/status: patch",
    ];
    assert_eq!(rules(&operator), expected);

    let mut more = rules(&elected(operator.events(true)));
    more.retain(|rule| !expected.contains(&rule.as_str()));
    assert_eq!(more, ["events: create patch", "leases: create", r#"leases ["sites"]: get update"#]);
}

#[test]
fn what_another_account_does_is_not_in_the_role() {
    let account = |_: &Context, _: &Site| Ok(Account::service_account("installer"));
    let tree = with_config(account, content()).allow_service_accounts();
    let rules = rules(&Controller::new("site", tree).into()).join("\n");
    assert!(rules.contains("impersonate") && !rules.contains("configmaps"), "{rules}");
}

#[test]
fn a_tree_that_cannot_run_has_no_role_and_no_picture() {
    let operator = Operator::from(Controller::new("site", sequence![content(), content()]));
    for error in [operator.cluster_role("sites").unwrap_err(), operator.graph().unwrap_err()] {
        assert!(error.to_string().contains(r#"the name "content" is used twice"#), "{error}");
    }
}

#[test]
fn the_picture_shows_the_tree_in_each_language() {
    let tree = sequence![always![step("dns", nothing).external()], content()];
    let graph = Operator::from(Controller::new("site", tree)).graph().unwrap();
    let text = "\
site: controller, demo.kelson.example/v1/Site
└─ sequence
   ├─ always
   │  └─ dns: step, external
   └─ content: child, v1/ConfigMap
";
    assert_eq!(graph.to_string(), text);
    let (mermaid, dot) = (graph.mermaid(), graph.dot());
    assert!(
        mermaid.contains(r#"n3["dns<br/>step, external"]"#) && mermaid.contains("n1 --- n4"),
        "{mermaid}"
    );
    assert!(dot.contains(r#"n3 [label="dns\nstep, external"]"#) && dot.contains("n1 -> n4"), "{dot}");
}

#[test]
fn a_note_stays_text_in_each_language() {
    let noted = step("noted", nothing).describe(|setup| setup.note("\"] <b>&\n#1; é"));
    let graph = Operator::from(Controller::new("site", noted)).graph().unwrap();
    assert!(graph.to_string().ends_with("step, \"] <b>&\\n#1; é\n"));
    assert!(graph.mermaid().contains("step, #34;#93; #60;b#62;#38;#92;n#35;1#59; é\"]\n"));
    assert!(graph.dot().contains(r#"step, \"] <b>&amp;\\n#1; é"]"#));
}
