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

/// The input lists the set's members, and may say `retain` and `off`.
fn retainable() -> Controller<Shop> {
    let block = Block::new(|b| {
        b.manage("other", (), |_, ()| Ok(Secret::default()));
        b.set("data", (), |scope: &Scope<String>, ()| {
            let ids = scope.input().chars().filter(char::is_ascii_digit);
            Ok(ids.map(|id| (id, Secret::default())).collect::<Vec<_>>())
        })
        .when(|input| !input.contains("off"))
        .retain_if(|input| input.contains("retain"));
    });
    inline(block.under("m"))
}

#[test]
fn what_leaves_in_the_edit_that_asks_to_retain_it_is_released() {
    let uids = |cluster: &kelson_fake::Cluster| {
        ["s-m-data-1", "s-m-data-2"].map(|name| cluster.get::<Secret>(name).map(|secret| secret.uid()))
    };
    for (edit, left) in [("1 retain", &["s-m-data-1", "s-m-other"][..]), ("off retain", &["s-m-other"])] {
        for is_referenced in [true, false] {
            let cluster = with_shop(|spec| spec.image = "12".into());
            if !is_referenced {
                let orphan = [("kelson.dev/orphan".into(), "true".into())];
                cluster.edit::<Shop>("s", |shop| shop.metadata.annotations = Some(orphan.into()));
            }
            let _operator = cluster.run(retainable);
            cluster.settle();
            let before = uids(&cluster);
            cluster.edit::<Shop>("s", |shop| {
                shop.annotations_mut().remove("kelson.dev/orphan");
                shop.spec.image = edit.into();
            });
            cluster.settle();
            assert_eq!(uids(&cluster), before, "{edit}");
            assert_eq!(managed(&cluster), left);

            set_input(&cluster, "12 retain");
            assert_eq!((uids(&cluster), managed(&cluster).len()), (before, 3));
        }
    }
}

#[test]
fn a_wish_to_retain_holds_in_the_teardown_of_an_erased_record() {
    let cluster = with_shop(|spec| spec.image = "1".into());
    let operator = cluster.run(retainable);
    cluster.settle();
    operator.crash();
    cluster
        .edit::<Shop>("s", |shop| (shop.metadata.annotations, shop.spec.image) = (None, "1 retain".into()));
    cluster.delete::<Shop>("s");
    operator.restart();
    cluster.settle();
    assert!(cluster.get::<Shop>("s").is_none() && cluster.get::<Secret>("s-m-data-1").is_some());
}

#[test]
fn one_object_that_lost_its_reference_does_not_turn_a_teardown_into_an_orphaning() {
    for is_going in [false, true] {
        let cluster = with_shop(|_| {});
        cluster.create_namespace("other");
        let operator = cluster.run(|| {
            inline(Block::new(|b| {
                let kept = b.manage("kept", (), |_, ()| Ok(Secret::default()));
                let far = b.manage("far", (), |_, ()| {
                    let mut far = Secret::default();
                    far.metadata.namespace = Some("other".into());
                    Ok(far)
                });
                b.manage("user", (kept, far), |_, _| Ok(ConfigMap::default()));
            }))
        });
        cluster.settle();
        operator.crash();
        cluster.edit::<Secret>("s-kept", |secret| secret.owner_references_mut().clear());
        cluster.edit::<ConfigMap>("s-user", |map| map.finalizers_mut().push("example.com/hold".into()));
        if is_going {
            cluster.delete::<ConfigMap>("s-user");
        }
        cluster.delete::<Shop>("s");
        operator.restart();
        cluster.settle();
        cluster.edit::<ConfigMap>("s-user", |map| map.finalizers_mut().clear());
        cluster.settle();
        let left: Vec<_> = cluster.list::<Secret>().iter().map(ResourceExt::name_any).collect();
        assert_eq!((left, cluster.get::<Shop>("s").is_none()), (vec!["s-kept".into()], true));
    }
}
