//! The client for one server, which is made anew when the server rejects its credentials.

use std::{sync::Arc, time::Duration};

use kube::{Client, Config};
use parking_lot::RwLock;
use tokio::{sync::Mutex, time::Instant};

use super::client;

/// The least time between two runs of a credential plugin that 401s cause.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct Endpoint {
    current: RwLock<Arc<Client>>,
    /// None if the credentials are inline, so that reading them again would change nothing.
    config: Option<Config>,
    /// When they were last renewed. It is locked during a renewal.
    renewed: Mutex<Option<Instant>>,
}

impl From<Client> for Endpoint {
    fn from(client: Client) -> Self {
        Self { current: RwLock::new(Arc::new(client)), config: None, renewed: Mutex::default() }
    }
}

impl Endpoint {
    pub(super) async fn new(config: Config) -> Result<Self, String> {
        let user = &config.auth_info;
        let is_renewable = user.exec.is_some()
            || user.auth_provider.is_some()
            || user.token_file.is_some()
            || user.client_certificate.is_some();
        let kept = is_renewable.then(|| config.clone());
        Ok(Self { config: kept, ..build(config).await?.into() })
    }

    pub(crate) fn client(&self) -> Arc<Client> {
        self.current.read().clone()
    }

    /// Runs the credential plugin, or reads the files, again. Says whether `rejected` has been replaced.
    ///
    /// kube does so only when a token expires, and never for a token without an expiry or for a certificate.
    pub(crate) async fn renew(self: &Arc<Self>, rejected: Arc<Client>) -> bool {
        let this = self.clone();
        // A task of its own, since a plugin may take longer than the request that got the 401 can wait.
        tokio::spawn(async move { this.replace(&rejected).await }).await.unwrap_or(false)
    }

    async fn replace(&self, rejected: &Arc<Client>) -> bool {
        let Some(config) = &self.config else { return false };
        let mut renewed = self.renewed.lock().await;
        if !Arc::ptr_eq(rejected, &self.client()) {
            return true;
        }
        if renewed.is_some_and(|at| at.elapsed() < RENEWAL_PAUSE) {
            return false;
        }
        let built = build(config.clone()).await;
        *renewed = Some(Instant::now());
        built
            .map(|client| *self.current.write() = Arc::new(client))
            .inspect(|()| tracing::info!("renewed the credentials, since the server rejected them"))
            .inspect_err(|error| tracing::warn!("cannot renew the credentials: {error}"))
            .is_ok()
    }
}

async fn build(config: Config) -> Result<Client, String> {
    let built = tokio::task::spawn_blocking(|| client::build(config)).await;
    built.map_err(|_| "kube could not make a client of its configuration")?
}
