//! Resource versions: integers on every server that is backed by etcd, but opaque on some others.

/// Whether `version` is `target` or later; none if that cannot be told.
fn reaches(version: &str, target: &str) -> Option<bool> {
    match (version.parse::<u128>(), target.parse::<u128>()) {
        (Ok(version), Ok(target)) => Some(version >= target),
        _ => (version == target).then_some(true),
    }
}

pub(crate) fn has_reached(version: &str, target: &str) -> bool {
    reaches(version, target) == Some(true)
}

pub(super) fn is_opaque(version: &str) -> bool {
    version.parse::<u128>().is_err()
}

/// Whether `version` is known to be earlier than `other`.
pub(crate) fn is_before(version: &str, other: &str) -> bool {
    reaches(version, other) == Some(false)
}
