//! The `pattern` and the `format` of a string.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::civil::Date;
use regex::Regex;

use super::once::{Compiled, report_unchecked};
use crate::rules::syntax;

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    static PATTERNS: Compiled<Option<Regex>> = Compiled::new();
    let regex = PATTERNS.get(pattern, || Regex::new(&with_ascii_classes(pattern)).ok());
    let Some(regex) = &*regex else {
        report_unchecked(&format!("the pattern '{pattern}', which it cannot compile"));
        return true;
    };
    regex.is_match(text)
}

/// In Go, unlike in Rust, `\d`, `\w` and `\s` match only ASCII.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut translated, mut rest) = (String::new(), pattern.chars());
    while let Some(character) = rest.next() {
        let Some(escaped) = (character == '\\').then(|| rest.next()).flatten() else {
            translated.push(character);
            continue;
        };
        let negation = if escaped.is_ascii_uppercase() { "^" } else { "" };
        translated += &match escaped.to_ascii_lowercase() {
            'd' => format!("[{negation}0-9]"),
            'w' => format!("[{negation}0-9A-Za-z_]"),
            's' => format!(r"[{negation}\t\n\f\r ]"),
            '<' | '>' => escaped.into(),
            _ => format!(r"\{escaped}"),
        };
    }
    translated
}

/// As on the server, a format that is not known is no constraint.
pub(super) fn has_format(format: &str, text: &str) -> bool {
    let is = |pattern: &str| matches(&format!("(?i)^(?:{pattern})$"), text);
    let is_uuid = |version: &str, variant: &str| {
        is(&format!("H{{8}}-?H{{4}}-?{version}H{{3}}-?{variant}H{{3}}-?H{{12}}").replace('H', "[0-9a-f]"))
    };
    let is_date = |text: &str| text.len() == 10 && text.parse::<Date>().is_ok();
    match &*format.replace('-', "") {
        "date" => is_date(text),
        "datetime" => {
            text.get(..10).is_some_and(is_date)
                && is(r".{10}t([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(z|[+-]\d\d:\d\d)")
        }
        "duration" => {
            is(r"[+-]?0|.*\d\s*(ns|nano|us|µs|micro|ms|milli|s|sec|m|min|h|hr|hour|d|day|w|wk|week).*")
        }
        "byte" => STANDARD.decode(text).is_ok(),
        "uuid" => is_uuid("H", "H"),
        "uuid3" => is_uuid("3", "H"),
        "uuid4" => is_uuid("4", "[89ab]"),
        "uuid5" => is_uuid("5", "[89ab]"),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => {
            text.split_once('/').is_some_and(|(address, bits)| match (address.parse(), bits.parse::<u8>()) {
                (Ok(IpAddr::V4(_)), Ok(bits)) => bits <= 32,
                (Ok(IpAddr::V6(_)), Ok(bits)) => bits <= 128,
                _ => false,
            })
        }
        "mac" => is(
            r"([0-9a-f]{2}[:-]){5}([0-9a-f]{2}[:-][0-9a-f]{2}[:-])?[0-9a-f]{2}|([0-9a-f]{4}\.){2,3}[0-9a-f]{4}",
        ),
        "hostname" => {
            let is_label = |label: &str| {
                (1..=63).contains(&label.len())
                    && label.trim_matches('-') == label
                    && label.chars().all(|character| character.is_alphanumeric() || character == '-')
            };
            text.len() <= 255 && text.split('.').all(is_label)
        }
        "email" => is(r"[^@\s]+@[^@\s]+|.*<[^@\s]+@[^@\s]+>"),
        "uri" => is(r"([a-z][a-z0-9+.-]*:|/)[^\x00-\x1f]*|\*"),
        "bsonobjectid" => is("[0-9a-f]{24}"),
        "hexcolor" => is("#?([0-9a-f]{3}){1,2}"),
        "ssn" => is(r"\d{3}[- ]\d{2}[- ]\d{4}"),
        "k8sshortname" => syntax::dns_label(text).is_empty(),
        "k8slongname" => syntax::subdomain(text).is_empty(),
        "isbn" | "isbn10" | "isbn13" | "creditcard" | "rgbcolor" => {
            report_unchecked(&format!("the format {format}"));
            true
        }
        _ => true,
    }
}
