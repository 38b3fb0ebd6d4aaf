//! What the server refuses, and in which words. The cases are in the YAML files beside this one.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kelson::{
    object::{Key, Kind},
    port::{Ports, Propagation, Request},
    prelude::{Controller, Objects, Operator},
};
use kelson_cache::Informers;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Endpoint, Session,
    samples::{DEFINITION, DEPLOYMENT, MAP, deployment, documents, named},
    session::{Reply, complaints, refusal},
};

/// A valid object, and merge patches that the server refuses.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    kind: String,
    object: Value,
    /// What the object's own controller would have reported.
    status: Option<Value>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    change: Value,
    /// The causes, as [`complaints`] gives them.
    refused: Vec<String>,
    /// The fields that Kelson names as immutable. None for a fault of another sort.
    immutable: Option<String>,
}

impl Table {
    /// The object after a change. Objects without a namespace share one space of names, so each table has its own.
    fn changed(&self, name: &str, change: &Value) -> Value {
        let (api_version, kind) = self.kind.rsplit_once('/').unwrap();
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        json_patch::merge(&mut object, &self.object);
        json_patch::merge(&mut object, change);
        object
    }
}

/// The cases that went otherwise, so that one run shows them all.
#[derive(Default)]
struct Mismatches(Vec<String>);

impl Mismatches {
    fn compare(&mut self, table: &Table, case: &Case, reply: Reply) {
        let (mut expected, found) =
            (case.refused.clone(), reply.err().as_ref().map(complaints).unwrap_or_default());
        expected.sort();
        if found != expected {
            self.0.push(format!("{} {}\n  refused: {}", table.kind, case.change, json!(found)));
        }
    }

    fn assert_none(self) {
        assert!(self.0.is_empty(), "{} cases went otherwise:\n{}", self.0.len(), self.0.join("\n"));
    }
}

pub async fn invalid_objects_are_refused_in_the_servers_words(session: &Session) {
    let mut mismatches = Mismatches::default();
    for table in documents::<Table>("invalid.yaml") {
        let dry = Endpoint { dry_run: true, ..session.of(&table.kind).await };
        dry.create(table.changed("a", &json!({}))).await.unwrap();
        for case in &table.cases {
            mismatches.compare(&table, case, dry.create(table.changed("a", &case.change)).await);
        }
    }
    mismatches.assert_none();
}

pub async fn every_immutable_field_is_refused_and_an_operator_names_it(session: &Session) {
    let (owners, mut mismatches) = (session.of(MAP).await, Mismatches::default());
    for (number, table) in documents::<Table>("immutable.yaml").iter().enumerate() {
        let (objects, owner) = (session.of(&table.kind).await, format!("owner-{number}"));
        let unique = format!("{}-{number}", session.namespace);
        let first = table.changed(&unique, &json!({}));
        let name = first["metadata"]["name"].as_str().unwrap();
        owners.create(named(&owner)).await.unwrap();
        install(session, &owner, first.clone()).await.unwrap();
        if table.kind == DEFINITION {
            // Its names can change until it is established.
            session.of("immutable.test/v1/Fixture").await;
        }
        if let Some(status) = &table.status {
            objects.at("status").merge(name, json!({"status": status})).await.unwrap();
        }
        for case in &table.cases {
            let dry = Endpoint { dry_run: true, ..objects.clone() };
            mismatches.compare(table, case, dry.merge(name, case.change.clone()).await);
            let error = install(session, &owner, table.changed(&unique, &case.change)).await.err();
            let is_right = error.as_ref().is_some_and(|error| match &case.immutable {
                Some(fields) => {
                    error.reason() == "Immutable"
                        && error.message().contains(&format!("cannot change {fields} of"))
                }
                None => error.reason() == "Invalid",
            });
            if !is_right {
                let said = error.map(|error| format!("{}: {:.200}", error.reason(), error.message()));
                mismatches.0.push(format!("{} {}\n  the operator said {said:?}", table.kind, case.change));
            }
        }
        objects.delete(name, Propagation::Background).await.unwrap();
    }
    mismatches.assert_none();
}

/// Runs one pass of an operator that keeps `object` for a ConfigMap.
async fn install(session: &Session, owner: &str, object: Value) -> kelson::Result<()> {
    let tree = Objects::new("content", move |_, _: &ConfigMap| Ok([object.clone()]));
    let operator =
        Operator::new().controller(Controller::new("installer", tree)).namespaces([&session.namespace]);
    let cache = Informers::new(session.connector.clone(), session.runtime.clone(), Arc::new(()));
    let (ports, key) =
        (Ports::new(cache, session.runtime.clone(), Arc::new(())), Key::new(Some(&session.namespace), owner));
    operator.events(false).pass(ports, &Kind::of::<ConfigMap>(), &key).await.map(drop)
}

