//! A database that an earlier build saved still opens. If this fails, a stored format has changed: see docs/storage.md.

use std::{env, fs, path::Path};

use inferry_proto::v1::{self, module_source::Source};
use prost::Message;

use crate::{
    database::Database,
    refs::update,
    server::{Server, reply},
    worlds::wire_module,
};

/// Neither needs the prelude, which may change without any format doing so.
const WIRE_MODULE: &str = "struct Cell; x::Int64 end\nconst K = 1234\nget(%c::Cell) = mul_int(%c.x, K)";
const TEXT_MODULE: &str = "function top(%x); %c = new Cell(%x); return get(%c); end";

fn save(path: &Path) {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let modules =
        vec![v1::ModuleSource { source: Some(Source::Module(wire_module(WIRE_MODULE))), hint: "hint".into() }];
    let request = v1::CreateWorldRequest { parent: String::new(), modules }.encode_to_vec();
    let created: v1::CreateWorldResponse = reply(server.post("/v1/worlds", "application/x-protobuf", request));
    let world = server.world(&created.worlds[0].id, &[TEXT_MODULE]);
    server.call::<v1::UpdateRefResponse>("/v1/refs/update", &update("main", "", &world.id));
    server.compile(&world, "top(Int64)");
    server.stop();
    _ = fs::remove_file(path);
    database.rows(&format!("PRAGMA page_size = 512; VACUUM INTO '{}'", path.display()));
}

#[test]
fn a_database_of_schema_1_and_format_1_opens() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/service/saved/1.sqlite");
    if env::var_os("INFERRY_TEST_SAVE").is_some() {
        save(&path);
    }
    let database = Database::sqlite();
    fs::copy(path, database.url.trim_start_matches("sqlite://")).unwrap();
    let server = Server::start(&database);
    let world = reply::<v1::ListRefsResponse>(server.get("/v1/refs")).refs.remove(0).world.unwrap();
    let found: v1::FindModulesResponse = server.call("/v1/modules/find", &serde_json::json!({ "keys": ["hint"] }));
    assert_ne!(found.digests, [""]);
    let id = &database.rows("SELECT id FROM code_instances")[0][0];
    let stored = reply::<v1::GetInstanceResponse>(server.get(&format!("/v1/instances/{id}"))).instance.unwrap();
    assert!(stored.text.contains("1234") && stored.text.contains("test.ir:1 > get at wire.ir:3"), "{}", stored.text);
    // In a new world the stored reads are checked, unless the compiler's version has moved on.
    let is_current =
        database.rows("SELECT compiler FROM code_instances")[0][0] == format!("{}/1", inferry_compiler::VERSION);
    assert!(server.compile(&server.world(&world.id, &["other() = 1"]), "top(Int64)").text.contains("1234"));
    assert_eq!((server.inferred() == 0, server.statistics().damaged), (is_current, 0));
}
