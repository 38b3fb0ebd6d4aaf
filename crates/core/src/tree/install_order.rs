//! The order in which a list of objects is installed. It is torn down in the reverse.

use serde_json::Value;

use crate::object::Kind;

/// Objects of one rank do not need each other, and may need those of a lower one.
pub(super) fn rank(kind: &Kind) -> u32 {
    match (kind.group(), kind.name()) {
        ("", "Namespace") | ("apiextensions.k8s.io", _) => 0,
        ("", "ServiceAccount") | ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => 1,
        // The server refuses a binding to a missing role from an account that may not bind any role.
        ("rbac.authorization.k8s.io", _) => 2,
        ("", "Pod" | "ReplicationController") => 4,
        ("" | "storage.k8s.io" | "scheduling.k8s.io" | "node.k8s.io", _) => 3,
        // Once these exist, other writes depend on their backends being up.
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 6,
        _ if kind.is_built_in() => 4,
        // After the workloads, so that their operator is still there to finalize them.
        _ => 5,
    }
}

/// Whether `definition` is the CRD of `kind`.
pub(super) fn defines(definition: &Value, kind: &Kind) -> bool {
    definition["spec"]["group"] == kind.group() && definition["spec"]["names"]["kind"] == kind.name()
}

/// Whether a CRD serves the version of `kind`.
pub(super) fn serves(definition: &Value, kind: &Kind) -> bool {
    let mut versions = definition["spec"]["versions"].as_array().into_iter().flatten();
    versions.any(|version| version["name"] == kind.version() && version["served"] == true)
}
