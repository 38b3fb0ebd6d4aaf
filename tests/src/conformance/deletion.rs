//! Finalizers and garbage collection.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use kelson::port::{Delete, Operation, Propagation};
use serde_json::{Value, json};

use super::{
    Endpoint, Session,
    samples::{HOLD, MAP, named, reference_to},
    session::refusal,
};

async fn make(maps: &Endpoint, name: &str, owners: &[&Value], finalizers: &[&str]) -> Value {
    let references: Vec<_> = owners.iter().map(|owner| reference_to(owner)).collect();
    let metadata = json!({"name": name, "ownerReferences": references, "finalizers": finalizers});
    maps.create(json!({"metadata": metadata})).await.unwrap()
}

async fn release(maps: &Endpoint, name: &str) {
    maps.merge(name, json!({"metadata": {"finalizers": null}})).await.unwrap();
}

async fn until_terminating(session: &Session, maps: &Endpoint, name: &str) {
    let marked = async || maps.get(name).await.unwrap()["metadata"].get("deletionTimestamp").map(drop);
    session.eventually("a deletion timestamp", marked).await;
}

pub async fn an_owner_with_a_finalizer_lingers_and_then_its_children_go(session: &Session) {
    let maps = session.of(MAP).await;
    let owner = make(&maps, "owner", &[], &[HOLD]).await;
    let child = make(&maps, "child", &[&owner], &[]).await;
    make(&maps, "grandchild", &[&child], &[]).await;

    let lingering = maps.delete("owner", Propagation::Background).await.unwrap();
    assert!(lingering["metadata"]["deletionTimestamp"].is_string());
    let another = maps.merge("owner", json!({"metadata": {"finalizers": [HOLD, "a.test/b"]}})).await;
    assert_eq!(refusal(another), "Invalid metadata.finalizers:FieldValueForbidden");
    assert_eq!(maps.get("child").await.unwrap(), child);

    release(&maps, "owner").await;
    assert_eq!(refusal(maps.get("owner").await), "NotFound");
    session.until_gone(&maps, "child").await;
    session.until_gone(&maps, "grandchild").await;
}

pub async fn foreground_deletion_waits_for_blocking_dependents(session: &Session) {
    let maps = session.of(MAP).await;
    let owner = make(&maps, "owner", &[], &[]).await;
    make(&maps, "child", &[&owner], &[HOLD]).await;
    maps.delete("owner", Propagation::Foreground).await.unwrap();
    until_terminating(session, &maps, "child").await;
    assert_eq!(maps.get("owner").await.unwrap()["metadata"]["finalizers"], json!(["foregroundDeletion"]));
    release(&maps, "child").await;
    session.until_gone(&maps, "owner").await;
}

pub async fn orphaned_dependents_lose_their_reference(session: &Session) {
    let maps = session.of(MAP).await;
    let owner = make(&maps, "owner", &[], &[]).await;
    make(&maps, "child", &[&owner], &[]).await;
    maps.delete("owner", Propagation::Orphan).await.unwrap();
    session.until_gone(&maps, "owner").await;
    assert_eq!(maps.get("child").await.unwrap()["metadata"]["ownerReferences"], Value::Null);
}

pub async fn a_dependent_lives_while_any_owner_does(session: &Session) {
    let maps = session.of(MAP).await;
    let (first, second) = (make(&maps, "first", &[], &[]).await, make(&maps, "second", &[], &[]).await);
    make(&maps, "child", &[&first, &second], &[]).await;
    maps.delete("first", Propagation::Background).await.unwrap();
    let only_second = json!([reference_to(&second)]);
    let trimmed = async || {
        (maps.get("child").await.unwrap()["metadata"]["ownerReferences"] == only_second).then_some(())
    };
    session.eventually("the dangling reference to go", trimmed).await;

    // A new object of the same name is not the owner.
    make(&maps, "first", &[], &[]).await;
    make(&maps, "stray", &[&first], &[]).await;
    session.until_gone(&maps, "stray").await;
}

pub async fn preconditions_guard_a_delete(session: &Session) {
    let maps = session.of(MAP).await;
    let made = maps.create(named("a")).await.unwrap();
    let delete = async |options| maps.send("a", Operation::Delete(options)).await;
    assert_eq!(refusal(delete(Delete::default().if_uid("another")).await), "Conflict");
    assert_eq!(refusal(delete(Delete::default().if_version("2")).await), "Conflict");
    let exactly = Delete::default().if_uid(made["metadata"]["uid"].as_str().unwrap());
    assert_eq!(delete(exactly.clone()).await.unwrap(), Value::Null);
    assert_eq!(refusal(delete(exactly).await), "NotFound");
}

pub async fn a_terminating_namespace_empties_and_takes_nothing_new(session: &Session) {
    let (maps, namespaces) = (session.of(MAP).await, session.of("v1/Namespace").await);
    make(&maps, "plain", &[], &[]).await;
    make(&maps, "held", &[], &[HOLD]).await;
    let namespace = namespaces.delete(&session.namespace, Propagation::Background).await.unwrap();
    assert_eq!(namespace["status"]["phase"], "Terminating");
    session.until_gone(&maps, "plain").await;
    until_terminating(session, &maps, "held").await;
    assert_eq!(refusal(maps.create(named("new")).await), "Forbidden metadata.namespace:NamespaceTerminating");
    release(&maps, "held").await;
    session.until_gone(&namespaces, &session.namespace).await;
}
