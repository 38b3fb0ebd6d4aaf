use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kelson::{
    object::{Identity, Manifests},
    port::WatchState,
    prelude::*,
    tree::Policy,
};
use serde_json::Value;

use super::Extension;

/// The Extension operator.
pub fn controller() -> Controller<Extension> {
    let content = Objects::new("content", manifests).policy(policy);
    let account =
        |_: &Context, extension: &Extension| Ok(Account::service_account(&extension.spec.service_account));
    let tree = always![
        sequence![
            step("bundle", load_bundle).reads::<ConfigMap>().during_teardown(),
            with_config(account, content).allow_service_accounts(),
        ],
        step("report", report_watches).during_teardown(),
    ];
    Controller::new("extension", tree)
        .conditions(|extension| &mut extension.status.get_or_insert_default().common.conditions)
        .observed_generation(|extension| {
            &mut extension.status.get_or_insert_default().common.observed_generation
        })
}

/// It runs during teardown too, where the manifests say what to retain, and stand in for an erased inventory.
async fn load_bundle(cx: &Context, extension: &mut Extension) -> Result {
    if let Some(name) = &extension.spec.manifests_from
        && let Some(bundle) = cx.track_and_get::<ConfigMap>(name).await?
    {
        cx.stash(bundle);
    }
    Ok(())
}

fn manifests(cx: &Context, extension: &Extension) -> Result<Manifests> {
    let mut manifests = Manifests::default().default_namespace(cx.key().namespace().unwrap_or_default());
    if let Some(text) = &extension.spec.manifests {
        manifests.add("spec.manifests", text)?;
    }
    if let Some(name) = &extension.spec.manifests_from {
        let missing =
            || Error::terminal(format!("ConfigMap {name} does not exist")).with_reason("BundleMissing");
        let bundle = cx.stashed::<ConfigMap>().ok_or_else(missing)?;
        for (file, bytes) in bundle.binary_data.iter().flatten() {
            // Skipping such an entry would prune the objects in it.
            if !file.ends_with(".gz") {
                let why = format!("{name}/{file} is not UTF-8 text, and its name does not end in .gz");
                return Err(Error::terminal(why).with_reason("InvalidManifests"));
            }
            manifests.add_gzip(&format!("{name}/{file}"), &bytes.0)?;
        }
        for (file, text) in bundle.data.iter().flatten() {
            manifests.add(&format!("{name}/{file}"), text)?;
        }
    }
    Ok(manifests)
}

/// A Job's template and a binding's role cannot be changed, and neither object holds anything that could be lost.
fn policy(object: &Value) -> Result<Policy> {
    let policy = match (object["apiVersion"].as_str(), object["kind"].as_str()) {
        (Some("batch/v1"), Some("Job"))
        | (Some("rbac.authorization.k8s.io/v1"), Some("RoleBinding" | "ClusterRoleBinding")) => {
            Policy::new().recreate(Propagation::Background)
        }
        _ => Policy::new(),
    };
    policy.with_annotations(object)
}

async fn report_watches(cx: &Context, extension: &mut Extension) -> Result {
    let watches = cx.watches().into_iter();
    let content = watches
        .filter(|(watch, state)| *watch.identity() != Identity::Operator && *state == WatchState::Synced);
    let kinds: BTreeSet<_> = content.map(|(watch, _)| watch.kind().to_string()).collect();
    extension.status.get_or_insert_default().watched_kinds = kinds.into_iter().collect();
    Ok(())
}
