use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use kelson::{
    object::Identity,
    port::{Connector, Runtime},
};
use parking_lot::RwLock;

use super::Session;

/// How long a session without informers is kept after its last request, at least.
const IDLE: Duration = Duration::from_secs(30);

/// The identity that stands for the cluster which `identity` acts in.
pub(crate) fn cluster_of(identity: &Identity) -> &Identity {
    if matches!(identity, Identity::ServiceAccount(_)) { &Identity::Operator } else { identity }
}

/// The sessions in use. One ends with its last informer or, if it has none, once it is idle.
pub(crate) struct Sessions {
    connector: Arc<dyn Connector>,
    runtime: Arc<dyn Runtime>,
    /// The operator's own is always needed again, so it never ends.
    own: Arc<Session>,
    others: RwLock<HashMap<Identity, Entry>>,
}

struct Entry {
    session: Arc<Session>,
    informers: usize,
    used: AtomicBool,
}

impl Sessions {
    pub(crate) fn new(connector: Arc<dyn Connector>, runtime: Arc<dyn Runtime>) -> Self {
        let own = Arc::new(Session::new(Identity::Operator, connector.clone()));
        Self { connector, runtime, own, others: RwLock::default() }
    }

    pub(crate) fn operator(&self) -> &Arc<Session> {
        &self.own
    }

    /// The session for a request.
    pub(crate) fn get(self: &Arc<Self>, identity: &Identity) -> Arc<Session> {
        if *identity == Identity::Operator {
            return self.own.clone();
        }
        if let Some(entry) = self.others.read().get(identity) {
            entry.used.store(true, Relaxed);
            return entry.session.clone();
        }
        let session = self.enter(identity, 0);
        let (sessions, watched) = (Arc::downgrade(self), Arc::downgrade(&session));
        let (runtime, identity) = (self.runtime.clone(), identity.clone());
        self.runtime.spawn(Box::pin(async move {
            runtime.sleep(IDLE).await;
            while sessions.upgrade().is_some_and(|sessions| sessions.lingers(&identity, &watched)) {
                runtime.sleep(IDLE).await;
            }
        }));
        session
    }

    /// The session for an informer, kept until it is unpinned.
    pub(crate) fn pin(&self, identity: &Identity) -> Arc<Session> {
        if *identity == Identity::Operator { self.own.clone() } else { self.enter(identity, 1) }
    }

    pub(crate) fn unpin(&self, identity: &Identity) {
        let mut others = self.others.write();
        match others.get_mut(identity) {
            Some(entry) if entry.informers > 1 => entry.informers -= 1,
            _ => _ = others.remove(identity),
        }
    }

    pub(crate) fn clear(&self) {
        self.others.write().clear();
    }

    fn enter(&self, identity: &Identity, informers: usize) -> Arc<Session> {
        let mut others = self.others.write();
        let entry = others.entry(identity.clone()).or_insert_with(|| Entry {
            session: Arc::new(Session::new(identity.clone(), self.connector.clone())),
            informers: 0,
            used: AtomicBool::new(false),
        });
        entry.informers += informers;
        entry.session.clone()
    }

    /// Ends `session` if it is idle, and says whether it needs another look.
    fn lingers(&self, identity: &Identity, session: &Weak<Session>) -> bool {
        let mut others = self.others.write();
        let unpinned =
            |entry: &&Entry| entry.informers == 0 && session.ptr_eq(&Arc::downgrade(&entry.session));
        let Some(entry) = others.get(identity).filter(unpinned) else { return false };
        let used = entry.used.swap(false, Relaxed);
        if !used {
            others.remove(identity);
        }
        used
    }
}
