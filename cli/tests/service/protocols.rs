//! gRPC, REST and the command line are covers over one implementation, as other people's clients see them.

use std::{fs, path::Path, process::Command};

use inferry_proto::v1::{self, compile_batch_response::Outcome};
use prost::Message;
use serde_json::{Value, json};

use crate::{
    database::Database,
    server::{Server, file, inferry, stdout_of},
};

pub fn grpcurl(server: &Server, method: &str, request: &Value) -> Command {
    let mut command = Command::new("grpcurl");
    command.args(["-plaintext", "-d", &request.to_string(), server.url.trim_start_matches("http://"), method]);
    command
}

fn curl(server: &Server, path: &str, content_type: &str, data: &str) -> Command {
    let mut command = Command::new("curl");
    command.args([
        "--silent",
        "--fail-with-body",
        "--noproxy",
        "*",
        "--header",
        &format!("Content-Type: {content_type}"),
    ]);
    command.args(["--data-binary", data, &format!("{}{path}", server.url)]);
    command
}

fn listing_of(json: &str) -> String {
    inferry_service::listing(serde_json::from_str(json).unwrap()).unwrap()
}

#[test]
fn every_client_gets_the_same_code_for_every_example() {
    let database = Database::postgres();
    let server = Server::start(&database);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<String> = names.filter(|name| name.ends_with(".ir")).collect();
    assert!(!names.is_empty());
    for name in names {
        let run = |command: &mut Command| stdout_of(command.current_dir(&folder));
        let expected = run(inferry().args(["compile", &name]));
        assert!(expected.contains("function "), "{name}: {expected}");
        let request = json!({ "files": [{ "path": name, "text": fs::read_to_string(folder.join(&name)).unwrap() }] });
        let results = [
            listing_of(&run(&mut grpcurl(&server, "inferry.v1.CompileService/Compile", &request))),
            listing_of(&run(&mut curl(&server, "/v1/compile", "application/json", &request.to_string()))),
            run(&mut curl(&server, &format!("/v1/compile?path={name}"), "text/plain", &format!("@{name}"))),
            run(inferry().args(["compile", "--server", &server.url, &name])),
        ];
        results.iter().for_each(|result| assert_eq!(*result, expected, "{name}"));
    }
}

#[test]
fn a_batch_streams_each_result_or_error_in_every_encoding() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let world = server.world("prelude", &["double(%x::Real) = %x + %x"]);
    let signatures = ["double(Int8)", "double(String)", "double(", "double(Float64)", "double(Int8)"];
    let request = json!({ "world": world.id, "signatures": signatures.map(|text| json!({ "text": text })) });
    let from_json = |text: String| serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    let batch = || server.post_json("/v1/compile/batch", &request);
    let mut bytes = batch().header("accept", "application/x-protobuf").send().unwrap().bytes().unwrap();
    let delimited = || (!bytes.is_empty()).then(|| Message::decode_length_delimited(&mut bytes).unwrap());
    let encodings: [Vec<v1::CompileBatchResponse>; 3] = [
        std::iter::from_fn(delimited).collect(),
        from_json(batch().send().unwrap().text().unwrap()),
        from_json(stdout_of(&mut grpcurl(&server, "inferry.v1.CompileService/CompileBatch", &request))),
    ];
    let [small, float] = ["double(Int8)", "double(Float64)"].map(|signature| server.compile(&world, signature).text);
    for mut results in encodings {
        results.sort_by_key(|result| result.index);
        let outcomes = results.into_iter().map(|result| match result.outcome.unwrap() {
            Outcome::Response(mut response) => response.instances.remove(0).text,
            Outcome::Error(error) => error.reason,
        });
        assert_eq!(outcomes.collect::<Vec<_>>(), [&small, "NO_METHOD", "INVALID_SIGNATURE", &float, &small]);
    }
}

#[test]
fn grpc_has_health_and_gives_an_error_its_code_and_reason() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    for service in ["", "inferry.v1.CompileService"] {
        let health = stdout_of(&mut grpcurl(&server, "grpc.health.v1.Health/Check", &json!({ "service": service })));
        assert!(health.contains(r#""SERVING""#), "{health}");
    }
    let request = json!({ "world": "1".repeat(64), "files": [file("f() = 1")] });
    let output = grpcurl(&server, "inferry.v1.CompileService/Compile", &request).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.contains("Code: NotFound") && error.contains("UNKNOWN_WORLD"), "{error}");
}

#[test]
fn the_openapi_document_is_whole_and_its_routes_exist() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    for path in ["/", "/healthz", "/readyz"] {
        assert_eq!(server.get(path).send().unwrap().status(), 200, "{path}");
    }
    let text = server.get("/openapi.json").send().unwrap().text().unwrap();
    let document: Value = serde_json::from_str(&text).unwrap();
    for reference in text.split('"').filter_map(|string| string.strip_prefix('#')) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/compile"));
    let operations = paths.iter().flat_map(|(path, it)| it.as_object().unwrap().iter().map(move |it| (path, it)));
    for (path, (verb, operation)) in operations {
        let request = if verb == "get" {
            server.get(&format!("{path}?unknown=1"))
        } else {
            server.post(path, "application/json", "?")
        };
        assert_eq!(request.send().unwrap().status(), 400, "{path}");
        let rpc = &operation["operationId"];
        assert_eq!(server.metric(&format!(r#"inferry_requests_total{{rpc={rpc},outcome="MALFORMED_REQUEST"}}"#)), 1);
    }
}

#[test]
fn the_docs_list_every_reason_with_its_statuses() {
    let docs = include_str!("../../../docs/api.md");
    for reason in inferry_worker::Reason::ALL {
        let start = format!("| `{}` | {} ", reason.name(), reason.grpc_code());
        let row = docs.lines().find(|line| line.starts_with(&start));
        assert!(row.is_some_and(|row| row.contains(&format!("| {} |", reason.http_status()))), "{reason:?}");
    }
}

#[test]
fn schemathesis_finds_no_fault() {
    let (database, folder) = (Database::sqlite(), tempfile::TempDir::new().unwrap());
    let server = Server::start(&database);
    let examples = std::env::var("INFERRY_TEST_EXAMPLES").unwrap_or("5".to_owned());
    let mut command = Command::new(crate::server::tool("schemathesis"));
    command.args(["run", &format!("{}/openapi.json", server.url), "--seed=1", "--max-examples", &examples]);
    // A request that fits the schema may still name a world that is not there, or hold text that does not parse.
    command.args(["--exclude-checks=positive_data_acceptance", "--phases=fuzzing", "--suppress-health-check=all"]);
    let output = command.current_dir(&folder).env("NO_PROXY", "127.0.0.1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
