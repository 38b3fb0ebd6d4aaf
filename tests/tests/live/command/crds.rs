use kelson_examples::site::Site;
use kelson_tests::live::{ControlPlane, examples_output};
use kube::CustomResourceExt;
use serde_json::json;

use super::programs::refusal;

#[tokio::test]
async fn a_check_passes_until_the_cluster_has_what_these_crds_would_break() {
    let (plane, check) = (ControlPlane::with_controllers("none"), ["crds", "--check"]);
    let admin = plane.admin();
    assert!(examples_output(&check, Some(&admin)).await.lines().all(|line| line.ends_with(": new")));
    plane.install_example_crds().await;
    assert!(examples_output(&check, Some(&admin)).await.lines().all(|line| line.ends_with(": compatible")));

    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
    for (field, value, cause) in [
        ("/properties/cpu", json!({"type": "integer"}), "v1: spec.cpu changes type from integer to string"),
        (
            "/properties/pages",
            json!({"type": "object", "properties": {"a": {"type": "integer"}}}),
            "v1: spec.pages.a changes",
        ),
        (
            "/properties/cache/properties",
            json!({"size": {"type": "string"}}),
            "v1: spec.cache.size is removed",
        ),
        ("/required", json!([]), "v1: spec.image is newly required"),
    ] {
        let mut installed = json!(Site::crd());
        *installed.pointer_mut(&format!("{spec}{field}")).unwrap() = value;
        plane.apply(installed).await;
        let message = refusal(&admin, &check).await;
        assert!(message.contains(&format!("sites.demo.kelson.example: {cause}")), "{message}");
    }

    // A version that was once the stored one stays on record, served or not.
    let mut installed = json!(Site::crd());
    let current = installed["spec"]["versions"][0].take();
    for is_stored in [true, false] {
        let (mut former, mut current) = (current.clone(), current.clone());
        (former["name"], former["served"]) = (json!("v1alpha1"), json!(false));
        (former["storage"], current["storage"]) = (json!(is_stored), json!(!is_stored));
        installed["spec"]["versions"] = json!([former, current]);
        plane.apply(&installed).await;
    }
    assert!(refusal(&admin, &check).await.contains("v1alpha1 is dropped, but is in status.storedVersions"));
}
