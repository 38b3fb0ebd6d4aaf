use futures::future::{pending, ready};
use jiff::SignedDuration;
use mockall::Sequence;
use serde_json::json;
use tokio::time::{Instant, advance, sleep};

use super::{
    buffer::{CAPACITY, RESERVE},
    *,
};
use crate::{
    object::Key,
    port::Severity,
    testing::{MockCache, MockMetrics, ports},
};

/// The writes that a test expects, in order.
#[derive(Default)]
struct Server(MockCache, Sequence);

impl Server {
    /// `times` writes that pass `check`. They fail for this reason, if there is one; a timeout never answers.
    fn expect(
        mut self,
        times: usize,
        failure: Option<Reason>,
        check: impl Fn(&Request) -> bool + Send + 'static,
    ) -> Self {
        let writes = self
            .0
            .expect_send()
            .withf(move |identity, request, _| *identity == Identity::Operator && check(request));
        writes.times(times).in_sequence(&mut self.1).returning(move |_, _, _| match failure {
            Some(Reason::Timeout) => pending().boxed(),
            Some(reason) => ready(Err(ApiError::new(reason, "no"))).boxed(),
            None => ready(Ok(None)).boxed(),
        });
        self
    }

    /// Runs `test` with a recorder that must drop this many events, and then checks the mocks.
    async fn run(self, dropped: usize, test: impl AsyncFnOnce(&Recorder)) {
        let mut metrics = MockMetrics::new();
        metrics
            .expect_observe()
            .withf(|measure| matches!(measure, Measure::EventDropped))
            .times(dropped)
            .return_const(());
        let ports = ports(self.0, metrics, SignedDuration::from_millis(1500));
        test(&start(&ports, None)).await;
        tokio::task::yield_now().await;
        // The mocks are checked when they are dropped, which must be here and not in that task.
        assert_eq!(Arc::strong_count(&ports.cache), 1, "the task ends with the recorder");
    }
}

fn is(verb: &'static str, count: u32) -> impl Fn(&Request) -> bool {
    move |request| request.verb() == verb && request.body().unwrap()["count"] == count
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
    let name = Arc::new(Mutex::new(String::new()));
    let created = name.clone();
    let is_create = move |request: &Request| {
        let expected = json!({"apiVersion": "v1", "kind": "Event",
            "metadata": {"namespace": "shop", "name": request.key.name()},
            "involvedObject":
                {"apiVersion": "example.com/v1", "kind": "Site", "namespace": "shop", "name": "web", "uid": "u"},
            "type": "Normal", "reason": "Created", "message": "made it", "count": 100,
            "source": {"component": "site"}, "reportingComponent": "site",
            "firstTimestamp": "1970-01-01T00:00:01Z", "lastTimestamp": "1970-01-01T00:00:01Z"});
        let fits = request.body() == Some(&expected);
        if fits {
            *created.lock() = request.key.name().into();
        }
        fits
    };
    let is_patch = move |request: &Request| {
        request.key.name() == *name.lock()
            && request.body() == Some(&json!({"count": 101, "lastTimestamp": "1970-01-01T00:01:01Z"}))
    };
    let server = Server::default().expect(1, None, is_create).expect(1, None, is_patch);
    let test = async |recorder: &Recorder| {
        (0..100).for_each(|_| recorder.record(event("web", "made it")));
        recorder.flush().await;
        advance(Duration::from_secs(60)).await;
        recorder.record(event("web", "made it"));
        recorder.flush().await;
    };
    server.run(0, test).await;
}

#[tokio::test(start_paused = true)]
async fn an_event_that_the_server_expired_is_made_again() {
    let server = Server::default()
        .expect(1, None, is("create", 1))
        .expect(1, Some(Reason::NotFound), is("patch", 2))
        .expect(1, None, is("create", 2));
    let test = async |recorder: &Recorder| {
        for _ in 0..2 {
            recorder.record(event("web", "made it"));
            recorder.flush().await;
        }
    };
    server.run(0, test).await;
}

#[tokio::test(start_paused = true)]
async fn any_owner_and_any_text_give_a_valid_event() {
    let names = [
        ("system:Node.".into(), "system-node".into()),
        ("日本".into(), "event".into()),
        ("a".repeat(253), "a".repeat(236)),
    ];
    for (name, stem) in names {
        let is_valid = move |request: &Request| {
            let body = request.body().unwrap();
            request.key.namespace() == Some("default")
                && request.key.name().split_once('.').map(|(stem, id)| (stem, id.len())) == Some((&stem, 16))
                && body["involvedObject"].get("namespace").is_none()
                && body["message"] == "é".repeat(510) + "..."
        };
        let test = async |recorder: &Recorder| {
            recorder.record(Event { key: Key::new(None, &name), ..event("", "é".repeat(5000)) });
            recorder.flush().await;
        };
        Server::default().expect(1, None, is_valid).run(0, test).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_noisy_owner_is_limited_but_not_its_warnings_nor_other_owners() {
    let test = async |recorder: &Recorder| {
        (0..40).for_each(|n| recorder.record(event("noisy", n)));
        recorder.record(warning(event("noisy", "broken")));
        recorder.record(event("quiet", "made it"));
        advance(Duration::from_secs(30)).await;
        (40..42).for_each(|n| recorder.record(event("noisy", n)));
        recorder.flush().await;
    };
    Server::default().expect(28, None, is("create", 1)).run(16, test).await;
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_bounded_and_paced_and_leaves_room_for_warnings() {
    let flushed = Instant::now() + Duration::from_millis(1010);
    let is_of = move |severity: &'static str, is_flushed: bool| {
        move |request: &Request| {
            request.body().unwrap()["type"] == severity && (Instant::now() >= flushed) == is_flushed
        }
    };
    let server = Server::default()
        .expect(125, None, is_of("Normal", false))
        .expect(CAPACITY - RESERVE - 125, None, is_of("Normal", true))
        .expect(RESERVE, None, is_of("Warning", true));
    let test = async |recorder: &Recorder| {
        (0..2000).for_each(|owner| recorder.record(event(owner, "made it")));
        (0..2000).for_each(|owner| recorder.record(warning(event(owner, "broken"))));
        sleep(Duration::from_millis(1010)).await;
        recorder.flush().await;
    };
    server.run(4000 - CAPACITY, test).await;
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_or_hangs_loses_only_its_own_event() {
    for failure in [Reason::Forbidden, Reason::Timeout] {
        let has =
            |message: &'static str| move |request: &Request| request.body().unwrap()["message"] == message;
        let test = async |recorder: &Recorder| {
            let start = Instant::now();
            (0..2).for_each(|n| recorder.record(event("web", n)));
            recorder.flush().await;
            assert!(start.elapsed() <= FLUSH_TIMEOUT);
            advance(WRITE_TIMEOUT).await;
            recorder.flush().await;
        };
        Server::default().expect(1, Some(failure), has("0")).expect(1, None, has("1")).run(1, test).await;
    }
}
