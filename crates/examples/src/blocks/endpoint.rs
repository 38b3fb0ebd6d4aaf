use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, Secret, SecretKeySelector};
use kube::core::ResourceExt;

/// Where a service can be reached. It is the output of every block here, so their consumers cannot tell them apart.
#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    /// A DNS name or an address.
    pub host: String,
    /// The port.
    pub port: u16,
    /// A Secret whose entry `password` opens it.
    pub secret: Option<Secret>,
}

impl Endpoint {
    /// `<prefix>_HOST`, `<prefix>_PORT` and, by reference, `<prefix>_PASSWORD`.
    pub fn env(&self, prefix: &str) -> Vec<EnvVar> {
        let plain = |name: &str, value: String| EnvVar {
            name: format!("{prefix}_{name}"),
            value: Some(value),
            value_from: None,
        };
        let password = self.secret.iter().map(|secret| password_env(&format!("{prefix}_PASSWORD"), secret));
        [plain("HOST", self.host.clone()), plain("PORT", self.port.to_string())]
            .into_iter()
            .chain(password)
            .collect()
    }
}

pub(super) fn password_env(name: &str, secret: &Secret) -> EnvVar {
    let entry = SecretKeySelector { name: secret.name_any(), key: "password".into(), optional: None };
    let source = EnvVarSource { secret_key_ref: Some(entry), ..Default::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}
