//! Validation of roles and bindings.

use super::{Part, metadata::check_selector, syntax};

pub(super) const GROUP: &str = "rbac.authorization.k8s.io";

pub(super) fn check_role(role: Part<'_>, namespaced: bool) {
    for rule in role.items("rules") {
        rule.at("verbs").require("verbs must contain at least one value");
        let Some(urls) = rule.get("nonResourceURLs") else {
            rule.at("apiGroups").require("resource rules must supply at least one api group");
            rule.at("resources").require("resource rules must supply at least one resource");
            continue;
        };
        if namespaced {
            urls.invalid("namespaced rules cannot apply to non-resource URLs");
        }
        if ["apiGroups", "resources", "resourceNames"].iter().any(|field| rule.at(field).is_set()) {
            urls.invalid("rules cannot apply to both regular resources and non-resource URLs");
        }
    }
    if let Some(aggregation) = role.get("aggregationRule") {
        let why = "at least one clusterRoleSelector required if aggregationRule is non-nil";
        aggregation.at("clusterRoleSelectors").require(why);
        aggregation.items("clusterRoleSelectors").for_each(check_selector);
    }
}

pub(super) fn check_binding(binding: Part<'_>, namespaced: bool) {
    binding.at("roleRef.apiGroup").one_of(&[GROUP]);
    binding.at("roleRef.kind").one_of(if namespaced { &["Role", "ClusterRole"] } else { &["ClusterRole"] });
    binding.at("roleRef.name").require_text(syntax::path_segment);
    for subject in binding.items("subjects") {
        let (kind, name) = (subject.at("kind"), subject.at("name"));
        kind.one_of(&["ServiceAccount", "User", "Group"]);
        let is_named = name.require("");
        match kind.text() {
            "ServiceAccount" => {
                if is_named {
                    name.follows(syntax::subdomain);
                }
                subject.at("apiGroup").one_of(&[""]);
                if !namespaced {
                    subject.at("namespace").require("");
                }
            }
            "User" | "Group" => subject.at("apiGroup").one_of(&[GROUP]),
            _ => {}
        }
    }
}
