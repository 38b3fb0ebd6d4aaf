//! Specs and edits, from a CRD's schema and from what the user adds to it.
//!
//! A *pattern* is a JSON Pointer from the owner, with `*` for any item of a list or map.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::scalars;
use crate::{
    json::{contains, entries, items},
    random::Random,
};

/// Below this depth, optional fields are left out. A schema may embed a whole Pod.
const DEEPEST: usize = 6;
const MAP_KEYS: [&str; 3] = ["a", "b", "c"];

type Source = Box<dyn Fn(Option<&Value>, &mut Random) -> Value + Send + Sync>;

pub(in crate::kit::explorer) struct Specs {
    schema: Value,
    known: BTreeMap<String, Vec<Value>>,
    sources: BTreeMap<String, Source>,
}

/// A place in a spec where there is a value, or could be one.
struct Site<'a> {
    /// From the spec, with no `*`.
    pointer: String,
    pattern: String,
    schema: &'a Value,
    is_required: bool,
}

impl Specs {
    pub(in crate::kit::explorer) fn new(schema: Value) -> Self {
        Self { schema, known: BTreeMap::new(), sources: BTreeMap::new() }
    }

    pub(in crate::kit::explorer) fn schema_at(&self, pattern: &str) -> Result<&Value, String> {
        let names = pattern.strip_prefix("/spec").filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let found = names.and_then(|names| {
            names.split('/').skip(1).try_fold(&self.schema, |schema, name| match name {
                "*" => item_schema(schema),
                _ => schema["properties"].get(unescape(name)),
            })
        });
        found.ok_or_else(|| {
            format!("the CRD has no field {pattern:?}; write it like /spec/size or /spec/ports/*/name")
        })
    }

    /// Remembers a value that makes sense at a pattern, and each of its parts.
    pub(in crate::kit::explorer) fn learn(&mut self, pattern: &str, value: &Value) {
        let Ok(schema) = self.schema_at(pattern) else { return };
        let has_items = item_schema(schema).is_some();
        let named =
            entries(value).map(|(name, part)| (if has_items { "*".into() } else { escape(name) }, part));
        for (name, part) in named.chain(items(value).iter().map(|item| ("*".into(), item))) {
            self.learn(&format!("{pattern}/{name}"), part);
        }
        if !value.is_null() {
            self.known.entry(pattern.into()).or_default().push(without_nulls(value));
        }
    }

    #[cfg(feature = "proptest")]
    pub(in crate::kit::explorer) fn delegate(
        &mut self,
        pattern: &str,
        source: impl Fn(Option<&Value>, &mut Random) -> Value + Send + Sync + 'static,
    ) {
        self.sources.insert(pattern.into(), Box::new(source));
    }

    /// A spec in which `density` percent of the optional fields are set.
    pub(in crate::kit::explorer) fn draw(&self, density: usize, random: &mut Random) -> Value {
        self.value(&self.schema, "/spec", None, density, random)
    }

    /// The spec with one field set, changed or removed.
    pub(in crate::kit::explorer) fn edit(&self, spec: &Value, random: &mut Random) -> Value {
        let (mut sites, mut edited) = (Vec::new(), spec.clone());
        let root =
            Site { pointer: String::new(), pattern: "/spec".into(), schema: &self.schema, is_required: true };
        self.find_sites(root, spec, &mut sites);
        // The spec as a whole is a site only if it has no other.
        let Some(site) = random.pick(&sites[usize::from(sites.len() > 1)..]) else { return edited };
        let present = spec.pointer(&site.pointer);
        if present.is_some() && !site.is_required && random.chance(35) {
            remove(&mut edited, &site.pointer);
        } else {
            put(&mut edited, &site.pointer, self.value(site.schema, &site.pattern, present, 50, random));
        }
        edited
    }

    /// The patterns of the fields that have no fields of their own, other than those left to a strategy.
    pub(in crate::kit::explorer) fn leaves(&self) -> Vec<String> {
        let (mut leaves, mut pending) = (Vec::new(), vec![("/spec".to_owned(), &self.schema)]);
        while let Some((pattern, schema)) = pending.pop() {
            match schema.get("properties") {
                _ if self.sources.contains_key(&pattern) => {}
                Some(fields) => {
                    pending.extend(
                        entries(fields).map(|(name, field)| (format!("{pattern}/{}", escape(name)), field)),
                    );
                }
                None => leaves.extend((pattern != "/spec").then_some(pattern)),
            }
        }
        leaves.sort_by_key(|leaf| (leaf.matches('/').count(), leaf.clone()));
        leaves
    }

    /// Two specs that have the field of a [leaf](Self::leaves), and differ at most in that.
    pub(in crate::kit::explorer) fn pair(
        &self,
        leaf: &str,
        density: usize,
        random: &mut Random,
    ) -> [Value; 2] {
        let mut spec = self.draw(density, random);
        let ends = leaf.match_indices('/').map(|(end, _)| end).skip(2).chain([leaf.len()]);
        let mut set = |spec: &mut Value, pattern: &str| {
            if let Ok(schema) = self.schema_at(pattern) {
                put(spec, &pattern["/spec".len()..], self.value(schema, pattern, None, density, random));
            }
        };
        for pattern in ends.map(|end| &leaf[..end]) {
            if spec.pointer(&pattern["/spec".len()..]).is_none() {
                set(&mut spec, pattern);
            }
        }
        let mut other = spec.clone();
        set(&mut other, leaf);
        [spec, other]
    }

