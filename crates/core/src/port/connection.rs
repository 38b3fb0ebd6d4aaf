use std::sync::Arc;

use async_trait::async_trait;

use super::{Api, ApiError, ListWatch};
use crate::object::{Identity, Served};

/// Which kinds a cluster serves. Every call asks the server.
#[async_trait]
pub trait Discovery: Send + Sync {
    /// The kinds of one `apiVersion`. Empty if the cluster does not serve it.
    async fn kinds(&self, api_version: &str) -> Result<Vec<Served>, ApiError>;

    /// The `apiVersion`s of one group, the preferred first. Empty if the cluster does not serve it.
    async fn versions(&self, group: &str) -> Result<Vec<String>, ApiError>;
}

/// A cluster, as one identity sees it.
pub trait Connection: Api + ListWatch + Discovery {}

impl<T: Api + ListWatch + Discovery> Connection for T {}

/// Makes connections.
#[async_trait]
pub trait Connector: Send + Sync {
    /// A connection that acts as `identity` and as no one else. It sends no request.
    async fn connect(&self, identity: &Identity) -> Result<Arc<dyn Connection>, ApiError>;
}
