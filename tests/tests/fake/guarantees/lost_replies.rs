//! A write lands, its reply is lost, and the watch is silent, so the cache shows the object as it was.

use k8s_openapi::api::core::v1::ServiceAccount;

use super::*;

/// Edits the knobs, and loses the reply to the first of `writes`. Returns what ends the silence.
fn lose<'a, T: kelson::Object>(stage: &'a Stage, writes: Match, knobs: &str) -> impl FnOnce() + use<'a, T> {
    let watches = Match::verb(Verb::Watch).of::<T>();
    stage.black_hole_watches(watches.clone());
    let lost = stage.inject(writes.of::<T>().once(), Fault::lost_reply());
    stage.edit_only(knobs);
    stage.advance(std::time::Duration::from_millis(1));
    assert_eq!(lost.hits(), 1);
    move || {
        stage.expire_watches(watches);
        stage.rest();
    }
}

#[test]
fn an_object_stays_while_only_the_cache_shows_its_consumer_without_it() {
    let stage = Stage::new("name=q", || {
        let block = Block::<AppSpec>::new(|b| {
            let config = b.manage("config", (), |_, ()| Ok(map("v")));
            b.manage("consumer", config, |_, config| {
                let mut consumer = ServiceAccount::default();
                consumer.annotations_mut().insert("uses".into(), config.name_any());
                Ok(consumer)
            });
        });
        block.mount("m", spec).rename("config", |app| knob(&app.spec, "name"))
    });
    let used = || stage.get::<ServiceAccount>("a-m-consumer").unwrap().annotations()["uses"].clone();
    let catch_up = lose::<ServiceAccount>(&stage, Match::writes(), "name=r");
    stage.edit_only("name=q");
    stage.advance(seconds(5));
    assert_eq!((used(), stage.names::<ConfigMap>()), ("r".into(), items("q r")));
    catch_up();
    assert_eq!((used(), stage.names::<ConfigMap>()), ("q".into(), items("q")));
}

#[test]
fn an_object_is_not_taken_over_while_only_the_cache_has_its_successor() {
    let stage = Stage::new("first=q", || {
        let child =
            |id| Child::new(id, move |_, app: &App| Ok(knob(&app.spec, id).map(|name| named(&name, id))));
        always![child("first"), child("second")]
    });
    let value = |name| stage.get::<ConfigMap>(name)?.data?.remove("value");
    let values = || ["q", "r"].map(|name| value(name).unwrap_or_default());
    let catch_up = lose::<ConfigMap>(&stage, Match::verb(Verb::Delete), "first=r");
    stage.edit_only("first=q second=r");
    stage.advance(seconds(5));
    assert_eq!(values(), ["", "first"]);
    catch_up();
    assert_eq!(values(), ["first", "second"]);
}

#[test]
fn an_orphaning_keeps_a_backup_whose_original_only_the_cache_has() {
    let stage = Stage::new("", || {
        let secret = Child::new("login", |cx, app: &App| {
            let fresh = || [("password".into(), k8s_openapi::ByteString(cx.random_text(16).into()))].into();
            let data = Some(cx.live::<Secret>()?.and_then(|live| live.data).unwrap_or_else(fresh));
            Ok(Secret { data, type_: knob(&app.spec, "type"), ..Secret::default() })
        });
        secret.unowned().recreate(Propagation::Background)
    });
    let passwords = || Vec::from_iter(stage.list::<Secret>().into_iter().map(|secret| secret.data));
    let before = passwords();
    let catch_up = lose::<Secret>(&stage, Match::verb(Verb::Delete), "type=example.com/other");
    stage.delete_with::<App>("a", Propagation::Orphan);
    stage.advance(seconds(5));
    catch_up();
    assert_eq!((stage.names::<App>(), passwords()), (vec![], before));
}

#[test]
fn a_successor_that_cannot_be_read_is_not_confirmed() {
    let stage = Stage::new("name=q", || {
        Child::new("map", |_, app: &App| Ok(knob(&app.spec, "name").map(|name| named(&name, "v"))))
    });
    let catch_up = lose::<ConfigMap>(&stage, Match::verb(Verb::Delete), "name=r");
    let refusal = stage.inject(Match::verb(Verb::Get).of::<ConfigMap>(), Fault::error(Reason::Forbidden));
    stage.edit_only("name=q");
    stage.advance(seconds(5));
    assert_eq!(stage.names::<ConfigMap>(), ["r"]);
    refusal.remove();
    catch_up();
    assert_eq!(stage.names::<ConfigMap>(), ["q"]);
}