    fn find_sites<'a>(&self, site: Site<'a>, value: &Value, sites: &mut Vec<Site<'a>>) {
        let (pointer, pattern, schema) = (site.pointer.clone(), site.pattern.clone(), site.schema);
        sites.push(site);
        if value.is_null() || self.sources.contains_key(&pattern) {
            return;
        }
        let mut visit = |name: &str, step: &str, schema, is_required, value| {
            let (pointer, pattern) =
                (format!("{pointer}/{}", escape(name)), format!("{pattern}/{}", escape(step)));
            self.find_sites(Site { pointer, pattern, schema, is_required }, value, sites);
        };
        for (name, field) in entries(&schema["properties"]) {
            visit(name, name, field, contains(&schema["required"], name), &value[name]);
        }
        let Some(item) = item_schema(schema) else { return };
        entries(value).for_each(|(name, value)| visit(name, "*", item, false, value));
        // One past the end of a list is a site too.
        for index in value.as_array().into_iter().flat_map(|list| 0..=list.len()) {
            visit(&index.to_string(), "*", item, false, &value[index]);
        }
    }

    fn value(
        &self,
        schema: &Value,
        pattern: &str,
        present: Option<&Value>,
        density: usize,
        random: &mut Random,
    ) -> Value {
        if let Some(source) = self.sources.get(pattern) {
            return without_nulls(&source(present, random));
        }
        let is_leaf = schema.get("properties").is_none();
        let known = self.known.get(pattern).filter(|_| random.chance(if is_leaf { 85 } else { 40 }));
        let allowed: Vec<_> =
            items(&schema["enum"]).iter().filter(|value| !value.is_null()).cloned().collect();
        if let Some(value) = random.pick(known.unwrap_or(&allowed)) {
            return value.clone();
        }
        let name = pattern.rsplit('/').find(|name| *name != "*").unwrap_or_default();
        let count = |least: &str, most: &str, random: &mut Random| {
            let bound = |name: &str| schema[name].as_u64().map(|bound| bound as usize);
            (bound(least).unwrap_or(0) + random.below(3)).min(bound(most).unwrap_or(usize::MAX))
        };
        let item =
            |schema, random: &mut Random| self.value(schema, &format!("{pattern}/*"), None, density, random);
        match (schema["type"].as_str(), item_schema(schema)) {
            (Some("array"), Some(of)) => {
                (0..count("minItems", "maxItems", random)).map(|_| item(of, random)).collect()
            }
            (_, Some(of)) => {
                let (first, count) =
                    (random.below(MAP_KEYS.len()), count("minProperties", "maxProperties", random));
                let keys = MAP_KEYS.iter().cycle().skip(first).take(count);
                keys.map(|key| (key.to_string(), item(of, random))).collect()
            }
            (Some("object"), _) => self.object(schema, pattern, density, random),
            (Some("boolean"), _) => random.chance(50).into(),
            (Some("integer" | "number"), _) => scalars::number(schema, name, random),
            (None, _) if random.chance(30) => scalars::number(schema, name, random),
            _ => scalars::string(schema, name, random),
        }
    }

    fn object(&self, schema: &Value, pattern: &str, density: usize, random: &mut Random) -> Value {
        // A Rust enum with data is a choice between required fields.
        let arms = items(&schema["oneOf"]);
        let arm = random.pick(arms).unwrap_or(&Value::Null);
        let is_shallow = pattern.matches('/').count() < DEEPEST;
        let mut object = Map::new();
        for (name, field) in entries(&schema["properties"]) {
            let is_required = contains(&schema["required"], name) || contains(&arm["required"], name);
            let is_excluded = arms.iter().any(|other| contains(&other["required"], name));
            if is_required || (!is_excluded && is_shallow && random.chance(density)) {
                let value = self.value(field, &format!("{pattern}/{}", escape(name)), None, density, random);
                object.extend((!value.is_null()).then(|| (name.clone(), value)));
            }
        }
        object.into()
    }
}

/// The schema of the items of a list, or of the values of a map.
fn item_schema(schema: &Value) -> Option<&Value> {
    schema.get("items").or(schema.get("additionalProperties")).filter(|schema| schema.is_object())
}

fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

fn unescape(name: &str) -> String {
    name.replace("~1", "/").replace("~0", "~")
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, field)| !field.is_null());
            set.map(|(name, field)| (name.clone(), without_nulls(field))).collect()
        }
        scalar => scalar.clone(),
    }
}

/// Sets the value at a pointer whose parent exists. Null removes it.
fn put(root: &mut Value, pointer: &str, value: Value) {
    if value.is_null() {
        return remove(root, pointer);
    }
    if let Some(present) = root.pointer_mut(pointer) {
        return *present = value;
    }
    let Some((parent, name)) = pointer.rsplit_once('/') else { return };
    match root.pointer_mut(parent) {
        Some(Value::Object(fields)) => _ = fields.insert(unescape(name), value),
        Some(Value::Array(items)) => items.push(value),
        _ => {}
    }
}

pub(in crate::kit::explorer) fn remove(root: &mut Value, pointer: &str) {
    let Some((parent, name)) = pointer.rsplit_once('/') else { return };
    match (root.pointer_mut(parent), name.parse::<usize>()) {
        (Some(Value::Object(fields)), _) => _ = fields.remove(&unescape(name)),
        (Some(Value::Array(items)), Ok(index)) if index < items.len() => _ = items.remove(index),
        _ => {}
    }
}

/// The pointers to every part of a value, each before its own parts.
pub(in crate::kit::explorer) fn pointers(value: &Value) -> Vec<String> {
    let named = entries(value).map(|(name, part)| (escape(name), part));
    let parts = named.chain(items(value).iter().enumerate().map(|(index, item)| (index.to_string(), item)));
    parts
        .flat_map(|(name, part)| {
            [String::new()].into_iter().chain(pointers(part)).map(move |rest| format!("/{name}{rest}"))
        })
        .collect()
}
