//! Custom resource definitions.
#![allow(missing_docs, reason = "a case is named for what it checks")]

use kelson::port::Reason;
use serde_json::json;

use super::{
    Session,
    samples::{DEFINITION, HOLD, widget},
    session::refusal,
};

pub async fn custom_objects_are_pruned_defaulted_and_validated(session: &Session) {
    let widgets = session.widgets().await;
    let given = json!({"shape": "round", "colour": null, "note": null, "extra": {"any": [1]}, "parts": [{"name": "x"}]});
    let stored =
        json!({"size": 1, "note": null, "extra": {"any": [1]}, "parts": [{"name": "x", "unit": "each"}]});
    assert_eq!(widgets.create(widget("a", given)).await.unwrap()["spec"], stored);
    for (spec, cause) in [
        (json!({"steps": "one"}), "spec.steps:FieldValueTypeInvalid"),
        (json!({"limits": {"low": -1}}), "spec.limits.low:FieldValueInvalid"),
        (json!({"colour": "blue"}), "spec.colour:FieldValueNotSupported"),
        (json!({"parts": [{"count": 1}]}), "spec.parts[0].name:FieldValueRequired"),
        (json!({"tags": ["x", "x"]}), "spec.tags[1]:FieldValueDuplicate"),
    ] {
        assert_eq!(refusal(widgets.create(widget("b", spec)).await), format!("Invalid {cause}"));
    }
}

pub async fn a_definition_is_served_until_it_is_deleted(session: &Session) {
    let group = format!("{}.conformance.test", session.namespace);
    let (definitions, name) = (session.of(DEFINITION).await, format!("widgets.{group}"));
    assert!(session.connection.versions(&group).await.unwrap().is_empty());

    let widgets = session.define(&group).await;
    assert_eq!(session.connection.versions(&group).await.unwrap(), [format!("{group}/v1")]);
    assert!(widgets.served.has_status() && widgets.served.is_namespaced());
    let conditions = definitions.get(&name).await.unwrap()["status"]["conditions"].take();
    assert!(
        conditions.as_array().unwrap().iter().any(|c| c["type"] == "Established" && c["status"] == "True")
    );

    widgets.create(json!({"metadata": {"name": "held", "finalizers": [HOLD]}})).await.unwrap();
    definitions.delete(&name, Default::default()).await.unwrap();
    let marked = async || widgets.get("held").await.unwrap()["metadata"].get("deletionTimestamp").map(drop);
    session.eventually("its objects to be deleted", marked).await;
    assert_eq!(refusal(widgets.create(widget("new", json!({}))).await), "Forbidden");

    widgets.merge("held", json!({"metadata": {"finalizers": null}})).await.unwrap();
    session.until_gone(&definitions, &name).await;
    let unserved = async || {
        let unknown = widgets.get("held").await.unwrap_err().reason() == Reason::UnknownKind;
        (unknown && session.discover(widgets.served.kind()).await.is_none()).then_some(())
    };
    session.eventually("the kind to go", unserved).await;
}
