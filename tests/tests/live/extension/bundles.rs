//! Bundles that bring their own namespaces, kinds and rights.

use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kelson_examples::extension::Extension;
use kelson_tests::{bundles::*, live::wait};
use kube::Api;

use super::stage::*;

#[tokio::test]
async fn a_namespace_a_crd_and_its_instance_install_in_one_go_and_are_removed_whole() {
    let stage = Stage::new(&["configmaps"]).await;
    stage.grant_everywhere("installer", rules(&["*"])).await;
    let (apps, group) = (format!("{}-apps", stage.name()), format!("{}.example", stage.name()));
    let kind = format!("{group}/v1/Widget");
    let owner = stage
        .install(
            "e",
            &[within(&apps, object(&kind, "w")), widgets(&group, &["v1"]), object("v1/Namespace", &apps)],
        )
        .await;
    assert_eq!(
        owner.status.unwrap().watched_kinds,
        ["apiextensions.k8s.io/v1/CustomResourceDefinition", &kind, "v1/Namespace"]
    );

    stage.remove("e").await;
    let client = stage.plane.client();
    assert!(Api::<Namespace>::all(client.clone()).get_opt(&apps).await.unwrap().is_none());
    assert!(
        Api::<CustomResourceDefinition>::all(client)
            .get_opt(&format!("widgets.{group}"))
            .await
            .unwrap()
            .is_none()
    );
    stage.watching(&[]).await;
    let writes = stage.audit.matching(|entry| stage.is_installer(entry) && entry.is_write());
    let write = |index: usize| (&*writes[index].verb, &*writes[index].resource);
    assert_eq!((writes.len(), write(2), write(3)), (6, ("patch", "widgets"), ("delete", "widgets")));
}

#[tokio::test]
async fn a_bundle_can_grant_the_rights_that_it_needs() {
    let stage = Stage::new(&["configmaps"]).await;
    stage.grant_everywhere("installer", rules_to_delegate()).await;
    let apps = format!("{}-apps", stage.name());
    let [role, binding] = grant("Role", (stage.name(), "installer"), rules(&["configmaps"]));
    stage
        .install(
            "e",
            &[
                within(&apps, map("m")),
                within(&apps, binding),
                within(&apps, role),
                object("v1/Namespace", &apps),
            ],
        )
        .await;
    Api::<ConfigMap>::namespaced(stage.plane.client(), &apps).get("m").await.unwrap();
    stage.remove("e").await;
    assert!(Api::<Namespace>::all(stage.plane.client()).get_opt(&apps).await.unwrap().is_none());
}

#[tokio::test]
async fn watching_follows_a_crd_that_comes_and_goes_and_teardown_does_not_wait_for_it() {
    let stage = Stage::new(&["*"]).await;
    let group = format!("{}.example", stage.name());
    let (kind, name) = (format!("{group}/v1/Widget"), format!("widgets.{group}"));
    let crds = Api::<CustomResourceDefinition>::all(stage.plane.client());
    stage.apply(extension("e", &[object(&kind, "w"), map("m")])).await;
    for _ in 0..2 {
        stage.fails("e", "UnknownKind").await;
        // The server ends the watch of a deleted kind a moment after it starts to refuse writes.
        wait::object(&stage.api::<Extension>(), "e", |e| {
            e.status.as_ref().is_some_and(|s| s.watched_kinds == [MAP])
        })
        .await;
        stage.plane.apply(widgets(&group, &["v1"])).await;
        let owner = wait::condition(&stage.api::<Extension>(), "e", "Ready", "True").await;
        assert_eq!(owner.status.unwrap().watched_kinds, [&kind, MAP]);
        crds.delete(&name, &Default::default()).await.unwrap();
        wait::gone(&crds, &name).await;
    }
    stage.remove("e").await;
    stage.watching(&[]).await;
}

#[tokio::test]
async fn drift_is_repaired_and_bad_manifests_prune_nothing() {
    let stage = Stage::new(&["configmaps"]).await;
    let mut owner = extension("e", &[map("m")]);
    stage.install("e", &[map("m")]).await;
    stage.recolour("m").await;
    stage.repaired("m").await;
    owner.spec.manifests = Some(text(&[map("new")]) + "---\nkey: [");
    stage.apply(owner).await;
    let (message, watched) = stage.fails("e", "InvalidManifests").await;
    assert!(message.contains("document 2") && watched == [MAP], "{message}");
    let maps = stage.api::<ConfigMap>();
    assert!(maps.get_opt("m").await.unwrap().is_some() && maps.get_opt("new").await.unwrap().is_none());
}
