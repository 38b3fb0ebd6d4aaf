use futures::{FutureExt, TryFutureExt};
use http::{
    HeaderValue, Request, Response,
    header::{UPGRADE, USER_AGENT},
};
use http_body_util::{BodyExt, Either};
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use rustls::crypto::CryptoProvider;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::{
    dial::Dialers,
    pool::{Pool, Sent, Socket},
};
use crate::error::with_causes;

const LONGEST_SERVER_URL: usize = 2048;

/// As an extension of a request: it goes over HTTP/1.1, on a socket that it shares with no other at the time.
///
/// It then waits behind nothing, and giving up on it closes the socket, so that a retry does not meet the same dead
/// connection.
#[derive(Clone)]
pub(crate) struct OwnConnection;

/// Makes a client that never retries: kube's own layers, over our connections. It blocks while files are read and
/// credential plugins run.
///
/// The error quotes no part of a configuration that is held inline.
pub(super) fn build(mut config: Config) -> Result<Client, String> {
    check(&config)?;
    choose_crypto_provider()?;
    if !config.headers.iter().any(|(name, _)| name == USER_AGENT) {
        config
            .headers
            .push((USER_AGENT, HeaderValue::from_static(concat!("kelson/", env!("CARGO_PKG_VERSION")))));
    }
    let Dialers { negotiating, http1 } =
        Dialers::new(&config, config.rustls_client_config().map_err(describe)?)?;
    let server = config.cluster_url.clone();
    let http2 = Pool::new(Box::new(move || {
        negotiating
            .clone()
            .oneshot(server.clone())
            .map_ok(|socket| Box::new(socket) as Box<dyn Socket>)
            .boxed()
    }));
    let http1 = legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(http1);
    let send = move |request: Request<Body>| {
        let (http2, http1) = (http2.clone(), http1.clone());
        async move {
            let needs_http1 = request.extensions().get::<OwnConnection>().is_some()
                || request.headers().contains_key(UPGRADE)
                || request.uri().scheme_str() == Some("http");
            let sent = if needs_http1 { Sent::Declined(request) } else { http2.send(request).await? };
            Ok::<Response<_>, BoxError>(match sent {
                Sent::Declined(request) => http1.request(request).await?.map(Either::Left),
                Sent::Answered(reply, stream) => reply.map(|body| {
                    Either::Right(body.map_frame(move |frame| {
                        let _counted_until_the_body_is_dropped = &stream;
                        frame
                    }))
                }),
            })
        }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(describe)?)
        .layer(config.extra_headers_layer().map_err(describe)?)
        .service_fn(send);
    Ok(Client::new(service, config.default_namespace))
}

fn describe(error: kube::Error) -> String {
    match error {
        kube::Error::InferKubeconfig(error) => super::kubeconfig::describe(&error),
        // The causes after the first clause may quote a line of a key.
        kube::Error::RustlsTls(error) => {
            let text = error.to_string();
            format!("its certificates or key are not usable: {}", text.split(':').next().unwrap_or_default())
        }
        error => with_causes(&error),
    }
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
