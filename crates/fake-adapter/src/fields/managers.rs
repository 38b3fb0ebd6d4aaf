use kelson::port::{ApiError, Reason};
use serde::Serialize;
use serde_json::Value;

use super::{
    merge::merge,
    set::FieldSet,
    walk::{Difference, compare, fields_of, without},
};
use crate::{
    json::{items, text},
    schema::Schema,
};

const NEVER_OWNED: [&str; 10] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.creationTimestamp",
    "metadata.selfLink",
    "metadata.uid",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.resourceVersion",
];

/// Who writes, and through what.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) manager: &'a str,
    pub(crate) api_version: &'a str,
    pub(crate) subresource: &'a str,
    /// The paths that this endpoint does not write.
    pub(crate) ignored: &'a [&'a str],
    pub(crate) now: &'a str,
}

/// An object's `managedFields`.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Managers(Vec<Entry>);

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    manager: String,
    operation: Method,
    api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    fields_type: &'static str,
    #[serde(rename = "fieldsV1")]
    fields: FieldSet,
    #[serde(skip_serializing_if = "String::is_empty")]
    subresource: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Method {
    Apply,
    Update,
}

impl Entry {
    fn parse(json: &Value) -> Option<Self> {
        let operation = match text(&json["operation"]) {
            "Apply" => Method::Apply,
            "Update" => Method::Update,
            _ => return None,
        };
        (json["fieldsType"] == "FieldsV1").then_some(Self {
            manager: text(&json["manager"]).into(),
            operation,
            api_version: json["apiVersion"].as_str()?.into(),
            time: json["time"].as_str().map(String::from),
            fields_type: "FieldsV1",
            fields: FieldSet::parse(&json["fieldsV1"]),
            subresource: text(&json["subresource"]).into(),
        })
    }

    /// What tells entries apart. An applier is the same one in every version of the API.
    fn id(&self) -> (&str, Method, &str, &str) {
        let api_version = if self.operation == Method::Update { &self.api_version } else { "" };
        (&self.manager, self.operation, api_version, &self.subresource)
    }
}

impl Writer<'_> {
    fn entry(&self, operation: Method, fields: FieldSet) -> Entry {
        Entry {
            manager: self.manager.into(),
            operation,
            api_version: self.api_version.into(),
            time: Some(self.now.into()),
            fields_type: "FieldsV1",
            fields,
            subresource: self.subresource.into(),
        }
    }

    fn ownable(&self, mut fields: FieldSet) -> FieldSet {
        NEVER_OWNED.iter().chain(self.ignored).for_each(|path| fields.cut(path));
        let mut metadata = FieldSet::default();
        metadata.put("f:metadata".into(), FieldSet::leaf());
        fields.subtract(&metadata);
        fields
    }

    fn compare(&self, old: &Value, new: &Value) -> Difference {
        let Difference { changed, removed } = compare(self.schema, Some(old), Some(new));
        Difference { changed: self.ownable(changed), removed: self.ownable(removed) }
    }
}

impl Managers {
    /// What a write that carries `given` as its `managedFields` starts from. An empty list, or one empty entry,
    /// clears them; none, or any that cannot be read, leaves them as they are.
    pub(crate) fn overridden_by(&self, given: &Value) -> Self {
        let parsed = match items(given) {
            _ if !given.is_array() => None,
            [only] if only.as_object().is_some_and(|entry| entry.is_empty()) => Some(Vec::new()),
            entries => entries.iter().map(Entry::parse).collect::<Option<Vec<_>>>(),
        };
        let Some(entries) = parsed else { return self.clone() };
        let mut managers = Self::default();
        for entry in entries {
            managers.remove(&entry);
            managers.0.push(entry);
        }
        managers
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, manager: &str) -> bool {
        self.0.iter().any(|entry| entry.manager == manager)
    }

    /// Whether anyone owns the field at a dotted path.
    pub(crate) fn own(&self, path: &str) -> bool {
        self.0.iter().any(|entry| {
            path.split('.').try_fold(&entry.fields, |set, name| set.child(&format!("f:{name}"))).is_some()
        })
    }

