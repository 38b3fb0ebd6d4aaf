use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kelson::{
    block::{External, Progress, Ref},
    prelude::*,
};
use kelson_examples::shop::{self, Shop};
use kelson_fake::{Cluster, Effect, Fault, Match};
use parking_lot::Mutex;

use super::{inline, managed, names, redis_spec, set_input, with_shop};

/// `a` is on unless the input says off, and `b` needs it.
fn pair() -> Controller<Shop> {
    inline(Block::new(|b| {
        let a = b.manage("a", (), |_, ()| Ok(Secret::default())).when(|input: &String| input != "off");
        b.manage("b", a, |_, _| Ok(ConfigMap::default()));
    }))
}

fn hold(cluster: &Cluster, name: &str, held: bool) {
    cluster.edit::<ConfigMap>(name, |map| {
        map.metadata.finalizers = held.then(|| vec!["example.com/hold".into()])
    });
    cluster.settle();
}

#[test]
fn a_node_that_is_switched_off_stays_until_its_dependent_is_gone() {
    let cluster = with_shop(|_| {});
    let operator = cluster.run(pair);
    cluster.settle();
    hold(&cluster, "s-b", true);
    set_input(&cluster, "off");
    assert_eq!(managed(&cluster), ["s-a", "s-b"]);
    assert_eq!(cluster.ready::<Shop>("s"), "False Waiting: ConfigMap default/s-b is being deleted");
    operator.clear();
    operator.resync();
    cluster.settle();
    assert_eq!(operator.calls(Match::any()).len(), 0);

    hold(&cluster, "s-b", false);
    let shop = cluster.get::<Shop>("s").unwrap();
    assert_eq!((managed(&cluster).len(), shop.status.unwrap().conditions.len()), (0, 1));
    assert_eq!(
        (
            shop.metadata.finalizers.unwrap_or_default().len(),
            shop.metadata.annotations.unwrap_or_default().len()
        ),
        (0, 0)
    );
}

#[test]
fn a_node_that_has_left_the_code_is_pruned_with_its_kind() {
    for nested in [false, true] {
        let build = move |with_secret: bool| {
            let block = Block::new(|b| {
                b.manage("kept", (), |_, ()| Ok(ConfigMap::default()));
                with_secret.then(|| b.manage("dropped", (), |_, ()| Ok(Secret::default())));
            });
            inline(if nested { block.under("in") } else { block })
        };
        let cluster = with_shop(|_| {});
        let old = cluster.run(move || build(true));
        cluster.settle();
        assert_eq!(managed(&cluster).len(), 2);
        old.stop();
        let new = cluster.run(move || build(false));
        cluster.settle();
        assert_eq!(managed(&cluster), [if nested { "s-in-kept" } else { "s-kept" }]);
        assert!(!new.watches().iter().any(|watch| watch.key.kind().name() == "Secret"));
    }
}

#[test]
fn a_terminating_owner_with_a_switched_off_node_is_finished_after_a_restart() {
    let cluster = with_shop(|_| {});
    let operator = cluster.run(pair);
    cluster.settle();
    operator.crash();
    set_input(&cluster, "off");
    cluster.delete::<Shop>("s");
    let journal = cluster.journal();
    operator.restart();
    cluster.settle();
    assert_eq!(names(&journal.take(), "deleted"), ["s-b", "s-a"]);
    assert!(cluster.get::<Shop>("s").is_none());
}

#[test]
fn a_teardown_ends_the_same_whichever_write_the_operator_dies_after() {
    for fatal in 1.. {
        let cluster = with_shop(|spec| (spec.cache.retain, spec.sessions) = (true, Some(redis_spec())));
        cluster.auto_ready(Duration::ZERO);
        let operator = cluster.run(shop::controller);
        cluster.settle();
        let (journal, crash) =
            (cluster.journal(), cluster.inject(Match::writes().nth(fatal), Fault::crash()));
        cluster.delete::<Shop>("s");
        cluster.settle();
        operator.restart();
        cluster.settle();

        let changes = journal.take();
        let deleted = names(&changes, "deleted");
        assert_eq!((deleted[0].as_str(), deleted.len(), names(&changes, "created").len()), ("s-web", 9, 0));
        let left = cluster
            .everything()
            .into_iter()
            .filter(|object| object.name() == "s" || object.name().starts_with("s-"));
        let mut left: Vec<_> = left.map(|object| (object.name().to_owned(), object.labels().len())).collect();
        left.sort();
        assert_eq!(left, [("s-cache-data".into(), 0), ("s-cache-password".into(), 0)]);
        if crash.hits() == 0 {
            return assert!(fatal > 12);
        }
    }
}

#[test]
fn a_namespace_full_of_owners_goes_without_a_create() {
    let cluster = with_shop(|_| {});
    cluster.auto_ready(Duration::ZERO);
    cluster.create_namespace("doomed");
    for n in 0..5 {
        let mut shop = Shop::new(&format!("shop-{n}"), cluster.get::<Shop>("s").unwrap().spec);
        shop.metadata.namespace = Some("doomed".into());
        cluster.create(&shop);
    }
    let operator = cluster.run(shop::controller);
    cluster.settle();
    operator.clear();
    cluster.delete::<Namespace>("doomed");
    cluster.settle();
    assert!(cluster.get::<Namespace>("doomed").is_none());
    assert!(operator.calls(Match::writes()).iter().all(|call| call.effect() != Effect::Created));
}

/// Takes two calls to come, and two to go.
struct Record {
    token: Ref<Secret>,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Record {
    fn is_second(&self, call: String) -> bool {
        let mut calls = self.calls.lock();
        calls.push(call.clone());
        calls.iter().filter(|earlier| **earlier == call).count() > 1
    }
}

impl External<String> for Record {
    type Needs = Ref<Secret>;
    type Value = String;

