use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, advance, timeout};

use super::{record::Sighting, *};
use crate::{
    object::{Identity, RawObject},
    port::{ApiError, Measure, Operation, Reason, Request},
    testing::{MockCache, MockMetrics, ports},
};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Default)]
struct Server(Arc<Mutex<(Option<Value>, u64)>>);

impl Server {
    fn put(&self, mut lease: Value) -> Value {
        let mut state = self.0.lock();
        state.1 += 1;
        lease["metadata"]["resourceVersion"] = state.1.to_string().into();
        state.0.insert(lease).clone()
    }

    fn put_spec(&self, spec: Value) {
        self.put(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": "lock", "labels": {"team": "a"}}, "spec": spec}));
    }

    fn lease(&self) -> Value {
        self.0.lock().0.clone().unwrap()
    }

    fn answer(&self, request: &Request) -> Result<Value, Reason> {
        let stored = self.0.lock().0.clone();
        match (&request.operation, stored) {
            (Operation::Create(lease), None) => Ok(self.put(lease.clone())),
            (Operation::Create(_), Some(_)) => Err(Reason::AlreadyExists),
            (Operation::Get | Operation::Update(_), None) => Err(Reason::NotFound),
            (Operation::Get, Some(stored)) => Ok(stored),
            (Operation::Update(lease), Some(stored)) => {
                let current = stored["metadata"]["resourceVersion"] == request.expected_version().unwrap();
                if current { Ok(self.put(lease.clone())) } else { Err(Reason::Conflict) }
            }
            _ => panic!("unexpected {request:?}"),
        }
    }

    fn replica(&self, name: &str, skew_hours: i64) -> Replica {
        let link = Arc::new(Link { server: self.clone(), fault: Mutex::default(), verbs: Mutex::default() });
        let (mut cache, mut metrics, shared) = (MockCache::new(), MockMetrics::new(), link.clone());
        let sends = cache.expect_send().withf(|identity, _, _| *identity == Identity::Operator);
        sends.returning(move |_, request, _| shared.clone().carry(request.clone()).boxed());
        let leading = Arc::new(Mutex::new(Vec::new()));
        let measured = leading.clone();
        metrics.expect_observe().returning(move |measure| match measure {
            Measure::Leader { leading, .. } => measured.lock().push(leading),
            other => panic!("unexpected {other:?}"),
        });
        let ports = ports(cache, metrics, SignedDuration::from_hours(skew_hours));
        Replica {
            elector: Arc::new(Elector::new(LeaderElection::new("lock").identity(name), ports)),
            link,
            leading,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Blocked,
    Forbidden,
    LoseOneWriteReply,
    SlowReplies(Duration),
}

struct Link {
    server: Server,
    fault: Mutex<Option<Fault>>,
    verbs: Mutex<Vec<&'static str>>,
}

impl Link {
    async fn carry(self: Arc<Self>, request: Request) -> Result<Option<RawObject>, ApiError> {
        self.verbs.lock().push(request.verb());
        let fault = *self.fault.lock();
        let reply = match fault {
            Some(Fault::Blocked) => std::future::pending().await,
            Some(Fault::Forbidden) => Err(Reason::Forbidden),
            _ => self.server.answer(&request),
        };
        match fault {
            Some(Fault::SlowReplies(delay)) => tokio::time::sleep(delay).await,
            Some(Fault::LoseOneWriteReply) if request.body().is_some() => {
                *self.fault.lock() = None;
                return Err(ApiError::new(Reason::Unavailable, "connection reset"));
            }
            _ => {}
        }
        reply.map(|lease| RawObject::from_value(&lease).ok()).map_err(|reason| ApiError::new(reason, "no"))
    }
}

struct Replica {
    elector: Arc<Elector>,
    link: Arc<Link>,
    /// What it has reported of its leadership.
    leading: Arc<Mutex<Vec<bool>>>,
}

impl Replica {
    fn run(self) -> Self {
        let elector = self.elector.clone();
        tokio::spawn(async move {
            loop {
                elector.acquire().await;
                elector.keep().await;
            }
        });
        self
    }

    fn suffer(&self, fault: impl Into<Option<Fault>>) {
        *self.link.fault.lock() = fault.into();
    }

    fn leads(&self) -> bool {
        self.elector.remaining().is_some()
    }
}

/// Lets virtual time pass, and gives each change of who may write, with its time in tenths of a second.
async fn watch(a: &Replica, b: &Replica, seconds: u64) -> Vec<(u64, &'static str)> {
    let (start, mut changes) = (Instant::now() + ms(1), Vec::new());
    for tenth in 0..seconds * 10 {
        tokio::time::sleep_until(start + ms(tenth * 100)).await;
        let who = [["nobody", "b"], ["a", "both"]][usize::from(a.leads())][usize::from(b.leads())];
        changes.push((tenth, who));
    }
    changes.dedup_by_key(|(_, who)| *who);
    changes
}

#[tokio::test(start_paused = true)]
async fn a_cut_off_leader_stops_before_the_standby_starts_whatever_the_wall_clocks_say() {
    for skew in [0, 5, -5] {
        let server = Server::default();
        let (a, b) = (server.replica("a", 10).run(), server.replica("b", 10 + skew).run());
        assert_eq!(watch(&a, &b, 61).await, [(0, "a")]);

        // The last renewal was 0.9 s ago.
        a.suffer(Fault::Blocked);
        let changes = watch(&a, &b, 30).await;
        assert!(matches!(changes[..], [(0, "a"), (91, "nobody"), (141..=146, "b")]), "{changes:?}");

        a.suffer(None);
        assert_eq!(watch(&a, &b, 60).await, [(0, "b")]);
        assert_eq!(server.lease()["spec"]["leaseTransitions"], 1);
        assert_eq!(*a.leading.lock(), [false, true, false]);
        assert_eq!(*b.leading.lock(), [false, true]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_hangs_or_loses_its_reply_does_not_cost_the_lead() {
    let server = Server::default();
    let (a, b) = (server.replica("a", 0).run(), server.replica("b", 0).run());
    assert_eq!(watch(&a, &b, 1).await, [(0, "a")]);
    for fault in [Fault::Blocked, Fault::LoseOneWriteReply] {
        a.suffer(fault);
        assert_eq!(watch(&a, &b, 3).await, [(0, "a")]);
        a.suffer(None);
        assert_eq!(watch(&a, &b, 30).await, [(0, "a")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_whose_reply_was_lost_is_recognised_without_waiting_for_expiry() {
    let a = Server::default().replica("a", 0);
    a.suffer(Fault::LoseOneWriteReply);
    timeout(ms(2001), a.elector.acquire()).await.unwrap();
    timeout(ms(4500), a.elector.keep()).await.unwrap_err();
    assert_eq!(*a.link.verbs.lock(), ["get", "create", "get", "update", "update", "update"]);
}

#[tokio::test(start_paused = true)]
async fn the_fence_counts_from_the_send_and_closes_though_nothing_renews() {
    let a = Server::default().replica("a", 0);
    a.suffer(Fault::SlowReplies(ms(2000)));
    assert_eq!(a.elector.remaining(), None);
    a.elector.acquire().await;
    assert_eq!(a.elector.remaining(), Some(ms(8000)));
    advance(ms(8000)).await;
    assert_eq!(a.elector.remaining(), None);
    a.elector.keep().await;
    assert_eq!(*a.link.verbs.lock(), ["get", "create"]);
}

#[tokio::test(start_paused = true)]
async fn a_release_hands_over_at_once_and_a_standby_releases_nothing() {
    let server = Server::default();
    let (a, b) = (server.replica("a", 0), server.replica("b", 0));
    a.elector.acquire().await;
    b.elector.release().await;
    assert_eq!(server.lease()["spec"]["holderIdentity"], "a");
    a.elector.release().await;
    assert_eq!(watch(&a, &b.run(), 1).await, [(0, "b")]);

    a.suffer(Fault::Blocked);
    timeout(ms(5001), a.elector.release()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_is_made_again_by_its_holder_or_waited_out() {
    let server = Server::default();
    let (a, b) = (server.replica("a", 0).run(), server.replica("b", 0).run());
    watch(&a, &b, 1).await;
    server.0.lock().0 = None;
    assert_eq!(watch(&a, &b, 30).await, [(0, "a")]);

    a.suffer(Fault::Blocked);
    server.0.lock().0 = None;
    let changes = watch(&a, &b, 30).await;
    assert!(matches!(changes[..], [(0, "a"), (_, "nobody"), (150..=155, "b")]), "{changes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_foreign_holder_gets_the_duration_that_it_states_and_its_other_fields_stay() {
    let server = Server::default();
    server.put_spec(json!({"holderIdentity": "go", "leaseDurationSeconds": 40, "leaseTransitions": 3,
        "renewTime": "1960-01-01T00:00:00.000000Z", "preferredHolder": "x"}));
    server.replica("a", 0).elector.acquire().await;
    let time = "1970-01-01T00:00:40.000000Z";
    let expected = json!({"holderIdentity": "a", "leaseDurationSeconds": 15, "leaseTransitions": 4,
        "acquireTime": time, "renewTime": time, "preferredHolder": "x"});
    assert_eq!(server.lease()["spec"], expected);
    assert_eq!(server.lease()["metadata"]["labels"]["team"], "a");
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_another_holder_stops_at_that_renewal() {
    let server = Server::default();
    let a = server.replica("a", 0);
    a.elector.acquire().await;
    server.put_spec(json!({"holderIdentity": "usurper"}));
    timeout(ms(2001), a.elector.keep()).await.unwrap();
    assert!(!a.leads());
}

#[tokio::test(start_paused = true)]
async fn a_replica_without_rights_leads_once_it_gets_them() {
    let a = Server::default().replica("a", 0);
    a.suffer(Fault::Forbidden);
    let mut acquire = std::pin::pin!(a.elector.acquire());
    timeout(ms(60_000), &mut acquire).await.unwrap_err();
    a.suffer(None);
    timeout(ms(2001), acquire).await.unwrap();
}

#[test]
fn a_renewal_changes_the_lease_though_the_wall_clock_stands_still() {
    let claim = |sighting: &Sighting| sighting.claimed(&"lock".into(), "a", ms(1500), Timestamp::UNIX_EPOCH);
    let mut sighting = Sighting::default();
    let first = claim(&sighting);
    sighting.observe(Some(first.clone()), ms(0), ms(0));
    assert_ne!(claim(&sighting)["spec"], first["spec"]);
    assert_eq!(first["spec"]["leaseDurationSeconds"], 2);
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_cause() {
    let good = || LeaderElection::new("site.example.com");
    assert_eq!(good().validate(), Ok(()));
    assert_eq!(good().or_namespace("own").key().namespace(), Some("own"));
    assert_eq!(good().namespace("chosen").or_namespace("own").key().namespace(), Some("chosen"));
    for (bad, cause) in [
        (LeaderElection::new("a/b"), "cannot name a Lease"),
        (good().namespace(""), "namespace"),
        (good().identity(""), "identity"),
        (good().timing(ms(10), ms(10), ms(1)), "lease > renew deadline"),
        (good().timing(ms(10), ms(5), ms(5)), "renew deadline > retry"),
        (good().timing(ms(10), ms(5), ms(0)), "retry > 0"),
        (good().timing(Duration::MAX, ms(5), ms(1)), "cannot last"),
    ] {
        assert!(bad.validate().unwrap_err().contains(cause), "{bad:?}");
    }
}
