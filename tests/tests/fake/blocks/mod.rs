//! Blocks, through whole operators on the fake cluster. A Shop is the owner throughout.

mod names;
mod nodes;
mod properties;
mod safety;
mod setup;
mod shop;
mod teardown;

use kelson::prelude::*;
use kelson_examples::{
    blocks::{Database, RedisSpec},
    shop::{Shop, ShopSpec},
};
use kelson_fake::Cluster;

fn redis_spec() -> RedisSpec {
    RedisSpec { image: Some("redis:7".into()), storage: Some("1Gi".into()), ..RedisSpec::default() }
}

/// A cluster that holds the Shop `s`.
fn with_shop(change: impl FnOnce(&mut ShopSpec)) -> Cluster {
    let cluster = Cluster::new();
    cluster.install::<Shop>();
    cluster.install::<Database>();
    let mut spec = ShopSpec { image: "shop:1".into(), cache: redis_spec(), ..ShopSpec::default() };
    change(&mut spec);
    cluster.create(&Shop::new("s", spec));
    cluster
}

fn controller(tree: impl Step<Shop>) -> Controller<Shop> {
    Controller::new("test", tree).conditions(|shop| &mut shop.status.get_or_insert_default().conditions)
}

/// Runs a block whose input is the Shop's image, which the tests use as a free-form knob.
fn inline(block: Block<String>) -> Controller<Shop> {
    controller(block.inline(|shop: &Shop| shop.spec.image.clone()))
}

fn set_input(cluster: &Cluster, input: &str) {
    cluster.edit::<Shop>("s", |shop| shop.spec.image = input.into());
    cluster.settle();
}

/// The names of the objects that carry a controller's label, sorted.
fn managed(cluster: &Cluster) -> Vec<String> {
    let all = cluster
        .everything()
        .into_iter()
        .filter(|object| object.labels().contains_key("kelson.dev/controller"));
    let mut names: Vec<_> = all.map(|object| object.name().to_owned()).collect();
    names.sort();
    names
}

/// The names in the entries of a journal that start with `verb`, in order, without the Shop's own.
fn names(journal: &[impl ToString], verb: &str) -> Vec<String> {
    let lines = journal
        .iter()
        .map(ToString::to_string)
        .filter(|line| line.starts_with(verb) && !line.contains("Shop"));
    lines.map(|line| line.rsplit('/').next().unwrap().to_owned()).collect()
}
