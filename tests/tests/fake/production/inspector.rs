//! What the inspector's page is told by a running operator.

use std::sync::Arc;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kelson::{controller::Inspector, port::Reason, prelude::*};
use kelson_examples::site::Site;
use kelson_fake::{Cluster, Fault, Match, Running, Verb};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    sites::{cluster, elected, operator, site},
    status::quoting_a_secret,
};

struct Inspected {
    running: Running,
    inspector: Inspector,
}

impl Inspected {
    fn start<O: Into<Operator>>(cluster: &Cluster, operator: impl Fn() -> O + Send + Sync + 'static) -> Self {
        let made = Arc::new(Mutex::new(None));
        let slot = made.clone();
        let running = cluster.run(move || {
            let (operator, inspector) = operator().into().inspected();
            *slot.lock() = Some(inspector);
            operator
        });
        cluster.settle();
        Self { running, inspector: made.lock().take().unwrap() }
    }

    fn owners(&self, search: Value) -> Value {
        self.inspector.owners(&serde_json::from_value(search).unwrap())
    }

    fn web(&self) -> Option<Value> {
        self.inspector.owner("site", &Key::new(Some("default"), "web"))
    }
}

#[test]
fn an_owners_passes_have_their_triggers_writes_and_errors_and_go_with_it() {
    let cluster = cluster();
    let inspected = Inspected::start(&cluster, operator);
    cluster.apply_json(site("default", "one"));
    cluster.settle();
    let web = inspected.web().unwrap();
    let first = web["passes"].as_array().unwrap().last().unwrap();
    let writes = first["writes"].as_array().unwrap().iter().map(|it| json!([it["verb"], it["object"]]));
    assert_eq!(first["triggers"], json!(["the owner"]));
    assert_eq!(
        json!(writes.collect::<Vec<_>>()),
        json!([
            ["create", "ConfigMap default/web"],
            ["create", "Deployment default/web"],
            ["patch", "Site default/web (status)"]
        ])
    );
    assert!(web["watches"].as_array().unwrap().iter().any(|watch| watch["kind"] == "apps/v1/Deployment"));
    let row = &inspected.owners(json!({}))["items"][0];
    assert!(
        row["state"] == "waiting"
            && row["message"].as_str().unwrap().starts_with("server: Deployment default/web"),
        "{row}"
    );

    cluster.make_ready::<Deployment>("web");
    cluster.settle();
    let web = inspected.web().unwrap();
    assert_eq!(
        json!([web["status"]["state"], web["passes"][0]["triggers"]]),
        json!(["ready", ["Deployment default/web"]])
    );

    cluster.inject(Match::verb(Verb::Patch).of::<ConfigMap>(), Fault::error(Reason::Invalid));
    cluster.apply_json(site("default", "two"));
    cluster.settle();
    let web = inspected.web().unwrap();
    let failed = web["passes"].as_array().unwrap().iter().find(|pass| pass["error"].is_string()).unwrap();
    assert!(
        failed["error"].as_str().unwrap().starts_with("content: ")
            && failed["writes"][0]["error"].is_string(),
        "{failed}"
    );

    cluster.delete::<Site>("web");
    cluster.settle();
    assert_eq!((inspected.web(), &inspected.owners(json!({}))["total"]), (None, &json!(0)));
}

#[test]
fn no_secret_value_is_shown_or_searched_by_the_leader_or_by_a_standby() {
    let cluster = cluster();
    cluster.apply_json(site("default", "one"));
    let controller = quoting_a_secret(&cluster);
    let [leader, standby] = [(); 2].map(|()| Inspected::start(&cluster, move || elected(controller())));
    for (replica, role) in [(&leader, "active"), (&standby, "standby")] {
        let (owners, web) = (replica.owners(json!({})), replica.web().unwrap());
        assert_eq!(json!([owners["role"], owners["items"][0]["state"]]), json!([role, "failed"]));
        assert!(!format!("{owners}{web}").contains("hunter2"), "{owners}{web}");
        assert_eq!(replica.owners(json!({"search": "hunter"}))["total"], 0);
    }
    assert_eq!(
        leader.web().unwrap()["status"]["conditions"][0]["message"],
        "settings: (secret) is too short"
    );
    assert_eq!(standby.web().unwrap()["status"]["nodes"][0]["state"], "unknown");
}

#[test]
fn ten_thousand_owners_come_a_page_at_a_time_with_the_troubled_first_and_cost_no_request() {
    async fn judge(cx: &Context, _: &mut Site) -> Result<Outcome> {
        match cx.key().name() {
            "site-9000" => Err(Error::terminal("x".repeat(100_000))),
            name if name.ends_with("99") => Ok(Outcome::wait("the Disk is slow")),
            _ => Ok(Outcome::done()),
        }
    }
    let cluster = cluster();
    for number in 0..10_000 {
        let mut owner = site("default", "one");
        owner["metadata"]["name"] = json!(format!("site-{number:04}"));
        cluster.apply_json(owner);
    }
    let inspected = Inspected::start(&cluster, || Controller::new("site", step("judge", judge)));
    let calls = inspected.running.calls(Match::any()).len();

    let first = inspected.owners(json!({}));
    assert_eq!(first["counts"], json!({"failed": 1, "waiting": 100, "ready": 9899}));
    assert_eq!(
        json!([first["items"][0]["name"], first["items"][1]["name"]]),
        json!(["site-9000", "site-0099"])
    );
    assert!(first["items"].as_array().unwrap().len() == 100 && first.to_string().len() < 20_000);
    assert_eq!(inspected.owners(json!({"offset": 99_999}))["items"][99]["name"], "site-9998");
    assert_eq!(inspected.owners(json!({"search": "disk SITE-12"}))["items"][0]["name"], "site-1299");
    assert_eq!(inspected.owners(json!({"search": "site-12", "state": "ready"}))["total"], 99);
    let failed = inspected.inspector.owner("site", &Key::new(Some("default"), "site-9000")).unwrap();
    assert!(failed.to_string().len() < 6000);
    assert_eq!(inspected.running.calls(Match::any()).len(), calls);
}
