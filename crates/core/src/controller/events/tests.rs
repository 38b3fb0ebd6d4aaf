use async_trait::async_trait;
use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio::time::{Instant, advance, sleep};

use super::{
    buffer::{CAPACITY, RESERVE},
    *,
};
use crate::{
    controller::test_ports::{Measures, ports},
    object::{Key, RawObject},
    port::{Api, Severity},
};

#[derive(Default)]
struct Server {
    requests: Mutex<Vec<Request>>,
    /// How the next request fails. A timeout never answers.
    failure: Mutex<Option<Reason>>,
}

#[async_trait]
impl Api for Server {
    async fn send(&self, request: &Request) -> Result<Option<RawObject>, ApiError> {
        self.requests.lock().push(request.clone());
        let failure = self.failure.lock().take();
        match failure {
            Some(Reason::Timeout) => std::future::pending().await,
            Some(reason) => Err(ApiError::new(reason, "no")),
            None => Ok(None),
        }
    }
}

impl Server {
    fn writes(&self) -> Vec<(&'static str, Value)> {
        let summary = |request: &Request| (request.verb(), request.body().unwrap()["count"].clone());
        self.requests.lock().iter().map(summary).collect()
    }
}

fn started() -> (Recorder, Arc<Server>, Arc<Measures>) {
    let server = Arc::new(Server::default());
    let (ports, measures) = ports(server.clone(), SignedDuration::from_millis(1500));
    (start(&ports, None), server, measures)
}

fn event(owner: impl ToString, message: impl ToString) -> Event {
    Event {
        controller: "site".into(),
        kind: Kind::new("example.com/v1", "Site"),
        key: ("shop", owner.to_string()).into(),
        uid: "u".into(),
        severity: Severity::Normal,
        reason: "Created".into(),
        message: message.to_string(),
    }
}

fn warning(event: Event) -> Event {
    Event { severity: Severity::Warning, ..event }
}

#[tokio::test(start_paused = true)]
async fn identical_events_become_one_object_with_a_count() {
    let (recorder, server, _) = started();
    (0..100).for_each(|_| recorder.record(event("web", "made it")));
    recorder.flush().await;
    advance(Duration::from_secs(60)).await;
    recorder.record(event("web", "made it"));
    recorder.flush().await;

    let [create, patch] = &server.requests.lock()[..] else { panic!("expected two requests") };
    let expected = json!({"apiVersion": "v1", "kind": "Event",
        "metadata": {"namespace": "shop", "name": patch.key.name()},
        "involvedObject":
            {"apiVersion": "example.com/v1", "kind": "Site", "namespace": "shop", "name": "web", "uid": "u"},
        "type": "Normal", "reason": "Created", "message": "made it", "count": 100,
        "source": {"component": "site"}, "reportingComponent": "site",
        "firstTimestamp": "1970-01-01T00:00:01Z", "lastTimestamp": "1970-01-01T00:00:01Z"});
    assert_eq!(create.body(), Some(&expected));
    assert_eq!(patch.body(), Some(&json!({"count": 101, "lastTimestamp": "1970-01-01T00:01:01Z"})));
}

#[tokio::test(start_paused = true)]
async fn an_event_that_the_server_expired_is_made_again() {
    let (recorder, server, measures) = started();
    for failure in [None, Some(Reason::NotFound)] {
        *server.failure.lock() = failure;
        recorder.record(event("web", "made it"));
        recorder.flush().await;
    }
    assert_eq!(server.writes(), [("create", json!(1)), ("patch", json!(2)), ("create", json!(2))]);
    assert_eq!(*measures.dropped.lock(), 0);
}

#[tokio::test(start_paused = true)]
async fn any_owner_and_any_text_give_a_valid_event() {
    let (recorder, server, _) = started();
    let names = [("system:Node.", "system-node"), ("日本", "event"), (&"a".repeat(253), &"a".repeat(236))];
    for (name, stem) in names {
        recorder.record(Event { key: Key::new(None, name), ..event("", "é".repeat(5000)) });
        recorder.flush().await;
        let request = server.requests.lock().pop().unwrap();
        assert_eq!(request.key.namespace(), Some("default"));
        assert_eq!(request.key.name().split_once('.').map(|(stem, id)| (stem, id.len())), Some((stem, 16)));
        assert_eq!(request.body().unwrap()["involvedObject"].get("namespace"), None);
        assert_eq!(request.body().unwrap()["message"], "é".repeat(510) + "...");
    }
}

#[tokio::test(start_paused = true)]
async fn a_noisy_owner_is_limited_but_not_its_warnings_nor_other_owners() {
    let (recorder, server, measures) = started();
    (0..40).for_each(|n| recorder.record(event("noisy", n)));
    recorder.record(warning(event("noisy", "broken")));
    recorder.record(event("quiet", "made it"));
    advance(Duration::from_secs(30)).await;
    (40..42).for_each(|n| recorder.record(event("noisy", n)));
    recorder.flush().await;
    assert_eq!((server.writes().len(), *measures.dropped.lock()), (28, 16));
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_bounded_and_paced_and_leaves_room_for_warnings() {
    let (recorder, server, measures) = started();
    (0..2000).for_each(|owner| recorder.record(event(owner, "made it")));
    assert_eq!(*measures.dropped.lock(), 2000 - (CAPACITY - RESERVE));
    (0..2000).for_each(|owner| recorder.record(warning(event(owner, "broken"))));
    assert_eq!(*measures.dropped.lock(), 4000 - CAPACITY);

    sleep(Duration::from_millis(1010)).await;
    assert_eq!(server.writes().len(), 125);
    recorder.flush().await;
    assert_eq!(server.writes().len(), CAPACITY);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_or_hangs_loses_only_its_own_event() {
    for failure in [Reason::Forbidden, Reason::Timeout] {
        let ((recorder, server, measures), start) = (started(), Instant::now());
        *server.failure.lock() = Some(failure);
        (0..2).for_each(|n| recorder.record(event("web", n)));
        recorder.flush().await;
        assert!(start.elapsed() <= FLUSH_TIMEOUT);
        advance(WRITE_TIMEOUT).await;
        recorder.flush().await;
        assert_eq!((server.writes().len(), *measures.dropped.lock()), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn the_task_ends_with_the_recorder() {
    let (recorder, server, _) = started();
    recorder.record(event("web", "made it"));
    recorder.flush().await;
    drop(recorder);
    tokio::task::yield_now().await;
    assert_eq!(Arc::strong_count(&server), 1);
}
