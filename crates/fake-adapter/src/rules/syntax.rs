//! The forms of names and keys.

/// Gives the server's complaints about a text.
pub(crate) type Rule = fn(&str) -> Vec<String>;

const DNS_WORD: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const LABEL_WORD: &str = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";
const ENDS: &str = "and must start and end with an alphanumeric character";

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_lower_or_digit(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, is_lower_or_digit, b"-")
}

fn is_label_word(text: &str) -> bool {
    is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn at_most(text: &str, limit: usize) -> Vec<String> {
    Vec::from_iter((text.len() > limit).then(|| format!("must be no more than {limit} characters")))
}

fn explained(rule: &str, examples: &[&str], pattern: &str) -> String {
    format!("{rule} (e.g. '{}', regex used for validation is '{pattern}')", examples.join("',  or '"))
}

pub(crate) fn dns_label(text: &str) -> Vec<String> {
    let mut faults = at_most(text, 63);
    if !text.split('.').all(is_dns_word) {
        let rule = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-'";
        faults.push(explained(&format!("{rule}, {ENDS}"), &["my-name", "123-abc"], DNS_WORD));
    } else if text.contains('.') {
        faults.push("must not contain dots".into());
    }
    faults
}

pub(crate) fn subdomain(text: &str) -> Vec<String> {
    let mut faults = at_most(text, 253);
    if !text.split('.').all(is_dns_word) {
        let rule =
            "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.'";
        let pattern = format!(r"{DNS_WORD}(\.{DNS_WORD})*");
        faults.push(explained(&format!("{rule}, {ENDS}"), &["example.com"], &pattern));
    }
    faults
}

pub(super) fn service_name(text: &str) -> Vec<String> {
    let mut faults = at_most(text, 63);
    if !is_dns_word(text) || text.starts_with(|first: char| first.is_ascii_digit()) {
        let rule = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an \
            alphabetic character, and end with an alphanumeric character";
        faults.push(explained(rule, &["my-name", "abc-123"], "[a-z]([-a-z0-9]*[a-z0-9])?"));
    }
    faults
}

/// Any name that can be part of a URL's path.
pub(super) fn path_segment(text: &str) -> Vec<String> {
    if matches!(text, "." | "..") {
        return vec![format!("may not be '{text}'")];
    }
    ['/', '%']
        .iter()
        .filter(|bad| text.contains(**bad))
        .map(|bad| format!("may not contain '{bad}'"))
        .collect()
}

/// A label's key: a name with an optional domain.
pub(super) fn qualified_name(text: &str) -> Vec<String> {
    let form = || {
        let rule = format!("must consist of alphanumeric characters, '-', '_' or '.', {ENDS}");
        explained(&rule, &["MyName", "my.name", "123-abc"], LABEL_WORD)
    };
    let (domain_faults, name) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            let domain = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
            return vec![format!("a qualified name {} {domain}", form())];
        }
        Some(("", name)) => (vec!["must be non-empty".into()], name),
        Some((domain, name)) => (subdomain(domain), name),
    };
    let mut name_faults = at_most(name, 63);
    name_faults.extend(name.is_empty().then(|| "must be non-empty".into()));
    name_faults.extend((!is_label_word(name)).then(form));
    let domain_faults = domain_faults.iter().map(|fault| format!("prefix part {fault}"));
    domain_faults.chain(name_faults.iter().map(|fault| format!("name part {fault}"))).collect()
}

pub(super) fn label_value(text: &str) -> Vec<String> {
    let mut faults = at_most(text, 63);
    if !text.is_empty() && !is_label_word(text) {
        let rule =
            "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.'";
        let examples = ["MyValue", "my_value", "12345"];
        faults.push(explained(&format!("{rule}, {ENDS}"), &examples, &format!("({LABEL_WORD})?")));
    }
    faults
}

/// A key of a ConfigMap or a Secret.
pub(super) fn config_key(text: &str) -> Vec<String> {
    let mut faults = at_most(text, 253);
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        let rule = "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
        faults.push(explained(rule, &["key.name", "KEY_NAME", "key-name"], "[-._a-zA-Z0-9]+"));
    }
    match text {
        "." | ".." => faults.push(format!("must not be '{text}'")),
        _ if text.starts_with("..") => faults.push("must not start with '..'".into()),
        _ => {}
    }
    faults
}

pub(super) fn port_name(text: &str) -> Vec<String> {
    let rules = [
        (
            !text.is_empty() && text.bytes().all(|byte| is_lower_or_digit(&byte) || byte == b'-'),
            "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
        ),
        (text.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain at least one letter (a-z)"),
        (!text.contains("--"), "must not contain consecutive hyphens"),
        (!text.starts_with('-') && !text.ends_with('-'), "must not begin or end with a hyphen"),
    ];
    let mut faults = at_most(text, 15);
    faults.extend(rules.iter().filter(|(holds, _)| !holds).map(|(_, rule)| String::from(*rule)));
    faults
}

pub(super) fn variable_name(text: &str) -> Vec<String> {
    let rule =
        "a valid environment variable name must consist only of printable ASCII characters other than '='";
    Vec::from_iter(
        text.bytes().any(|byte| !(b' '..=b'~').contains(&byte) || byte == b'=').then(|| rule.into()),
    )
}

pub(super) fn percent(text: &str) -> Vec<String> {
    let digits = text.strip_suffix('%').unwrap_or_default();
    let rule = "a valid percent string must be a numeric string followed by an ending '%'";
    Vec::from_iter(
        (!is_word(digits, u8::is_ascii_digit, b"")).then(|| explained(rule, &["1%", "93%"], "[0-9]+%")),
    )
}

/// A path that stays inside the directory that it starts from.
pub(super) fn inner_path(text: &str) -> Vec<String> {
    let absolute = text.starts_with('/').then(|| "must be a relative path".into());
    let climbs = text.split('/').any(|step| step == "..").then(|| "must not contain '..'".into());
    absolute.into_iter().chain(climbs).collect()
}
