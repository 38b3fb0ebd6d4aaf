//! Lists and watches.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use std::{future::ready, time::Duration};

use futures::StreamExt;
use kelson::{
    object::RawObject,
    port::{Page, Query, Reason, WatchEvent},
};
use serde_json::json;

use super::{
    Session,
    samples::{MAP, named},
};

fn names(page: &Page) -> Vec<&str> {
    page.items.iter().map(RawObject::name).collect()
}

/// The first `count` events after `version`, each as its description and its version.
async fn events(session: &Session, query: &Query, version: &str, count: usize) -> (Vec<String>, Vec<String>) {
    let stream = session.connection.watch(query, version, Duration::from_secs(120)).await.unwrap();
    let describe = |event| {
        let (what, object) = match event {
            WatchEvent::Added(object) => ("added", object),
            WatchEvent::Modified(object) => ("modified", object),
            WatchEvent::Deleted(object) => ("deleted", object),
            _ => return None,
        };
        Some((format!("{what} {}", object.name()), object.resource_version().to_owned()))
    };
    stream.filter_map(|event| ready(describe(event.unwrap()))).take(count).unzip().await
}

pub async fn pages_show_one_snapshot(session: &Session) {
    let maps = session.of(MAP).await;
    for name in ["d", "a", "b"] {
        maps.create(named(name)).await.unwrap();
    }
    let first = session.connection.list(&maps.query(), 2, None).await.unwrap();
    maps.create(named("c")).await.unwrap();
    maps.delete("d", Default::default()).await.unwrap();
    let second = session.connection.list(&maps.query(), 2, first.next.as_deref()).await.unwrap();
    assert_eq!((names(&first), names(&second)), (vec!["a", "b"], vec!["d"]));
    assert_eq!((&second.version, &second.next), (&first.version, &None));
    assert_eq!(second.items[0].kind(), maps.served.kind());
}

pub async fn selectors_narrow_a_list(session: &Session) {
    let secrets = session.of("v1/Secret").await;
    for (name, labels, r#type) in
        [("a", json!({"tier": "web"}), "x"), ("b", json!({"tier": "db"}), "y"), ("c", json!({}), "y")]
    {
        secrets.create(json!({"metadata": {"name": name, "labels": labels}, "type": r#type})).await.unwrap();
    }
    let labelled = |selector: &str| secrets.query().matching(selector.parse().unwrap());
    for (query, expected) in [
        (labelled("tier"), vec!["a", "b"]),
        (labelled("tier notin (web)"), vec!["b", "c"]),
        (labelled("tier").field("type", "y"), vec!["b"]),
        (secrets.query().field("metadata.name", "c"), vec!["c"]),
    ] {
        assert_eq!(names(&session.connection.list(&query, 10, None).await.unwrap()), expected);
    }
    let unknown = session.connection.list(&secrets.query().field("data.x", "y"), 10, None).await;
    assert_eq!(unknown.unwrap_err().reason(), Reason::BadRequest);
}

pub async fn a_watch_resumes_from_a_version(session: &Session) {
    let maps = session.of(MAP).await;
    let start = session.connection.list(&maps.query(), 1, None).await.unwrap().version;
    maps.create(named("a")).await.unwrap();
    for _the_second_changes_nothing in 0..2 {
        maps.merge("a", json!({"data": {"x": "1"}})).await.unwrap();
    }
    maps.delete("a", Default::default()).await.unwrap();
    let (all, versions) = events(session, &maps.query(), &start, 3).await;
    assert_eq!(all, ["added a", "modified a", "deleted a"]);
    assert_ne!(versions[2], versions[1]);
    assert_eq!(events(session, &maps.query(), &versions[0], 2).await.0, all[1..]);
}

pub async fn leaving_a_selector_looks_like_a_deletion(session: &Session) {
    let maps = session.of(MAP).await;
    let made = maps.create(named("a")).await.unwrap();
    maps.merge("a", json!({"metadata": {"labels": {"ours": "yes"}}})).await.unwrap();
    let left = maps.merge("a", json!({"metadata": {"labels": null}})).await.unwrap();
    let ours = maps.query().matching("ours".parse().unwrap());
    let (seen, versions) =
        events(session, &ours, made["metadata"]["resourceVersion"].as_str().unwrap(), 2).await;
    assert_eq!(seen, ["added a", "deleted a"]);
    assert_eq!(versions[1], left["metadata"]["resourceVersion"]);
}

pub async fn a_watch_ends_at_its_timeout(session: &Session) {
    let query = session.of(MAP).await.query();
    let version = session.connection.list(&query, 1, None).await.unwrap().version;
    let stream = session.connection.watch(&query, &version, Duration::from_secs(1)).await.unwrap();
    assert!(stream.all(|event| ready(matches!(event, Ok(WatchEvent::Bookmark(_))))).await);
}
