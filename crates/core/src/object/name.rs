//! Default and generated object names. Clusters hold them, so these rules never change.

use super::{Kind, digest};

/// What the server accepts as the name of a kind.
struct Rule {
    limit: usize,
    dots: bool,
    starts_with_letter: bool,
}

fn rule(kind: &Kind) -> Rule {
    let (limit, dots) = match (kind.group(), kind.name()) {
        ("", "Service" | "Namespace") => (63, false),
        // Their controllers put the name, and a suffix of 11 characters, in a label.
        ("apps", "StatefulSet") => (52, false),
        ("batch", "CronJob") => (52, true),
        ("batch", "Job") => (63, true),
        _ => (253, true),
    };
    Rule { limit, dots, starts_with_letter: kind.is("", "Service") }
}

/// `<owner>-<path joined by ->`. If `kind` cannot have that name, it is repaired and gets a hash of the original.
pub(crate) fn default_name(kind: &Kind, owner: &str, path: &str) -> String {
    let wanted = format!("{owner}-{}", path.replace('/', "-"));
    let rule = rule(kind);
    if is_valid(&wanted, &rule) {
        return wanted;
    }
    let repaired = wanted.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let mut stem = repaired.trim_start_matches('-').to_owned();
    if stem.is_empty() || (rule.starts_with_letter && !stem.starts_with(|c: char| c.is_ascii_lowercase())) {
        stem.insert(0, 'x');
    }
    stem.truncate(rule.limit - 9);
    format!("{}-{}", stem.trim_end_matches('-'), digest::of_parts(&[owner, path], 8))
}

/// `prefix` and a suffix that depends only on its arguments, so a repeated create cannot make a second object.
pub(crate) fn generated_name(kind: &Kind, prefix: &str, owner_uid: &str, path: &str, attempt: u32) -> String {
    let prefix = &prefix[..prefix.floor_char_boundary(rule(kind).limit.min(63) - 8)];
    format!("{prefix}{}", digest::of_parts(&[owner_uid, path, &attempt.to_string()], 8))
}

/// Whether `name` is a DNS label, as the names of controllers, steps and nodes must be.
pub(crate) fn is_dns_label(name: &str) -> bool {
    is_valid(name, &Rule { limit: 63, dots: false, starts_with_letter: false })
}

/// Whether `name` is DNS labels joined by dots, as the names of most objects must be.
pub(crate) fn is_dns_subdomain(name: &str) -> bool {
    is_valid(name, &Rule { limit: 253, dots: true, starts_with_letter: false })
}

fn is_valid(name: &str, rule: &Rule) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let label = |part: &str| {
        part.starts_with(edge) && part.ends_with(edge) && part.chars().all(|c| edge(c) || c == '-')
    };
    name.len() <= rule.limit
        && (if rule.dots { name.split('.').all(label) } else { label(name) })
        && (!rule.starts_with_letter || name.starts_with(|c: char| c.is_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_are_pinned() {
        let (service, secret) = (Kind::new("v1", "Service"), Kind::new("v1", "Secret"));
        assert_eq!(default_name(&secret, "1.shop", "cache/password"), "1.shop-cache-password");
        assert_eq!(default_name(&service, "1.shop", "cache/service"), "x1-shop-cache-service-6db68329");
        assert_eq!(generated_name(&secret, "s-warmup-", "uid", "warmup", 0), "s-warmup-0e328b08");
    }

    #[test]
    fn long_names_are_cut_to_the_limit_of_their_kind() {
        let limits = [
            ("v1/Service", 63),
            ("v1/Namespace", 63),
            ("batch/v1/Job", 63),
            ("batch/v1/CronJob", 52),
            ("apps/v1/StatefulSet", 52),
            ("v1/ConfigMap", 253),
        ];
        for (kind, limit) in limits {
            let (kind, long) = (kind.parse().unwrap(), "o".repeat(260));
            assert_eq!(default_name(&kind, &long[..limit - 2], "p"), format!("{}-p", &long[..limit - 2]));
            assert_eq!(default_name(&kind, &long, "p"), format!("{}-f0bc3982", &long[..limit - 9]));
            let generated = generated_name(&kind, &long, "uid", "warmup", 1);
            assert_eq!(generated, format!("{}6ee6b90e", &long[..limit.min(63) - 8]));
            let keeps_dots = !matches!(kind.name(), "Service" | "Namespace" | "StatefulSet");
            assert_eq!(default_name(&kind, "a.b", "p") == "a.b-p", keeps_dots);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_owner_and_path_give_a_valid_name(owner in "\\PC{1,260}", path in "\\PC{1,80}") {
            for kind in [Kind::new("v1", "Service"), Kind::new("apps/v1", "StatefulSet"), Kind::new("v1", "Secret")] {
                prop_assert!(is_valid(&default_name(&kind, &owner, &path), &rule(&kind)));
            }
        }
    }
}
