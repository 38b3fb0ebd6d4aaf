use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use crate::{json::entries, schema::Schema};

/// A set of paths into an object, as a tree whose steps are spelled as in `fieldsV1`. It has no empty branch.
#[derive(Clone, Default, PartialEq)]
pub(super) struct FieldSet {
    /// Whether the path that ends here is in the set.
    pub(super) member: bool,
    children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub(super) fn leaf() -> Self {
        Self { member: true, children: BTreeMap::new() }
    }

    /// Reads `fieldsV1`.
    pub(super) fn parse(json: &Value) -> Self {
        let mut set = Self { member: json.get(".").is_some(), ..Self::default() };
        for (step, inner) in entries(json).filter(|(step, _)| *step != ".") {
            let child = Self::parse(inner);
            set.put(step.clone(), if child.is_empty() { Self::leaf() } else { child });
        }
        set
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub(super) fn child(&self, step: &str) -> Option<&Self> {
        self.children.get(step)
    }

    pub(super) fn put(&mut self, step: String, child: Self) {
        if !child.is_empty() {
            self.children.insert(step, child);
        }
    }

    /// Removes a dotted path of field names, and everything under it.
    pub(super) fn cut(&mut self, path: &str) {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        if let Some((step, mut child)) = self.children.remove_entry(&format!("f:{name}"))
            && !rest.is_empty()
        {
            child.cut(rest);
            self.put(step, child);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (step, child) in &other.children {
            self.children.entry(step.clone()).or_default().add(child);
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        for (step, theirs) in &other.children {
            if let Some(ours) = self.children.get_mut(step) {
                ours.subtract(theirs);
                if ours.is_empty() {
                    self.children.remove(step);
                }
            }
        }
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut both = Self { member: self.member && other.member, ..Self::default() };
        for (step, ours) in &self.children {
            if let Some(theirs) = other.child(step) {
                both.put(step.clone(), ours.intersection(theirs));
            }
        }
        both
    }

    /// With every declared field on the way to a member made a member too.
    pub(super) fn with_parents(mut self, schema: &Schema) -> Self {
        for (step, child) in &mut self.children {
            let name = step.strip_prefix("f:");
            child.member |= name.is_some_and(|name| schema.field(name).is_some());
            *child =
                std::mem::take(child).with_parents(name.map_or(schema.item(), |name| schema.entry(name)));
        }
        self
    }

    /// The members, as a conflict names them: `.spec.containers[name="web"].image`.
    pub(super) fn paths(&self) -> Vec<String> {
        let mut paths = Vec::from_iter(self.member.then(String::new));
        for (step, child) in &self.children {
            let step = spelled(step);
            paths.extend(child.paths().iter().map(|rest| format!("{step}{rest}")));
        }
        paths
    }
}

/// A step as the server's messages spell it: `.name`, `[name="web"]` or `[="value"]`.
pub(super) fn spelled(step: &str) -> String {
    match step.split_at_checked(2) {
        Some(("f:", name)) => format!(".{name}"),
        Some(("k:", keys)) => {
            let keys = serde_json::from_str(keys).unwrap_or_default();
            let pairs: Vec<_> = entries(&keys).map(|(name, value)| format!("{name}={value}")).collect();
            format!("[{}]", pairs.join(","))
        }
        other => format!("[={}]", other.map_or("", |(_, value)| value)),
    }
}

impl Serialize for FieldSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if self.member && !self.children.is_empty() {
            map.serialize_entry(".", &Self::default())?;
        }
        self.children.iter().try_for_each(|(step, child)| map.serialize_entry(step, child))?;
        map.end()
    }
}
