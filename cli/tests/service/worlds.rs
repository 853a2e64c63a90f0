//! Modules and worlds: what was acknowledged is kept, and what was refused leaves nothing behind.

use inferry_compiler::Compiler;
use inferry_proto::v1::{self, module_source::Source};
use prost::Message;
use serde_json::json;

use crate::{
    database::{Database, on_both_databases},
    server::{Server, file, refusal, reply},
};

on_both_databases!(
    a_world_survives_a_crash_and_is_found_by_its_hint,
    a_refused_request_stores_nothing,
    a_long_chain_is_linked_once_after_a_restart,
);

fn find(server: &Server, keys: &[&str]) -> Vec<String> {
    server.call::<v1::FindModulesResponse>("/v1/modules/find", &json!({ "keys": keys })).digests
}

/// The text as a module in the wire form, for the root world.
pub fn wire_module(text: &str) -> v1::Module {
    let compiler = Compiler::default();
    let (universe, root) = (compiler.universe(), &**compiler.root());
    let definitions = inferry_ir::parse_module(universe, root, "wire.ir", text).unwrap();
    inferry_proto::write_module(universe, root, &definitions).unwrap()
}

fn upload(server: &Server, module: v1::Module, hint: &str) -> reqwest::blocking::RequestBuilder {
    let modules = vec![v1::ModuleSource { source: Some(Source::Module(module)), hint: hint.to_owned() }];
    let request = v1::CreateWorldRequest { parent: String::new(), modules };
    server.post("/v1/worlds", "application/x-protobuf", request.encode_to_vec())
}

fn a_world_survives_a_crash_and_is_found_by_its_hint(database: &Database) {
    // Longer than an index entry may be, and with what SQL would trip over.
    let hint = "'; --\0".repeat(1000);
    // Larger than the frameworks' default limits.
    let module = v1::Module { files: vec!["x".repeat(5 << 20)], ..wire_module(inferry_ir::PRELUDE) };
    let server = Server::start(database);
    assert_eq!(find(&server, &[&hint]), [""]);
    let created: v1::CreateWorldResponse = reply(upload(&server, module, &hint));
    drop(server);

    let (server, world) = (Server::start(database), &created.worlds[0]);
    assert_eq!(find(&server, &[&hint, "other", &world.module, &world.id]), [&world.module, "", &world.module, ""]);
    assert_eq!(
        server.call::<v1::CreateWorldResponse>("/v1/worlds", &json!({ "modules": [{ "digest": world.module }] })),
        created
    );
    let request = json!({ "world": world.id, "signature": { "text": "+(Int64, Int64)" }, "output": "OUTPUT_CODE" });
    assert_eq!(server.call::<v1::CompileResponse>("/v1/compile", &request).instances.len(), 1);
    assert_eq!(server.metric("inferry_modules_linked_total"), 1);
}

fn a_refused_request_stores_nothing(database: &Database) {
    let server = Server::start(database);
    let good = json!({ "file": file("const X = 1"), "hint": "good" });
    let create = |second| server.post_json("/v1/worlds", &json!({ "modules": [good, second] }));
    refusal(create(json!({ "file": file("const = 2") })), 400, "INVALID_MODULE");
    refusal(create(json!({ "digest": "1".repeat(64) })), 404, "UNKNOWN_MODULE");
    refusal(create(json!({ "digest": "1" })), 400, "MALFORMED_REQUEST");
    refusal(create(json!({})), 400, "MALFORMED_REQUEST");

    let mut module = wire_module(inferry_ir::PRELUDE);
    module.methods.last_mut().unwrap().body.as_mut().unwrap().operands[0] = 8000;
    let message = refusal(upload(&server, module, "bad"), 400, "INVALID_MODULE");
    assert!(message.contains("instruction 0"), "{message}");
    assert_eq!(["modules", "hints", "worlds"].map(|table| database.count(table)), [0; 3]);

    // The good module's world is in memory by now, but must not be served until it is stored.
    let other_database = Database::sqlite();
    let world = Server::start(&other_database).world("", &["const X = 1"]);
    refusal(server.post_json("/v1/worlds", &json!({ "parent": world.id })), 404, "UNKNOWN_WORLD");
    refusal(server.post_json("/v1/worlds", &json!({ "modules": [{ "digest": world.module }] })), 404, "UNKNOWN_MODULE");
    assert_eq!(server.world("", &["const X = 1"]), world);
    assert_eq!(database.count("worlds"), 1);
}

fn a_long_chain_is_linked_once_after_a_restart(database: &Database) {
    let modules: Vec<String> = (1..=1000).map(|index| format!("latest() = {index}")).collect();
    let world = Server::start(database).world("prelude", &modules.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(world.age, 1001);

    let server = Server::start(database);
    std::thread::scope(|scope| {
        for (signature, expected) in [("latest()", "return 1000"), ("identity(Int8)", "::Int8")] {
            let (server, world) = (&server, &world);
            scope.spawn(move || assert!(server.compile(world, signature).text.contains(expected)));
        }
    });
    assert_eq!(server.metric("inferry_modules_linked_total"), 1001);
}
