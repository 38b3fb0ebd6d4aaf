use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        authentication::v1::TokenRequest, authorization::v1::SubjectAccessReview, core::v1::ServiceAccount,
    },
};
use kube::{Api, Client, Resource, api::PostParams};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ControlPlane, Kubeconfig, control_plane::serial, objects, wait};

const RBAC: &str = "rbac.authorization.k8s.io";

/// A namespace that one test has to itself, as the admin sees it.
#[derive(Clone)]
pub struct Namespace {
    name: String,
    admin: Kubeconfig,
    client: Client,
}

impl ControlPlane {
    /// Makes a namespace whose name is `prefix` and a number.
    pub async fn namespace(&self, prefix: &str) -> Namespace {
        self.namespace_named(&format!("{prefix}-{}", serial())).await
    }

    /// Makes a namespace of exactly this name.
    pub async fn namespace_named(&self, name: &str) -> Namespace {
        let namespace = Namespace { name: name.into(), admin: self.admin(), client: self.client() };
        namespace
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name}}))
            .await;
        namespace
    }
}

impl Namespace {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The objects of one kind in it.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// Applies an object by force; here, unless it names another namespace or has none.
    pub async fn apply(&self, object: impl Serialize) -> Value {
        objects::apply(&self.client, &self.name, object).await
    }

    /// The name that the server and its audit log give to an account of this namespace.
    pub fn user_name(&self, account: &str) -> String {
        format!("system:serviceaccount:{}:{account}", self.name)
    }

    /// Makes a ServiceAccount without rights, and a kubeconfig with a token of its own.
    pub async fn service_account(&self, name: &str) -> Kubeconfig {
        self.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})).await;
        let (accounts, options) = (self.api::<ServiceAccount>(), PostParams::default());
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let reply: TokenRequest =
            accounts.create_subresource("token", name, &options, &request).await.expect("a token is issued");
        let token = json!(reply)["status"]["token"].take();
        self.admin.clone().with_token(token.as_str().expect("the reply has a token")).in_namespace(&self.name)
    }

    /// Sets an account's rights in this namespace to a list of RBAC rules, and waits until the last is in force.
    pub async fn grant(&self, account: &str, rules: Value) {
        self.bind("Role", account, account, rules).await;
    }

    /// Like [`grant`](Self::grant), for its rights in the whole cluster.
    pub async fn grant_everywhere(&self, account: &str, rules: Value) {
        self.bind("ClusterRole", &format!("{}-{account}", self.name), account, rules).await;
    }

    async fn bind(&self, kind: &str, role: &str, account: &str, rules: Value) {
        let (version, metadata) = (format!("{RBAC}/v1"), json!({"name": role}));
        self.apply(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules})).await;
        self.apply(json!({
            "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.name, "name": account}],
        }))
        .await;

        let Some(rule) = rules.as_array().and_then(|rules| rules.last()) else { return };
        let review = json!({"spec": {"user": self.user_name(account), "resourceAttributes": {
            "namespace": (kind == "Role").then_some(&self.name), "group": rule["apiGroups"][0],
            "resource": rule["resources"][0], "name": rule["resourceNames"][0], "verb": rule["verbs"][0],
        }}});
        let review: SubjectAccessReview = serde_json::from_value(review).expect("the rule is well formed");
        let reviews = Api::all(self.client.clone());
        wait::polling(&format!("the rights of {account}"), || async {
            reviews.create(&PostParams::default(), &review).await.ok()?.status.filter(|status| status.allowed)
        })
        .await;
    }
}
