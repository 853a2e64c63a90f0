//! Tokens, scopes and tenants, on every route and RPC.

use std::{collections::BTreeSet, fs, process::Command};

use inferry_proto::v1;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::{
    database::{Database, on_both_databases},
    server::{Server, eventually, file, inferry, refusal, reply, stdout_of},
};

on_both_databases!(a_token_works_until_it_is_revoked);

pub fn token(database: &str, tenant: &str, scope: &str) -> String {
    let arguments = ["token", "create", "--database", database, "--tenant", tenant, "--scope", scope];
    stdout_of(inferry().args(arguments)).trim_end().to_owned()
}

/// With the request's fields in the path and query, or in the body.
fn over_rest(server: &Server, verb: &str, route: &str, request: &Value) -> RequestBuilder {
    if verb == "post" {
        return server.post_json(route, request);
    }
    let (mut path, mut query) = (route.to_owned(), String::new());
    for (name, value) in request.as_object().unwrap() {
        let (hole, value) = (format!("{{{name}}}"), value.as_str().unwrap());
        if path.contains(&hole) { path = path.replace(&hole, value) } else { query += &format!("{name}={value}&") }
    }
    server.get(&format!("{path}?{query}"))
}

/// The reply, or the reason for the error.
fn over_both(
    server: &Server,
    (rpc, verb, route): &(String, String, String),
    request: &Value,
    token: &str,
) -> [String; 2] {
    let rest = over_rest(server, verb, route, request);
    let response = if token.is_empty() { rest } else { rest.bearer_auth(token) }.send().unwrap();
    let rest = if response.status().is_success() {
        format!("OK {}", response.text().unwrap())
    } else {
        response.text().unwrap()
    };
    let mut grpcurl = Command::new("grpcurl");
    grpcurl.args((!token.is_empty()).then(|| format!("-H=authorization: Bearer {token}")));
    grpcurl.args([
        "-plaintext",
        "-d",
        &request.to_string(),
        &server.address(),
        &format!("inferry.v1.CompileService/{rpc}"),
    ]);
    let output = grpcurl.output().unwrap();
    let prefix = if output.status.success() { "OK " } else { "" };
    [rest, format!("{prefix}{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))]
}

#[test]
fn every_route_and_rpc_obeys_scopes_and_tenants() {
    let (database, logs) = (Database::postgres(), tempfile::NamedTempFile::new().unwrap());
    let tokens = ["read", "guest", "write", "admin"].map(|scope| token(&database.url, "owner", scope));
    let stranger = token(&database.url, "stranger", "admin");
    let start = |kind, workers: &[&str]| {
        Server::spawn(kind, "127.0.0.1:0", |command| {
            command
                .args(["--database", &database.url])
                .args(workers)
                .env("INFERRY_LOG", "trace")
                .env("INFERRY_LOG_FORMAT", "json");
            command.stderr(fs::File::options().append(true).open(&logs).unwrap())
        })
    };
    let worker = start("worker", &[]);
    let front = start("serve", &["--worker", &worker.url]);

    let owned = |route, request: Value| front.post_json(route, &request).bearer_auth(&tokens[3]);
    let module = json!({ "file": file("classified(%x::Int64) = %x + 1"), "hint": "a hint" });
    let created: v1::CreateWorldResponse =
        reply(owned("/v1/worlds", json!({ "parent": "prelude", "modules": [module] })));
    let v1::World { id: world, module: digest, .. } = &created.worlds[0];
    let signature = json!({ "text": "classified(Int64)" });
    let compile = json!({ "world": world, "signature": signature });
    let instance = reply::<v1::CompileResponse>(owned("/v1/compile", compile.clone())).instances.remove(0).id;
    reply::<v1::UpdateRefResponse>(owned("/v1/refs/update", json!({ "name": "classified", "world": world })));
    let records = || reply::<v1::ListCompilesResponse>(front.get("/v1/compiles").bearer_auth(&tokens[0])).compiles;
    eventually(|| !records().is_empty());
    let record = records().remove(0).id;

    // Each with the position of the weakest scope that may ask it, and what another tenant gets.
    let cases = [
        ("FindModules", 0, json!({ "keys": [digest, "a hint"] }), "OK"),
        ("CreateWorld", 1, json!({ "parent": "prelude", "modules": [{ "digest": digest }] }), "UNKNOWN_MODULE"),
        ("CreateWorld", 1, json!({ "parent": world }), "UNKNOWN_WORLD"),
        ("Compile", 0, compile.clone(), "UNKNOWN_WORLD"),
        ("Compile", 1, json!({ "world": "classified", "files": [file("f() = 1")] }), "UNKNOWN_WORLD"),
        (
            "Compile",
            1,
            json!({ "world": world, "signature": signature, "answers": [{ "id": digest }] }),
            "UNKNOWN_WORLD",
        ),
        ("CompileBatch", 0, json!({ "world": world, "signatures": [signature] }), "UNKNOWN_WORLD"),
        ("CompileBatch", 1, json!({ "world": world, "answers": [{ "id": digest }] }), "UNKNOWN_WORLD"),
        ("Query", 0, json!({ "compile": compile, "pattern": "add_int(%_...)" }), "UNKNOWN_WORLD"),
        ("Check", 0, json!({ "compile": compile }), "UNKNOWN_WORLD"),
        ("Check", 1, json!({ "compile": { "world": world, "files": [file("f() = 1")] } }), "UNKNOWN_WORLD"),
        ("Explain", 0, json!({ "compile": compile }), "UNKNOWN_WORLD"),
        ("GetInstance", 0, json!({ "id": instance }), "UNKNOWN_INSTANCE"),
        ("ListWorlds", 0, json!({}), "OK"),
        ("GetHistory", 0, json!({ "world": world }), "UNKNOWN_WORLD"),
        ("DiffWorlds", 0, json!({ "world": world }), "UNKNOWN_WORLD"),
        ("UpdateRef", 2, json!({ "name": "other", "world": world }), "UNKNOWN_WORLD"),
        ("ListRefs", 0, json!({}), "OK"),
        ("GetStatistics", 0, json!({}), "OK"),
        ("GetOverview", 0, json!({}), "OK"),
        ("ListCompiles", 0, json!({}), "OK"),
        ("GetCompile", 0, json!({ "id": record }), "UNKNOWN_COMPILE"),
        ("Inspect", 0, json!({ "id": record }), "UNKNOWN_COMPILE"),
        ("ListSupplied", 3, json!({}), "OK"),
        ("Purge", 3, json!({ "world": world }), "UNKNOWN_WORLD"),
    ];
    let document: Value = serde_json::from_str(&front.get("/openapi.json").send().unwrap().text().unwrap()).unwrap();
    let routes = document["paths"].as_object().unwrap().iter().flat_map(|(path, verbs)| {
        let verbs = verbs.as_object().unwrap().iter();
        verbs.map(|(verb, it)| (it["operationId"].as_str().unwrap().to_owned(), verb.clone(), path.clone()))
    });
    let routes: Vec<_> = routes.collect();
    assert_eq!(BTreeSet::from_iter(routes.iter().map(|it| &*it.0)), cases.iter().map(|it| it.0).collect());

    for (rpc, scope, request, foreign) in &cases {
        let route = routes.iter().find(|route| route.0 == *rpc).unwrap();
        let expect = |server, token: &str, outcome: &str| {
            let answers = over_both(server, route, request, token);
            let is_right = |it: &String| {
                if outcome == "OK" { it.starts_with("OK ") } else { it.contains(&format!("\"{outcome}\"")) }
            };
            assert!(answers.iter().all(is_right), "{rpc} {request} should be {outcome}: {answers:?}");
            answers
        };
        for (server, token) in [(&front, ""), (&front, "inferry_made_up"), (&worker, "")] {
            expect(server, token, "UNAUTHENTICATED");
        }
        tokens[..*scope].iter().for_each(|weaker| _ = expect(&front, weaker, "FORBIDDEN"));
        for answer in expect(&front, &stranger, foreign).iter().filter(|_| *foreign == "OK") {
            assert!([world, digest, "classified"].iter().all(|secret| !answer.contains(secret)), "{rpc}: {answer}");
        }
        expect(&front, &tokens[*scope], "OK");
    }
    let counts: v1::GetStatisticsResponse = reply(front.get("/v1/statistics").bearer_auth(&stranger));
    assert_eq!((counts.inferred, counts.instances, counts.compiled), (0, 0, 0));

    // The same text is compiled again for another tenant, or the time that it took would tell.
    let own = json!({ "files": [module["file"]] });
    let again: v1::CompileResponse = reply(front.post_json("/v1/compile", &own).bearer_auth(&stranger));
    assert_eq!(again.instances[0].cache(), v1::CacheOutcome::Compiled);

    let metrics = front.get("/metrics").send().unwrap().text().unwrap();
    assert!(!metrics.contains("owner") && metrics.contains(r#"outcome="UNAUTHENTICATED""#));
    [front, worker].into_iter().for_each(Server::stop);
    let (logs, stored) =
        (fs::read_to_string(logs).unwrap(), database.rows("SELECT digest || label FROM tokens").concat().concat());
    assert!(
        logs.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()) && logs.contains(r#""tenant":"owner""#)
    );
    assert!(
        tokens.iter().chain([&stranger]).all(|secret| !(logs.clone() + &stored).contains(&secret["inferry_".len()..]))
    );
}

fn a_token_works_until_it_is_revoked(database: &Database) {
    let server = Server::start(database);
    let status = |token: &str| server.get("/v1/refs").bearer_auth(token).send().unwrap().status().as_u16();
    let command = |arguments: &[&str]| {
        let mut command = inferry();
        command.arg("token").args(arguments).env("INFERRY_DATABASE", &database.url);
        command
    };
    server.world("prelude", &["f() = 1"]);
    let secret = token(&database.url, "default", "read");
    assert_eq!(reply::<v1::ListWorldsResponse>(server.get("/v1/worlds").bearer_auth(&secret)).worlds.len(), 2);
    refusal(server.get("/v1/refs"), 401, "UNAUTHENTICATED");
    stdout_of(server.command(&["ref", "list"]).env("INFERRY_TOKEN", &secret));
    assert_eq!(server.command(&["ref", "list"]).output().unwrap().status.code(), Some(3));

    let listed = stdout_of(&mut command(&["list"]));
    assert!(listed.ends_with(" default read active\n"), "{listed}");
    stdout_of(&mut command(&["revoke", &listed[..12]]));
    eventually(|| status(&secret) == 401);
    // Importing it again does not bring it back, and the server stays closed.
    stdout_of(command(&["import", "--scope", "admin"]).env("INFERRY_TOKEN", &secret));
    assert_eq!((status(&secret), server.get("/v1/refs").send().unwrap().status().as_u16()), (401, 401));
    assert!(!command(&["import", "--scope", "admin"]).env("INFERRY_TOKEN", "short").output().unwrap().status.success());
    stdout_of(command(&["import", "--scope", "admin"]).env("INFERRY_TOKEN", "x".repeat(32)));
    assert_eq!(status(&"x".repeat(32)), 200);
}
