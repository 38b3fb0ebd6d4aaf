use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use http::HeaderValue;
use kelson::{
    object::{Identity, Key},
    port::{ApiError, Connection, Connector, Reason},
};
use kube::Config;
use tokio::sync::OnceCell;

use super::{Endpoint, kubeconfig};
use crate::{health::Health, metrics::RequestMetrics, wire::Transport};

/// The operator's cluster and those that `main` named.
pub(crate) struct Clusters {
    own: Cluster,
    named: BTreeMap<Arc<str>, Cluster>,
    timeout: Duration,
    metrics: Option<RequestMetrics>,
    health: Arc<Health>,
}

/// A trusted configuration, and the one connection pool for all who act through it.
struct Cluster {
    config: Config,
    endpoint: OnceCell<Arc<Endpoint>>,
}

#[async_trait]
impl Connector for Clusters {
    async fn connect(&self, identity: &Identity) -> Result<Arc<dyn Connection>, ApiError> {
        match self.transport(identity).await {
            Ok(transport) => Ok(Arc::new(transport)),
            Err(cause) => {
                Err(ApiError::new(Reason::Unauthorized, format!("cannot connect as {identity}: {cause}")))
            }
        }
    }
}

impl Clusters {
    pub(crate) fn new(
        own: &Config,
        named: &BTreeMap<Arc<str>, Config>,
        timeout: Duration,
        metrics: Option<RequestMetrics>,
        health: Arc<Health>,
    ) -> Self {
        let cluster = |config: &Config| Cluster { config: config.clone(), endpoint: OnceCell::new() };
        let named = named.iter().map(|(name, config)| (name.clone(), cluster(config))).collect();
        Self { own: cluster(own), named, timeout, metrics, health }
    }

    async fn transport(&self, identity: &Identity) -> Result<Transport, String> {
        match identity {
            Identity::Operator => Ok(self.trusted(&self.own).await?.reporting_to(self.health.clone())),
            Identity::ServiceAccount(_) if impersonates(&self.own.config) => {
                Err("the operator's own configuration impersonates someone, and impersonation does not nest"
                    .into())
            }
            Identity::ServiceAccount(key) => {
                let user = user_name(key)?;
                Ok(self.trusted(&self.own).await?.reporting_to(self.health.clone()).impersonating(user))
            }
            Identity::Cluster(name) => {
                self.trusted(self.named.get(name).ok_or("no cluster of that name was given to the runner")?)
                    .await
            }
            Identity::Kubeconfig { text, .. } => {
                let endpoint = Arc::new(Endpoint::new(kubeconfig::untrusted(text)?).await?);
                // Its host is part of a Secret, and as a label it would grow with the owners.
                Ok(self.over(endpoint, format!("the server of {identity}"), "kubeconfig"))
            }
            _ => Err("this version of kelson-kube does not know that kind of identity".into()),
        }
    }

    async fn trusted(&self, cluster: &Cluster) -> Result<Transport, String> {
        let build = || async { Endpoint::new(cluster.config.clone()).await.map(Arc::new) };
        let endpoint = cluster.endpoint.get_or_try_init(build).await?.clone();
        let authority = cluster.config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit_once('@').map_or(authority, |(_credentials, host)| host);
        Ok(self.over(endpoint, format!("the API server at {host}"), host))
    }

    fn over(&self, endpoint: Arc<Endpoint>, server: String, host: &str) -> Transport {
        Transport::new(
            endpoint,
            server,
            self.timeout,
            self.metrics.as_ref().map(|metrics| metrics.of_host(host)),
        )
    }
}

fn impersonates(config: &Config) -> bool {
    let user = &config.auth_info;
    user.impersonate.is_some()
        || user.impersonate_uid.is_some()
        || user.impersonate_groups.is_some()
        || user.impersonate_user_extra.is_some()
        || config.headers.iter().any(|(name, _)| name.as_str().starts_with("impersonate-"))
}

/// The server adds an account's groups by itself; naming them would need the right to impersonate groups. It
/// takes a malformed account for an ordinary user, so that is refused here.
fn user_name(account: &Key) -> Result<HeaderValue, &'static str> {
    let (namespace, name) = (account.namespace().ok_or("it has no namespace")?, account.name());
    let is_label = |text: &str| {
        text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !(text.is_empty() || text.starts_with('-') || text.ends_with('-'))
    };
    let valid =
        namespace.len() <= 63 && is_label(namespace) && name.len() <= 253 && name.split('.').all(is_label);
    let user = HeaderValue::try_from(format!("system:serviceaccount:{namespace}:{name}"));
    user.ok().filter(|_| valid).ok_or("that is not a valid namespace and name")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_account_is_impersonated() {
        assert_eq!(user_name(&("shop", "web.v2").into()).unwrap(), "system:serviceaccount:shop:web.v2");
        for account in
            [("", "a"), ("a", ""), ("a:b", "c"), ("a", "b:c"), ("a.b", "c"), ("a", "B"), ("a", "b\n")]
        {
            assert!(user_name(&account.into()).is_err(), "{account:?}");
        }
    }
}
