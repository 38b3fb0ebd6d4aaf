use std::net::{IpAddr, SocketAddr};

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use http::{HeaderValue, StatusCode, header, uri::Authority};
use kelson::{
    Key,
    controller::{Inspector, Search},
};
use serde::Deserialize;
use serde_json::Value;
use tokio::{net::TcpListener, sync::oneshot};

use crate::Error;

/// The page may run its own script and ask this server, and nothing else.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Serves the inspector until it is dropped.
pub(crate) struct InspectorServer {
    _stop: oneshot::Sender<()>,
}

impl InspectorServer {
    pub(crate) async fn start(addr: SocketAddr, inspector: Inspector) -> Result<Self, Error> {
        let failed = |source| Error::Inspector { addr, source };
        let listener = TcpListener::bind(addr).await.map_err(failed)?;
        let addr = listener.local_addr().map_err(failed)?;
        tracing::info!(%addr, "serving the inspector");
        if !addr.ip().is_loopback() {
            tracing::warn!(
                "the inspector has no authentication: bind it to 127.0.0.1, and use a port-forward"
            );
        }

        let routes = Router::new()
            .route("/", file("text/html; charset=utf-8", include_str!("page/index.html")))
            .route("/style.css", file("text/css; charset=utf-8", include_str!("page/style.css")))
            .route("/main.js", file(SCRIPT, include_str!("page/main.js")))
            .route("/views.js", file(SCRIPT, include_str!("page/views.js")))
            .route("/graph.js", file(SCRIPT, include_str!("page/graph.js")))
            .route("/dom.js", file(SCRIPT, include_str!("page/dom.js")))
            .route("/api/owners", get(owners))
            .route("/api/owner", get(owner))
            .route("/api/watches", get(watches))
            .layer(middleware::from_fn(guard))
            .with_state(inspector);
        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(listener, routes).with_graceful_shutdown(async { _ = stopped.await });
        tokio::spawn(server.into_future());
        Ok(Self { _stop: stop })
    }
}

fn file(content_type: &'static str, text: &'static str) -> MethodRouter<Inspector> {
    get(async move || ([(header::CONTENT_TYPE, content_type)], text))
}

#[derive(Deserialize)]
struct Owner {
    controller: String,
    namespace: Option<String>,
    name: String,
}

async fn owners(State(inspector): State<Inspector>, Query(search): Query<Search>) -> Response {
    answer(move || Some(inspector.owners(&search))).await
}

async fn owner(State(inspector): State<Inspector>, Query(owner): Query<Owner>) -> Response {
    answer(move || inspector.owner(&owner.controller, &Key::new(owner.namespace.as_deref(), &owner.name)))
        .await
}

async fn watches(State(inspector): State<Inspector>, Query(search): Query<Search>) -> Response {
    answer(move || Some(inspector.watches(&search))).await
}

/// Looks through the caches on another thread than those that run passes.
async fn answer(look: impl FnOnce() -> Option<Value> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(look).await {
        Ok(Some(found)) => Json(found).into_response(),
        Ok(None) => (StatusCode::NOT_FOUND, "this operator has no such owner\n").into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn guard(request: Request, next: Next) -> Response {
    if !request.headers().get(header::HOST).is_none_or(is_local_or_numeric) {
        return (StatusCode::FORBIDDEN, "open the inspector by localhost or an IP address\n").into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Any web site can point a name of its own at 127.0.0.1, and could then read a forwarded port.
fn is_local_or_numeric(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host();
        host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_and_addresses_may_name_the_server() {
        let is_served = |host| is_local_or_numeric(&HeaderValue::from_static(host));
        assert!(["localhost:8081", "127.0.0.1", "[::1]:8081"].into_iter().all(is_served));
        assert!(!["site.example", "localhost.site.example:8081", ""].into_iter().any(is_served));
    }
}
