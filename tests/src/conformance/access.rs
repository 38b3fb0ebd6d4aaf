//! Impersonation and RBAC.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use kelson::{
    object::Identity,
    port::{Query, Reason},
};
use serde_json::{Value, json};

use super::{
    Endpoint, Session,
    samples::{MAP, named, ownership, reference_to},
    session::refusal,
};

const ROLE: &str = "rbac.authorization.k8s.io/v1/Role";
const BINDING: &str = "rbac.authorization.k8s.io/v1/RoleBinding";

async fn as_reader(session: &Session, kind: &str) -> Endpoint {
    let reader = Identity::ServiceAccount((&session.namespace, "reader").into());
    Endpoint { connection: session.connector.connect(&reader).await.unwrap(), ..session.of(kind).await }
}

async fn grant(session: &Session, verbs: &[&str]) {
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs},
        {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles", "rolebindings"], "verbs": ["create"]}]);
    let role = json!({"metadata": {"name": "reader"}, "rules": rules});
    session.of(ROLE).await.create(role).await.unwrap();
    let binding = json!({"metadata": {"name": "reader"}, "roleRef": {"kind": "Role", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": session.namespace}]});
    session.of(BINDING).await.create(binding).await.unwrap();
}

pub async fn an_account_has_only_the_rights_bound_to_it(session: &Session) {
    let (maps, namespace) = (as_reader(session, MAP).await, &session.namespace);
    session.of(MAP).await.create(named("a")).await.unwrap();
    let expected = format!(
        "configmaps \"a\" is forbidden: User \"system:serviceaccount:{namespace}:reader\" cannot get resource \
         \"configmaps\" in API group \"\" in the namespace \"{namespace}\""
    );
    assert_eq!(maps.get("a").await.unwrap_err().message(), expected);

    grant(session, &["get", "list", "patch"]).await;
    session.eventually("the right to get", async || maps.get("a").await.ok()).await;
    maps.connection.list(&maps.query(), 10, None).await.unwrap();
    maps.apply(named("a")).await.unwrap();
    assert_eq!(refusal(maps.apply(named("needs-create")).await), "Forbidden");
    assert_eq!(refusal(maps.delete("a", Default::default()).await), "Forbidden");
    let everywhere = maps.connection.list(&Query::new(&maps.served), 10, None).await;
    assert_eq!(everywhere.unwrap_err().reason(), Reason::Forbidden);

    session.of(BINDING).await.delete("reader", Default::default()).await.unwrap();
    let revoked = session.eventually("the right to go", async || maps.get("a").await.err()).await;
    assert_eq!(revoked.reason(), Reason::Forbidden);
}

pub async fn a_review_says_what_an_account_may_do(session: &Session) {
    let reviews = as_reader(session, "authorization.k8s.io/v1/SelfSubjectAccessReview").await;
    let may = async |verb: &str| {
        let wanted = json!({"verb": verb, "resource": "configmaps", "namespace": session.namespace});
        reviews.create(json!({"spec": {"resourceAttributes": wanted}})).await.unwrap()["status"]["allowed"]
            == true
    };
    grant(session, &["watch"]).await;
    session.eventually("the right to watch", async || may("watch").await.then_some(())).await;
    assert!(!may("delete").await);
}

pub async fn nobody_grants_a_right_that_they_lack(session: &Session) {
    let (roles, bindings) = (as_reader(session, ROLE).await, as_reader(session, BINDING).await);
    let role = |verb: &str| json!({"metadata": {"name": verb}, "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": [verb]}]});
    let binding =
        |kind: &str, name: &str| json!({"metadata": {"name": name}, "roleRef": {"kind": kind, "name": name}});
    grant(session, &["get"]).await;
    session.eventually("the right to make roles", async || roles.create(role("get")).await.ok()).await;
    let error = roles.create(role("delete")).await.unwrap_err();
    assert!(error.message().contains("attempting to grant RBAC permissions not currently held"), "{error}");
    bindings.create(binding("Role", "get")).await.unwrap();
    assert_eq!(refusal(bindings.create(binding("ClusterRole", "cluster-admin")).await), "Forbidden");
    assert_eq!(refusal(bindings.create(binding("Role", "missing")).await), "NotFound");
}

pub async fn owner_references_need_rights_of_their_own(session: &Session) {
    let maps = as_reader(session, MAP).await;
    grant(session, &["create", "patch"]).await;
    let owner =
        session.eventually("the right to create", async || maps.create(named("owner")).await.ok()).await;
    let child = |blocks: bool| {
        let mut reference = reference_to(&owner);
        reference["blockOwnerDeletion"] = json!(blocks);
        json!({"metadata": {"name": "child", "ownerReferences": [reference]}})
    };
    assert!(maps.create(child(true)).await.unwrap_err().message().contains("cannot set blockOwnerDeletion"));
    maps.create(child(false)).await.unwrap();
    let release = maps.merge("child", json!({"metadata": {"ownerReferences": null}})).await;
    assert!(release.unwrap_err().message().contains("a resource you can't delete"));
}

pub async fn an_aggregated_role_follows_its_parts(session: &Session) {
    let (roles, sum) = (session.of("rbac.authorization.k8s.io/v1/ClusterRole").await, &session.namespace);
    let rule = |verb: &str| json!({"apiGroups": [""], "resources": ["pods"], "verbs": [verb]});
    let has = async |rules: Value| {
        session
            .eventually("the rules", async || roles.get(sum).await.ok().filter(|sum| sum["rules"] == rules))
            .await
    };
    let aggregation = json!({"clusterRoleSelectors": [{"matchLabels": {"into": sum}}]});
    roles.apply(json!({"metadata": {"name": sum}, "aggregationRule": aggregation})).await.unwrap();
    for (part, rules) in [("b", [rule("get"), rule("list")]), ("a", [rule("watch"), rule("get")])] {
        let metadata = json!({"name": format!("{sum}-{part}"), "labels": {"into": sum}});
        roles.apply(json!({"metadata": metadata, "rules": rules})).await.unwrap();
    }
    let whole = has(json!([rule("watch"), rule("get"), rule("list")])).await;
    assert_eq!(ownership(&whole)["clusterrole-aggregation-controller Apply"], json!({"f:rules": {}}));
    roles.delete(&format!("{sum}-a"), Default::default()).await.unwrap();
    has(json!([rule("get"), rule("list")])).await;
    roles.delete(&format!("{sum}-b"), Default::default()).await.unwrap();
    has(Value::Null).await;
}
