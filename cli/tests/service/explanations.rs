//! Why an instance missed the cache, what a module would invalidate, and why calls were inlined.

use std::fs;

use inferry_proto::v1::{self, Verdict};
use serde_json::json;

use crate::{
    database::{Database, on_both_databases},
    protocols::grpcurl,
    server::{Server, file, inferry, refusal, stdout_of},
};

on_both_databases!(each_miss_has_its_cause, an_invalidation_is_a_tree);

const PROGRAM: &str = "\
const K = 3
leaf(%x::Real) = %x * K
@noinline middle(%x) = leaf(%x)
top(%x) = middle(%x) + 1
aside(%x) = leaf(%x)
apart(%x) = %x";

const TOP: &str = "top(Int64)";

fn verdict(response: &v1::ExplainResponse) -> Verdict {
    response.findings[0].verdict()
}

fn each_miss_has_its_cause(database: &Database) {
    let server = Server::start(database);
    let world = server.world("prelude", &[PROGRAM]);
    // An explanation is the same before the compile and after it.
    let explain = |server: &Server, world: &v1::World, signature: &str| {
        let before = server.miss(world, signature);
        server.compile(world, signature);
        assert_eq!(server.miss(world, signature), before);
        before
    };
    assert_eq!(verdict(&explain(&server, &world, TOP)), Verdict::NeverSeen);
    assert_eq!(verdict(&explain(&server, &server.world(&world.id, &["unrelated() = 1"]), TOP)), Verdict::Hit);
    server.stop();

    let server = Server::start(database);
    let after = |edit: &str| {
        let response = explain(&server, &server.world(&world.id, &[edit]), TOP);
        assert_eq!(verdict(&response), Verdict::Outdated, "{edit}");
        response.text.split_once('\n').unwrap().1.to_owned()
    };
    let (middle, leaf) = ("  middle(Int64)  # test.ir:3\n", "    leaf(Int64)  # test.ir:2\n");
    assert_eq!(after("const K = 2.5"), format!("{middle}{leaf}      Main.K is now the constant 2.5\n"));
    let reached = "    leaf(Int64) now reaches `leaf(Integer)`, as defined at age 3  # test.ir:1\n";
    assert_eq!(after("leaf(::Integer) = 0"), format!("{middle}{reached}"));
    assert_eq!(after("delete leaf(Real)"), format!("{middle}    leaf(Int64) now matches no method\n"));
    assert_eq!(after("top(%x) = 0"), "  top(Int64) has been redefined  # test.ir:1\n");

    let compile = |signature: &str, context, output| {
        let request =
            json!({ "world": world.id, "signature": { "text": signature }, "context": context, "output": output });
        server.call::<v1::CompileResponse>("/v1/compile", &request)
    };
    compile("aside(Int8)", json!({ "inlineCost": 1 }), "OUTPUT_TEXT");
    assert_eq!(verdict(&explain(&server, &world, "aside(Int8)")), Verdict::OtherContext);
    compile("aside(Int16)", json!({}), "OUTPUT_TYPES");
    assert_eq!(verdict(&explain(&server, &world, "aside(Int16)")), Verdict::OtherOutput);
    let id = server.compile(&world, "aside(Int32)").id;
    server.statistics();
    database.rows(&format!("UPDATE code_instances SET compiler = '0.0.1/1', cache_key = id WHERE id = '{id}'"));
    assert_eq!(verdict(&server.miss(&world, "aside(Int32)")), Verdict::OtherVersion);
    server.call::<v1::PurgeResponse>("/v1/purge", &json!({ "world": world.id }));
    assert_eq!(verdict(&explain(&server, &world, "aside(Int8)")), Verdict::Purged);
}