    /// Whether they differ in nothing but times.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        let is_shared = |ours: &Entry| other.0.iter().any(|e| e.id() == ours.id() && e.fields == ours.fields);
        self.0.len() == other.0.len() && self.0.iter().all(is_shared)
    }

    /// Records a write that is not an apply: the writer takes what it changed.
    pub(crate) fn update(&mut self, writer: &Writer<'_>, old: &Value, new: &Value) {
        let difference = writer.compare(old, new);
        self.give_up(&difference);
        if !difference.changed.is_empty() {
            let mut entry = writer.entry(Method::Update, difference.changed);
            if let Some(earlier) = self.remove(&entry) {
                entry.fields.add(&earlier.fields);
            }
            self.0.push(entry);
        }
        self.tidy();
    }

    /// Applies `config` to `live`, and returns the new object.
    pub(crate) fn apply(
        &mut self,
        writer: &Writer<'_>,
        live: &Value,
        config: &Value,
        force: bool,
    ) -> Result<Value, ApiError> {
        let claimed = fields_of(writer.schema, config);
        let mut entry = writer.entry(Method::Apply, writer.ownable(claimed.clone()));
        let mut merged = merge(writer.schema, live, config);
        let earlier = self.remove(&entry);
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.fields != entry.fields) {
            merged = self.prune(writer.schema, &merged, &earlier.fields, claimed);
        }
        let difference = writer.compare(live, &merged);
        if !force {
            self.refuse_conflicts(&difference.changed)?;
        }
        self.give_up(&difference);
        if merged == *live {
            entry.time = earlier.and_then(|earlier| earlier.time);
        }
        self.0.push(entry);
        self.tidy();
        Ok(merged)
    }

    /// Removes what the applier had `before` and nobody owns now.
    fn prune(&self, schema: &Schema, merged: &Value, before: &FieldSet, mut owned: FieldSet) -> Value {
        let fields = |value: &Value| fields_of(schema, value).with_parents(schema);
        let (all, before) = (fields(merged), before.clone().with_parents(schema));
        self.0.iter().for_each(|entry| owned.add(&entry.fields));

        let mut unowned = all.clone();
        unowned.subtract(&fields(&without(schema, merged, &before)));
        unowned.subtract(&owned.with_parents(schema));
        let mut lost = all;
        lost.subtract(&fields(&without(schema, merged, &unowned)));
        without(schema, merged, &lost.intersection(&before))
    }

    fn refuse_conflicts(&self, changed: &FieldSet) -> Result<(), ApiError> {
        let mut conflicts = Vec::new();
        for entry in &self.0 {
            let mut rival = format!("conflict with {:?}", entry.manager);
            if !entry.subresource.is_empty() {
                rival += &format!(" with subresource {:?}", entry.subresource);
            }
            if entry.operation == Method::Update {
                rival += &format!(" using {}", entry.api_version);
            }
            conflicts.extend(
                entry.fields.intersection(changed).paths().into_iter().map(|path| (rival.clone(), path)),
            );
        }
        if conflicts.is_empty() {
            return Ok(());
        }
        let listed: Vec<_> = conflicts.iter().map(|(rival, path)| format!("{rival}: {path}")).collect();
        let plural = if listed.len() == 1 { "" } else { "s" };
        let message = format!("Apply failed with {} conflict{plural}: {}", listed.len(), listed.join("\n"));
        Err(conflicts.iter().fold(ApiError::new(Reason::Conflict, message), |error, (rival, path)| {
            error.with_cause(path, "FieldManagerConflict", rival)
        }))
    }

    fn give_up(&mut self, difference: &Difference) {
        for entry in &mut self.0 {
            entry.fields.subtract(&difference.changed);
            entry.fields.subtract(&difference.removed);
        }
    }

    fn remove(&mut self, like: &Entry) -> Option<Entry> {
        self.0.iter().position(|entry| entry.id() == like.id()).map(|index| self.0.remove(index))
    }

    fn tidy(&mut self) {
        self.0.retain(|entry| !entry.fields.is_empty());
        self.0.sort_by(|a, b| (a.operation, &a.time, a.id()).cmp(&(b.operation, &b.time, b.id())));
    }
}
