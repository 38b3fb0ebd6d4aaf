use std::{io, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kelson::{
    port::{Measure, Metrics, PassResult, Reason},
    prelude::*,
};
use kelson_examples::site::Site;
use kelson_fake::{Fault, Match};
use parking_lot::Mutex;
use tracing::{Dispatch, subscriber::NoSubscriber};

use super::sites::{cluster, operator, page, seconds, site};

#[test]
fn a_repeated_event_is_one_object_with_a_count() {
    let cluster = cluster();
    cluster.launch(operator).store_events().run();
    for text in ["one", "two", "three", "four"] {
        cluster.apply_json(site("default", text));
        cluster.settle();
    }
    let updates =
        cluster.list::<Event>().into_iter().filter(|event| event.reason.as_deref() == Some("Updated"));
    let updates: Vec<_> = updates.map(|event| (event.message.unwrap(), event.count.unwrap())).collect();
    assert_eq!(updates, [("Updated ConfigMap default/web".into(), 3)]);
}

#[test]
fn an_event_that_is_refused_or_hangs_neither_fails_nor_delays_a_pass() {
    for fault in [Fault::error(Reason::Forbidden), Fault::stall(seconds(3600))] {
        let cluster = cluster();
        cluster.inject(Match::writes().of::<Event>(), fault);
        let running = cluster.launch(operator).store_events().run();
        cluster.apply_json(site("default", "one"));
        cluster.advance(seconds(1));
        assert_eq!(running.passes(), [PassResult::Success]);
        cluster.advance(seconds(60));
        assert_eq!(running.measured("EventDropped"), 3);
    }
}

#[test]
fn events_can_be_switched_off() {
    let cluster = cluster();
    cluster.launch(|| operator().events(false)).store_events().run();
    cluster.apply_json(site("default", "one"));
    cluster.settle();
    assert!(page(&cluster, "default").is_some() && cluster.list::<Event>().is_empty());
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn logged(scenario: impl FnOnce()) -> String {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).with_ansi(false);
    // With only one subscriber, tracing lets whichever thread reaches a span first decide that nobody wants it.
    let _second = Dispatch::new(NoSubscriber::new());
    tracing::subscriber::with_default(subscriber.without_time().with_target(false).finish(), scenario);
    String::from_utf8(log.0.lock().clone()).unwrap()
}

#[test]
fn a_watch_that_cannot_resume_is_warned_of_once() {
    let text = logged(|| {
        let cluster = cluster();
        cluster.run(operator);
        cluster.settle();
        let outage = cluster.inject(Match::any().of::<Site>(), Fault::error(Reason::Unavailable));
        cluster.advance(seconds(600));
        outage.remove();
        cluster.advance(seconds(30));
    });
    assert_eq!(["cannot resume", "has resumed"].map(|words| text.matches(words).count()), [1, 1], "{text}");
}

#[test]
fn measurements_reach_the_metrics_that_a_test_gives() {
    struct Steps(Mutex<Vec<String>>);
    impl Metrics for Steps {
        fn observe(&self, measure: Measure<'_>) {
            if let Measure::Step { path, .. } = measure {
                self.0.lock().push(path.into());
            }
        }
    }
    let (cluster, steps) = (cluster(), Arc::new(Steps(Mutex::default())));
    let idle = || Controller::new("site", step("idle", async |_, _: &mut Site| Ok(())));
    cluster.launch(idle).metrics(steps.clone()).run();
    cluster.apply_json(site("default", "one"));
    cluster.settle();
    assert_eq!(*steps.0.lock(), ["idle"]);
}

#[test]
fn a_step_logs_in_the_spans_of_its_pass_and_its_path() {
    async fn greet(cx: &Context, _: &mut Site) -> Result {
        tracing::info!("hello");
        cx.track_and_get::<ConfigMap>("settings").await.map(drop)
    }
    let text = logged(|| {
        let cluster = cluster();
        cluster.run(|| Controller::new("site", step("greet", greet)));
        cluster.settle();
        cluster.apply_json(site("default", "one"));
        cluster.settle();
        cluster.apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
        cluster.settle();
    });
    let lines: Vec<_> = text.lines().filter(|line| line.ends_with("hello")).collect();
    assert_eq!(lines.len(), 2, "{text}");
    for (line, (id, trigger)) in lines.iter().zip([(1, "the owner"), (2, "ConfigMap default/settings")]) {
        let pass = format!(r#"pass{{controller="site" id={id} owner=default/web trigger={trigger}}}:step{{"#);
        assert!(line.contains(&pass) && line.contains(r#"path="greet""#), "{line}");
    }
}
