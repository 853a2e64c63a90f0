//! Queries, checks and rules through the command line, REST and gRPC.

use std::{fs, process::Command};

use inferry_proto::v1;
use serde_json::{Value, json};

use crate::{
    command_line::folder_with,
    database::Database,
    protocols::grpcurl,
    server::{Server, file, inferry, refusal, stdout_of, tool},
};

const PROGRAM: &str = "mutable struct Cell; content end
@noinline vague(%c::Cell) = %c.content + 1
entry(%c::Cell, %x::Float64) = (vague(%c), (%x * %x) + %x)
compile entry(Cell, Float64)";

#[test]
fn a_check_fails_the_build_in_each_format() {
    let path = "a {b} é.ir";
    let folder = folder_with(&[(path, PROGRAM.as_bytes())]);
    let check = |arguments: &[&str]| {
        let output = inferry().arg("check").args(arguments).arg(path).current_dir(&folder).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let (code, text) = check(&[]);
    assert!(code == 1 && text.starts_with(&format!("{path}:2: `+(Any, Int64)` is dispatched")), "{text}");
    assert!(text.ends_with(&format!("in entry(Cell, Float64) at {path}:3\n")), "{text}");
    assert_eq!(check(&["--deny", "allocation,no_method"]), (0, String::new()));
    assert_eq!(check(&["--primitive", "vague(Any)"]).0, 0);
    let (code, json) = check(&["--format", "json", "--deny-pattern", "mul_float(%x, %x)"]);
    let found: v1::SearchResponse = serde_json::from_str(&json).unwrap();
    assert_eq!((code, found.match_count, &*found.matches[0].bindings[0].value), (1, 1, "%arg2"));

    let (code, sarif) = check(&["--format", "sarif", "--deny", "dynamic_dispatch,abstract_result"]);
    let validate = |log: &str| {
        fs::write(folder.path().join("check.sarif"), log).unwrap();
        let mut validator = Command::new(tool("sarif"));
        validator.args(["validate", "check.sarif"]).env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
        String::from_utf8(validator.current_dir(&folder).output().unwrap().stdout).unwrap()
    };
    let (verdict, control) = (validate(&sarif), validate(&sarif.replace("ruleId", "rule_id")));
    assert!(verdict.contains("completed successfully") && !verdict.contains(" error "), "{verdict}");
    assert!(control.contains(" error "), "{control}");
    let place =
        &serde_json::from_str::<Value>(&sarif).unwrap()["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!((code, &place["artifactLocation"]["uri"]), (1, &json!("a%20%7Bb%7D%20%C3%A9.ir")));
}

#[test]
fn each_interface_gives_the_same_matches_and_rewrites() {
    let (database, folder) = (Database::sqlite(), folder_with(&[("test.ir", PROGRAM.as_bytes())]));
    let server = Server::start(&database);
    let (rule, pattern) = ("add_float(mul_float(%a, %b), %c) => muladd_float(%a, %b, %c)", "muladd_float(%x, %x, %x)");
    let compile = json!({ "files": [file(PROGRAM)], "context": { "rules": [rule] } });
    let request = json!({ "compile": compile, "pattern": pattern });
    let rest: v1::SearchResponse = server.call("/v1/query", &request);
    assert_eq!(rest.matches[0].chain[0].line, 3);
    let grpc = stdout_of(&mut grpcurl(&server, "inferry.v1.CompileService/Query", &request));
    assert_eq!(serde_json::from_str::<v1::SearchResponse>(&grpc).unwrap(), rest);
    let arguments = ["query", "--rule", rule, pattern, "test.ir"];
    for command in [&mut server.command(&arguments), inferry().args(arguments)] {
        assert_eq!(stdout_of(command.current_dir(&folder)), rest.text);
    }
    let plain = json!({ "compile": { "files": [file(PROGRAM)] }, "pattern": pattern });
    assert_eq!(server.call::<v1::SearchResponse>("/v1/query", &plain).match_count, 0);

    // The rewritten instance is stored under the rules, and holds in a later world.
    let world = server.world("prelude", &[PROGRAM]);
    let fused = |server: &Server, world: &v1::World| {
        let request = json!({ "world": world.id, "signature": { "text": "entry(Cell, Float64)" }, "context": compile["context"] });
        server.call::<v1::CompileResponse>("/v1/compile", &request).instances.remove(0).text
    };
    let text = fused(&server, &world);
    server.stop();
    let server = Server::start(&database);
    assert_eq!((fused(&server, &server.world(&world.id, &["other() = 1"])), server.inferred()), (text, 0));
    assert!(!fused(&server, &server.world(&world.id, &["*(%a::Float64, %b::Float64) = %a"])).contains("muladd"));

    let looping =
        json!({ "files": [file(PROGRAM)], "context": { "rules": ["mul_float(%a, %b) => mul_float(%b, %a)"] } });
    assert!(refusal(server.post_json("/v1/compile", &looping), 422, "BAD_RULES").contains("mul_float(%a, %b) =>"));
    let broken = json!({ "compile": compile, "patterns": ["f("] });
    assert!(refusal(server.post_json("/v1/check", &broken), 400, "INVALID_PATTERN").contains("<pattern>:1:2"));
}
