use std::{net::SocketAddr, sync::Arc};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::{net::TcpListener, sync::oneshot};

use crate::{Error, metrics::Prometheus};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves `/healthz`, `/readyz` and `/metrics` until it is dropped.
pub(crate) struct ProbeServer {
    _stop: oneshot::Sender<()>,
}

impl ProbeServer {
    pub(crate) async fn start(addr: SocketAddr, metrics: Arc<Prometheus>) -> Result<Self, Error> {
        let failed = |source| Error::Listen { addr, source };
        let listener = TcpListener::bind(addr).await.map_err(failed)?;
        let addr = listener.local_addr().map_err(failed)?;
        tracing::info!(%addr, "serving metrics and probes");

        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(scrape))
            .with_state(metrics);
        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(listener, routes).with_graceful_shutdown(async { _ = stopped.await });
        tokio::spawn(server.into_future());
        Ok(Self { _stop: stop })
    }
}

async fn readiness(State(metrics): State<Arc<Prometheus>>) -> impl IntoResponse {
    if metrics.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

async fn scrape(State(metrics): State<Arc<Prometheus>>) -> impl IntoResponse {
    metrics
        .text()
        .map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text))
        .or(Err(StatusCode::INTERNAL_SERVER_ERROR))
}
