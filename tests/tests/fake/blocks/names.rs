//! Names that pass from one node to another.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson::prelude::*;
use kelson_examples::shop::Shop;

use super::{inline, managed, set_input, with_shop};

/// The input's two letters name the objects of `a` and `b`, with `-` for none. `user` takes both.
fn turns(retains: [bool; 2]) -> Controller<Shop> {
    inline(Block::new(|b| {
        let [first, second] = [("a", 0), ("b", 1)].map(|(node, index)| {
            let desired = move |scope: &Scope<String>, ()| {
                let mut map =
                    ConfigMap { data: Some([("node".into(), node.into())].into()), ..Default::default() };
                map.metadata.name = Some(scope.input()[index..=index].into());
                Ok(Some(map).filter(|map| map.metadata.name.as_deref() != Some("-")))
            };
            b.manage::<ConfigMap, _, _>(node, (), desired).retain_if(move |_| retains[index])
        });
        b.manage("user", (first.optional(), second.optional()), |_, _| Ok(Secret::default()));
    }))
}

fn node_of(cluster: &kelson_fake::Cluster, name: &str) -> String {
    cluster.get::<ConfigMap>(name).unwrap().data.unwrap().remove("node").unwrap()
}

#[test]
fn two_nodes_under_one_consumer_take_turns_with_a_name() {
    let cluster = with_shop(|spec| spec.image = "x-".into());
    let _operator = cluster.run(|| turns([false; 2]));
    cluster.settle();
    for (input, holder) in [("-x", "b"), ("x-", "a"), ("yx", "b"), ("xz", "a")] {
        set_input(&cluster, input);
        assert_eq!(cluster.ready::<Shop>("s"), "True", "{input}");
        assert_eq!(node_of(&cluster, "x"), holder);
    }
    assert_eq!(managed(&cluster), ["s-user", "x", "z"]);
    set_input(&cluster, "zx");
    assert_eq!([node_of(&cluster, "z"), node_of(&cluster, "x")], ["a", "b"]);
}

#[test]
fn a_retained_object_passes_only_to_a_node_that_retains_it() {
    for (retains, expected) in [(false, ["a", "NameClash"]), (true, ["b", "Ready"])] {
        let cluster = with_shop(|spec| spec.image = "x-".into());
        let _operator = cluster.run(move || turns([true, retains]));
        cluster.settle();
        set_input(&cluster, "-x");
        assert_eq!([node_of(&cluster, "x"), cluster.ready::<Shop>("s").reason], expected);
    }
}
