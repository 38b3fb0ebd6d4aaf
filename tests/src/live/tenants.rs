//! Filling a control plane with many tenants.

use futures::{StreamExt, stream};
use kelson::{
    object::{Identity, RawObject},
    port::{Operation, Patch, Request},
};
use kube::Api;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    ControlPlane,
    wait::{self, Watched},
};

/// An admission webhook that accepts connections and never answers.
pub struct SilentWebhook(TcpListener);

impl SilentWebhook {
    /// Waits until the server has called it this many more times, and leaves those calls hanging until the result is
    /// dropped.
    pub async fn called(&self, times: usize) -> impl Sized + use<> {
        let mut calls = Vec::new();
        while calls.len() < times {
            let call = tokio::time::timeout(wait::DEADLINE, self.0.accept()).await;
            calls.push(call.expect("the webhook is called").expect("its socket works"));
        }
        calls
    }
}

impl ControlPlane {
    /// Applies the objects of each group in order, and several groups at a time.
    pub async fn apply_groups(&self, groups: impl IntoIterator<Item = Vec<Value>>) {
        let cache = self.admin().runner().ports().cache;
        let apply = async |group: Vec<Value>| {
            for object in group {
                let raw = RawObject::from_value(&object).expect("it is an object");
                let served =
                    cache.resolve(&Identity::Operator, raw.kind()).await.expect("its kind is served");
                let request = Request::new(&served, raw.key(), Operation::Patch(Patch::ForceApply(object)));
                let reply = cache.send(&Identity::Operator, &request.manager("test"), None).await;
                reply.unwrap_or_else(|error| panic!("cannot apply {raw}: {error}"));
            }
        };
        stream::iter(groups).for_each_concurrent(8, apply).await;
    }

    /// Waits until this many owners in the cluster have a `Ready` condition with this status.
    pub async fn until_owners<K: Watched<DynamicType = ()>>(&self, count: usize, ready: &str) {
        let owners = Api::<K>::all(self.client());
        let counted = async || {
            let all = owners.list(&Default::default()).await.map(|list| list.items).unwrap_or_default();
            all.iter().filter(|owner| wait::has_condition(owner, "Ready", ready)).count()
        };
        // In stages, so that the deadline is on progress and not on the speed of the machine.
        let mut reached = 0;
        while reached < count {
            let more = || async { Some(counted().await).filter(|now| *now > reached) };
            reached = wait::polling(&format!("more than {reached} of {count} owners"), more).await;
            tokio::time::sleep(std::time::Duration::from_millis(count as u64)).await;
        }
    }

    /// Makes every write of a ConfigMap in one namespace hang for ten seconds, and then fail.
    pub async fn silent_webhook(&self, namespace: &str) -> SilentWebhook {
        let socket = TcpListener::bind("127.0.0.1:0").await.expect("loopback has a free port");
        let hook = json!({
            "name": "silent.test.example", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 10,
            "clientConfig": {"url": format!("https://{}", socket.local_addr().expect("it has an address"))},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["*"]}],
        });
        let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        let metadata = json!({"name": format!("silent-{namespace}")});
        self.apply(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "webhooks": [hook]}))
            .await;
        SilentWebhook(socket)
    }
}
