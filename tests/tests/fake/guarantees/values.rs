//! A generated value in use is never lost.

use super::*;

#[test]
fn a_password_follows_a_rename_whichever_labels_were_lost_while_the_operator_was_down() {
    for labels in LABELS {
        let stage = Stage::new("name=x", generated);
        let before = stage.password("x");
        stage.while_down(|stage| {
            stage.unlabel("v1/Secret", "x", labels);
            stage.edit_only("name=y");
        });
        assert_eq!((stage.password("y"), stage.names::<Secret>()), (before, items("y")), "{labels:?}");
    }
}

#[test]
fn a_password_follows_renames_that_the_cache_has_not_shown() {
    let stage = Stage::new("name=x", generated);
    let before = stage.password("x");
    stage.inject(Match::any().of::<Secret>(), Fault::late_events(seconds(5)));
    stage.inject(Match::writes().of::<Secret>().once(), Fault::lost_reply());
    stage.edit_only("name=y");
    stage.advance(seconds(1));
    stage.set("name=z");
    assert_eq!((stage.password("z"), stage.names::<Secret>()), (before, items("z")));
}

#[test]
fn of_two_objects_at_one_path_the_one_with_the_later_values_wins() {
    let stage = Stage::new("name=x", generated);
    let refusal = stage.inject(Match::verb(Verb::Delete), Fault::error(Reason::Forbidden));
    stage.set("name=y");
    stage.merge("v1/Secret", "y", json!({"stringData": {"password": "rotated"}}));
    for name in ["z", "x"] {
        stage.set(&format!("name={name}"));
        assert_eq!(stage.password(name).unwrap(), b"rotated", "{name}");
    }
    refusal.remove();
    stage.rest();
    assert_eq!(stage.names::<Secret>(), ["x"]);
}

#[test]
fn a_rename_onto_an_object_to_adopt_is_refused_if_the_password_would_change() {
    for is_released in [false, true] {
        let stage = Stage::new(if is_released { "name=x keep" } else { "name=y" }, generated);
        if is_released {
            stage.remove(Propagation::Background);
            stage.make("name=y");
        } else {
            stage.apply_yaml(
                "{apiVersion: v1, kind: Secret, metadata: {name: x}, stringData: {password: old}}",
            );
        }
        let before = ["x", "y"].map(|name| stage.password(name));
        stage.set("name=x");
        assert_eq!(["x", "y"].map(|name| stage.password(name)), before);
        assert!(
            stage.state().message.contains("discard the values of Secret default/y"),
            "{}",
            stage.state()
        );

        stage.delete::<Secret>("x");
        stage.rest();
        assert_eq!((&stage.password("x"), stage.names::<Secret>()), (&before[1], items("x")));
    }
}

#[test]
fn a_retained_password_can_be_renamed_and_named_back() {
    let stage = Stage::new("name=x keep", generated);
    let before = stage.password("x");
    stage.set("name=y keep");
    stage.set("name=x keep");
    assert_eq!((stage.password("x"), stage.state() == "True"), (before, true));
}

#[test]
fn the_search_for_a_password_reads_no_strangers_body() {
    let stage = Stage::new("", || when(has_on, login("pw", "pw")));
    stage.set("on");
    let lists = stage.operator.calls(Match::verb(Verb::List).of::<Secret>());
    let is_wide = |query: &&kelson::port::Query| query.labels.matches(&Default::default());
    let wide: Vec<_> =
        lists.iter().filter_map(Call::query).filter(is_wide).map(|query| query.metadata_only).collect();
    assert_eq!(wide, [true]);
}

#[test]
fn a_password_that_both_branches_want_survives_with_its_claim() {
    let stage = Stage::new("", || {
        let data = |name| Child::new(name, |_, _: &App| Ok(claim("data")));
        when(has_on, sequence![login("p1", "pw"), data("d1")])
            .otherwise(sequence![login("p2", "pw"), data("d2")])
    });
    let before = (stage.uid::<Claim>("data"), stage.password("pw"));
    stage.set("on");
    assert_eq!((stage.uid::<Claim>("data"), stage.password("pw")), before);
}

#[test]
fn a_secret_that_is_taken_over_and_replaced_keeps_its_password() {
    let stage = Stage::new("on", || {
        let typed = Child::new("new", |cx, _: &App| {
            let data = cx.live::<Secret>()?.and_then(|live| live.data);
            let mut secret = Secret { data, type_: Some("example.com/other".into()), ..Secret::default() };
            secret.metadata.name = Some("pw".into());
            Ok(secret)
        });
        when(has_on, login("old", "pw")).otherwise(typed)
    });
    let before = stage.password("pw");
    stage.set("");
    assert!(before.is_some());
    assert_eq!((stage.password("pw"), stage.names::<Secret>()), (before, items("pw")));
    assert_eq!(stage.get::<Secret>("pw").unwrap().type_.unwrap(), "example.com/other");
}
