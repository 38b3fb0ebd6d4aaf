//! Validation of ConfigMaps and Secrets.

use super::{Part, syntax::config_key};

const DATA_BYTES: usize = 1024 * 1024;

pub(super) fn check_map(map: Part<'_>) {
    for (key, entry) in map.entries("data").filter(|(key, _)| !map.value["binaryData"][key].is_null()) {
        entry.invalid_text(key, "duplicate of key present in binaryData");
    }
    if check_keys(map, "data", str::len) + check_keys(map, "binaryData", decoded_size) > DATA_BYTES {
        map.at("[]").too_long(DATA_BYTES);
    }
}

pub(super) fn check_secret(secret: Part<'_>) {
    if check_keys(secret, "data", decoded_size) > DATA_BYTES {
        secret.at("data").too_long(DATA_BYTES);
    }
    let lacks = |key: &&str| secret.value["data"][key].is_null();
    let needed: &[&str] = match secret.at("type").text() {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/basic-auth" if ["username", "password"].iter().all(lacks) => &["username", "password"],
        "kubernetes.io/service-account-token" => {
            secret.key("metadata.annotations", "kubernetes.io/service-account.name").require("");
            &[]
        }
        _ => &[],
    };
    needed.iter().filter(|key| lacks(key)).for_each(|key| secret.key("data", key).required(""));
}

/// Returns the size of the values.
fn check_keys(object: Part<'_>, field: &str, size: fn(&str) -> usize) -> usize {
    let checked = object.entries(field).inspect(|(key, entry)| entry.text_follows(key, config_key));
    checked.map(|(_, entry)| size(entry.text())).sum()
}

fn decoded_size(base64: &str) -> usize {
    base64.trim_end_matches('=').len() * 3 / 4
}
