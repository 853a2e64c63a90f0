//! The commands for backup and restore in docs/storage.md, on a database that is in use.

use std::{env, fs, process::Command};

use inferry_proto::v1::{self, CacheOutcome};
use serde_json::json;

use crate::{
    access::token,
    cluster::programs,
    database::{Database, on_both_databases},
    refs::update,
    server::{Server, file, in_repository, reply, stdout_of, tool},
};

on_both_databases!(a_backup_of_a_running_server_restores_whole);

fn a_backup_of_a_running_server_restores_whole(database: &Database) {
    let (secret, server) = (token(&database.url, "default", "admin"), Server::start(database));
    let post = |server: &Server, path, request| server.post_json(path, &request).bearer_auth(&secret);
    let modules = [json!({ "file": file("f(%x) = %x + 1234"), "hint": "build 1" })];
    let created: v1::CreateWorldResponse =
        reply(post(&server, "/v1/worlds", json!({ "parent": "prelude", "modules": modules })));
    reply::<v1::UpdateRefResponse>(post(&server, "/v1/refs/update", update("main", "", &created.worlds[0].id)));
    let compile = |server: &Server| {
        let request = json!({ "world": "main", "signature": { "text": "f(Int64)" } });
        reply::<v1::CompileResponse>(post(server, "/v1/compile", request)).instances.remove(0)
    };
    let before = compile(&server);
    reply::<v1::GetStatisticsResponse>(server.get("/v1/statistics").bearer_auth(&secret));

    let (mut shell, scratch) = (Command::new("bash"), tempfile::TempDir::new().unwrap());
    let (restored, program, folder) = if database.url.starts_with("sqlite") {
        let restored = Database::sqlite();
        shell.env("FILE", database.path()).env("NEW_FILE", restored.path());
        (restored, "sqlite3", std::path::Path::new(&tool("sqlite3")).parent().unwrap().to_owned())
    } else {
        let restored = Database::postgres();
        shell.env("DATABASE", &database.url).env("NEW_DATABASE", &restored.url);
        (restored, "pg_dump", programs())
    };
    let page = fs::read_to_string(in_repository("docs/storage.md")).unwrap();
    let mut blocks = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    shell.args(["-ec", blocks.find(|block| block.contains(program)).unwrap()]).current_dir(&scratch);
    stdout_of(shell.env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap())));

    let server = Server::start(&restored);
    let after = compile(&server);
    assert_eq!((after.cache(), after.text), (CacheOutcome::Database, before.text));
    let found: v1::FindModulesResponse = reply(post(&server, "/v1/modules/find", json!({ "keys": ["build 1"] })));
    assert_eq!(found.digests, [created.worlds[0].module.clone()]);
    assert_eq!(server.get("/v1/refs").send().unwrap().status(), 401);
}
