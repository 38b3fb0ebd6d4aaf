use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kelson_tests::live::{Audit, AuditEntry, ControlPlane, Namespace, Process, Proxy, wait};
use serde_json::json;

use super::sites::{is_observed, publish, site, store};

const LEASE: SignedDuration = SignedDuration::from_secs(15);

/// Two replicas with an account each, so that the audit log tells them apart. The first leads, behind a proxy.
struct Replicas {
    namespace: Namespace,
    audit: Audit,
    proxy: Proxy,
    first: Process,
    second: Process,
}

impl Replicas {
    async fn start() -> Self {
        let plane = ControlPlane::shared();
        plane.install_example_crds().await;
        let (namespace, audit, proxy) = (plane.namespace("leader").await, plane.audit(), plane.proxy().await);
        let flags = ["run", "--only", "site", "--leader-elect", "--namespace", namespace.name()];
        let first = Process::examples(&namespace.examples_account("first").await.through(&proxy), &flags);
        first.wait_for_log(": leading").await;
        let second = Process::examples(&namespace.examples_account("second").await, &flags);
        second.wait_for_log("standing by").await;
        publish(&namespace, "before").await;
        wait::object(&namespace.api(), "web", is_observed).await;
        Self { namespace, audit, proxy, first, second }
    }

    fn writes(&self, account: &str) -> Vec<AuditEntry> {
        let user = self.namespace.user_name(account);
        self.audit.matching(|entry| entry.user == user && entry.is_write())
    }

    /// Keeps changing the Site, so that both would have something to write, until the second replica leads.
    async fn hand_over(&self, cause: &str) {
        let since = Timestamp::now();
        let changes = async {
            for round in 0.. {
                store(&self.namespace, &site("web", &round.to_string())).await.unwrap();
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        tokio::select! {
            _ = self.second.wait_for_log(": leading") => {}
            () = changes => {}
        }
        publish(&self.namespace, "after").await;
        println!("{cause}: the standby led after {:#}", self.takeover().duration_since(since));
    }

    fn takeover(&self) -> Timestamp {
        let writes = self.writes("second");
        assert_eq!(writes[0].resource, "leases", "a standby writes nothing before it has the Lease");
        writes[0].received
    }

    fn assert_no_overlap(&self) {
        let (takeover, writes) = (self.takeover(), self.writes("first"));
        assert!(writes.iter().any(|write| write.resource == "configmaps"));
        // A renewal that was on its way is refused: that is the compare-and-swap at work.
        let counts = |write: &&AuditEntry| write.resource != "leases" || write.code < 300;
        let late: Vec<_> = writes.iter().filter(counts).filter(|write| write.logged >= takeover).collect();
        assert!(late.is_empty(), "written after the takeover at {takeover}: {late:#?}");
    }

    /// How soon after depends on the machine, so the tests on the fake have the upper bound.
    fn assert_the_lease_ran_out(&self) {
        let renewals = self.writes("first").into_iter().filter(|write| write.resource == "leases");
        let last = renewals.filter(|write| write.code < 300).map(|write| write.received).max().unwrap();
        let silence = self.takeover().duration_since(last);
        println!("the Lease passed on {silence:#} after its last renewal");
        assert!(LEASE <= silence, "{silence:#}");
    }
}

#[tokio::test]
async fn a_killed_leader_is_replaced_when_its_lease_runs_out() {
    let mut replicas = Replicas::start().await;
    replicas.first.kill();
    replicas.hand_over("kill -9").await;
    replicas.assert_no_overlap();
    replicas.assert_the_lease_ran_out();
}

#[tokio::test]
async fn a_leader_that_is_cut_off_is_replaced_and_comes_back_as_a_standby() {
    let mut replicas = Replicas::start().await;
    replicas.proxy.black_hole();
    replicas.hand_over("cut off").await;
    replicas.first.wait_for_log("no longer leading").await;

    replicas.proxy.restore();
    replicas.first.wait_for_log("standing by").await;
    publish(&replicas.namespace, "restored").await;
    replicas.assert_no_overlap();
    replicas.assert_the_lease_ran_out();
    assert!(replicas.first.is_running());
}

#[tokio::test]
async fn a_leader_that_was_frozen_writes_nothing_when_it_wakes() {
    let mut replicas = Replicas::start().await;
    // A request that is half sent when the process stops is beyond any fence, so it stops when it is idle.
    let leases = replicas.namespace.api::<Lease>();
    let seen = wait::exists(&leases, "kelson-examples").await;
    wait::object(&leases, "kelson-examples", |lease| lease.spec != seen.spec).await;
    replicas.first.signal("STOP");
    replicas.hand_over("frozen").await;

    replicas.first.signal("CONT");
    replicas.first.wait_for_log("standing by").await;
    publish(&replicas.namespace, "thawed").await;
    replicas.assert_no_overlap();
}

#[tokio::test]
async fn sigterm_releases_the_lease() {
    let mut replicas = Replicas::start().await;
    assert!(replicas.first.terminate().await.success());
    replicas.hand_over("SIGTERM").await;

    assert!(replicas.second.terminate().await.success());
    let lease = json!(replicas.namespace.api::<Lease>().get("kelson-examples").await.unwrap());
    assert_eq!(lease["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");
    let work = replicas.writes("first").into_iter().filter(|write| write.resource != "leases");
    assert!(work.map(|write| write.received).max().unwrap() < replicas.takeover());
}
