//! The kubeconfigs that lead to simulated clusters.

use kelson::{
    object::Key,
    port::{ApiError, Reason},
};
use serde_json::{Value, json};

use crate::{
    json::{items, text},
    server::User,
};

const ADDRESS: &str = "https://kelson.invalid/";
const UNSAFE_FIELDS: [&str; 6] =
    ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "certificate-authority"];

/// The token is the user's name.
pub(crate) fn write(cluster: &str, user: &User) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "fake",
        "clusters": [{"name": "fake", "cluster": {"server": format!("{ADDRESS}{cluster}")}}],
        "users": [{"name": "fake", "user": {"token": user.name}}],
        "contexts": [{"name": "fake", "context": {"cluster": "fake", "user": "fake"}}],
    });
    format!("{config:#}")
}

/// The name of the cluster, if the address is a simulated one, and the user, if the token is known.
pub(super) fn read(source: &str) -> Result<(Option<String>, Option<User>), ApiError> {
    let refuse = |why: &str| ApiError::new(Reason::Unauthorized, format!("the kubeconfig {why}"));
    // The parser's message would quote the text.
    let config: Value = serde_saphyr::from_str(source).map_err(|_| refuse("is not valid YAML"))?;
    for (list, part) in [("users", "user"), ("clusters", "cluster")] {
        let is_used =
            |field: &&&str| items(&config[list]).iter().any(|entry| !entry[part][**field].is_null());
        if let Some(field) = UNSAFE_FIELDS.iter().find(is_used) {
            return Err(refuse(&format!("may not use {field}")));
        }
    }
    let named = |part: &str, name: &Value| {
        let entry = items(&config[format!("{part}s")]).iter().find(|entry| entry["name"] == *name);
        entry.map(|entry| &entry[part]).ok_or_else(|| refuse(&format!("has no current {part}")))
    };
    let context = named("context", &config["current-context"])?;
    let cluster = text(&named("cluster", &context["cluster"])?["server"]).strip_prefix(ADDRESS);
    let token = text(&named("user", &context["user"])?["token"]);
    let account = token.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    let user = account.map(|account| User::service_account(&Key::from(account)));
    Ok((cluster.map(String::from), user.or(Some(User::administrator()).filter(|admin| admin.name == token))))
}
