//! Writes that the server refuses.
#![allow(missing_docs, reason = "each case is named for what it shows")]

use kelson::port::Propagation;
use serde_json::{Value, json};

use super::stage::*;
use crate::{
    bundles::{map, object, with},
    conformance::{Session, samples::MAP},
};

pub async fn a_refused_write_is_retried_until_its_port_is_free(session: &Session) {
    with_extensions(session, async |stage| {
        let service = |name, port: Value| {
            with(object("v1/Service", name), "spec", json!({"type": "NodePort", "ports": [port]}))
        };
        let services = stage.by_hand("v1/Service").await;
        let taken = services.create(service("theirs", json!({"port": 80}))).await.unwrap();
        stage.put(&[service("ours", taken["spec"]["ports"][0].clone())]).await;
        assert!(stage.until_it_says("Invalid").await.contains("already allocated"));
        services.delete("theirs", Propagation::Background).await.unwrap();
        stage.until_it_says("Ready").await;
    })
    .await;
}

pub async fn what_cannot_be_repaired_names_the_field_and_the_manager(session: &Session) {
    with_extensions(session, async |stage| {
        stage.install(&[map("m")]).await;
        let maps = stage.by_hand(MAP).await;
        let frozen = maps.merge("m", json!({"data": {"colour": "blue"}, "immutable": true})).await.unwrap();
        let said = stage.until_it_says("Immutable").await;
        assert!(
            said.contains("cannot change data of ConfigMap") && said.contains(r#"field manager "person""#),
            "{said}"
        );
        assert_eq!(maps.get("m").await.unwrap(), frozen);
    })
    .await;
}

pub async fn a_repeated_variable_and_a_huge_value_get_short_clear_messages(session: &Session) {
    with_extensions(session, async |stage| {
        stage
            .put(&[deployment("web", json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]))])
            .await;
        let said = stage.until_it_says("Invalid").await;
        assert!(
            said.contains("the same item twice")
                && said.contains(r#"env: duplicate entries for key [name="A"]"#),
            "{said}"
        );

        let mut huge = map("m");
        huge["metadata"]["labels"] = json!({"long": "x".repeat(200_000)});
        stage.put(&[huge]).await;
        let said = stage.until_it_says("Invalid").await;
        assert!(
            said.len() < 5000 && said.contains("metadata.labels") && said.contains("no more than 63"),
            "{said}"
        );
    })
    .await;
}
