use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};

const BUCKETS: [f64; 12] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0];

type Labels<const N: usize> = [(&'static str, Arc<str>); N];

/// The metrics of calls to API servers.
#[derive(Clone)]
pub(crate) struct RequestMetrics {
    total: Family<Labels<3>, Counter>,
    duration: Family<Labels<2>, Histogram>,
}

/// The metrics of calls to one of them.
pub(crate) struct HostMetrics {
    all: RequestMetrics,
    host: Arc<str>,
}

impl RequestMetrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            total: Family::default(),
            duration: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
        };
        registry.register("rest_client_requests", "HTTP requests to API servers", metrics.total.clone());
        registry.register(
            "rest_client_request_duration_seconds",
            "How long calls took",
            metrics.duration.clone(),
        );
        metrics
    }

    pub(crate) fn of_host(&self, host: &str) -> HostMetrics {
        HostMetrics { all: self.clone(), host: host.into() }
    }
}

impl HostMetrics {
    /// Counts one request; `code` is none if it got no reply.
    pub(crate) fn count(&self, method: &Method, code: Option<StatusCode>) {
        let code = code.as_ref().map_or("<error>", StatusCode::as_str);
        let labels = [("code", code.into()), ("host", self.host.clone()), ("method", method.as_str().into())];
        self.all.total.get_or_create(&labels).inc();
    }

    pub(crate) fn took(&self, method: &Method, took: Duration) {
        let labels = [("host", self.host.clone()), ("verb", method.as_str().into())];
        self.all.duration.get_or_create(&labels).observe(took.as_secs_f64());
    }
}
