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
    spans_of((variable, value), "f(%x::Int64) = %x + 1", "")
}

fn spans_of((variable, value): (&str, &str), program: &str, detail: &str) -> Vec<Span> {
    let (receiver, database) = (Receiver::default(), Database::sqlite());
    let server = Server::start_with(|command| {
        command.args(["--database", &database.url]).env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.listen());
        command.env(variable, value).env("NO_PROXY", "127.0.0.1")
    });
    let traceparent = format!("00-{:x}-{:x}-01", u128::from_be_bytes(TRACE), u64::from_be_bytes(CALLER));
    let request = server.post("/v1/compile", "text/plain", program).header("traceparent", traceparent);
    let request = request.header("inferry-trace-detail", detail);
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
        let [world, load, instance] = children(&request.span_id)[..] else { panic!("{protocol}: {spans:?}") };
        assert_eq!(
            [request, world, load, instance].map(|span| &span.name),
            ["Compile", "store.world", "store.load", "instance"]
        );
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

#[test]
fn a_large_request_has_few_spans_unless_it_asks_for_all() {
    let program = |count: usize| (0..count).map(|at| format!("f{at}(%x::Int64) = %x + {at}\n")).collect::<String>();
    let count = |spans: &[Span], name: &str| spans.iter().filter(|span| span.name == name).count();
    let brief = spans_of(("OTEL_SERVICE_NAME", "test"), &program(3000), "");
    assert!(brief.len() < 500, "{}", brief.len());
    assert_eq!((count(&brief, "instance"), count(&brief, "other instances"), count(&brief, "infer")), (32, 1, 33));
    let full = spans_of(("OTEL_SERVICE_NAME", "test"), &program(1000), "full");
    assert_eq!(count(&full, "instance"), 1000);
    assert!(count(&full, "infer instance") > 1000 && count(&full, "simplify instance") > 1000);
}

#[test]
fn a_collector_that_never_answers_holds_nothing_up() {
    let (silent, database) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Database::sqlite());
    let server = Server::start_with(|command| {
        command.args(["--database", &database.url]).env("OTEL_BSP_MAX_QUEUE_SIZE", "8").env("INFERRY_LOG", "off");
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()))
            .env("NO_PROXY", "127.0.0.1")
    });
    for number in 0..50 {
        let request =
            server.post("/v1/compile", "text/plain", format!("f() = {number}")).header("request-timeout", "9");
        assert_eq!(request.send().unwrap().status(), 200);
    }
    server.stop();
}
