//! Small requests whose output would be huge are refused or cut short, whichever call they come through.

use std::process::Command;

use inferry_proto::v1;
use serde_json::{Value, json};

use crate::{
    database::Database,
    server::{Server, eventually, file, refusal, reply, stdout_of, tool},
};

/// Its result has 2 to the power of `depth` parts.
fn doubling(depth: usize) -> String {
    format!("d(%x) = (%x, %x)\nf(%x::Int64) = {}%x{}\n", "d(".repeat(depth), ")".repeat(depth))
}

fn statements(count: usize, operand: &str) -> String {
    format!("function g(%h, %x::Int64)\n%y = {operand}\n{}return 0\nend\n", "%h(%y)\n".repeat(count))
}

#[test]
fn every_call_stays_within_the_limit_on_a_reply() {
    let database = Database::sqlite();
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--max-reply 8");
    let long = "a".repeat(1 << 20);
    let string = format!("const S = \"{long}\"\n{}", statements(5000, "S"));
    let types = doubling(18) + &format!("function g(%x::Int64, %h)\n{}return 0\nend", "%h(f(%x))\n".repeat(800));
    let cases = [
        ("test.ir", doubling(60), "f(Int64)"),
        ("test.ir", string, "g(Any, Int64)"),
        ("test.ir", types, "g(Int64, Any)"),
        (&long, statements(5000, "%x"), "g(Any, Int64)"),
    ];
    for (path, text, signature) in cases {
        let modules = [json!({ "file": { "path": path, "text": text } })];
        let created: v1::CreateWorldResponse =
            server.call("/v1/worlds", &json!({ "parent": "prelude", "modules": modules }));
        let world = &created.worlds[0].id;
        let compile = |output| json!({ "world": world, "signature": { "text": signature }, "output": output });
        let message = refusal(server.post_json("/v1/compile", &compile("OUTPUT_TEXT")), 422, "LIMIT_EXCEEDED");
        assert_eq!(message, "the reply would be larger than 8 MiB");
        let instance =
            server.call::<v1::CompileResponse>("/v1/compile", &compile("OUTPUT_CODE")).instances.remove(0).id;
        // Code with terms that are too large to read back is not stored.
        let fetched = server.get(&format!("/v1/instances/{instance}")).send().unwrap().text().unwrap();
        assert!(fetched.contains("LIMIT_EXCEEDED") || fetched.contains("is not on this server"), "{fetched:.300}");

        let (compile, mut changes) = (compile("OUTPUT_CODE"), compile("OUTPUT_CODE"));
        changes["changes"] = true.into();
        let record = reply::<v1::ListCompilesResponse>(server.get("/v1/compiles")).compiles.remove(0).id;
        let invalidation = json!({ "compile": compile, "topic": "TOPIC_INVALIDATION", "changedWorld": "prelude" });
        let requests = [
            server.post_json("/v1/compile", &changes),
            server.post_json("/v1/compile/batch", &json!({ "world": world, "signatures": [{ "text": signature }] })),
            server.post_json("/v1/query", &json!({ "compile": compile, "pattern": "%f(%a)", "reached": true })),
            server.post_json("/v1/check", &json!({ "compile": compile, "sarif": true })),
            server.post_json("/v1/explain", &json!({ "compile": compile })),
            server.post_json("/v1/explain", &json!({ "compile": compile, "topic": "TOPIC_INLINING" })),
            server.post_json("/v1/explain", &invalidation),
            server.get(&format!("/v1/worlds/{world}/diff")),
            server.get(&format!("/v1/compiles/{record}")),
            server.get(&format!("/v1/compiles/{record}/instance")),
        ];
        for request in requests {
            let response = request.send().unwrap();
            let (route, status, body) = (response.url().path().to_owned(), response.status(), response.text().unwrap());
            assert!(status == 200 && body.len() <= 8 << 20 || body.contains("LIMIT_EXCEEDED"), "{route}: {body:.300}");
        }
    }
    assert!(server.peak_mib() < 300, "{} MiB", server.peak_mib());
}

