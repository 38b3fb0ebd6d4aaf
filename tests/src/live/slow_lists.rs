//! A real cluster whose lists are slow.

use std::{sync::Arc, time::Duration};

use kelson::{
    async_trait,
    object::{Identity, RawObject, Served},
    port::{Api, ApiError, Connection, Connector, Discovery, ListWatch, Page, Query, Request, WatchStream},
};

/// Delays the reply to each list.
pub(super) struct SlowLists<T: ?Sized>(pub(super) Arc<T>, pub(super) Duration);

#[async_trait]
impl Connector for SlowLists<dyn Connector> {
    async fn connect(&self, identity: &Identity) -> Result<Arc<dyn Connection>, ApiError> {
        Ok(Arc::new(SlowLists(self.0.connect(identity).await?, self.1)))
    }
}

#[async_trait]
impl ListWatch for SlowLists<dyn Connection> {
    async fn list(&self, query: &Query, limit: u32, from: Option<&str>) -> Result<Page, ApiError> {
        tokio::join!(self.0.list(query, limit, from), tokio::time::sleep(self.1)).0
    }

    async fn watch(&self, query: &Query, version: &str, timeout: Duration) -> Result<WatchStream, ApiError> {
        self.0.watch(query, version, timeout).await
    }
}

#[async_trait]
impl Api for SlowLists<dyn Connection> {
    async fn send(&self, request: &Request) -> Result<Option<RawObject>, ApiError> {
        self.0.send(request).await
    }
}

#[async_trait]
impl Discovery for SlowLists<dyn Connection> {
    async fn kinds(&self, api_version: &str) -> Result<Vec<Served>, ApiError> {
        self.0.kinds(api_version).await
    }

    async fn versions(&self, group: &str) -> Result<Vec<String>, ApiError> {
        self.0.versions(group).await
    }
}