    fn needs(&self) -> Ref<Secret> {
        self.token
    }

    async fn reconcile(&self, scope: &Scope<String>, _: Secret) -> Result<Progress<String>> {
        let waiting = Progress::waiting("it is spreading", Duration::from_secs(30));
        Ok(if self.is_second(format!("put {}", scope.name())) {
            Progress::ready("address".into())
        } else {
            waiting
        })
    }

    async fn clean_up(&self, scope: &Scope<()>) -> Result<Outcome> {
        let (token, user) = (
            scope.get::<Secret>("s-token").await?.is_some(),
            scope.get::<ConfigMap>("s-user").await?.is_some(),
        );
        let is_gone = self.is_second(format!("remove {} token={token} user={user}", scope.name()));
        Ok(if is_gone { Outcome::done() } else { Outcome::requeue_after(Duration::from_secs(30)) })
    }
}

#[test]
fn an_external_node_polls_and_is_cleaned_up_between_its_dependents_and_its_needs() {
    for deletes in [false, true] {
        let (cluster, calls) = (with_shop(|_| {}), Arc::new(Mutex::new(Vec::new())));
        let shared = calls.clone();
        let operator = cluster.run(move || {
            inline(Block::new(|b| {
                let token = b
                    .manage("token", (), |_, ()| Ok(Secret::default()))
                    .when(|input: &String| input != "off");
                let record = b.external("dns", Record { token: token.handle(), calls: shared.clone() });
                b.config_map("user", record, |_, address| Ok([("address", address)]));
            }))
        });
        cluster.settle();
        assert_eq!(cluster.ready::<Shop>("s"), "False Waiting: dns: it is spreading");
        cluster.advance(Duration::from_secs(31));
        assert_eq!(managed(&cluster), ["s-token", "s-user"]);

        if deletes {
            cluster.delete::<Shop>("s")
        } else {
            set_input(&cluster, "off")
        }
        cluster.advance(Duration::from_secs(31));
        operator.resync();
        cluster.settle();
        let removal = "remove s-dns token=true user=false";
        assert_eq!(*calls.lock(), ["put s-dns", "put s-dns", removal, removal]);
        assert_eq!((managed(&cluster).len(), cluster.get::<Shop>("s").is_none()), (0, deletes));
    }
}

#[test]
fn an_orphaning_deletion_leaves_an_external_node_alone() {
    let (cluster, calls) = (with_shop(|_| {}), Arc::new(Mutex::new(Vec::new())));
    let shared = calls.clone();
    let _operator = cluster.run(move || {
        inline(Block::new(|b| {
            let token = b.manage("token", (), |_, ()| Ok(Secret::default()));
            b.external("dns", Record { token: token.handle(), calls: shared.clone() });
        }))
    });
    cluster.settle();
    cluster.delete_with::<Shop>("s", Propagation::Orphan);
    cluster.settle();
    assert!(cluster.get::<Shop>("s").is_none() && cluster.get::<Secret>("s-token").is_some());
    assert_eq!(*calls.lock(), ["put s-dns"]);
}

#[test]
fn an_external_node_is_not_cleaned_up_because_its_cluster_changes() {
    let (cluster, calls) = (with_shop(|spec| spec.image = "east".into()), Arc::new(Mutex::new(Vec::new())));
    let (_remotes, shared) = (["east", "west"].map(|name| cluster.remote(name)), calls.clone());
    let _operator = cluster.run(move || {
        let block = Block::<String>::new(|b| {
            let token = b.manage("token", (), |_, ()| Ok(Secret::default()));
            b.external("dns", Record { token: token.handle(), calls: shared.clone() });
        });
        let step = block.inline(|shop: &Shop| shop.spec.image.clone());
        let choose = |_: &Context, shop: &Shop| Ok(Account::cluster(&shop.spec.image));
        super::controller(with_config(choose, step).allow_cluster("east").allow_cluster("west"))
    });
    cluster.advance(Duration::from_secs(31));
    set_input(&cluster, "west");
    assert_eq!(cluster.ready::<Shop>("s"), "True");
    assert!(calls.lock().iter().all(|call| call == "put s-dns"), "{calls:?}");

    cluster.delete::<Shop>("s");
    cluster.advance(Duration::from_secs(31));
    assert!(cluster.get::<Shop>("s").is_none() && calls.lock().last().unwrap().starts_with("remove"));
}

#[test]
fn a_record_that_was_emptied_is_not_taken_for_an_erased_one_after_a_restart() {
    let (cluster, calls) = (with_shop(|_| {}), Arc::new(Mutex::new(Vec::new())));
    let shared = calls.clone();
    let operator = cluster.run(move || {
        let block = Block::<String>::new(|b| {
            let token = b.manage("token", (), |_, ()| Ok(Secret::default()));
            b.external("dns", Record { token: token.handle(), calls: shared.clone() });
        });
        let slow = step("slow", async |_, _: &mut Shop| Ok(())).finalize(async |_, shop: &mut Shop| {
            Ok(if shop.spec.image == "done" { Outcome::done() } else { Outcome::wait("not yet") })
        });
        let block = block.inline(|shop: &Shop| shop.spec.image.clone());
        super::controller(sequence![block, with_finalizer("example.com/slow", slow)])
    });
    cluster.settle();
    cluster.delete_with::<Shop>("s", Propagation::Orphan);
    cluster.settle();
    operator.restart();
    cluster.settle();
    assert_eq!(*calls.lock(), ["put s-dns"]);
    assert_eq!(cluster.get::<Shop>("s").unwrap().metadata.finalizers.unwrap(), ["example.com/slow"]);
    set_input(&cluster, "done");
    assert!(cluster.get::<Shop>("s").is_none());
}
