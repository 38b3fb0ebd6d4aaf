//! Opening a socket to a server: TCP, a proxy if there is one, and TLS.

use std::{sync::Arc, time::Duration};

use http::Uri;
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, MaybeHttpsStream, ResolveServerName,
};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::Intercept,
    },
    rt::TokioIo,
};
use kube::Config;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

/// TCP's own probes, for the connections that cannot be pinged because they speak HTTP/1.1.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Gives a stream to the server, directly or through a proxy, before the server's own TLS.
type Route = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// The two ways to one server.
pub(super) struct Dialers {
    /// Offers HTTP/2 in the TLS handshake.
    pub(super) negotiating: HttpsConnector<Route>,
    pub(super) http1: HttpsConnector<Route>,
}

impl Dialers {
    pub(super) fn new(config: &Config, tls: ClientConfig) -> Result<Self, String> {
        let route = route(tcp(config), super::proxy::choose(config)?, &tls);
        let name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.clone() {
            Some(name) => Arc::new(FixedServerNameResolver::new(
                name.try_into().map_err(|_| "its tls-server-name is not a host name or an address")?,
            )),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let mut with_http2 = tls.clone();
        with_http2.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self {
            negotiating: HttpsConnector::new(route.clone(), with_http2, false, name.clone()),
            http1: HttpsConnector::new(route, tls, false, name),
        })
    }
}

fn tcp(config: &Config) -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE / 3));
    tcp.set_keepalive_retries(Some(3));
    tcp
}

fn route(tcp: HttpConnector, proxy: Option<Intercept>, tls: &ClientConfig) -> Route {
    let Some(proxy) = proxy else {
        return Route::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    };
    if matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
        let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpsConnector::from((tcp, tls.clone())));
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        return Route::new(tunnel.map_err(BoxError::from));
    }
    let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }
    Route::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
}
