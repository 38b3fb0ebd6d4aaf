//! Loading objects that another server stored, as a restore of etcd does.

use kelson::{
    object::{Key, Kind},
    port::ApiError,
};
use serde_json::Value;

use super::{
    catalog::Catalog,
    controllers::NAMESPACES,
    errors::{bad_request, not_found},
    routing::{Server, Target},
    store::Store,
};
use crate::{
    fields::Managers,
    json::{take, text},
    random::Random,
};

/// All that a server had stored at one moment, versions included.
#[derive(Clone)]
pub(crate) struct Snapshot {
    store: Store,
    catalog: Catalog,
}

impl Server {
    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot { store: self.store.clone(), catalog: self.catalog.clone() }
    }

    /// No watch hears of it, and the versions since the snapshot will be handed out again.
    pub(crate) fn roll_back(&mut self, snapshot: &Snapshot) {
        Snapshot { store: self.store, catalog: self.catalog } = snapshot.clone();
        self.restart_workloads();
    }

    /// No controller runs until all are stored, or the collector would take those that come before their owners.
    pub(crate) fn restore(&mut self, mut objects: Vec<Value>) -> Result<(), ApiError> {
        objects.sort_by_key(|object| {
            let kind = kind_of(object);
            !(kind.is("", "Namespace") || kind.is("apiextensions.k8s.io", "CustomResourceDefinition"))
        });
        // The objects may come from a fake with the same seed, whose UIDs must not be handed out again.
        let uids = objects.iter().flat_map(|object| text(&object["metadata"]["uid"]).bytes());
        let seed = uids.fold(self.random.next(), |seed, byte| Random::new(seed ^ u64::from(byte)).next());
        self.random = Random::new(seed);

        let stored = objects.into_iter().try_for_each(|object| self.restore_one(object));
        self.run_controllers();
        stored
    }

    fn restore_one(&mut self, mut object: Value) -> Result<(), ApiError> {
        let (kind, metadata) = (kind_of(&object), &object["metadata"]);
        let key = Key::new(metadata["namespace"].as_str(), text(&metadata["name"]));
        let refusal = |why: &str| bad_request(format!("cannot restore {kind} {key}: {why}"));
        let resource = self.catalog.get(&kind).map_err(|_| refusal("its kind is not installed"))?.clone();
        if key.name().is_empty() || text(&metadata["uid"]).is_empty() {
            return Err(refusal("a stored object has a name and a UID"));
        }
        match (resource.served.is_namespaced(), key.namespace()) {
            (true, None) => return Err(refusal("it has no namespace")),
            (false, Some(_)) => return Err(refusal("its kind has no namespaces")),
            (true, Some(namespace)) if self.store.get(NAMESPACES, &namespace.into()).is_none() => {
                return Err(not_found(NAMESPACES, namespace));
            }
            _ => {}
        }
        if self.store.get(&resource.bucket, &key).is_some() {
            self.commit((resource.bucket.clone(), key.clone()), None);
        }
        let managers = Managers::default().overridden_by(&take(&mut object, "metadata.managedFields"));
        self.store_version(&Target::internal(&resource, &key), object, managers).map(drop)
    }
}

fn kind_of(object: &Value) -> Kind {
    Kind::new(text(&object["apiVersion"]), text(&object["kind"]))
}
