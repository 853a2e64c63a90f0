//! Exports spans over OTLP, and starts each request's span under its caller's `traceparent`.

use std::env;

use axum::http::HeaderMap;
use opentelemetry::{
    Context, global,
    propagation::Extractor,
    trace::{SpanBuilder, SpanKind, TraceContextExt},
};
use opentelemetry_otlp::{
    ExporterBuildError, OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, SpanExporter,
};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};

/// The exporter, if there is one. Without it OpenTelemetry's global tracer does nothing.
pub struct Traces(Option<SdkTracerProvider>);

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Traces {
    /// Exports as the standard `OTEL_*` variables say, if they name an endpoint. Call it inside the runtime.
    pub fn from_environment() -> Result<Self, ExporterBuildError> {
        // Left to itself the SDK would export to localhost, and it does not read `OTEL_SDK_DISABLED`.
        let endpoint = variable(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT).or_else(|| variable(OTEL_EXPORTER_OTLP_ENDPOINT));
        let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        if endpoint.is_none() || disabled {
            return Ok(Self(None));
        }
        let name = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| "inferry".to_owned());
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(name).build())
            .with_batch_exporter(SpanExporter::builder().build()?)
            .build();
        global::set_tracer_provider(provider.clone());
        global::set_text_map_propagator(TraceContextPropagator::new());
        Ok(Self(Some(provider)))
    }

    /// A span that starts a trace. It ends when the last copy of the context is dropped.
    pub fn root_span(&self, name: &'static str) -> Context {
        Context::new().with_span(SpanBuilder::from_name(name).start(&inferry_worker::tracer()))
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
    let caller = global::get_text_map_propagator(|propagator| propagator.extract(&Headers(headers)));
    let span = SpanBuilder::from_name(rpc).with_kind(SpanKind::Server);
    caller.with_span(span.start_with_context(&inferry_worker::tracer(), &caller))
}
