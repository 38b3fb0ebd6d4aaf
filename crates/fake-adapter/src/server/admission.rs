//! The rights that a write needs because of what is in it.

use kelson::{object::Kind, port::ApiError};
use serde_json::Value;

use super::{
    errors::forbidden,
    rbac::{Access, User},
    routing::{Server, Target},
};
use crate::json::{items, text};

impl Server {
    /// `old` is null for a create.
    pub(super) fn admit(&self, target: &Target<'_>, object: &Value, old: &Value) -> Result<(), ApiError> {
        let Some(user) = target.user.filter(|user| !user.is_unrestricted()) else { return Ok(()) };
        let name = text(&object["metadata"]["name"]);
        let own = Access { name, ..Access::new("", &target.resource.served, target.key.namespace()) };
        let fault = match self.reference_fault(user, &own, object, old) {
            None if own.group == "rbac.authorization.k8s.io" => self.escalation(user, &own, object, old)?,
            fault => fault.map(String::from),
        };
        fault.map_or(Ok(()), |why| Err(forbidden(&target.resource.bucket, name, &why)))
    }

    /// The rules of the admission plugin OwnerReferencesPermissionEnforcement.
    fn reference_fault(
        &self,
        user: &User,
        own: &Access<'_>,
        object: &Value,
        old: &Value,
    ) -> Option<&'static str> {
        let [now, before] = [object, old].map(|object| items(&object["metadata"]["ownerReferences"]));
        if now != before && !old.is_null() && !self.allows(user, &Access { verb: "delete", ..*own }) {
            return Some("cannot set an ownerRef on a resource you can't delete");
        }
        let blocks = |reference: &&Value| reference["blockOwnerDeletion"] == true;
        let is_new =
            |reference: &&Value| !before.iter().filter(blocks).any(|old| old["uid"] == reference["uid"]);
        let may_block = |reference: &Value| {
            self.catalog.get(&Kind::new(text(&reference["apiVersion"]), text(&reference["kind"]))).is_ok_and(
                |owner| {
                    let namespace = own.namespace.filter(|_| owner.served.is_namespaced());
                    let access = Access::new("update", &owner.served, namespace);
                    self.allows(
                        user,
                        &Access { subresource: "finalizers", name: text(&reference["name"]), ..access },
                    )
                },
            )
        };
        (!now.iter().filter(blocks).filter(is_new).all(may_block)).then_some(
            "cannot set blockOwnerDeletion if an ownerReference refers to a resource you can't set finalizers on",
        )
    }

    /// Nobody grants a right that they lack, unless they may `escalate` or `bind`.
    fn escalation(
        &self,
        user: &User,
        own: &Access<'_>,
        object: &Value,
        old: &Value,
    ) -> Result<Option<String>, ApiError> {
        let reference = &object["roleRef"];
        let exemption = match reference["kind"].as_str() {
            None => Access { verb: "escalate", name: if old.is_null() { "" } else { own.name }, ..*own },
            Some(kind) => {
                let plural = if kind == "Role" { "roles" } else { "clusterroles" };
                Access { verb: "bind", plural, name: text(&reference["name"]), ..*own }
            }
        };
        if self.allows(user, &exemption) {
            return Ok(None);
        }
        let role = if reference.is_null() { object } else { &self.role(reference, own.namespace)?.value };
        let mut granted = items(&role["rules"]).iter().flat_map(|rule| rights(rule, own.namespace));
        Ok(granted.find(|right| !self.allows(user, right)).map(|Access { verb, group, plural, .. }| {
            let right = format!("{{APIGroups:[{group:?}], Resources:[{plural:?}], Verbs:[{verb:?}]}}");
            format!(
                "user {:?} is attempting to grant RBAC permissions not currently held: {right}",
                user.name
            )
        }))
    }
}

/// Each single right in a rule.
fn rights<'a>(rule: &'a Value, namespace: Option<&'a str>) -> Vec<Access<'a>> {
    let list = |field: &str| Vec::from_iter(items(&rule[field]).iter().map(text));
    let names = Some(list("resourceNames")).filter(|names| !names.is_empty()).unwrap_or(vec![""]);
    let mut rights = Vec::new();
    for group in list("apiGroups") {
        for resource in list("resources") {
            let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            for verb in list("verbs") {
                rights.extend(names.iter().map(|name| Access {
                    verb,
                    group,
                    plural,
                    subresource,
                    namespace,
                    name,
                }));
            }
        }
    }
    rights
}
