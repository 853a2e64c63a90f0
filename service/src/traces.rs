//! Exports spans over OTLP, and starts each request's span under its caller's `traceparent`.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
};

use axum::http::HeaderMap;
use opentelemetry::{
    Context, global,
    propagation::Extractor,
    trace::{SpanBuilder, SpanKind, TraceContextExt},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider},
};

use crate::{
    Error,
    otlp::{Exporter, variable},
};

/// The SDK's 2,048 would not hold one request that asks for all its spans.
const QUEUED_SPANS: usize = 32_768;

static EXPORTING: AtomicBool = AtomicBool::new(false);

/// The exporter, if there is one. Without it OpenTelemetry's global tracer does nothing.
pub struct Traces(Option<SdkTracerProvider>);

impl Traces {
    /// Exports as the standard `OTEL_*` variables say, if they name an endpoint. Call it inside the runtime.
    pub fn from_environment() -> Result<Self, Error> {
        // Even with no exporter, a caller's trace id reaches the log and the workers.
        global::set_text_map_propagator(TraceContextPropagator::new());
        let Some(exporter) = Exporter::from_environment()? else { return Ok(Self(None)) };
        let mut batches = BatchConfigBuilder::default();
        if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            batches = batches.with_max_queue_size(QUEUED_SPANS);
        }
        let processor = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build());
        let provider = SdkTracerProvider::builder().with_span_processor(processor.build()).build();
        global::set_tracer_provider(provider.clone());
        EXPORTING.store(true, Ordering::Relaxed);
        Ok(Self(Some(provider)))
    }

    /// A span under the one that `TRACEPARENT` names, if any. It ends when the last copy of the context is dropped.
    pub fn root_span(&self, name: &'static str) -> Context {
        let carrier: HashMap<_, _> =
            variable("TRACEPARENT").map(|it| ("traceparent".to_owned(), it)).into_iter().collect();
        let caller = global::get_text_map_propagator(|propagator| propagator.extract(&carrier));
        caller.with_span(SpanBuilder::from_name(name).start_with_context(&inferry_worker::tracer(), &caller))
    }

    /// The headers that make another process's spans children of this one.
    pub fn headers(trace: &Context) -> HashMap<String, String> {
        let mut carrier = HashMap::new();
        global::get_text_map_propagator(|propagator| propagator.inject_context(trace, &mut carrier));
        carrier
    }

    /// Sends the spans that are still queued. It blocks for a few seconds at most, and needs the runtime to go on.
    pub fn close(self) {
        if let Some(Err(error)) = self.0.map(|provider| provider.shutdown()) {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}

pub(crate) fn request_span(rpc: &'static str, headers: &HeaderMap) -> Context {
    if !EXPORTING.load(Ordering::Relaxed) && !headers.contains_key("traceparent") {
        return Context::new();
    }
    let caller = global::get_text_map_propagator(|propagator| propagator.extract(&Headers(headers)));
    let span = SpanBuilder::from_name(rpc).with_kind(SpanKind::Server);
    caller.with_span(span.start_with_context(&inferry_worker::tracer(), &caller))
}
