//! Each stored format, letter for letter. The hashes were worked out from the manual, with Python's `hashlib`.

use std::time::Duration;

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, PodTemplateSpec, Secret},
};
use kelson::{
    block::{External, Progress, Rollout},
    controller::LeaderElection,
    object::marks,
    prelude::*,
};
use kelson_examples::shop::Shop;
use kelson_fake::Cluster;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const MARK: &str = r#"{"controller":"test","kind":"Shop.demo.kelson.example","namespace":"default","name":"s","uid":"u-1","path":"page","ref":true,"seal":"9ca9d8c44555"}"#;

/// A cluster that holds the Shop `s`, whose UID is `u-1`.
fn cluster() -> Cluster {
    let cluster = Cluster::new();
    cluster.install::<Shop>();
    cluster.restore(
        "{apiVersion: demo.kelson.example/v1, kind: Shop, spec: {image: i, cache: {retain: false}},
          metadata: {namespace: default, name: s, uid: u-1, generation: 1}}",
    );
    cluster
}

fn controller(tree: impl Step<Shop>) -> Controller<Shop> {
    Controller::new("test", tree).conditions(|shop| &mut shop.status.get_or_insert_default().conditions)
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn page(name: &str) -> Child<Shop, ConfigMap> {
    Child::new(name, |_: &Context, _: &Shop| {
        Ok(typed::<ConfigMap>(json!({"metadata": {}, "data": {"a": "é"}})))
    })
}

fn metadata(cluster: &Cluster, kind: &str, name: &str) -> Value {
    cluster.objects(kind).get(name).unwrap()["metadata"].take()
}

fn mark(cluster: &Cluster) -> String {
    cluster.get::<ConfigMap>("s-page").unwrap().annotations()["kelson.dev/mark"].clone()
}

#[test]
fn a_managed_object_has_two_labels_a_mark_a_digest_and_one_manager() {
    let cluster = cluster();
    let key = |_: &Context, _: &Shop| Ok(typed::<Secret>(json!({"metadata": {}, "stringData": {"a": "b"}})));
    cluster.run(move || controller(sequence![page("page"), Child::new("key", key)]));
    cluster.settle();

    let page = metadata(&cluster, "v1/ConfigMap", "s-page");
    assert_eq!(page["labels"], json!({"kelson.dev/controller": "test", "kelson.dev/owner": "u-1"}));
    assert_eq!(
        page["annotations"],
        json!({"kelson.dev/mark": MARK, "kelson.dev/digest": "c1fcf4e352441e079c9914b58f7c3527"})
    );
    let [manager] = &page["managedFields"].as_array().unwrap()[..] else { panic!("{page}") };
    assert_eq!([&manager["manager"], &manager["operation"]], ["kelson/test", "Apply"]);
    assert_eq!(
        metadata(&cluster, "v1/Secret", "s-key")["annotations"]["kelson.dev/digest"],
        "b995ede4ab8ce6c27390aa06033ebf3d"
    );
}

#[test]
fn a_step_applies_under_a_manager_of_its_own() {
    async fn tag(cx: &Context, _: &mut Shop) -> Result {
        cx.apply(&typed::<ConfigMap>(json!({"metadata": {"name": "other"}, "data": {"a": "b"}})))
            .await
            .map(drop)
    }
    let cluster = cluster();
    cluster.run(|| controller(step("tag", tag)));
    cluster.settle();
    let other = metadata(&cluster, "v1/ConfigMap", "other");
    assert_eq!(other["managedFields"][0]["manager"], "kelson-step/test/93c29416e036");
}

#[test]
fn a_moved_object_remembers_its_first_path() {
    let cluster = cluster();
    let first = cluster.run(|| controller(page("page")));
    cluster.settle();
    first.stop();
    cluster.run(|| controller(page("leaf")).former_path("page", "leaf"));
    cluster.settle();
    assert_eq!(mark(&cluster), MARK.replace(r#""path":"page""#, r#""path":"leaf","born":"page""#));
}

#[test]
fn a_released_object_keeps_only_its_mark_without_the_uid() {
    let cluster = cluster();
    cluster.run(|| controller(page("page").retain()));
    cluster.settle();
    let retained = MARK.replace(r#""ref""#, r#""retain""#);
    assert_eq!(mark(&cluster), retained);

    cluster.delete::<Shop>("s");
    cluster.settle();
    let page = cluster.get::<ConfigMap>("s-page").unwrap();
    assert_eq!(json!(page.labels()), json!({}));
    assert_eq!(
        json!(page.annotations()),
        json!({"kelson.dev/mark": retained.replace(r#""uid":"u-1","#, "")})
    );
}

struct Outside;

impl External<()> for Outside {
    type Needs = ();
    type Value = ();

    fn needs(&self) {}

    async fn reconcile(&self, _: &Scope<()>, (): ()) -> Result<Progress<()>> {
        Ok(Progress::ready(()))
    }

    async fn clean_up(&self, _: &Scope<()>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}

#[test]
fn a_block_leaves_a_record_a_finalizer_conditions_an_order_and_an_instance_label() {
    let cluster = cluster();
    let block = || {
        Block::<()>::new(|b| {
            let dns = b.external("dns", Outside);
            b.config_map("read-replica", dns, |scope, ()| {
                Ok([("labels", json!(scope.labels()).to_string())])
            });
        })
    };
    cluster.run(move || controller(block().inline(|_: &Shop| ())));
    cluster.settle();

    let shop = cluster.get::<Shop>("s").unwrap();
    let record = r#"{"version":1,"entries":[{"step":"dns"},{"step":"read-replica","kind":"v1/ConfigMap","namespace":"default"}]}"#;
    assert_eq!(json!(shop.annotations()), json!({"inventory.kelson.dev/test": record}));
    assert_eq!(shop.finalizers(), ["kelson.dev/test"]);
    let conditions = Vec::from_iter(shop.status.unwrap().conditions.into_iter().map(|found| found.type_));
    assert_eq!(conditions, ["Ready", "DnsReady", "ReadReplicaReady"]);

    let replica = cluster.get::<ConfigMap>("s-read-replica").unwrap();
    assert_eq!(
        replica.data.as_ref().unwrap()["labels"],
        json!({"kelson.dev/instance": "f22ddb08ed5414757fd64f309621c692"}).to_string()
    );
    assert!(
        replica.annotations()["kelson.dev/mark"].contains(r#""path":"read-replica","order":1,"ref":true"#)
    );
}

#[test]
fn accounts_are_stored_as_references() {
    let accounts = [
        (Account::service_account(("n", "a")), r#"{"type":"serviceAccount","namespace":"n","name":"a"}"#),
        (
            Account::kubeconfig(("n", "s"), "k"),
            r#"{"type":"kubeconfig","namespace":"n","name":"s","key":"k"}"#,
        ),
        (Account::cluster("edge"), r#"{"type":"cluster","name":"edge"}"#),
    ];
    for (account, text) in accounts {
        assert_eq!(serde_json::to_string(&account).unwrap(), text);
        assert_eq!(serde_json::from_str::<Account>(text).unwrap(), account);
    }
}

#[test]
fn a_rollout_digest_covers_its_objects_in_order() {
    let config: ConfigMap = typed(json!({"metadata": {"name": "c"}, "data": {"a": "b"}}));
    let secret: Secret = typed(json!({"metadata": {"uid": "u-2"}, "data": {"a": "Yg=="}}));
    let mut template = PodTemplateSpec::default();
    Rollout::new().on(&config).on(&secret).stamp(&mut template).unwrap();
    assert_eq!(
        json!(template)["metadata"]["annotations"],
        json!({"kelson.dev/rollout": "89fc67ddb6c6888d9ef52671eb0e8596"})
    );
}

#[test]
fn the_annotations_that_users_set_keep_their_names() {
    assert_eq!(
        [marks::PAUSED_ANNOTATION, marks::ORPHAN_ANNOTATION],
        ["kelson.dev/paused", "kelson.dev/orphan"]
    );
    let cluster = cluster();
    cluster.edit("s", |shop: &mut Shop| {
        _ = shop.annotations_mut().insert("kelson.dev/paused".into(), "true".into())
    });
    cluster.run(|| controller(page("page")));
    cluster.settle();
    assert_eq!(cluster.condition::<Shop>("s", "Paused"), "True Annotated");
}

#[test]
fn a_lease_is_held_and_given_up_in_the_standard_fields() {
    let cluster = cluster();
    let election = LeaderElection::new("lead").namespace("default").identity("a");
    let operator =
        cluster.run(move || Operator::from(controller(page("page"))).leader_election(election.clone()));
    let spec = || {
        let mut spec = json!(cluster.get::<Lease>("lead").unwrap().spec);
        let times = ["acquireTime", "renewTime"].map(|time| spec.as_object_mut().unwrap().remove(time));
        assert!(times.iter().all(Option::is_some));
        spec
    };
    cluster.advance(Duration::from_secs(5));
    assert_eq!(spec(), json!({"holderIdentity": "a", "leaseDurationSeconds": 15, "leaseTransitions": 0}));
    assert_eq!(
        metadata(&cluster, "coordination.k8s.io/v1/Lease", "lead")["managedFields"][0]["manager"],
        "kelson"
    );
    operator.stop();
    assert_eq!(spec(), json!({"holderIdentity": "", "leaseDurationSeconds": 1, "leaseTransitions": 0}));
}

#[test]
fn an_object_with_a_later_mark_is_neither_written_nor_deleted() {
    let cluster = cluster();
    let operator = cluster.run(|| controller(page("page").unowned()));
    cluster.settle();
    let later = mark(&cluster).replacen('{', r#"{"version":2,"#, 1);
    let edited = cluster.edit("s-page", |page: &mut ConfigMap| {
        page.annotations_mut().insert("kelson.dev/mark".into(), later);
        page.data = None;
    });
    operator.restart();
    cluster.settle();
    assert_eq!(cluster.ready::<Shop>("s"), "False AlreadyExists");
    cluster.delete::<Shop>("s");
    cluster.settle();
    assert_eq!(cluster.get::<ConfigMap>("s-page"), Some(edited));
}

#[test]
fn a_later_record_stops_the_pass_and_is_left_as_it_is() {
    let cluster = cluster();
    let (name, later) = ("inventory.kelson.dev/test", r#"{"version":2,"entries":[]}"#);
    cluster.edit("s", |shop: &mut Shop| _ = shop.annotations_mut().insert(name.into(), later.into()));
    cluster.run(|| controller(page("page").unowned()));
    cluster.settle();
    assert_eq!(cluster.ready::<Shop>("s"), "False InventoryTooNew");
    assert_eq!(cluster.get::<Shop>("s").unwrap().annotations()[name], later);
    assert_eq!(cluster.get::<ConfigMap>("s-page"), None);
}
