//! The kinds that are created to ask a question, and never stored.

use kelson::{
    object::RawObject,
    port::{ApiError, Operation, Reason},
};
use serde_json::json;

use super::{
    errors::{bad_request, not_modelled},
    rbac::{Access, User},
    routing::{Server, Target},
    write::{Arrival, decode},
};
use crate::json::{items, text};

impl Server {
    pub(super) fn review(
        &self,
        user: &User,
        target: &Target<'_>,
        operation: &Operation,
    ) -> Result<RawObject, ApiError> {
        let kind = target.resource.kind().name();
        let Operation::Create(body) = operation else {
            return Err(ApiError::new(Reason::Unsupported, format!("a {kind} can only be created")));
        };
        let mut review = body.clone();
        decode(target, &mut review, Arrival::Body)?;
        let (spec, wanted) = (&review["spec"], &review["spec"]["resourceAttributes"]);
        let access = Access {
            verb: text(&wanted["verb"]),
            group: text(&wanted["group"]),
            plural: text(&wanted["resource"]),
            subresource: text(&wanted["subresource"]),
            namespace: wanted["namespace"].as_str(),
            name: text(&wanted["name"]),
        };
        review["status"] = match kind {
            "SelfSubjectReview" => json!({"userInfo": {"username": user.name, "groups": user.groups}}),
            "SelfSubjectAccessReview" if wanted.is_object() => json!({"allowed": self.allows(user, &access)}),
            "SubjectAccessReview" | "LocalSubjectAccessReview" if wanted.is_object() => {
                let groups = items(&spec["groups"]).iter().map(|group| text(group).into()).collect();
                json!({"allowed": self.allows(&User { name: text(&spec["user"]).into(), groups }, &access)})
            }
            _ => return Err(not_modelled(&format!("this {kind}"))),
        };
        RawObject::from_value(&review).map_err(|error| bad_request(error.to_string()))
    }
}
