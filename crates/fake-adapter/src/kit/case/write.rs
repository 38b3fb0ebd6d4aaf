//! A write, as it was expected or as it happened.

use std::fmt;

use kelson::{Key, object::marks};
use serde_json::Value;

use super::fields::project;
use crate::{
    Call, Effect, Verb,
    json::{fill, take, text},
    kit::{content, diff},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Create,
    Update,
    Status,
    Delete,
    Refused,
}

pub(super) struct Write {
    sort: Sort,
    object: Value,
    /// What the server said against it.
    refusal: Option<String>,
}

impl Write {
    pub(super) fn expected(sort: Sort, mut object: Value) -> Self {
        content::conceal(&mut object);
        Self { sort, object, refusal: None }
    }

    /// With the object as it was then stored, or else as it was sent.
    pub(super) fn made(call: &Call) -> Self {
        let sort = match (call.error(), call.verb(), call.effect(), call.subresource()) {
            (Some(_), ..) => Sort::Refused,
            (_, Verb::Delete, ..) => Sort::Delete,
            (_, _, Effect::Created, _) => Sort::Create,
            (.., Some("status")) => Sort::Status,
            _ => Sort::Update,
        };
        let stored = call.reply().and_then(|reply| reply.decode().ok());
        let mut object =
            stored.or_else(|| call.body().filter(|body| body.is_object()).cloned()).unwrap_or_default();
        if let Some((kind, key)) = call.kind().zip(call.key()) {
            fill(&mut object, "apiVersion", kind.api_version());
            fill(&mut object, "kind", kind.name());
            fill(&mut object, "metadata.name", key.name());
            fill(&mut object, "metadata.namespace", key.namespace());
        }
        Self { refusal: call.error().map(ToString::to_string), ..Self::expected(sort, object) }
    }

    pub(super) fn is_met_by(&self, made: &Self) -> bool {
        self.sort == made.sort && project(&self.object, &made.object) == self.object
    }

    /// Whether `made` is probably the write that was meant.
    pub(super) fn resembles(&self, made: &Self) -> bool {
        let name = &self.object["metadata"]["name"];
        (self.sort, &self.object["kind"]) == (made.sort, &made.object["kind"])
            && (name.is_null() || *name == made.object["metadata"]["name"])
    }

    pub(super) fn difference(&self, made: &Self) -> String {
        diff::between(&self.object, &project(&self.object, &made.object))
    }

    /// The part of its object that says what it did, without Kelson's own marks.
    pub(super) fn details(&self) -> String {
        let mut object = self.object.clone();
        content::strip(&mut object);
        match self.sort {
            Sort::Delete | Sort::Refused => {
                return self.refusal.as_deref().map(diff::indented).unwrap_or_default();
            }
            Sort::Status => object = serde_json::json!({"status": object["status"]}),
            Sort::Create | Sort::Update => {
                let fields =
                    ["apiVersion", "kind", "status", "metadata.name", "metadata.namespace", "metadata.uid"];
                fields
                    .iter()
                    .chain(&["metadata.ownerReferences"])
                    .for_each(|field| _ = take(&mut object, field));
            }
        }
        prune(&mut object);
        if object.as_object().is_some_and(serde_json::Map::is_empty) {
            String::new()
        } else {
            diff::indented(&diff::yaml(&object))
        }
    }
}

fn prune(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|name, field| {
            prune(field);
            let is_mark =
                [marks::CONTROLLER_LABEL, marks::OWNER_LABEL, marks::MARK_ANNOTATION].contains(&&**name);
            !is_mark && !field.as_object().is_some_and(serde_json::Map::is_empty)
        });
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sort = match self.sort {
            Sort::Create => "create",
            Sort::Update => "update",
            Sort::Status => "status of",
            Sort::Delete => "delete",
            Sort::Refused => "refused write to",
        };
        let metadata = &self.object["metadata"];
        let key = Key::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or("*"));
        write!(f, "{sort} {} {key}", text(&self.object["kind"]))
    }
}
