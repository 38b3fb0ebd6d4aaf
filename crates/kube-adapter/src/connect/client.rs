use std::time::Duration;

use http::{HeaderValue, header::USER_AGENT};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Client, Config, client::ConfigExt};
use rustls::crypto::CryptoProvider;
use tower::{BoxError, ServiceBuilder};

use crate::error::with_causes;

const LONGEST_SERVER_URL: usize = 2048;
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Makes a client that never retries. It blocks while files are read and credential plugins run.
///
/// The error quotes no part of a configuration that is held inline.
pub(super) fn build(mut config: Config) -> Result<Client, String> {
    check(&config)?;
    choose_crypto_provider()?;
    config.default_retry = false;
    // A quiet watch is not a dead one, and every other call has a deadline of its own.
    config.read_timeout = None;
    if !config.headers.iter().any(|(name, _)| name == USER_AGENT) {
        config
            .headers
            .push((USER_AGENT, HeaderValue::from_static(concat!("kelson/", env!("CARGO_PKG_VERSION")))));
    }
    // Which proxies work depends on the features that the program gives kube, and only kube's builder knows them.
    let client = if config.proxy_url.is_some() { Client::try_from(config) } else { direct(&config) };
    client.map_err(|error| match error {
        kube::Error::ProxyProtocolDisabled { protocol_feature, .. } => {
            format!("a proxy is set (proxy-url or HTTPS_PROXY), which needs the feature {protocol_feature}")
        }
        kube::Error::ProxyProtocolUnsupported { .. } => "the proxy's protocol is not supported".into(),
        kube::Error::InferKubeconfig(error) => super::kubeconfig::describe(&error),
        kube::Error::RustlsTls(error) => {
            format!("its certificates or key are not usable: {}", outermost(&error))
        }
        error => with_causes(&error),
    })
}

/// The first clause of a message: the causes after it may quote a line of a key.
fn outermost(error: &dyn std::error::Error) -> String {
    error.to_string().split(':').next().unwrap_or_default().into()
}

/// kube's own layers over sockets with options that its builder does not offer.
fn direct(config: &Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE / 3));
    tcp.set_keepalive_retries(Some(3));
    let pool = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, config.default_namespace.clone()))
}

/// Refuses what kube would panic on.
fn check(config: &Config) -> Result<(), String> {
    let url = &config.cluster_url;
    if !matches!(url.scheme_str(), Some("http" | "https")) || url.host().is_none_or(str::is_empty) {
        return Err("the server's URL must be of the form https://host or http://host".into());
    }
    if url.to_string().len() > LONGEST_SERVER_URL {
        return Err(format!("the server's URL is longer than {LONGEST_SERVER_URL} bytes"));
    }
    // Serializing is the one way to a token that needs no further crate.
    let user = serde_json::to_value(&config.auth_info).unwrap_or_default();
    if user["token"].as_str().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
        return Err("the token contains a line break or another control character".into());
    }
    Ok(())
}

/// Left to itself, rustls panics unless exactly one provider is compiled in, anywhere in the program.
fn choose_crypto_provider() -> Result<(), String> {
    // Installing fails if there is a default already, which then stands.
    #[cfg(feature = "aws-lc-rs")]
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    #[cfg(feature = "ring")]
    #[allow(deprecated, reason = "ring has no post-quantum key exchange; the feature aws-lc-rs does")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match CryptoProvider::get_default() {
        Some(_) => Ok(()),
        None => Err("TLS has no provider: enable kelson-kube's feature `ring` or `aws-lc-rs`".into()),
    }
}
