use kelson::{Key, object::marks};
use kelson_examples::site::Site;
use kelson_fake::{Cluster, Match};
use serde_json::json;

use super::sites::{cluster, operator, page, site};

fn sites_in(namespaces: &[&str]) -> Cluster {
    let cluster = cluster();
    for namespace in namespaces {
        cluster.create_namespace(namespace);
        cluster.apply_json(site(namespace, "one"));
    }
    cluster
}

/// Makes the account `home/operator`, with the derived role bound in that namespace only.
fn account_in(cluster: &Cluster, home: &str) -> Key {
    let metadata = json!({"name": "operator", "namespace": home});
    cluster.apply(&operator().cluster_role("sites").unwrap());
    cluster.apply_json(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    cluster.apply_json(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "sites"},
        "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": home}],
    }));
    Key::new(Some(home), "operator")
}

#[test]
fn only_the_owners_in_its_namespaces_are_reconciled() {
    let cluster = sites_in(&["a", "b", "c"]);
    cluster.run(|| operator().namespaces(["a", "c"]));
    cluster.settle();
    assert_eq!(["a", "b", "c"].map(|namespace| page(&cluster, namespace).is_some()), [true, false, true]);
}

#[test]
fn a_controller_cannot_widen_the_restrictions_of_its_operator() {
    let cluster = sites_in(&["a", "b", "c", "d", "e"]);
    for (namespace, labels) in [
        ("a", json!({"tier": "web", "shard": "blue"})),
        ("b", json!({"tier": "web"})),
        ("c", json!({"shard": "blue"})),
        ("d", json!({"tier": "web", "shard": "blue"})),
        ("e", json!({"tier": "web", "shard": "blue"})),
    ] {
        let mut labelled = site(namespace, "one");
        labelled["metadata"]["labels"] = labels;
        cluster.apply_json(labelled);
    }
    let narrow = || {
        let controller = kelson_examples::site::controller().namespaces(["a", "b", "c", "d"]);
        kelson::Operator::from(controller.selector("tier=web".parse().unwrap()))
    };
    cluster.run(move || narrow().namespaces(["a", "b", "c", "e"]).selector("shard=blue".parse().unwrap()));
    cluster.settle();
    let reconciled = ["a", "b", "c", "d", "e"].into_iter().filter(|name| page(&cluster, name).is_some());
    assert_eq!(reconciled.collect::<Vec<_>>(), ["a"]);

    let error = narrow().namespaces(["e"]).check().unwrap_err().to_string();
    assert_eq!(error, r#"controller "site": none of its namespaces is one of the operator's"#);
}

#[test]
fn rights_in_its_one_namespace_suffice() {
    let cluster = sites_in(&["a", "b"]);
    let account = account_in(&cluster, "a");
    let running = cluster.launch(|| operator().namespaces(["a"])).account(account).store_events().run();
    cluster.settle();
    assert_eq!(page(&cluster, "a").unwrap(), "one");

    cluster.delete::<Site>(Key::new(Some("a"), "web"));
    cluster.settle();
    assert_eq!(page(&cluster, "a"), None);
    let refused = running.calls(Match::any().when(|call| call.error().is_some()));
    assert!(refused.is_empty(), "{refused:?}");
}

#[test]
fn without_the_restriction_those_rights_give_a_clear_error() {
    let cluster = sites_in(&["a"]);
    let error =
        cluster.launch(operator).account(account_in(&cluster, "a")).try_run().unwrap_err().to_string();
    assert!(error.starts_with(r#"controller "site" cannot watch"#) && error.contains("forbidden"), "{error}");
}

#[test]
fn selectors_split_the_owners_and_a_relabelled_one_moves_with_its_objects() {
    let cluster = sites_in(&["a"]);
    let shard = |selector: &'static str| cluster.run(move || operator().selector(selector.parse().unwrap()));
    let (rest, blue) = (shard("!shard"), shard("shard=blue"));
    cluster.settle();
    assert_eq!((page(&cluster, "a").unwrap(), blue.passes().len()), ("one".into(), 0));

    rest.clear();
    let mut moved = site("a", "two");
    moved["metadata"]["labels"] = json!({"shard": "blue"});
    cluster.apply_json(moved);
    cluster.settle();
    assert_eq!(rest.writes(), [""; 0]);
    assert_eq!(blue.writes(), ["patch ConfigMap a/web", "patch Site a/web (status)"]);
}

#[test]
fn a_paused_owner_is_left_alone_until_the_annotation_goes() {
    let cluster = sites_in(&["default", "other"]);
    cluster.run(operator);
    cluster.settle();
    let mut paused = site("default", "two");
    paused["metadata"]["annotations"] = json!({marks::PAUSED_ANNOTATION: "true"});
    cluster.apply_json(paused);
    cluster.apply_json(site("other", "two"));
    cluster.settle();
    assert_eq!([page(&cluster, "default").unwrap(), page(&cluster, "other").unwrap()], ["one", "two"]);
    assert_eq!(cluster.condition::<Site>("web", "Paused"), "True");

    cluster.apply_json(site("default", "two"));
    cluster.settle();
    assert_eq!(page(&cluster, "default").unwrap(), "two");
    assert!(cluster.conditions::<Site>("web").iter().all(|condition| condition.type_ != "Paused"));
}
