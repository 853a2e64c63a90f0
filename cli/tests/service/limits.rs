//! Past each limit a request is refused, soon and in little memory, and the server goes on.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use inferry_proto::v1;
use reqwest::blocking::RequestBuilder;
use serde_json::json;

use crate::{
    access::token,
    database::Database,
    server::{Server, endless_program, eventually, file, refusal},
};

/// Doing what is refused would take far more of each.
const MOST_MIB: u64 = 300;
const MOST_TIME: Duration = Duration::from_secs(60);

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn text(server: &Server, program: &str) -> RequestBuilder {
    server.post("/v1/compile", "text/plain", program)
}

/// It takes a minute and little memory: each call is run on its constant until the interpreter gives up.
fn slow_program() -> String {
    let calls: String = (1_000_000..1_020_000).map(|end| format!("count_to({end})\n")).collect();
    format!(
        "@terminates function count_to(%n)
            goto test
        test:
            %i = phi entry => 0, step => %next
            branch %i < %n, step, done
        step:
            %next = %i + 1
            goto test
        done:
            return %i
        end
        function slow()
            {calls}
            return 0
        end
        compile slow()"
    )
}

/// One operation on types, which would make 2^40 of them.
fn endless_layout() -> String {
    let level = |at| format!("struct T{}{{S}}; a::T{at}{{Ptr{{S}}}}; b::T{at}{{Val{{S}}}} end\n", at + 1);
    format!("struct T0{{S}} end\n{}f() = sizeof(T40{{Int8}})", (0..40).map(level).collect::<String>())
}

#[test]
fn each_limit_refuses() {
    let doubling = (0..40).map(|at| format!("@transparent f{at}(%x) = ctpop_int(f{0}(f{0}(%x)))\n", at + 1));
    let doubling = doubling.collect::<String>() + "f40(%x) = %x\ncompile f0(Int64)";
    let nested = |depth| format!("const T = {}Int64{}", "Tuple{".repeat(depth), "}".repeat(depth));
    let bomb = gzip(&vec![b' '; 64 << 20]);
    // Two bytes make a method, which takes hundreds in memory.
    let mut hollow = vec![0x12, 0x85, 0x80, 0x80, 0x04, 0x12, 0x80, 0x80, 0x80, 0x04];
    hollow.extend([0x2a, 0].repeat(4 << 20));
    type Case<'a> = (&'a str, &'a dyn Fn(&Server) -> RequestBuilder, u16, &'a str, &'a str);
    let cases: [Case; 15] = [
        (
            "--max-body 1",
            &|it| text(it, "").body(bomb.clone()).header("content-encoding", "gzip"),
            413,
            "BODY_TOO_LARGE",
            "1048576",
        ),
        ("", &|it| text(it, &nested(100_000)), 400, "INVALID_MODULE", "nested too deeply"),
        ("--max-nesting 40", &|it| text(it, &nested(50)), 400, "INVALID_MODULE", "at most 40 levels"),
        ("", &|it| text(it, &doubling), 422, "LIMIT_EXCEEDED", "2097152 instructions"),
        ("--max-instructions 4", &|it| text(it, "f(%x) = -(-(-(-(%x))))"), 422, "LIMIT_EXCEEDED", "4 instructions"),
        ("--max-batch 2", &|it| text(it, "a() = 1; b() = 2; c() = 3"), 422, "LIMIT_EXCEEDED", "at most 2"),
        (
            "--max-batch 2",
            &|it| it.post_json("/v1/compile/batch", &json!({ "signatures": [{}, {}, {}] })),
            422,
            "LIMIT_EXCEEDED",
            "not 3",
        ),
        ("--max-steps 50000", &|it| text(it, &endless_program()), 422, "LIMIT_EXCEEDED", "50000 steps"),
        ("--max-request-memory 32", &|it| text(it, &endless_program()), 422, "LIMIT_EXCEEDED", "32 MiB"),
        (
            "--max-request-memory 128",
            &|it| it.post("/v1/worlds", "application/x-protobuf", hollow.clone()),
            422,
            "LIMIT_EXCEEDED",
            "128 MiB",
        ),
        ("--max-request-memory 64", &|it| text(it, &"f(%x) = 1\n".repeat(200_000)), 422, "LIMIT_EXCEEDED", "64 MiB"),
        ("--max-request-memory 32", &|it| text(it, &endless_layout()), 422, "LIMIT_EXCEEDED", "32 MiB"),
        ("", &|it| text(it, &endless_layout()).header("request-timeout", "0.05"), 504, "DEADLINE_EXCEEDED", "0.050 s"),
        ("--max-seconds 1", &|it| text(it, &slow_program()), 504, "DEADLINE_EXCEEDED", "1.000 s"),
        ("", &|it| text(it, &slow_program()).header("request-timeout", "0.25"), 504, "DEADLINE_EXCEEDED", "0.250 s"),
    ];
    for (options, request, status, reason, part) in cases {
        let database = Database::sqlite();
        let server = Server::process("serve", "127.0.0.1:0", &database.url, options);
        let message = refusal(request(&server).timeout(MOST_TIME), status, reason);
        assert!(message.contains(part), "{options}: {message}");
        eventually(|| server.metric("inferry_threads_busy") == 0);
        assert!(server.peak_mib() < MOST_MIB, "{options}, {reason}: {} MiB", server.peak_mib());
        assert_eq!(server.get("/v1/refs").send().unwrap().status(), 200);
    }
}

