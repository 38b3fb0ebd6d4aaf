//! What a cached read costs.

use std::sync::{Arc, OnceLock};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kelson::{Operator, object::Selector, prelude::*};
use kelson_examples::site::Site;
use kelson_fake::{Match, Running, Verb};
use kelson_tests::{
    bundles::map,
    tenants::{self, namespace, neighbour, site, tenant},
};
use serde_json::json;

use super::{
    sites::operator,
    tenants::{add, cluster_with},
};

fn cached_maps(operator: &Running) -> usize {
    let is_read = |key: &kelson::watch_set::WatchKey| {
        key.kind().name() == "ConfigMap" && !key.to_string().contains("kelson.dev")
    };
    operator.watches().iter().filter(|watch| is_read(&watch.key)).map(|watch| watch.objects).sum()
}

#[test]
fn objects_in_many_namespaces_take_few_watches_and_each_still_wakes_its_owner() {
    let cluster = cluster_with((0..60).map(tenants::with_settings));
    let operator = cluster.launch(operator).declared_rights().run();
    cluster.settle();
    assert!(cluster.open_watches().len() <= 20, "{:#?}", cluster.open_watches());

    operator.clear();
    (0..60).for_each(|number| add(&cluster, tenant(number, [neighbour(0, 1000)])));
    cluster.settle();
    assert_eq!(
        (cached_maps(&operator), operator.calls(Match::any()).len(), operator.passes().len()),
        (60, 0, 0)
    );

    for number in 0..60 {
        let change =
            |map: &mut ConfigMap| map.data = Some([("colour".into(), format!("shade-{number}"))].into());
        cluster.edit((&*namespace(number), "settings"), change);
    }
    cluster.settle();
    for number in 0..60 {
        let server = cluster.get::<Deployment>((&*namespace(number), "web")).unwrap();
        assert_eq!(
            json!(server.spec)["template"]["spec"]["containers"][0]["env"][0]["value"],
            format!("shade-{number}")
        );
        cluster.delete::<Site>((&*namespace(number), "web"));
    }
    cluster.settle();
    assert_eq!(cluster.open_watches().len(), operator.watches().len());
    assert!(operator.watches().iter().all(|watch| watch.key.name().is_none()));
}

#[test]
fn a_restricted_controller_never_watches_beyond_its_namespaces() {
    let cluster = cluster_with((0..20).map(tenants::with_settings));
    let operator = cluster.run(|| operator().namespaces((0..20).map(namespace)));
    cluster.settle();
    assert_eq!(cached_maps(&operator), 20);
    assert!(operator.calls(Match::verb(Verb::Watch)).iter().all(|call| call.namespace().is_some()));
}

#[test]
fn the_server_applies_the_selector_of_a_list() {
    let mut chosen = map("chosen");
    chosen["metadata"]["labels"] = json!({"app": "web"});
    let cluster = cluster_with([tenant(0, [site("web", "page"), chosen, neighbour(0, 1000)])]);
    let operator = cluster.run(|| {
        let count = step("count", async |cx, _: &mut Site| {
            let found = cx.track_and_list::<ConfigMap>(Selector::default().equals("app", "web")).await?;
            cx.event("Counted", found.len().to_string());
            Ok(())
        });
        Controller::new("site", count)
    });
    cluster.settle();
    assert_eq!(cached_maps(&operator), 1);
    cluster.edit((&*namespace(0), "chosen"), |map: &mut ConfigMap| map.metadata.labels = None);
    cluster.settle();
    assert_eq!(Vec::from_iter(operator.events().into_iter().map(|event| event.message)), ["1", "0"]);
}

#[test]
fn a_reader_caches_single_objects_until_it_is_asked_for_too_many() {
    let (cluster, reader) =
        (cluster_with([tenant(0, [map("wanted"), neighbour(0, 1000)])]), Arc::new(OnceLock::new()));
    let shared = reader.clone();
    let operator = cluster.run(move || {
        let controller = Controller::new("site", step("nothing", async |_, _: &mut Site| Ok(())));
        _ = shared.set(controller.reader());
        Operator::from(controller)
    });
    let get = |name: &str| {
        cluster.block_on(reader.get().unwrap().get::<ConfigMap>((&*namespace(0), name))).unwrap()
    };
    assert!(get("wanted").is_some());
    assert_eq!(cached_maps(&operator), 1);
    assert!(
        (0..300).all(|number| get(&format!("missing-{number}")).is_none()) && get("neighbour-0").is_some()
    );
    assert_eq!(operator.watches().len(), 1 + 256 + 1);
}
