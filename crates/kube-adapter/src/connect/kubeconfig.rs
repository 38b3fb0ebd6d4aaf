use std::env;

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError, LoadDataError},
};

use crate::error::with_causes;

/// The user's kubeconfig or, only if there is none, the Pod's account.
pub(crate) async fn infer_config() -> Result<Config, String> {
    let named = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let usual = || env::home_dir().map(|home| home.join(".kube").join("config")).filter(|path| path.exists());
    match named.or_else(|| usual().map(Into::into)) {
        Some(path) => Config::from_kubeconfig(&KubeConfigOptions::default())
            .await
            .map_err(|error| format!("cannot use the kubeconfig {}: {}", path.display(), describe(&error))),
        None => Config::incluster().map_err(|error| {
            let cause = with_causes(&error);
            format!(
                "no cluster: KUBECONFIG is unset, ~/.kube/config is missing, and this is not a Pod ({cause})"
            )
        }),
    }
}

/// As [`infer_config`], with what a command line says in place of the usual file or its current context.
#[cfg(feature = "cli")]
pub(crate) async fn choose_config(
    file: Option<&std::path::Path>,
    context: Option<&str>,
) -> Result<Config, String> {
    if file.is_none() && context.is_none() {
        return infer_config().await;
    }
    let named = file.map(|file| format!(" {}", file.display())).unwrap_or_default();
    let failed = |error| match (&error, context) {
        (KubeconfigError::LoadContext(_), Some(context)) => {
            format!("the kubeconfig{named} has no context {context:?}")
        }
        _ => format!("cannot use the kubeconfig{named}: {}", describe(&error)),
    };
    let kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(failed)?;
    let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(failed)
}

/// Reads a kubeconfig that a stranger may have written. It gets no credentials but those that it holds inline.
pub(super) fn untrusted(text: &str) -> Result<Config, String> {
    let kubeconfig = Kubeconfig::from_yaml(text).map_err(|error| describe(&error))?;
    if let Some(field) = reaches_outside(&kubeconfig) {
        return Err(format!("it sets `{field}`; only certificates and credentials held inline are allowed"));
    }
    Config::try_from(kubeconfig).map_err(|error| describe(&error))
}

/// The first field, in any context, that would run a program or read a file.
fn reaches_outside(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    let clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let users = kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    let of_clusters =
        clusters.map(|cluster| ("certificate-authority", cluster.certificate_authority.is_some()));
    let of_users = users.flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    of_users.chain(of_clusters).find_map(|(field, set)| set.then_some(field))
}

/// kube's messages quote the text, which holds credentials. These quote nothing but file paths.
pub(super) fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!("it is malformed at line {}, column {}", at.line(), at.column()),
            None => "it is malformed".into(),
        },
        KubeconfigError::CurrentContextNotSet => "it has no current-context".into(),
        KubeconfigError::LoadContext(_) => "its current-context is not among its contexts".into(),
        KubeconfigError::LoadClusterOfContext(_) => "its context's cluster is not among its clusters".into(),
        KubeconfigError::LoadCertificateAuthority(LoadDataError::DecodeBase64(_))
        | KubeconfigError::LoadClientCertificate(LoadDataError::DecodeBase64(_))
        | KubeconfigError::LoadClientKey(LoadDataError::DecodeBase64(_)) => {
            "a certificate or key in it is not base64".into()
        }
        KubeconfigError::ParseCertificates(_) => "its certificate authority is not PEM".into(),
        error => with_causes(error),
    }
}