#[test]
fn a_tuple_that_is_doubled_by_splats_loses_its_length() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let calls = format!("{}(%x,){}", "d(".repeat(40), ")".repeat(40));
    let program = format!("@noinline d(%x) = (%x..., %x...)\nf(%x) = nfields({calls})\ncompile f(Int64)");
    let request = json!({ "files": [file(&program)], "output": "OUTPUT_TYPES" });
    assert_eq!(server.call::<v1::CompileResponse>("/v1/compile", &request).instances.len(), 1);
    assert!(server.peak_mib() < MOST_MIB, "{} MiB", server.peak_mib());
}

/// Starts a request whose body does not come, and so stays in flight.
fn stall(server: &Server, token: &str, length: u64) -> TcpStream {
    begin(server, "/v1/worlds", token, length)
}

/// Sends the head of a request in plain text.
fn begin(server: &Server, path: &str, token: &str, length: u64) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    let head = format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}");
    write!(stream, "POST {path} HTTP/1.1\r\nContent-Type: text/plain\r\n{head}\r\n\r\n").unwrap();
    stream
}

#[test]
fn a_body_may_be_compressed_and_a_large_one_is_refused_before_it_is_sent() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let stream = stall(&server, "", inferry_service::Quotas::default().body_bytes + 1);
    assert_eq!(BufReader::new(stream).lines().next().unwrap().unwrap(), "HTTP/1.1 413 Payload Too Large");
    let compressed = text(&server, "").body(gzip(b"f() = 12")).header("content-encoding", "gzip");
    assert!(compressed.send().unwrap().text().unwrap().contains("return 12"));
    refusal(text(&server, "f() = 12").header("content-encoding", "gzip"), 400, "MALFORMED_REQUEST");
    refusal(text(&server, "f() = 12").header("content-encoding", "br"), 415, "UNSUPPORTED_MEDIA_TYPE");

    let script = "import grpc, sys
call = grpc.insecure_channel(sys.argv[1], [('grpc.enable_http_proxy', 0)], grpc.Compression.Gzip).unary_unary(
    '/inferry.v1.CompileService/FindModules')
print(call(b'\\n\\x7f' + b'a' * 127).hex())
try: call(bytes(2 << 20))
except grpc.RpcError as error: print(error.code().name, error.details())";
    let small = Server::process("serve", "127.0.0.1:0", &database.url, "--max-body 1");
    let mut python = std::process::Command::new(crate::server::tool("python"));
    let printed = crate::server::stdout_of(python.args(["-c", script, &small.address()]));
    assert!(printed.starts_with("0a00\nRESOURCE_EXHAUSTED a request may hold at most 1048576"), "{printed}");
}

