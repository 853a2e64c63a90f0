//! Bad requests get a clear error with the right status, and the server goes on.

use inferry_proto::v1;
use prost::Message;
use serde_json::json;

use crate::{
    database::Database,
    server::{Server, file, refusal},
};

#[test]
fn each_bad_request_has_its_reason() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let plus = json!({ "text": "+(Int64, Int64)" });
    let cycle = "@transparent f(%x) = g(%x)\n@transparent g(%x) = f(%x)\ncompile f(Int64)";
    let cases = [
        (json!({}), 400, "MALFORMED_REQUEST", "needs a signature"),
        (json!({ "signatures": [] }), 400, "MALFORMED_REQUEST", "unknown field `signatures`"),
        (json!({ "world": "a b", "signature": plus }), 400, "MALFORMED_REQUEST", "not by `a b`"),
        (json!({ "world": "main", "signature": plus }), 404, "UNKNOWN_WORLD", "no ref `main`"),
        (
            json!({ "terms": [{ "kind": "TERM_KIND_UNION", "terms": [0] }], "signature": plus }),
            400,
            "MALFORMED_REQUEST",
            "term 0",
        ),
        (json!({ "method": 3, "signature": plus }), 400, "MALFORMED_REQUEST", "no term 3"),
        (json!({ "answers": [{ "id": "" }], "signature": plus }), 400, "MALFORMED_REQUEST", "a need's id"),
        (json!({ "world": "1".repeat(64), "signature": plus }), 404, "UNKNOWN_WORLD", "1111"),
        (json!({ "signature": {} }), 400, "INVALID_SIGNATURE", "a term or a text"),
        (json!({ "signature": { "term": 0 } }), 400, "INVALID_SIGNATURE", "no term 0"),
        (json!({ "signature": { "text": "+(Missing)" } }), 400, "INVALID_SIGNATURE", "Missing"),
        (json!({ "signature": { "text": "sqrt(String)" } }), 404, "NO_METHOD", "sqrt(String)"),
        (json!({ "files": [file("\nf(%x) = %y")] }), 400, "INVALID_MODULE", "test.ir:2"),
        (json!({ "files": [file(cycle)] }), 422, "TRANSPARENT_CYCLE", "@transparent g(%x) = f(%x)"),
    ];
    for (request, status, reason, part) in cases {
        let message = refusal(server.post_json("/v1/compile", &request), status, reason);
        assert!(message.contains(part), "{request}: {message}");
    }
    refusal(server.post("/v1/compile", "application/x-protobuf", [0xff; 3]), 400, "MALFORMED_REQUEST");
    refusal(server.post("/v1/compile", "text/plain", [0xff]), 400, "MALFORMED_REQUEST");
    refusal(server.post("/v1/compile?color=red", "text/plain", ""), 400, "MALFORMED_REQUEST");
    refusal(server.post("/v1/compile", "text/html", ""), 415, "UNSUPPORTED_MEDIA_TYPE");
    refusal(server.post("/v1/worlds", "text/plain", ""), 415, "UNSUPPORTED_MEDIA_TYPE");
    refusal(server.get(&format!("/v1/instances/{}", "1".repeat(64))), 404, "UNKNOWN_INSTANCE");
    refusal(server.get("/v2/compile"), 404, "UNKNOWN_ROUTE");

    let response = server.post("/v1/compile", "text/plain", "f(").send().unwrap();
    assert_eq!(response.status(), 400);
    assert!(response.text().unwrap().starts_with("error: "));
}

#[test]
fn no_corruption_of_a_request_is_the_servers_fault() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    // A reply supplies well-formed terms: an instance, and before it that instance's signature.
    let request = json!({ "signature": { "text": "+(Int64, Float64)" }, "output": "OUTPUT_TYPES" });
    let code = server.call::<v1::CompileResponse>("/v1/compile", &request).instances.remove(0).code.unwrap();
    let [method, signature] = code.terms[code.instance as usize].terms[..] else { panic!("{code:?}") };
    let signature = Some(v1::Signature { form: Some(v1::signature::Form::Term(signature)) });
    let request = v1::CompileRequest { terms: code.terms, signature, method: Some(method), ..Default::default() };
    let send = |bytes: Vec<u8>| server.post("/v1/compile", "application/x-protobuf", bytes).send().unwrap();
    let intact = request.encode_to_vec();
    assert_eq!(send(intact.clone()).status(), 200);
    for (index, change) in (0..intact.len()).flat_map(|index| [(index, 1), (index, 2), (index, 0x84)]) {
        let mut bytes = intact.clone();
        bytes[index] ^= change;
        let response = send(bytes);
        assert!(!response.status().is_server_error(), "byte {index} ^ {change}: {:?}", response.text());
    }
}

#[test]
fn a_client_with_another_format_is_told_both() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let message = refusal(server.get("/v1/refs").header("inferry-format", "7"), 400, "FORMAT_MISMATCH");
    assert!(message.contains("format 7") && message.contains("format 1"), "{message}");
    server.stop();
    database.rows("UPDATE _sqlx_migrations SET version = 99 WHERE version = 1");
    let output = crate::server::inferry().args(["token", "list", "--database", &database.url]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("version 99") && message.contains("up to version 2"), "{message}");
}

#[test]
fn pages_from_elsewhere_cannot_drive_the_server() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let send = |name, value: &str| server.post("/v1/compile", "text/plain", "f() = 1").header(name, value);
    for origin in ["http://example.invalid", "null", "http://127.0.0.1"] {
        refusal(send("origin", origin), 403, "FORBIDDEN");
    }
    for host in ["example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80"] {
        refusal(send("host", host), 403, "FORBIDDEN");
    }
    assert_eq!(database.count("modules"), 0);
    for (name, value) in [("origin", &*server.url), ("host", "localhost:1"), ("host", "[::1]:1")] {
        assert_eq!(send(name, value).send().unwrap().status(), 200, "{value}");
    }
}
