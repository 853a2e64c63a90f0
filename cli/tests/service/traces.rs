//! Spans reach an OTLP receiver, over HTTP and over gRPC.

use std::sync::{Arc, Mutex};

use axum::{body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use prost::Message;
use tonic::{Request, Response, Status, service::Routes, transport::server::TcpIncoming};

use crate::{
    database::{Database, RUNTIME},
    server::Server,
};

const TRACE: [u8; 16] = [0x11; 16];
const CALLER: [u8; 8] = [0x22; 8];

#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<Span>>>);

impl Receiver {
    fn receive(&self, request: ExportTraceServiceRequest) {
        let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.0.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
    }

    /// Returns the endpoint.
    fn listen(&self) -> String {
        let _runtime = RUNTIME.enter();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let endpoint = format!("http://{}", incoming.local_addr().unwrap());
        let receiver = self.clone();
        let over_http = post(async move |body: Bytes| receiver.receive(Message::decode(body).unwrap()));
        let routes =
            Routes::new(TraceServiceServer::new(self.clone())).into_axum_router().route("/v1/traces", over_http);
        RUNTIME.spawn(tonic::transport::Server::builder().accept_http1(true).serve_with_incoming(routes, incoming));
        endpoint
    }
}

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.receive(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

/// What a server with this setting exports for one compile, by the time that it has stopped.
fn spans_with(variable: &str, value: &str) -> Vec<Span> {
    let (receiver, database) = (Receiver::default(), Database::sqlite());
    let server = Server::start_with(|command| {
        command.args(["--database", &database.url]).env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.listen());
        command.env(variable, value).env("NO_PROXY", "127.0.0.1")
    });
    let traceparent = format!("00-{:x}-{:x}-01", u128::from_be_bytes(TRACE), u64::from_be_bytes(CALLER));
    let request = server.post("/v1/compile", "text/plain", "f(%x::Int64) = %x + 1").header("traceparent", traceparent);
    assert_eq!(request.send().unwrap().status(), 200);
    server.stop();
    receiver.0.lock().unwrap().clone()
}

#[test]
fn one_trace_runs_from_the_caller_through_each_pass() {
    for protocol in ["http/protobuf", "grpc"] {
        let spans = spans_with("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        assert!(spans.iter().all(|span| span.trace_id == TRACE));
        let children = |parent: &[u8]| spans.iter().filter(|span| span.parent_span_id == parent).collect::<Vec<_>>();
        let [request] = children(&CALLER)[..] else { panic!("{protocol}: {spans:?}") };
        let [instance] = children(&request.span_id)[..] else { panic!("{protocol}: {spans:?}") };
        assert_eq!([&request.name, &instance.name], ["Compile", "instance"]);
        assert!(format!("{:?}", instance.attributes).contains("f(Int64)"));
        let passes = children(&instance.span_id);
        let names: Vec<_> = passes.iter().map(|span| &span.name).collect();
        assert_eq!(names, inferry_compiler::Pass::ALL.map(|pass| pass.name()));
        assert!(passes[0].end_time_unix_nano > passes[0].start_time_unix_nano);
    }
}

#[test]
fn a_disabled_sdk_exports_nothing() {
    assert_eq!(spans_with("OTEL_SDK_DISABLED", "true"), []);
}
