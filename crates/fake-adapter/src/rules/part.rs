use std::collections::BTreeSet;

use serde_json::Value;

use super::{Causes, syntax::Rule};
use crate::json::{at, entries, items, text};

/// A part of the object that is being validated. It knows its path, and reports faults in the server's words.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    /// Null if the object lacks this part.
    pub(crate) value: &'a Value,
    pub(crate) causes: &'a Causes,
    /// The path is spelled out only for a fault, since most objects have none.
    parent: Option<&'a Part<'a>>,
    name: &'a str,
    subscript: Subscript<'a>,
}

#[derive(Clone, Copy)]
enum Subscript<'a> {
    None,
    Index(usize),
    Key(&'a str),
}

/// Finding parts.
impl<'a> Part<'a> {
    pub(crate) fn root(value: &'a Value, causes: &'a Causes) -> Self {
        Self { value, causes, parent: None, name: "", subscript: Subscript::None }
    }

    fn child(&'a self, name: &'a str, subscript: Subscript<'a>, value: &'a Value) -> Self {
        Self { value, causes: self.causes, parent: Some(self), name, subscript }
    }

    /// The part at a dotted path.
    pub(crate) fn at(&'a self, path: &'a str) -> Self {
        self.called(path, at(self.value, path))
    }

    /// The part at a dotted path, if the object has it.
    pub(crate) fn get(&'a self, path: &'a str) -> Option<Self> {
        Some(self.at(path)).filter(Self::is_set)
    }

    /// `value`, as the part that the server calls `path`.
    pub(crate) fn called(&'a self, path: &'a str, value: &'a Value) -> Self {
        self.child(path, Subscript::None, value)
    }

    /// This part, with another value to show in a fault.
    pub(crate) fn showing(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    /// This part, with its faults going elsewhere.
    pub(crate) fn reporting_to(self, causes: &'a Causes) -> Self {
        Self { causes, ..self }
    }

    /// The entry `key` of the map at a dotted path.
    pub(crate) fn key(&'a self, map: &'a str, key: &'a str) -> Self {
        self.child(map, Subscript::Key(key), &at(self.value, map)[key])
    }

    /// The items of the list at a dotted path.
    pub(crate) fn items(&'a self, list: &'a str) -> impl Iterator<Item = Self> {
        let all = items(at(self.value, list)).iter().enumerate();
        all.map(move |(index, item)| self.child(list, Subscript::Index(index), item))
    }

    /// The entries of the map at a dotted path.
    pub(crate) fn entries(&'a self, map: &'a str) -> impl Iterator<Item = (&'a str, Self)> {
        let all = entries(at(self.value, map));
        all.map(move |(key, value)| (key.as_str(), self.child(map, Subscript::Key(key), value)))
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub(crate) fn text(&self) -> &'a str {
        text(self.value)
    }

    pub(crate) fn path(&self) -> String {
        let mut path = self.parent.map(Self::path).unwrap_or_default();
        if !path.is_empty() && !self.name.is_empty() {
            path.push('.');
        }
        match self.subscript {
            Subscript::None => path + self.name,
            Subscript::Index(index) => format!("{path}{}[{index}]", self.name),
            Subscript::Key(key) => format!("{path}{}[{key}]", self.name),
        }
    }
}

/// Reporting faults.
impl Part<'_> {
    fn report(&self, reason: &'static str, summary: &str, why: &str) {
        let message = if why.is_empty() { summary.into() } else { format!("{summary}: {why}") };
        self.causes.add(self.path(), reason, message);
    }

    pub(crate) fn invalid(&self, why: &str) {
        self.report("FieldValueInvalid", &format!("Invalid value: {}", self.value), why);
    }

    /// As [`invalid`](Self::invalid), where the server shows this text in place of the value.
    pub(crate) fn invalid_text(&self, shown: &str, why: &str) {
        self.showing(&shown.into()).invalid(why);
    }

    pub(crate) fn mistyped(&self, why: &str) {
        self.report("FieldValueTypeInvalid", &format!("Invalid value: {}", self.value), why);
    }

    pub(crate) fn required(&self, why: &str) {
        self.report("FieldValueRequired", "Required value", why);
    }

    pub(crate) fn forbidden(&self, why: &str) {
        self.report("FieldValueForbidden", "Forbidden", why);
    }

    pub(crate) fn duplicate(&self) {
        self.report("FieldValueDuplicate", &format!("Duplicate value: {}", self.value), "");
    }

    pub(crate) fn not_found(&self) {
        self.report("FieldValueNotFound", &format!("Not found: {}", self.value), "");
    }

    pub(crate) fn too_long(&self, limit: usize) {
        self.report(
            "FieldValueTooLong",
            "Too long",
            &format!("may not be more than {}", counted(limit, "byte")),
        );
    }

    pub(crate) fn too_many(&self, size: usize, limit: usize) {
        let why = format!("must have at most {}", counted(limit, "item"));
        self.report("FieldValueTooMany", &format!("Too many: {size}"), &why);
    }

    pub(crate) fn unsupported(&self, choices: &[impl AsRef<str>]) {
        let choices = Vec::from_iter(choices.iter().map(|choice| format!("{:?}", choice.as_ref())));
        let why = format!("supported values: {}", choices.join(", "));
        self.report("FieldValueNotSupported", &format!("Unsupported value: {}", self.value), &why);
    }
}

/// The checks that many kinds share.
impl Part<'_> {
    /// Whether it is there and not empty. If not, that is a fault.
    pub(super) fn require(&self, why: &str) -> bool {
        let is_missing =
            !self.is_set() || self.value == "" || self.value.as_array().is_some_and(Vec::is_empty);
        if is_missing {
            self.required(why);
        }
        !is_missing
    }

    pub(super) fn forbid(&self, why: &str) {
        if self.is_set() {
            self.forbidden(why);
        }
    }

    pub(super) fn one_of(&self, choices: &[&str]) {
        if self.is_set() && !choices.contains(&self.text()) {
            self.unsupported(choices);
        }
    }

    /// Checks the text, if there is one.
    pub(super) fn follows(&self, rule: Rule) {
        if self.is_set() {
            self.text_follows(self.text(), rule);
        }
    }

    /// Checks a text that the server blames on this part, such as one of its keys.
    pub(super) fn text_follows(&self, text: &str, rule: Rule) {
        rule(text).iter().for_each(|why| self.invalid_text(text, why));
    }

    /// Checks a text that must be there.
    pub(super) fn require_text(&self, rule: Rule) {
        if self.require("") {
            self.follows(rule);
        }
    }

    /// Checks that the text, if there is one, is not among those `seen`, and adds it.
    pub(super) fn unique(&self, seen: &mut BTreeSet<String>) {
        if self.is_set() && !seen.insert(self.text().into()) {
            self.duplicate();
        }
    }

    pub(super) fn not_negative(&self, fields: &[&str]) {
        for field in fields.iter().map(|field| self.at(field)) {
            if field.value.as_i64().is_some_and(i64::is_negative) {
                field.invalid("must be greater than or equal to 0");
            }
        }
    }

    /// Checks a port's number or name, if there is one.
    pub(super) fn port(&self) {
        if self.value.is_string() {
            self.follows(super::syntax::port_name);
        } else if self.value.as_i64().is_some_and(|port| !(1..=65535).contains(&port)) {
            self.invalid("must be between 1 and 65535, inclusive");
        }
    }
}

fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
