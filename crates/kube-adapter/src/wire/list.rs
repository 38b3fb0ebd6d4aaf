use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kelson::{
    object::{DecodeError, Kind, RawObject, Scan},
    port::{ApiError, ListWatch, Page, Query, WatchStream},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Transport,
    transport::{Call, JSON, fault, text},
    url::Url,
    watch,
};

// A server that cannot leave the rest out, such as an old aggregated one, sends whole objects.
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[async_trait]
impl ListWatch for Transport {
    async fn list(&self, query: &Query, limit: u32, from: Option<&str>) -> Result<Page, ApiError> {
        // Without a version the list is consistent and paged. With "0" it would be neither.
        let mut url = Url::query(query)?;
        url.parameter("limit", &limit.to_string());
        if let Some(token) = from {
            url.parameter("continue", token);
        }
        let accept = if query.metadata_only { METADATA_LIST } else { JSON };
        let reply = self.fetch(&Call { accept, ..Call::get(url)? }).await?;
        page(query.served.kind(), &text(&reply)).map_err(|error| self.unreadable("a list", fault(&error)))
    }

    async fn watch(&self, query: &Query, version: &str, timeout: Duration) -> Result<WatchStream, ApiError> {
        let mut url = Url::query(query)?;
        url.parameter("watch", "true");
        url.parameter("allowWatchBookmarks", "true");
        url.parameter("resourceVersion", version);
        // Zero would mean the server's default, which is half an hour or more.
        url.parameter("timeoutSeconds", &timeout.as_secs().clamp(1, u32::MAX.into()).to_string());
        let accept = if query.metadata_only { METADATA } else { JSON };
        let body = self.open(&Call { accept, ..Call::get(url)? }).await?;
        Ok(watch::events(body, query.served.kind().clone(), self.server.clone()))
    }
}

#[derive(Deserialize)]
struct List<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

fn page(kind: &Kind, json: &str) -> serde_json::Result<Page> {
    let (metadata, items) = match serde_json::from_str::<List<Scan>>(json) {
        Ok(List { metadata, items }) => {
            let built = items.into_iter().flatten().map(|item| RawObject::from_scan(kind, item));
            (metadata, built.filter_map(|item| unless_malformed(kind, item)).collect())
        }
        // One scan is enough unless an item is malformed. Then each is read by itself.
        Err(_) => {
            let List::<&RawValue> { metadata, items } = serde_json::from_str(json)?;
            (metadata, items.iter().flatten().filter_map(|item| well_formed(kind, item.get())).collect())
        }
    };
    let next = metadata.continue_.filter(|token| !token.is_empty());
    Ok(Page::new(items, metadata.resource_version.unwrap_or_default(), next))
}

/// Something without readable metadata cannot be stored under any name, and must not hold up the rest.
pub(super) fn well_formed(kind: &Kind, json: &str) -> Option<RawObject> {
    unless_malformed(kind, RawObject::parse_trimmed(kind, json))
}

fn unless_malformed(kind: &Kind, object: Result<RawObject, DecodeError>) -> Option<RawObject> {
    if object.is_err() {
        tracing::warn!(%kind, "skipped an object whose metadata cannot be read");
    }
    object.ok()
}
