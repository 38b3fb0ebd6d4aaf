use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson::prelude::*;
use kelson_examples::{blocks::redis, shop::Shop};

use super::{controller, inline, managed, redis_spec, with_shop};

fn faults(controller: Controller<Shop>) -> String {
    Operator::from(controller).check().unwrap_err().to_string()
}

fn empty<I>(_: &Scope<I>, (): ()) -> Result<ConfigMap> {
    Ok(ConfigMap::default())
}

fn here(line: u32) -> String {
    format!("{}:{line}:", file!())
}

#[test]
fn a_duplicate_name_names_both_places() {
    let line = line!();
    let block = Block::new(|b| {
        b.manage("a", (), empty);
        b.manage("a", (), empty);
    });
    let faults = faults(inline(block));
    assert!(
        faults.contains("the path a is used at")
            && faults.contains(&here(line + 2))
            && faults.contains(&here(line + 3)),
        "{faults}"
    );
}

#[test]
fn a_handle_of_another_block_names_both_places() {
    let (mut stolen, line) = (None, line!());
    let _other = Block::<(), ()>::new(|b| stolen = Some(b.manage("a", (), empty).handle()));
    let block = Block::new(|b| _ = b.manage("b", stolen.unwrap().order_only(), empty));
    let faults = faults(inline(block));
    assert!(
        faults.contains("b: the node at")
            && faults.contains(&here(line + 1))
            && faults.contains(&here(line + 2)),
        "{faults}"
    );
}

#[test]
fn two_paths_that_give_one_name_are_refused() {
    let block = Block::new(|b| {
        b.manage("a-b", (), empty);
        b.mount("a", Block::<String>::new(|b| _ = b.manage("b", (), empty)), String::clone);
    });
    assert!(faults(inline(block)).ends_with("a-b and a/b both give the ConfigMap name <owner>-a-b"));
}

#[test]
fn a_rename_onto_another_node_is_refused_before_anything_is_written() {
    let cluster = with_shop(|_| {});
    let _operator = cluster.run(|| {
        let block =
            Block::<(), ()>::new(|b| ["a", "b"].into_iter().for_each(|name| _ = b.manage(name, (), empty)));
        controller(block.mount("m", |_: &Shop| ()).rename("b", |_| "s-m-a".to_owned()))
    });
    cluster.settle();
    assert_eq!(cluster.ready::<Shop>("s"), "False NameClash: m: m/a and m/b both want ConfigMap s-m-a");
    assert_eq!(managed(&cluster), [""; 0]);
}

#[test]
fn an_override_of_an_unknown_path_or_kind_lists_the_paths() {
    let mount = || redis().mount("cache", |_: &Shop| redis_spec());
    let expected = r#"cache: cannot rename "nope": no node of one object has that path (the block has: config, password, data, server, service)"#;
    assert!(faults(controller(mount().rename("nope", |_| None))).ends_with(expected));
    assert!(
        faults(controller(mount().transform("config", |_, _: &mut Secret| {})))
            .contains("no node of kind v1/Secret")
    );
}

#[test]
fn cases_that_share_names_can_be_put_under_their_own() {
    let case = || Block::<String>::new(|b| _ = b.manage("a", (), empty));
    let choice = move |second: Block<String>| {
        inline(Block::choice(|cases| {
            cases.case(case(), |_| None);
            cases.case(second, |input: &String| Some(input.clone()));
        }))
    };
    assert!(faults(choice(case())).contains("the path a is used at"));
    let cluster = with_shop(|_| {});
    let _operator = cluster.run(move || choice(case().under("other")));
    cluster.settle();
    assert_eq!(managed(&cluster), ["s-other-a"]);
}

#[test]
fn two_nodes_cannot_share_a_condition() {
    let block = Block::new(|b| ["db-1", "db1"].into_iter().for_each(|name| _ = b.manage(name, (), empty)));
    assert!(faults(inline(block)).ends_with("db1: its condition Db1Ready is another step's or node's too"));
}
