//! The names that people type: for controllers and kinds, and for what an installation is called.

use kelson::Operator;

use super::{Failure, Result};

/// The operator with only the controllers that `names` stand for; with no names, all of it. A name is a
/// controller's or, as kubectl takes it, a kind's: singular, plural or short, in any case, with or without its group.
pub(super) fn only(operator: Operator, names: &[String]) -> Result<Operator> {
    if names.is_empty() {
        return Ok(operator);
    }
    let (crds, owners, mut chosen) = (operator.crds(), operator.owner_types(), Vec::new());
    for name in names {
        let wanted = name.to_lowercase();
        // A controller's name wins, or one of two controllers of a kind could not be chosen alone.
        let mut found: Vec<_> = owners.iter().filter(|owner| owner.controller == wanted).collect();
        if found.is_empty() {
            found.extend(owners.iter().filter(|owner| {
                let crd = crds.iter().find(|crd| crd.metadata.name == owner.crd_name());
                let short =
                    crd.into_iter().flat_map(|crd| crd.spec.names.short_names.iter().flatten().cloned());
                let mut forms =
                    [owner.kind.name().to_lowercase(), owner.plural.clone()].into_iter().chain(short);
                forms.any(|form| wanted == form || wanted == format!("{form}.{}", owner.kind.group()))
            }));
        }
        if found.is_empty() {
            let known: Vec<_> =
                owners.iter().map(|owner| format!("{} ({})", owner.controller, owner.kind.name())).collect();
            let known = known.join(", ");
            return Err(Failure::usage(format!(
                "unknown kind or controller '{name}'; the possible values are {known}"
            )));
        }
        chosen.extend(found.into_iter().map(|owner| owner.controller.clone()));
    }
    Ok(operator.only(&chosen))
}

/// Refuses what is not a DNS label.
pub(super) fn label(what: &str, name: &str) -> Result {
    let is_plain =
        name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if is_plain && (1..=63).contains(&name.len()) && !name.starts_with('-') && !name.ends_with('-') {
        return Ok(());
    }
    Err(Failure::usage(format!("{name:?} cannot be {what}: use up to 63 lowercase letters, digits and '-'")))
}
