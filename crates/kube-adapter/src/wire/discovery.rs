use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList, APIVersions};
use kelson::{
    object::{Kind, Served},
    port::{ApiError, Discovery, Reason},
};
use serde::de::DeserializeOwned;

use super::{
    Transport,
    transport::{Call, fault},
    url::Url,
};

#[async_trait]
impl Discovery for Transport {
    async fn kinds(&self, api_version: &str) -> Result<Vec<Served>, ApiError> {
        let APIResourceList { resources, .. } = self.discover(Url::api_version(api_version)?).await?;
        let has_status =
            |plural| resources.iter().any(|other| other.name.strip_suffix("/status") == Some(plural));
        let served = resources.iter().filter(|resource| !resource.name.contains('/')).map(|resource| {
            Served::new(Kind::new(api_version, &resource.kind), &resource.name, resource.namespaced)
                .with_status(has_status(resource.name.as_str()))
        });
        Ok(served.collect())
    }

    async fn versions(&self, group: &str) -> Result<Vec<String>, ApiError> {
        if group.is_empty() {
            return Ok(self.discover::<APIVersions>(Url::group(group)?).await?.versions);
        }
        let APIGroup { mut versions, preferred_version, .. } = self.discover(Url::group(group)?).await?;
        versions.sort_by_key(|version| Some(version) != preferred_version.as_ref());
        Ok(versions.into_iter().map(|version| version.group_version).collect())
    }
}

impl Transport {
    /// A discovery document; an empty one for what the cluster does not serve.
    async fn discover<T: DeserializeOwned + Default>(&self, url: Url) -> Result<T, ApiError> {
        match self.fetch(&Call::get(url)?).await {
            Ok(json) => {
                serde_json::from_slice(&json).map_err(|error| self.unreadable("discovery", fault(&error)))
            }
            Err(error) if matches!(error.reason(), Reason::UnknownKind | Reason::NotFound) => {
                Ok(T::default())
            }
            Err(error) => Err(error),
        }
    }
}
