//! Validation of Pods and their templates.

use std::collections::BTreeSet;

use super::{
    Part, container,
    metadata::{check_annotations, check_labels},
    storage::check_volume_source,
    syntax::{dns_label, label_value, qualified_name, subdomain},
};

pub(super) fn check_template(template: Part<'_>) {
    check_template_metadata(template);
    check(template.at("spec"));
    template.at("spec.ephemeralContainers").forbid("ephemeral containers not allowed in pod template");
}

/// The server leaves `metadata` out of these paths.
fn check_template_metadata(template: Part<'_>) {
    let metadata = &template.value["metadata"];
    check_labels(template.called("labels", &metadata["labels"]));
    check_annotations(template.called("annotations", &metadata["annotations"]));
}

pub(super) fn check(spec: Part<'_>) {
    let volumes = check_volumes(spec);
    spec.at("containers").require("");
    let (mut names, mut host_ports) = (BTreeSet::new(), BTreeSet::new());
    for container in spec.items("containers") {
        container::check(container, &volumes, &mut names, &mut host_ports);
        container.at("restartPolicy").forbid("may not be set for non-init containers");
        container::check_handlers(container);
    }
    for container in spec.items("initContainers") {
        container::check(container, &volumes, &mut names, &mut BTreeSet::new());
        container.at("restartPolicy").one_of(&["Always"]);
        if container.value["restartPolicy"] == "Always" {
            container::check_handlers(container);
        } else {
            for field in ["lifecycle", "livenessProbe", "readinessProbe", "startupProbe"] {
                container.at(field).forbid("may not be set for init containers without restartPolicy=Always");
            }
        }
    }
    spec.at("restartPolicy").one_of(&["Always", "OnFailure", "Never"]);
    spec.at("dnsPolicy").one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    if spec.value["dnsPolicy"] == "None" {
        spec.at("dnsConfig").require("must provide `dnsConfig` when `dnsPolicy` is None");
    }
    check_labels(spec.at("nodeSelector"));
    for field in ["serviceAccountName", "nodeName", "priorityClassName"] {
        spec.at(field).follows(subdomain);
    }
    for field in ["hostname", "subdomain"] {
        spec.at(field).follows(dns_label);
    }
    spec.items("tolerations").for_each(check_toleration);
}

/// Returns the names of the valid ones, which alone can be mounted.
fn check_volumes(spec: Part<'_>) -> BTreeSet<String> {
    let mut valid = BTreeSet::new();
    for volume in spec.items("volumes") {
        let (name, before) = (volume.at("name"), spec.causes.count());
        check_volume_source(volume);
        name.require_text(dns_label);
        if valid.contains(name.text()) {
            name.duplicate();
        }
        if spec.causes.count() == before {
            valid.insert(name.text().into());
        }
    }
    valid
}

fn check_toleration(toleration: Part<'_>) {
    let [key, operator, value, effect] =
        ["key", "operator", "value", "effect"].map(|field| toleration.at(field));
    key.follows(qualified_name);
    if !key.is_set() && operator.text() != "Exists" {
        let why =
            r#"operator must be Exists when `key` is empty, which means "match all values and all keys""#;
        operator.invalid_text(operator.text(), why);
    }
    if toleration.at("tolerationSeconds").is_set() && effect.text() != "NoExecute" {
        effect.invalid_text(effect.text(), "effect must be 'NoExecute' when `tolerationSeconds` is set");
    }
    match operator.text() {
        "" | "Equal" => operator.text_follows(value.text(), label_value),
        "Exists" if value.is_set() => {
            operator.invalid_text(value.text(), "value must be empty when `operator` is 'Exists'");
        }
        _ => operator.one_of(&["Equal", "Exists"]),
    }
    effect.one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
}
