//! Spans reach an OTLP receiver, over HTTP and over gRPC.

use std::{
    fs,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{body::Bytes, http::HeaderMap, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use prost::Message;
use tempfile::TempDir;
use tonic::{
    Request, Response, Status,
    service::Routes,
    transport::{Certificate, Identity, ServerTlsConfig, server::TcpIncoming},
};

use crate::{
    database::{Database, RUNTIME},
    server::{Server, eventually, in_repository, inferry, stdout_of},
    tls::{certificates, renew},
};

const TRACE: [u8; 16] = [0x11; 16];
const CALLER: [u8; 8] = [0x22; 8];

#[derive(Clone, Default)]
struct Receiver {
    spans: Arc<Mutex<Vec<Span>>>,
    /// The media type and the service's name of each export.
    exports: Arc<Mutex<Vec<(String, String)>>>,
}

impl Receiver {
    fn receive(&self, media_type: &str, request: ExportTraceServiceRequest) {
        let attributes = &request.resource_spans[0].resource.as_ref().unwrap().attributes;
        let name = serde_json::to_value(attributes.iter().find(|it| it.key == "service.name")).unwrap();
        self.exports
            .lock()
            .unwrap()
            .push((media_type.to_owned(), name["value"]["stringValue"].as_str().unwrap().to_owned()));
        let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.spans.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
    }

    /// Returns the endpoint.
    fn listen(&self) -> String {
        self.listen_with(None)
    }

    /// With certificates, it takes only clients whose own the same authority signed.
    fn listen_with(&self, certificates: Option<&TempDir>) -> String {
        let _runtime = RUNTIME.enter();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let endpoint =
            format!("http{}://{}", if certificates.is_some() { "s" } else { "" }, incoming.local_addr().unwrap());
        let receiver = self.clone();
        let over_http =
            post(async move |headers: HeaderMap, body: Bytes| match headers["content-type"].to_str().unwrap() {
                json @ "application/json" => receiver.receive(json, serde_json::from_slice(&body).unwrap()),
                other => receiver.receive(other, Message::decode(body).unwrap()),
            });
        let routes =
            Routes::new(TraceServiceServer::new(self.clone())).into_axum_router().route("/v1/traces", over_http);
        let mut server = tonic::transport::Server::builder().accept_http1(true);
        if let Some(folder) = certificates {
            let [own, key, authority] =
                ["own.pem", "own.key", "authority.pem"].map(|it| fs::read(folder.path().join(it)).unwrap());
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(own, key));
            server = server.tls_config(tls.client_ca_root(Certificate::from_pem(authority))).unwrap();
        }
        RUNTIME.spawn(server.serve_with_incoming(routes, incoming));
        endpoint
    }
}

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.receive("application/grpc", request.into_inner());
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
    receiver.spans.lock().unwrap().clone()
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
    assert_eq!(spans_with("OTEL_TRACES_EXPORTER", "none"), []);
}

#[test]
fn the_standard_variables_choose_the_encoding_and_the_name() {
    const PROTOBUF: &str = "application/x-protobuf";
    let listed = ("OTEL_RESOURCE_ATTRIBUTES", "team=a,service.name=listed");
    let cases: [(&[_], _, _); 4] = [
        (&[], PROTOBUF, "inferry"),
        (&[("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")], "application/json", "inferry"),
        (&[listed], PROTOBUF, "listed"),
        (&[listed, ("OTEL_SERVICE_NAME", "named")], PROTOBUF, "named"),
    ];
    for (variables, media_type, name) in cases {
        let (receiver, mut command) = (Receiver::default(), inferry());
        command.arg("compile").arg(in_repository("examples/loop.ir")).envs(variables.iter().copied());
        stdout_of(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.listen()).env("NO_PROXY", "127.0.0.1"));
        assert_eq!(*receiver.exports.lock().unwrap(), [(media_type.to_owned(), name.to_owned())]);
    }
}

#[test]
fn spans_go_over_mutual_tls_once_the_certificates_are_right() {
    let (database, right) = (Database::sqlite(), certificates());
    for protocol in ["http/protobuf", "grpc"] {
        let (receiver, files) = (Receiver::default(), certificates());
        let configure = |command: &mut Command| {
            let settings = [
                ("ENDPOINT", &*receiver.listen_with(Some(&right))),
                ("PROTOCOL", protocol),
                ("CERTIFICATE", "authority.pem"),
                ("TRACES_CLIENT_CERTIFICATE", "own.pem"),
                ("CLIENT_KEY", "own.key"),
            ];
            command.envs(settings.map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value)));
            command.env("OTEL_BSP_SCHEDULE_DELAY", "50").env("NO_PROXY", "127.0.0.1").current_dir(&files);
        };
        let mut command = inferry();
        configure(command.arg("compile").arg(in_repository("examples/loop.ir")));
        stdout_of(&mut command);
        assert_eq!(*receiver.spans.lock().unwrap(), []);

        let server = Server::start_with(|command| {
            configure(command);
            command.args(["--database", &database.url])
        });
        renew(&right, &files, &["own.pem", "own.key", "authority.pem"]);
        eventually(|| server.get("/v1/refs").send().is_ok() && !receiver.spans.lock().unwrap().is_empty());
    }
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
