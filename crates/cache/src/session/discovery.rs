use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use kelson::{
    object::{Identity, Kind, Served},
    port::{ApiError, Connection, Connector, Reason},
};
use parking_lot::{Mutex, RwLock};

use super::single_flight::SingleFlight;

/// One identity's connection, and the kinds that it has discovered.
pub(crate) struct Session {
    identity: Identity,
    connector: Arc<dyn Connector>,
    connection: RwLock<Option<Arc<dyn Connection>>>,
    connecting: SingleFlight<(), Result<Arc<dyn Connection>, ApiError>>,
    kinds: RwLock<HashMap<Kind, Served>>,
    discovering: SingleFlight<String, Result<Arc<[Served]>, ApiError>>,
    /// When one of its watches that used to work last found no server.
    pub(crate) unreachable: Mutex<Option<Duration>>,
    /// When its cluster was last found to have been restored.
    pub(crate) restored: Mutex<Option<Duration>>,
}

impl Session {
    pub(super) fn new(identity: Identity, connector: Arc<dyn Connector>) -> Self {
        Self {
            identity,
            connector,
            connection: RwLock::default(),
            connecting: SingleFlight::default(),
            kinds: RwLock::default(),
            discovering: SingleFlight::default(),
            unreachable: Mutex::default(),
            restored: Mutex::default(),
        }
    }

    pub(crate) async fn connection(self: &Arc<Self>) -> Result<Arc<dyn Connection>, ApiError> {
        if let Some(connection) = self.connection.read().clone() {
            return Ok(connection);
        }
        let this = self.clone();
        let connect = async move {
            let connection = this.connector.connect(&this.identity).await?;
            Ok(this.connection.write().get_or_insert(connection).clone())
        };
        self.connecting.join((), connect.boxed()).await
    }

    pub(crate) fn known(&self, kind: &Kind) -> Option<Served> {
        self.kinds.read().get(kind).cloned()
    }

    pub(crate) fn forget(&self, kind: &Kind) {
        self.kinds.write().remove(kind);
    }

    pub(crate) async fn resolve(self: &Arc<Self>, kind: &Kind) -> Result<Served, ApiError> {
        if let Some(served) = self.known(kind) {
            return Ok(served);
        }
        let (this, api_version) = (self.clone(), kind.api_version().to_owned());
        let discover = async move { this.discover(&api_version).await };
        let kinds = self.discovering.join(kind.api_version().into(), discover.boxed()).await?;
        named(&kinds, kind)
            .ok_or_else(|| ApiError::new(Reason::UnknownKind, format!("the cluster does not serve {kind}")))
    }

    /// Never shares a request, since one that is already under way may predate what the caller knows.
    pub(crate) async fn rediscover(self: &Arc<Self>, kind: &Kind) -> Result<Option<Served>, ApiError> {
        if let Some(served) = named(&self.discover(kind.api_version()).await?, kind) {
            return Ok(Some(served));
        }
        let versions = self.connection().await?.versions(kind.group()).await?;
        for api_version in versions.iter().filter(|version| *version != kind.api_version()) {
            if let Some(served) = named(&self.discover(api_version).await?, kind) {
                return Ok(Some(served));
            }
        }
        Ok(None)
    }

    async fn discover(self: &Arc<Self>, api_version: &str) -> Result<Arc<[Served]>, ApiError> {
        let found = self.connection().await?.kinds(api_version).await?;
        let mut kinds = self.kinds.write();
        kinds.retain(|kind, _| kind.api_version() != api_version);
        kinds.extend(found.iter().map(|served| (served.kind().clone(), served.clone())));
        Ok(found.into())
    }
}

fn named(kinds: &[Served], kind: &Kind) -> Option<Served> {
    kinds.iter().find(|served| served.kind().name() == kind.name()).cloned()
}
