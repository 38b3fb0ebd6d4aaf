use kelson::{
    object::{Identity, Kind, Served},
    port::{ApiError, Operation, Query, Reason, Request},
};
use kelson_kube::Runner;
use kelson_tests::live::{ControlPlane, wait::DEADLINE};
use serde_json::{Value, json};

use super::core;

/// Who the server takes an identity for.
async fn whoami(runner: &Runner, identity: &Identity) -> Result<Value, ApiError> {
    let reviews =
        Served::new(Kind::new("authentication.k8s.io/v1", "SelfSubjectReview"), "selfsubjectreviews", false);
    let request = Request::new(&reviews, "", Operation::Create(json!({})));
    let reply = runner.connector().connect(identity).await?.send(&request).await?;
    Ok(reply.unwrap().decode::<Value>().unwrap()["status"]["userInfo"].take())
}

fn from_secret(text: impl ToString) -> Identity {
    Identity::kubeconfig(("tenant", "remote"), text.to_string())
}

#[tokio::test]
async fn impersonation_needs_one_verb_and_gives_only_the_accounts_rights() {
    let plane = ControlPlane::shared();
    let (namespace, audit) = (plane.namespace("impersonation").await, plane.audit());
    let runner = namespace.service_account("operator").await.runner();
    namespace.service_account("tenant").await;
    let tenant = Identity::ServiceAccount((namespace.name(), "tenant").into());
    assert_eq!(whoami(&runner, &tenant).await.unwrap_err().reason(), Reason::Forbidden);

    let rule = |resource, verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
    namespace
        .grant("operator", json!([rule("secrets", &["list"]), rule("serviceaccounts", &["impersonate"])]))
        .await;
    namespace.grant("tenant", json!([rule("configmaps", &["list", "watch"])])).await;
    let user = whoami(&runner, &tenant).await.unwrap();
    assert_eq!(user["username"], namespace.user_name("tenant"));
    assert_eq!(user["groups"][1], format!("system:serviceaccounts:{}", namespace.name()));

    let connector = runner.connector();
    let (own, other) =
        (connector.connect(&Identity::Operator).await.unwrap(), connector.connect(&tenant).await.unwrap());
    let all = |kind| Query::new(&core(kind)).within(Some(namespace.name()));
    assert_eq!(other.list(&all("Secret"), 1, None).await.unwrap_err().reason(), Reason::Forbidden);
    own.list(&all("Secret"), 1, None).await.unwrap();

    let version = other.list(&all("ConfigMap"), 1, None).await.unwrap().version;
    let watch = other.watch(&all("ConfigMap"), &version, DEADLINE * 2).await.unwrap();
    let opened = audit.wait_for(|entry| entry.opens_watch() && entry.namespace == namespace.name()).await;
    assert_eq!([opened.user, opened.acting_as], ["operator", "tenant"].map(|name| namespace.user_name(name)));
    drop(watch);
    audit.wait_for(|entry| entry.closes_watch() && entry.id == opened.id).await;
}

#[tokio::test]
async fn an_operator_that_impersonates_cannot_impersonate_again() {
    let mut config = ControlPlane::shared().admin().config();
    config.auth_info.impersonate = Some("someone".into());
    let runner = Runner::new(config);
    assert_eq!(whoami(&runner, &Identity::Operator).await.unwrap()["username"], "someone");
    let error = whoami(&runner, &Identity::ServiceAccount(("default", "default").into())).await.unwrap_err();
    assert!(error.message().contains("does not nest"), "{error}");
}

#[tokio::test]
async fn other_clusters_use_their_own_credentials_and_no_others() {
    let plane = ControlPlane::shared();
    let runner = plane.admin().runner().cluster("other", plane.operator().config());
    for identity in [Identity::Cluster("other".into()), from_secret(plane.operator().text())] {
        assert_eq!(whoami(&runner, &identity).await.unwrap()["username"], "operator");
    }
    let error = whoami(&runner, &Identity::Cluster("absent".into())).await.unwrap_err();
    assert_eq!(
        error.message(),
        "cannot connect as cluster absent: no cluster of that name was given to the runner"
    );

    let mut anonymous: Value = serde_json::from_str(&plane.admin().text()).unwrap();
    anonymous["users"] = json!([]);
    let error = whoami(&runner, &from_secret(anonymous)).await.unwrap_err();
    assert!(error.message().contains("system:anonymous"), "{error}");
}

#[tokio::test]
async fn an_unsafe_or_broken_kubeconfig_is_refused_without_being_quoted() {
    let admin = ControlPlane::shared().admin();
    let with = |pointer: &str, field: &str, value: Value| {
        let mut kubeconfig: Value = serde_json::from_str(&admin.text()).unwrap();
        kubeconfig.pointer_mut(pointer).unwrap()[field] = value;
        kubeconfig.to_string()
    };
    let (user, cluster) = ("/users/0/user", "/clusters/0/cluster");
    for (text, cause) in [
        (with(user, "exec", json!({"command": "private"})), "`exec`"),
        (with(user, "auth-provider", json!({"name": "private"})), "`auth-provider`"),
        (with(user, "tokenFile", json!("private")), "`tokenFile`"),
        (with(user, "client-certificate", json!("private")), "`client-certificate`"),
        (with(user, "client-key", json!("private")), "`client-key`"),
        (with(cluster, "certificate-authority", json!("private")), "`certificate-authority`"),
        (with(user, "token", json!("private\n")), "line break"),
        (with(user, "client-key-data", json!("private!")), "base64"),
        (with(cluster, "server", json!("private")), "https://host"),
        (with(cluster, "insecure-skip-tls-verify", json!("private")), "malformed"),
        (with("", "current-context", json!("private")), "current-context"),
        ("users: [{token: private".into(), "malformed at line 1"),
        (String::new(), "no current-context"),
    ] {
        let error = admin.runner().connector().connect(&from_secret(text)).await.err().unwrap();
        let message = error.message();
        assert_eq!(error.reason(), Reason::Unauthorized, "{message}");
        assert!(message.contains("Secret tenant/remote") && message.contains(cause), "{cause}: {message}");
        assert!(!message.contains("private"), "{message}");
    }
}