fn an_invalidation_is_a_tree(database: &Database) {
    let server = Server::start(database);
    let world = server.world("prelude", &[PROGRAM]);
    [TOP, "aside(Int64)", "aside(Float64)", "apart(Int64)"].iter().for_each(|it| _ = server.compile(&world, it));
    let later = server.world(&world.id, &["unrelated() = 1"]);
    server.stop();

    let server = Server::start(database);
    let explain = |edit: &str| {
        let request = json!({ "compile": { "world": later.id }, "topic": "TOPIC_INVALIDATION", "modules": [{ "file": file(edit) }] });
        server.call::<v1::ExplainResponse>("/v1/explain", &request).text
    };
    let mut lines: Vec<_> = explain("leaf(::Integer) = 0").lines().map(str::to_owned).collect();
    assert_eq!(lines.remove(0), "leaf(Int64) now reaches `leaf(Integer)`, as defined at age 4  # test.ir:1");
    lines.retain(|line| line != "  aside(Int64)  # test.ir:5");
    assert_eq!(lines, ["  middle(Int64)  # test.ir:3", "    top(Int64)  # test.ir:4"]);
    assert_eq!(explain("const K = 4").lines().count(), 7);
    assert_eq!(explain("apart(%x) = 1"), "apart(Any) is replaced  # test.ir:1\n  apart(Int64)  # test.ir:6\n");
    assert_eq!(explain("leaf(::Symbol) = 0"), "");
    assert_eq!(database.count("worlds"), 3);
    let request = json!({ "compile": { "world": later.id }, "topic": "TOPIC_INVALIDATION" });
    refusal(server.post_json("/v1/explain", &request), 400, "MALFORMED_REQUEST");
}

#[test]
fn every_client_is_told_why_each_call_was_inlined_or_not() {
    let (database, folder) = (Database::sqlite(), tempfile::tempdir().unwrap());
    let server = Server::start(&database);
    let big = (0..40).fold("%x".to_owned(), |sum, _| format!("mul_int({sum}, %x)"));
    let program = format!(
        "small(%x) = add_int(%x, %x)\n@inline eager(%x) = small(%x)\n@transparent clear(%x) = %x\n@noinline shy(%x) = %x\n\
         big(%x) = {big}\ntop(%x, %f) = (eager(%x), clear(%x), shy(%x), big(%x), small(2), %f(%x))\ncompile top(Int64, Any)"
    );
    fs::write(folder.path().join("test.ir"), &program).unwrap();
    let request = json!({ "compile": { "files": [file(&program)] }, "topic": "TOPIC_INLINING" });
    let text = server.call::<v1::ExplainResponse>("/v1/explain", &request).text;
    let expected = [
        "top(Int64, Any)  # test.ir:6",
        "  eager(Int64) is inlined: the callee is marked inline  # test.ir:6",
        "    small(Int64) is inlined: it costs 1 and may cost 100  # test.ir:2",
        "  clear(Int64) is inlined: it is transparent",
        "  shy(Int64) is not inlined: the callee is not to be inlined",
        "  big(Int64) is not inlined: the callee costs too much to inline (it costs ",
        "  small(Int64) is removed: it has no effect and always gives 4",
        "  (::Any)(Int64) is not inlined: the function is not known",
    ];
    assert_eq!(text.lines().count(), expected.len(), "{text}");
    assert!(text.lines().zip(expected).all(|(line, start)| line.starts_with(start)), "{text}");

    let over_grpc = stdout_of(&mut grpcurl(&server, "inferry.v1.CompileService/Explain", &request));
    assert_eq!(serde_json::from_str::<v1::ExplainResponse>(&over_grpc).unwrap().text, text);
    for mut command in [server.command(&[]), inferry()] {
        assert_eq!(stdout_of(command.args(["explain", "inlining", "test.ir"]).current_dir(&folder)), text);
    }
    fs::write(folder.path().join("edit.ir"), "shy(%x) = 1").unwrap();
    let invalidation =
        stdout_of(inferry().args(["explain", "invalidation", "test.ir", "--change", "edit.ir"]).current_dir(&folder));
    assert!(invalidation.ends_with("# edit.ir:1\n  top(Int64, Any)  # test.ir:6\n"), "{invalidation}");
    let miss = stdout_of(server.command(&["explain", "miss", "test.ir"]).current_dir(&folder));
    assert_eq!(miss, "top(Int64, Any) had never been asked for  # test.ir:6\n");
}