#[test]
fn an_error_quotes_only_the_start_of_a_large_term() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let aliases: String = (0..19).map(|at| format!("const T{} = Tuple{{T{at}, T{at}}}\n", at + 1)).collect();
    let name = "A".repeat(1 << 16);
    let program = format!("struct {name} end\nconst T0 = {name}\n{aliases}f(::T19) = 1\n");
    let request = json!({ "files": [file(&program)], "signature": { "text": "f(T18)" } });
    assert!(refusal(server.post_json("/v1/compile", &request), 404, "NO_METHOD").len() < 5000);
    let wrong = json!({ "files": [file(&format!("{program}struct S; x::T19 end\nconst C = S(1)"))] });
    assert!(refusal(server.post_json("/v1/compile", &wrong), 400, "INVALID_MODULE").len() < 5000);
    assert!(server.peak_mib() < 200, "{} MiB", server.peak_mib());
}

#[test]
fn printing_ends_at_the_deadline() {
    let database = Database::sqlite();
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--max-reply 8000 --max-request-memory 32000");
    let world = server.world("prelude", &[&doubling(27)]);
    let request = |output| json!({ "world": world.id, "signature": { "text": "f(Int64)" }, "output": output });
    server.call::<v1::CompileResponse>("/v1/compile", &request("OUTPUT_CODE"));
    let printing = server.post_json("/v1/compile", &request("OUTPUT_TEXT"));
    refusal(printing.header("request-timeout", "0.3"), 504, "DEADLINE_EXCEEDED");
    eventually(|| server.metric("inferry_threads_busy") == 0);
    // The whole text has several gigabytes.
    assert!(server.peak_mib() < 1000, "{} MiB", server.peak_mib());
}

#[test]
fn sil_stays_within_the_limit_on_a_reply() {
    let function = |at: usize| {
        let call = format!("%0 = function_ref @f{} : $@convention(thin) () -> ()\n", at + 1)
            + "  %1 = apply %0() : $@convention(thin) () -> ()\n  %2 = apply %0() : $@convention(thin) () -> ()";
        let body = if at < 14 { call } else { format!("%0 = string_literal utf8 \"{}\"", "a".repeat(1 << 20)) };
        let head =
            format!("sil {}@f{at} : $@convention(thin) () -> ()", if at > 0 { "private [transparent] " } else { "" });
        format!("{head} {{\nbb0:\n  {body}\n  %3 = tuple ()\n  return %3 : $()\n}}\n\n")
    };
    let database = Database::sqlite();
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--max-reply 8");
    let module = format!("sil_stage canonical\n\n{}", (0..15).map(function).collect::<String>());
    for changes in [false, true] {
        let request: Value = json!({ "files": [{ "path": "test.sil", "text": module }], "changes": changes });
        assert!(refusal(server.post_json("/v1/compile", &request), 422, "LIMIT_EXCEEDED").contains("8 MiB"));
    }
    assert!(server.peak_mib() < 300, "{} MiB", server.peak_mib());
}

#[test]
fn grpcio_gets_the_status_of_a_long_error_every_time() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let script = "import collections, grpc, sys
def field(tag, data): return bytes([tag, len(data) & 127 | 128, len(data) >> 7]) + data
call = grpc.insecure_channel(sys.argv[1], [('grpc.enable_http_proxy', 0)]).unary_unary('/inferry.v1.CompileService/Compile')
seen = collections.Counter()
for name in ['f', 'λλλλλλλλ']:
    text = ''.join(f'@transparent {name}{i}(%x) = {name}{(i + 1) % 30}(%x)\\n' for i in range(30))
    for _ in range(100):
        try: call(field(0x12, field(0x12, text.encode())))
        except grpc.RpcError as error:
            seen[error.code().name, 'form a cycle' in error.details(), error.details().endswith('...')] += 1
print(dict(seen))";
    let printed = stdout_of(Command::new(tool("python")).args(["-c", script, &server.address()]));
    assert_eq!(printed, "{('FAILED_PRECONDITION', True, True): 200}\n");
}