#[test]
fn a_full_queue_refuses_at_once_and_one_tenant_cannot_fill_it() {
    let database = Database::sqlite();
    let [greedy, modest, third] = ["greedy", "modest", "third"].map(|tenant| token(&database.url, tenant, "write"));
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--max-requests 6 --max-tenant-requests 4");
    let refs = |token: &str| server.get("/v1/refs").bearer_auth(token);
    let mut stalled: Vec<_> = (0..4).map(|_| stall(&server, &greedy, 10)).collect();
    eventually(|| server.metric("inferry_requests_in_flight") == 4);
    assert!(refusal(refs(&greedy), 429, "OVERLOADED").contains("a tenant may have 4"));
    assert_eq!(refs(&modest).send().unwrap().status(), 200);
    stalled.extend((0..2).map(|_| stall(&server, &modest, 10)));
    eventually(|| server.metric("inferry_requests_in_flight") == 6);
    assert_eq!(refs(&third).send().unwrap().headers()["retry-after"], "1");

    // Ten times what it takes, again and again, costs it no memory to speak of.
    let flood = || {
        thread::scope(|scope| {
            (0..60).for_each(|_| _ = scope.spawn(|| (0..30).for_each(|_| _ = refusal(refs(&third), 429, "OVERLOADED"))))
        })
    };
    flood();
    let before = server.peak_mib();
    flood();
    assert!(server.peak_mib() <= before + 8, "{before} MiB, then {}", server.peak_mib());

    // The command line waits for its turn.
    let refused = || server.metric(r#"inferry_requests_total{rpc="ListRefs",outcome="OVERLOADED"}"#);
    let mut waiting = server.command(&["ref", "list"]).env("INFERRY_TOKEN", &third).spawn().unwrap();
    eventually(|| {
        server.get("/metrics").send().unwrap().text().unwrap().contains(r#"rpc="ListRefs",outcome="OVERLOADED""#)
    });
    drop(stalled);
    assert!(waiting.wait().unwrap().success() && refused() > 0);
}

#[test]
fn many_clients_are_served_within_the_memory_cap() {
    let database = Database::postgres();
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--memory 128");
    let client = |number: usize| {
        for round in 0..4 {
            let constant = 1_000_000 + 10 * number + round;
            let request = json!({ "files": [file(&format!("f(%x::Float64) = (%x ^ 3) + {constant}"))] });
            let compiled: v1::CompileResponse = server.call("/v1/compile", &request);
            assert!(compiled.instances[0].text.contains(&constant.to_string()));
        }
    };
    thread::scope(|scope| (0..256).for_each(|number| _ = scope.spawn(move || client(number))));
    assert!(server.peak_mib() < 256, "{} MiB", server.peak_mib());
}

#[test]
fn one_tenant_cannot_hold_every_thread_nor_a_guest_all_of_its_tenant_s() {
    let database = Database::sqlite();
    let [guest, writer, other] = [("busy", "guest"), ("busy", "write"), ("other", "write")]
        .map(|(tenant, scope)| token(&database.url, tenant, scope));
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--threads 3");
    let mut held = Vec::new();
    for (greedy, threads, modest) in [(&guest, 1, &writer), (&writer, 2, &other)] {
        for _ in 0..3 {
            let body = format!("{}\nunique() = {}", slow_program(), held.len());
            let mut stream = begin(&server, "/v1/compile", greedy, body.len() as u64);
            stream.write_all(body.as_bytes()).unwrap();
            held.push(stream);
        }
        let load = || ["inferry_threads_busy", "inferry_queue_depth"].map(|name| server.metric(name));
        eventually(|| load() == [threads, held.len() as u64 - threads]);
        assert_eq!(text(&server, "f() = 1").bearer_auth(modest).timeout(MOST_TIME).send().unwrap().status(), 200);
    }
}

#[test]
fn distinct_modules_keep_the_process_within_a_quarter_over_its_memory() {
    let database = Database::sqlite();
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--memory 128");
    let replaced = || server.metric("inferry_compilers_replaced_total");
    // The first takes more than is estimated, and the second leaves findings that wait to be saved.
    let mut numbers = 0..;
    for (ty, arguments, compiles) in [("Any", "%x, ".repeat(100), false), ("Int64", String::new(), true)] {
        let before = replaced();
        for number in numbers.by_ref().take_while(|_| replaced() < before + 3) {
            let text: String =
                (0..300).map(|at| format!("f{at}(%x::{ty}) = ({arguments}%x + {number}, {at})\n")).collect();
            if compiles {
                server.call::<v1::CompileResponse>("/v1/compile", &json!({ "files": [file(&text)] }));
            } else {
                server.world("prelude", &[&text]);
            }
        }
    }
    assert!(server.peak_mib() <= 160, "{} MiB", server.peak_mib());
}
