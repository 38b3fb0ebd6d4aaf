//! Role-based access control.

use kelson::{
    object::{Key, Served},
    port::ApiError,
};
use serde_json::Value;

use super::{
    errors::{forbidden, not_found},
    routing::Server,
    store::Stored,
};
use crate::json::{contains, items, text};

const ROLES: &str = "roles.rbac.authorization.k8s.io";
const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
const BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";
const CLUSTER_BINDINGS: &str = "clusterrolebindings.rbac.authorization.k8s.io";

/// Who a request is authenticated as.
#[derive(Clone)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(super) groups: Vec<String>,
}

impl User {
    pub(crate) fn administrator() -> Self {
        Self { name: "admin".into(), groups: vec!["system:masters".into(), "system:authenticated".into()] }
    }

    pub(crate) fn service_account(key: &Key) -> Self {
        let namespace = key.namespace().unwrap_or_default();
        let groups = [
            "system:serviceaccounts",
            &format!("system:serviceaccounts:{namespace}"),
            "system:authenticated",
        ];
        Self {
            name: format!("system:serviceaccount:{namespace}:{}", key.name()),
            groups: groups.map(String::from).into(),
        }
    }

    pub(super) fn is_unrestricted(&self) -> bool {
        self.is_in("system:masters")
    }

    fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    fn is(&self, subject: &Value, home: Option<&str>) -> bool {
        let name = text(&subject["name"]);
        match text(&subject["kind"]) {
            "User" => self.name == name,
            "Group" => self.is_in(name),
            _ => subject["namespace"]
                .as_str()
                .or(home)
                .is_some_and(|ns| self.name == format!("system:serviceaccount:{ns}:{name}")),
        }
    }
}

/// What a request needs the right to do.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub(super) verb: &'a str,
    pub(super) group: &'a str,
    pub(super) plural: &'a str,
    pub(super) subresource: &'a str,
    pub(super) namespace: Option<&'a str>,
    pub(super) name: &'a str,
}

impl<'a> Access<'a> {
    pub(super) fn new(verb: &'a str, served: &'a Served, namespace: Option<&'a str>) -> Self {
        Self {
            verb,
            group: served.kind().group(),
            plural: served.plural(),
            subresource: "",
            namespace,
            name: "",
        }
    }

    fn resource(&self) -> String {
        [self.plural, self.subresource].join("/").trim_end_matches('/').into()
    }

    fn is_granted_by(&self, rule: &Value) -> bool {
        let covers = |list: &str, wanted: &str| contains(&rule[list], wanted) || contains(&rule[list], "*");
        covers("verbs", self.verb)
            && covers("apiGroups", self.group)
            && (covers("resources", &self.resource())
                || contains(&rule["resources"], &format!("*/{}", self.subresource)))
            && (items(&rule["resourceNames"]).is_empty() || contains(&rule["resourceNames"], self.name))
    }
}

impl Server {
    pub(super) fn allows(&self, user: &User, access: &Access<'_>) -> bool {
        if user.is_unrestricted() || (access.verb == "create" && access.plural.starts_with("selfsubject")) {
            return true;
        }
        // A request for a namespace counts as one within it.
        let own = (access.plural == "namespaces" && access.group.is_empty() && !access.name.is_empty())
            .then_some(access.name);
        let local = access
            .namespace
            .or(own)
            .into_iter()
            .flat_map(|namespace| self.store.within(BINDINGS, Some(namespace)));
        self.store.within(CLUSTER_BINDINGS, None).chain(local).any(|binding| {
            let (home, reference) = (binding.key.namespace(), &binding.value["roleRef"]);

            items(&binding.value["subjects"]).iter().any(|subject| user.is(subject, home))
                && self.role(reference, home).is_ok_and(|role| {
                    items(&role.value["rules"]).iter().any(|rule| access.is_granted_by(rule))
                })
        })
    }

    /// The role that a binding in the namespace `home` refers to.
    pub(super) fn role(&self, reference: &Value, home: Option<&str>) -> Result<&Stored, ApiError> {
        let (roles, namespace) =
            if reference["kind"] == "Role" { (ROLES, home) } else { (CLUSTER_ROLES, None) };
        let name = text(&reference["name"]);
        Ok(self.store.get(roles, &Key::new(namespace, name)).ok_or_else(|| not_found(roles, name))?)
    }

    pub(super) fn authorize(&self, user: &User, access: &Access<'_>) -> Result<(), ApiError> {
        if self.allows(user, access) {
            return Ok(());
        }
        let Access { verb, group, .. } = access;
        let scope =
            access.namespace.map_or("at the cluster scope".into(), |ns| format!("in the namespace {ns:?}"));
        let why = format!(
            "User {:?} cannot {verb} resource {:?} in API group {group:?} {scope}",
            user.name,
            access.resource()
        );
        Err(forbidden([access.plural, group].join(".").trim_end_matches('.'), access.name, &why))
    }

    /// The user that `user` becomes by impersonating an account. As on a real server, it need not exist.
    pub(crate) fn impersonate(&self, user: &User, account: &Key) -> Result<User, ApiError> {
        let (namespace, name) = (account.namespace(), account.name());
        let access = Access {
            verb: "impersonate",
            group: "",
            plural: "serviceaccounts",
            subresource: "",
            namespace,
            name,
        };
        self.authorize(user, &access).map(|()| User::service_account(account))
    }
}
