//! A database that a release saved still opens whole. If this fails, a stored format has changed: see docs/storage.md.
//! `saved/save` wrote each of them.

use std::fs;

use inferry_proto::v1;
use serde_json::json;

use crate::{
    database::{Database, on_both_databases},
    refs::update,
    server::{Server, file, in_repository, refusal, reply},
};

on_both_databases!(a_database_of_release_0_1_0_opens);

fn restore(database: &Database, release: &str) {
    let saved = |extension| in_repository(&format!("cli/tests/service/saved/{release}.{extension}"));
    if database.url.starts_with("sqlite") {
        fs::copy(saved("sqlite"), database.path()).unwrap();
    } else {
        database.rows(&fs::read_to_string(saved("sql")).unwrap());
    }
}

fn a_database_of_release_0_1_0_opens(database: &Database) {
    restore(database, "0.1.0");
    let tables = [
        "modules",
        "hints",
        "worlds",
        "refs",
        "memos",
        "code_instances",
        "instance_reads",
        "instance_worlds",
        "tokens",
    ];
    let before = tables.map(|table| database.count(table));
    let server = Server::start(database);
    assert!(tables.map(|table| database.count(table)) == before && !before.contains(&0), "{before:?}");

    let secret = |grant| format!("saved-for-a-test-and-no-secret-{grant}");
    refusal(server.get("/v1/refs").bearer_auth(secret("default:write")), 401, "UNAUTHENTICATED");
    assert_eq!(reply::<v1::ListRefsResponse>(server.get("/v1/refs").bearer_auth(secret("other:read"))).refs, []);
    let get = |path: &str| server.get(path).bearer_auth(secret("default:admin"));
    let post = |path, request| server.post_json(path, &request).bearer_auth(secret("default:admin"));
    let refs = reply::<v1::ListRefsResponse>(get("/v1/refs")).refs;
    assert_eq!(refs.iter().map(|it| &it.name).collect::<Vec<_>>(), ["julia", "mixed", "text"]);
    assert_eq!(reply::<v1::ListCompilesResponse>(get("/v1/compiles")).compiles.len(), 3);

    let module = &refs[0].world.as_ref().unwrap().module;
    let found: v1::FindModulesResponse = reply(post("/v1/modules/find", json!({ "keys": ["julia-saved"] })));
    let listed = reply::<v1::ListSuppliedResponse>(get("/v1/supplied?token=unknown")).items;
    assert_eq!([&found.digests[0], &listed[0].module], [module; 2]);
    refusal(post("/v1/worlds", json!({ "modules": [{ "file": file(""), "hint": "julia-saved" }] })), 409, "HINT_TAKEN");

    // The stored code and a new compile both go through Julia's methods, and through the release's own prelude.
    for (name, parts) in
        [("mixed", ["1234", "top.ir:1 > total > scale at saved.jl:8"]), ("text", ["2468", "at prelude:98"])]
    {
        let sql =
            format!("SELECT i.id FROM code_instances i JOIN refs r ON r.world = i.first_world WHERE r.name = '{name}'");
        let stored: v1::GetInstanceResponse = reply(get(&format!("/v1/instances/{}", database.rows(&sql)[0][0])));
        let request = json!({ "world": name, "files": [file("more() = 1")], "signature": { "text": "top(Int64)" } });
        let mut compiled: v1::CompileResponse = reply(post("/v1/compile", request));
        for text in [stored.instance.unwrap().text, compiled.instances.remove(0).text] {
            assert!(parts.iter().all(|part| text.contains(part)), "{text}");
        }
        reply::<v1::UpdateRefResponse>(post("/v1/refs/update", update(name, name, &compiled.world.unwrap().id)));
    }
    assert_eq!(reply::<v1::GetStatisticsResponse>(get("/v1/statistics")).damaged, 0);
}
