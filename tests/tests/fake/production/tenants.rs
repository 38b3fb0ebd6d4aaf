//! Tenants that share an operator, and do not hold each other up.

use std::time::Duration;

use kelson::{Controller, prelude::*};
use kelson_examples::{extension::Extension, operators::crds};
use kelson_fake::{Cluster, Fault, Match, Verb};
use kelson_tests::{
    bundles::{extension, map, within},
    tenants::{self, namespace, site, tenant, three_kinds},
};
use serde_json::{Value, json};

use super::sites::{elected, operator, page, seconds};

/// A cluster with the examples' CRDs, and these objects.
pub(super) fn cluster_with(tenants: impl IntoIterator<Item = Vec<Value>>) -> Cluster {
    let cluster = Cluster::new();
    crds().iter().for_each(|crd| drop(cluster.apply(crd)));
    tenants.into_iter().for_each(|objects| add(&cluster, objects));
    cluster
}

pub(super) fn add(cluster: &Cluster, objects: Vec<Value>) {
    objects.into_iter().for_each(|object| drop(cluster.apply_json(object)));
}

#[test]
fn an_edit_does_not_wait_for_tenants_whose_writes_hang() {
    for hanging in [1, 2] {
        let cluster = cluster_with([tenant(0, [site("web", "before")])]);
        let _operator = cluster.run(operator);
        for number in 1..=hanging {
            cluster.inject(Match::writes().within(&namespace(number)), Fault::stall(seconds(10)));
            add(&cluster, tenant(number, (0..100).map(|name| site(&format!("s{name}"), "page"))));
        }
        cluster.advance(seconds(35));
        add(&cluster, tenant(0, [site("web", "after")]));
        cluster.advance(Duration::ZERO);
        assert_eq!(page(&cluster, &namespace(0)).unwrap(), "after");
    }
}

#[test]
fn a_standby_holds_what_the_inventories_name_and_lists_nothing_when_it_takes_over() {
    let cluster = cluster_with((0..10).map(|number| tenants::with_extension(number, &three_kinds())));
    let launch =
        || cluster.launch(|| elected(kelson_examples::extension::controller())).declared_rights().run();
    let leader = launch();
    cluster.settle();
    let standby = launch();
    add(&cluster, tenants::with_extension(10, &three_kinds()));
    add(&cluster, tenants::with_extension(0, &[map("map")]));
    cluster.delete::<Extension>((&*namespace(1), "bundle"));
    cluster.settle();
    let keys = |operator: &kelson_fake::Running| {
        Vec::from_iter(operator.watches().into_iter().map(|watch| watch.key))
    };
    assert_eq!((keys(&standby), keys(&leader).len()), (keys(&leader), 1 + 9 * 4 + 2));
    assert_eq!(standby.writes(), [""; 0]);

    standby.clear();
    leader.stop();
    cluster.advance(seconds(2));
    assert!(standby.passes().len() >= 10 && standby.calls(Match::verb(Verb::List)).is_empty());
    assert!(standby.watches().iter().all(|watch| watch.holders.len() == 1), "only the owners hold them now");
    assert_eq!(standby.writes(), [""; 0]);
}

#[test]
fn a_standby_does_not_act_as_an_account_that_was_edited_into_an_inventory() {
    use kelson_tests::bundles::{INVENTORY, entry, inventory};
    let cluster = cluster_with((0..2).map(|number| tenants::with_extension(number, &[])));
    let launch = || cluster.run(|| elected(kelson_examples::extension::controller()));
    let (leader, standby) = (launch(), launch());
    cluster.settle();
    leader.crash();
    let forged =
        inventory(&[entry("content", "v1/Secret", &namespace(1), Some((&namespace(1), "installer")))]);
    cluster.edit((&*namespace(0), "bundle"), |extension: &mut Extension| {
        extension.metadata.annotations = Some([(INVENTORY.into(), forged)].into());
    });
    cluster.advance(seconds(1));
    assert_eq!(standby.watches().len(), 1);
}

#[test]
fn a_small_text_that_would_take_much_memory_is_refused() {
    let level = |name, alias: &str| format!("{name}: &{name} [{}]\n", format!("*{alias},").repeat(30));
    let nested = "{a: ".repeat(10) + "1" + &"}".repeat(10);
    let text = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m}}\na: &a {nested}\n");
    let mut bundle = extension("bundle", &[]);
    bundle.spec.manifests = Some(text + &level("b", "a") + &level("c", "b") + &level("d", "c"));
    let cluster = cluster_with([tenants::with_extension(0, &[]), vec![within(&namespace(0), json!(bundle))]]);
    let _operator = cluster.run(kelson_examples::extension::controller);
    cluster.settle();
    let ready = cluster.ready::<Extension>((&*namespace(0), "bundle"));
    assert!(ready.reason == "InvalidManifests" && ready.message.contains("28 MiB of memory"), "{ready}");
}

#[test]
fn large_lists_wait_for_memory_and_small_ones_do_not() {
    // About 20 MiB with its working copies, nearly all in a field that the server ignores.
    let large = json!({"apiVersion": "v1", "kind": "Service", "metadata": {}, "spec": {"clusterIP": "None"},
        "status": vec![json!({"a": 1}); 10_000]});
    let content = move |cx: &Context, _: &Extension| {
        let mut object = if cx.key().name() == "small" { map("small") } else { large.clone() };
        object["metadata"]["name"] = cx.key().name().into();
        Ok([object])
    };
    let owners =
        |number, count| tenant(number, (0..count).map(|name| json!(extension(&format!("e{name}"), &[]))));
    let cluster = cluster_with([owners(0, 4), owners(1, 3), owners(2, 3)]);
    let stalled = cluster.inject(
        Match::writes().when(|call| call.kind().unwrap().name() == "Service"),
        Fault::stall(seconds(10)),
    );
    let _operator = cluster.run(move || Controller::new("bundle", Objects::new("content", content.clone())));
    add(&cluster, tenant(0, [json!(extension("small", &[]))]));
    cluster.advance(seconds(1));
    assert_eq!(stalled.hits(), 4);
    assert!(cluster.objects("v1/ConfigMap").get((&*namespace(0), "small")).is_ok());
    cluster.advance(seconds(30));
    assert_eq!(cluster.objects("v1/Service").list().unwrap().len(), 10);
}
