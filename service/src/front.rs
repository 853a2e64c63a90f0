//! What the gRPC and REST handlers share: the worker, and one way to trace, time and count a request.

use std::time::Instant;

use axum::http::HeaderMap;
use inferry_worker::{Error, Worker, seconds_histogram};
use opentelemetry::{
    Context, KeyValue,
    trace::{Status, TraceContextExt},
};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};

use crate::traces;

type Label = (&'static str, &'static str);

pub(crate) struct Front {
    pub(crate) worker: Worker,
    pub(crate) registry: Registry,
    requests: Family<[Label; 2], Counter>,
    seconds: Family<[Label; 1], Histogram>,
}

impl Front {
    pub(crate) fn new(worker: Worker) -> Self {
        let requests = Family::default();
        let seconds: Family<_, _> = Family::new_with_constructor(seconds_histogram as fn() -> Histogram);
        let mut registry = Registry::with_prefix("inferry");
        registry.register("requests", "Requests, by RPC and by OK or the reason for the error", requests.clone());
        registry.register("request_seconds", "Time until the reply starts", seconds.clone());
        worker.register_metrics(&mut registry);
        Self { worker, registry, requests, seconds }
    }

    /// Runs one request in its span. The span ends when `work` and whatever it started have dropped the context.
    pub(crate) async fn observe<T, F: Future<Output = Result<T, Error>>>(
        &self,
        rpc: &'static str,
        headers: &HeaderMap,
        work: impl FnOnce(Context) -> F,
    ) -> Result<T, Error> {
        let start = Instant::now();
        let trace = traces::request_span(rpc, headers);
        let result = work(trace.clone()).await;
        let outcome = result.as_ref().map_or_else(|error| error.reason.name(), |_| "OK");
        self.requests.get_or_create(&[("rpc", rpc), ("outcome", outcome)]).inc();
        self.seconds.get_or_create(&[("rpc", rpc)]).observe(start.elapsed().as_secs_f64());
        if let Err(error) = &result {
            trace.span().set_attribute(KeyValue::new("error.type", outcome));
            if error.reason.is_servers_fault() {
                trace.span().set_status(Status::error(outcome));
                tracing::error!(rpc, %error, "a request failed");
            }
        }
        result
    }
}