pub async fn a_dry_run_under_a_taken_name_tells_an_invalid_replacement_from_a_valid_one(session: &Session) {
    let sets = session.of("apps/v1/StatefulSet").await;
    let with_mode = |mode: &str| {
        let mut set = deployment(json!([{"name": "web", "image": "web:1"}]));
        let spec = json!({"accessModes": ["ReadWriteOnce"], "volumeMode": mode, "resources": {"requests": {"storage": "1Gi"}}});
        set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": spec}]);
        set
    };
    sets.apply(with_mode("Filesystem")).await.unwrap();
    let dry = Endpoint { dry_run: true, ..sets.clone() };
    let typo = "Invalid spec.volumeClaimTemplates[0].spec.volumeMode:FieldValueNotSupported";
    for (mode, as_a_create) in [("filesystem", typo), ("Block", "AlreadyExists")] {
        assert_eq!(refusal(sets.force(with_mode(mode)).await), "Invalid spec:FieldValueForbidden");
        assert_eq!(refusal(dry.create(with_mode(mode)).await), as_a_create);
        // An apply compares versions before it validates, so it cannot tell.
        let mut only_new = with_mode(mode);
        only_new["metadata"]["resourceVersion"] = Request::CREATE_ONLY.into();
        assert_eq!(refusal(dry.force(only_new).await), "Conflict");
    }
}

pub async fn an_apply_cannot_remove_what_it_does_not_own(session: &Session) {
    let (services, deployments) = (session.of("v1/Service").await, session.of(DEPLOYMENT).await);
    let service =
        json!({"metadata": {"name": "web"}, "spec": {"clusterIP": "None", "ports": [{"port": 80}]}});
    services.apply(service.clone()).await.unwrap();
    services.by("two").merge("web", json!({"spec": {"ports": [{"port": 8080}]}})).await.unwrap();
    let unnamed = ["spec.ports[0].name: Required value", "spec.ports[1].name: Required value"];
    assert_eq!(complaints(&services.force(service).await.unwrap_err()), unnamed);

    let with = |variable| deployment(json!([{"name": "web", "image": "web:1", "env": [variable]}]));
    let mut web = with(json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}));
    deployments.apply(web.clone()).await.unwrap();
    deployments.by("two").merge("web", with(json!({"name": "A", "value": "1"}))).await.unwrap();
    web["spec"]["strategy"] = json!({"type": "Recreate"});
    assert_eq!(
        complaints(&deployments.force(web).await.unwrap_err()),
        [
            "spec.strategy.rollingUpdate: Forbidden: may not be specified when strategy `type` is 'Recreate'",
            "spec.template.spec.containers[0].env[0].valueFrom: Invalid value: may not be specified when `value` is not empty",
        ]
    );
}

pub async fn only_an_apply_refuses_a_repeated_variable(session: &Session) {
    let deployments = session.of(DEPLOYMENT).await;
    let with = |values: &[&str]| {
        let env = Vec::from_iter(values.iter().map(|value| json!({"name": "A", "value": value})));
        deployment(json!([{"name": "web", "image": "web:1", "env": env}]))
    };
    assert_eq!(
        deployments.apply(with(&["1", "2"])).await.unwrap_err().message(),
        "failed to create typed patch object (/web; apps/v1, Kind=Deployment): \
        .spec.template.spec.containers[name=\"web\"].env: duplicate entries for key [name=\"A\"]"
    );
    deployments.by("two").create(with(&["1", "2"])).await.unwrap();
    let applied = deployments.force(with(&["3"])).await.unwrap();
    assert_eq!(
        applied["spec"]["template"]["spec"]["containers"][0]["env"],
        json!([{"name": "A", "value": "3"}])
    );
}

pub async fn a_node_port_or_an_address_is_refused_until_it_is_free(session: &Session) {
    let services = session.of("v1/Service").await;
    let with = |name: &str, address: &Value, node_port: &Value| {
        let spec =
            json!({"type": "NodePort", "clusterIP": address, "ports": [{"port": 80, "nodePort": node_port}]});
        json!({"metadata": {"name": name}, "spec": spec})
    };
    // A real server hands out the ports above 30085 first, so no other test gets this one.
    let (port, none) = (json!(30077), Value::Null);
    let address = services.create(with("a", &none, &port)).await.unwrap()["spec"]["clusterIP"].take();
    let taken = ["spec.ports[0].nodePort: Invalid value: provided port is already allocated"];
    assert_eq!(complaints(&services.create(with("b", &none, &port)).await.unwrap_err()), taken);
    assert_eq!(
        refusal(services.create(with("b", &address, &none)).await),
        "Invalid spec.clusterIPs:FieldValueInvalid"
    );

    // So a dry run finds fault with a replacement that keeps the port, though not with one that keeps the address.
    let dry = Endpoint { dry_run: true, ..services.clone() };
    assert_eq!(complaints(&dry.create(with("a", &none, &port)).await.unwrap_err()), taken);
    assert_eq!(refusal(dry.create(with("a", &address, &none)).await), "AlreadyExists");

    // Nor does it notice a port that is out of range.
    assert_eq!(refusal(dry.create(with("a", &none, &json!(80))).await), "AlreadyExists");
    assert_eq!(
        refusal(services.create(with("b", &none, &json!(80))).await),
        "Invalid spec.ports[0].nodePort:FieldValueInvalid"
    );

    services.delete("a", Propagation::Background).await.unwrap();
    session
        .eventually("the port to be free", async || services.create(with("b", &none, &port)).await.ok())
        .await;
}

pub async fn a_definitions_patterns_formats_and_rules_are_enforced(session: &Session) {
    let table = Table::deserialize(documents::<Value>("custom.yaml").remove(1)).unwrap();
    let (gadgets, mut mismatches) = (session.gadgets().await, Mismatches::default());
    gadgets.create(table.changed("a", &json!({}))).await.unwrap();
    let dry = Endpoint { dry_run: true, ..gadgets };
    for case in &table.cases {
        mismatches.compare(&table, case, dry.merge("a", case.change.clone()).await);
    }
    mismatches.assert_none();
}
