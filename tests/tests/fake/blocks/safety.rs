//! Ways in which data could be lost.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret};
use kelson::prelude::*;
use kelson_examples::{
    blocks::{RedisSpec, redis},
    shop::{self, Shop},
};
use kube::ResourceExt;

use super::{controller, inline, managed, redis_spec, set_input, with_shop};

#[test]
fn a_wish_to_retain_holds_although_the_claim_cannot_be_written_or_no_pass_came_between() {
    for is_seen in [true, false] {
        let cluster = with_shop(|spec| spec.cache.storage = Some("2Gi".into()));
        let operator = cluster.run(shop::controller);
        cluster.settle();
        if !is_seen {
            operator.crash();
        }
        cluster.edit::<Shop>("s", |shop| shop.spec.cache = RedisSpec { retain: true, ..redis_spec() });
        cluster.settle();
        cluster.delete_with::<Shop>(
            "s",
            if is_seen { Propagation::Foreground } else { Propagation::Background },
        );
        operator.restart();
        cluster.settle();
        assert!(cluster.get::<Shop>("s").is_none());
        assert!(
            cluster.get::<PersistentVolumeClaim>("s-cache-data").is_some()
                && cluster.get::<Secret>("s-cache-password").is_some()
        );

        cluster.create(&Shop::new(
            "s",
            shop::ShopSpec { image: "i".into(), cache: redis_spec(), ..Default::default() },
        ));
        cluster.settle();
        assert!(cluster.ready::<Shop>("s").message.ends_with("a claim cannot shrink from 2Gi to 1Gi"));
        cluster.delete::<PersistentVolumeClaim>("s-cache-data");
        cluster.settle();
        assert!(
            managed(&cluster).contains(&"s-cache-data".into()),
            "the owner is woken when the old claim goes"
        );
    }
}

#[test]
fn nothing_is_pruned_before_the_node_that_replaces_it_has_been_written() {
    let cluster = with_shop(|spec| spec.image = "waits".into());
    let old = cluster.run(|| {
        inline(
            Block::new(|b| {
                ["same", "moved"]
                    .into_iter()
                    .for_each(|name| _ = b.manage(name, (), |_, ()| Ok(Secret::default())))
            })
            .under("m"),
        )
    });
    cluster.settle();
    old.stop();
    let moved = cluster.get::<Secret>("s-m-moved").unwrap().uid();
    let _new = cluster.run(|| {
        let block = Block::new(|b| {
            let gate = b.manage("gate", (), |scope: &Scope<String>, ()| {
                Ok(if scope.input() == "waits" {
                    Desired::hold("not yet")
                } else {
                    Desired::Object(ConfigMap::default())
                })
            });
            b.manage("same", gate, |_, _| Ok(ConfigMap::default()));
            b.manage("successor", gate, |_, _| {
                Ok(Secret {
                    metadata: kube::core::ObjectMeta { name: Some("s-m-moved".into()), ..Default::default() },
                    ..Secret::default()
                })
            });
        });
        inline(block.under("m"))
    });
    cluster.settle();
    assert_eq!(managed(&cluster), ["s-m-moved", "s-m-same"]);
    set_input(&cluster, "goes");
    assert!(cluster.get::<Secret>("s-m-same").is_none() && cluster.get::<ConfigMap>("s-m-same").is_some());
    assert_eq!(cluster.get::<Secret>("s-m-moved").unwrap().uid(), moved);
}

#[test]
fn what_was_retained_under_a_former_path_is_adopted_again() {
    let mounted = |name| redis().mount(name, |shop: &Shop| shop.spec.sessions.clone());
    let retained = || Some(RedisSpec { retain: true, ..redis_spec() });
    let cluster = with_shop(|spec| spec.sessions = retained());
    cluster.auto_ready(Duration::ZERO);
    let old = cluster.run(move || controller(mounted("old")));
    cluster.settle();
    let password = cluster.get::<Secret>("s-old-password").unwrap().data;
    cluster.edit::<Shop>("s", |shop| shop.spec.sessions = None);
    cluster.settle();
    old.stop();

    let _new = cluster.run(move || controller(mounted("new")).former_path("old", "new"));
    cluster.edit::<Shop>("s", |shop| shop.spec.sessions = retained());
    cluster.settle();
    assert_eq!(
        managed(&cluster),
        ["s-new-config", "s-new-server", "s-new-service", "s-old-data", "s-old-password"]
    );
    assert_eq!(cluster.get::<Secret>("s-old-password").unwrap().data, password);
}
