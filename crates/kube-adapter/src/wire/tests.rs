//! What a real server cannot be made to do on demand, against a scripted one on paused time.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Response;
use kelson::{
    object::{Kind, Served},
    port::{Api, ApiError, ListWatch, Operation, Query, Reason, Request},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::Transport;

const DEADLINE: Duration = Duration::from_secs(30);

type Reply = Response<axum::body::Body>;

/// A transport to a server that gives these replies in turn, and the replies that it has left.
fn scripted(replies: impl IntoIterator<Item = Reply>) -> (Transport, Arc<Mutex<Vec<Reply>>>) {
    let left = Arc::new(Mutex::new(Vec::from_iter(replies)));
    let script = left.clone();
    let server = tower::service_fn(move |_| std::future::ready(Ok::<_, Infallible>(script.lock().remove(0))));
    let endpoint = Arc::new(kube::Client::new(server, "default").into());
    (Transport::new(endpoint, "the server".into(), DEADLINE, None), left)
}

fn ok(body: &'static str) -> Reply {
    Response::new(body.into())
}

fn come_back(code: u16, seconds: u64) -> Reply {
    Response::builder().status(code).header("retry-after", seconds).body("busy".into()).unwrap()
}

fn pods() -> Served {
    Served::new(Kind::new("v1", "Pod"), "pods", true)
}

async fn create(transport: &Transport) -> Result<(), ApiError> {
    transport.send(&Request::new(&pods(), ("n", "a"), Operation::Create(json!({})))).await.map(drop)
}

async fn watched(body: &'static str, chunk_size: usize) -> Vec<String> {
    let chunks = body.as_bytes().chunks(chunk_size).map(|chunk| Ok::<_, Infallible>(Bytes::from(chunk)));
    let (transport, _) = scripted([Response::new(axum::body::Body::from_stream(stream::iter(chunks)))]);
    let events = transport.watch(&Query::new(&pods()), "1", DEADLINE).await.unwrap();
    events
        .map(|event| event.map_or_else(|e| format!("{:?}", e.reason()), |event| format!("{event:?}")))
        .collect()
        .await
}

#[tokio::test(start_paused = true)]
async fn a_throttled_call_is_sent_again_when_the_server_says() {
    let (transport, _) = scripted([come_back(429, 2), come_back(429, 3), ok(r#"{"metadata":{"name":"a"}}"#)]);
    let start = Instant::now();
    create(&transport).await.unwrap();
    assert_eq!(start.elapsed(), Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_by_a_count_and_by_the_deadline() {
    for (seconds, attempts) in [(1, 4), (20, 2), (u64::MAX, 1)] {
        let (transport, left) = scripted((0..10).map(|_| come_back(429, seconds)));
        let error = create(&transport).await.unwrap_err();
        assert_eq!(error.reason(), Reason::TooManyRequests);
        assert_eq!(error.retry_after(), Some(Duration::from_secs(seconds)));
        assert_eq!(10 - left.lock().len(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_happened_is_not_sent_again() {
    for (code, reason) in [(500, Reason::Internal), (503, Reason::Unavailable), (504, Reason::Timeout)] {
        let (transport, left) = scripted([come_back(code, 1), ok("{}")]);
        assert_eq!(create(&transport).await.unwrap_err().reason(), reason);
        assert_eq!(left.lock().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_covers_the_body() {
    let stalled = axum::body::Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
    let error = create(&scripted([Response::new(stalled)]).0).await.unwrap_err();
    assert_eq!((error.reason(), error.message()), (Reason::Timeout, "the server did not answer within 30s"));
}

#[tokio::test]
async fn a_malformed_item_does_not_break_its_page() {
    let (transport, _) = scripted([ok(r#"{"metadata":{"resourceVersion":"9","continue":""},
        "items":[{"metadata":{"name":"a"}}, 7, {"metadata":[7]}, {"metadata":{"name":"b"}}]}"#)]);
    let page = transport.list(&Query::new(&pods()), 10, None).await.unwrap();
    assert_eq!(page.items.iter().map(|item| item.name()).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!((page.version.as_str(), page.next), ("9", None));
}

#[tokio::test]
async fn a_reply_that_is_no_list_is_not_an_empty_list() {
    for body in ["{}", "<html>", ""] {
        let error = scripted([ok(body)]).0.list(&Query::new(&pods()), 10, None).await.unwrap_err();
        assert_eq!(error.reason(), Reason::Internal);
    }
}

#[tokio::test]
async fn events_are_the_same_however_they_are_laid_out_and_cut() {
    let body = r#"{"type":"ADDED","object":{"metadata":{"name":"é","resourceVersion":"2"}}}

{"type":"MODIFIED","object":7}
{ "object": {"metadata":{"name":"b","resourceVersion":"3"}}, "type": "DELETED" }
{"type":"MODIFIED","object":{"metadata":{"name":"c","resourceVersion":"4"}},"more":{}}
{"type":"NEWFANGLED","object":{}}
{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"5"}}}
{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired","message":"too old"}}
{"type":"ADDED","object":{"metadata":{"name":"late"}}}
"#;
    let expected = ["Added(Pod é@2)", "Deleted(Pod b@3)", "Modified(Pod c@4)", "Bookmark(\"5\")", "Expired"];
    for chunk_size in [1, 2, 7, 64, 4096] {
        assert_eq!(watched(body, chunk_size).await, expected, "chunks of {chunk_size}");
    }
}

#[tokio::test]
async fn a_watch_that_is_cut_short_or_garbled_ends_in_an_error() {
    assert_eq!(watched(r#"{"type":"ADDED","obj"#, 8).await, ["Unavailable"]);
    assert_eq!(watched("<html>\n", 8).await, ["Internal"]);
}
