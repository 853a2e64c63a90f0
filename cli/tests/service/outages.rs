//! A database that is frozen, slow, read-only, full, failing over or behind PgBouncer.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
};

use inferry_proto::v1::{self, CacheOutcome};
use reqwest::blocking::RequestBuilder;
use rustix::process::Resource;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use crate::{
    cluster::{Cluster, programs},
    database::{Database, RUNTIME, query},
    refs::update,
    server::{Helper, Server, eventually, file, free_port, inferry, refusal, stdout_of, tool},
};

const PROGRAM: &str = "f(%x) = (%x, 1234)";

fn serve(database: &str, options: &str) -> Server {
    Server::process("serve", "127.0.0.1:0", database, options)
}

fn upload(server: &Server, number: usize) -> RequestBuilder {
    server.post_json(
        "/v1/worlds",
        &json!({ "parent": "prelude", "modules": [{ "file": file(&format!("g() = {number}")) }] }),
    )
}

fn await_recovery(server: &Server) {
    eventually(|| server.is_ready() && server.metric("inferry_database_up") == 1);
    // No connection from before is left to fail.
    thread::scope(|scope| {
        (100..130).for_each(|number| {
            _ = scope.spawn(move || assert_eq!(upload(server, number).send().unwrap().status(), 200))
        });
    });
}

/// Gives what `/readyz` says.
fn await_trouble(server: &Server) -> String {
    eventually(|| !server.is_ready());
    assert_eq!(server.metric("inferry_database_up"), 0);
    server.get("/readyz").send().unwrap().text().unwrap()
}

#[test]
fn a_frozen_postgres_fails_uploads_and_no_compile() {
    let cluster = Cluster::start();
    let server = &serve(&cluster.url, "--threads 2 --max-query-seconds 1000");
    let world = server.world("prelude", &[PROGRAM]);
    let frozen = cluster.freeze();
    thread::scope(|scope| {
        (0..6).for_each(|number| _ = scope.spawn(move || refusal(upload(server, number), 503, "DATABASE")));
        assert!(server.compile(&world, "f(Int8)").text.contains("1234"));
    });
    assert_eq!(await_trouble(server), "the database does not answer\n");
    drop(frozen);
    await_recovery(server);
}

#[test]
fn a_query_that_waits_holds_no_thread_and_has_a_time_limit() {
    let database = Database::postgres();
    let [patient, hasty] =
        &[1000, 1].map(|time| serve(&database.url, &format!("--threads 2 --max-query-seconds {time}")));
    let [world, _] = [patient, hasty].map(|server| server.world("prelude", &[PROGRAM]));
    let mut holder = RUNTIME.block_on(PgConnection::connect(&database.url)).unwrap();
    RUNTIME.block_on(sqlx::raw_sql("BEGIN; LOCK TABLE modules IN SHARE MODE").execute(&mut holder)).unwrap();
    let blocked = || {
        let sql = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        database.rows(sql).len()
    };
    refusal(upload(hasty, 0), 503, "DATABASE");
    eventually(|| blocked() == 0);
    // More of them than there are threads or connections.
    thread::scope(|scope| {
        let uploads: Vec<_> =
            (0..16).map(|number| scope.spawn(move || upload(patient, number).send().unwrap())).collect();
        eventually(|| blocked() >= 6 && patient.metric("inferry_threads_busy") == 0);
        assert!(patient.compile(&world, "f(Int8)").text.contains("1234"));
        assert!(patient.is_ready() && uploads.iter().any(|upload| !upload.is_finished()));
        RUNTIME.block_on(holder.close()).unwrap();
    });
}

#[test]
fn a_read_only_postgres_is_reported_and_a_failover_is_followed() {
    let (first, second) = (Cluster::start(), Cluster::start());
    second.follow(&first);
    let refused = inferry().args(["token", "list", "--database", &second.url]).output().unwrap();
    assert!(String::from_utf8(refused.stderr).unwrap().contains("it is read-only"));
    let url =
        format!("postgres://postgres@{},{}/postgres?target_session_attrs=read-write", second.host(), first.host());
    let server = serve(&url, "");
    let world = server.world("prelude", &[PROGRAM]);
    server.call::<v1::UpdateRefResponse>("/v1/refs/update", &update("main", "", &world.id));
    let main = v1::World { id: "main".to_owned(), ..world };

    // This setting reaches only new sessions, so those that were read-only stay so.
    let set = |value| {
        format!(
            "SET default_transaction_read_only = off; COMMIT; ALTER ROLE postgres SET default_transaction_read_only = {value}"
        )
    };
    query(&first.url, &set("on"));
    first.control(&["restart", "--log=log"]);
    eventually(|| await_trouble(&server).contains("takes no writes: it is read-only"));
    assert!(refusal(upload(&server, 0), 503, "DATABASE").contains("read-only"));
    assert!(server.compile(&main, "f(Int8)").text.contains("1234"));
    query(&first.url, &set("off"));
    await_recovery(&server);

    // The standby serves reads until it is promoted.
    eventually(|| query(&second.url, "SELECT id FROM worlds").len() == 32);
    first.control(&["stop"]);
    eventually(|| await_trouble(&server).contains("read-only"));
    assert!(server.compile(&main, "f(Int16)").text.contains("1234"));
    second.control(&["promote"]);
    await_recovery(&server);
}

#[test]
fn a_sqlite_file_that_cannot_grow_is_reported() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let world = server.world("prelude", &[PROGRAM]);
    let fresh = Server::start(&database);
    [&server, &fresh].iter().for_each(|server| server.limit(Resource::Fsize, Some(4096)));
    fresh.call::<v1::CompileResponse>("/v1/compile", &json!({ "signature": { "text": "+(Int64, Int64)" } }));
    refusal(upload(&server, 0), 503, "DATABASE");
    assert!(await_trouble(&server).starts_with("the database takes no writes"));
    assert!(server.compile(&world, "f(Int8)").text.contains("1234"));
    server.limit(Resource::Fsize, None);
    await_recovery(&server);
}

#[test]
fn pgbouncer_works_in_session_and_in_transaction_mode() {
    let cluster = Cluster::start();
    // With so few server connections, one client's transactions land on different ones.
    let pooled = "pool_mode = transaction\ndefault_pool_size = 3";
    let lenient = format!("{pooled}\nignore_startup_parameters = options");
    for (round, settings) in ["default_pool_size = 40", pooled, &lenient].into_iter().enumerate() {
        query(&cluster.url, &format!("CREATE DATABASE round{round}"));
        let (port, path, socket) = (free_port(), cluster.folder.join("pgbouncer.ini"), cluster.folder.display());
        let user = if rustix::process::geteuid().is_root() { "user = nobody" } else { "" };
        let own = format!("listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n{user}");
        fs::write(&path, format!("[databases]\n* = host={socket} user=postgres\n[pgbouncer]\n{own}\n{settings}\n"))
            .unwrap();
        let _pooler = Helper(Command::new(tool("pgbouncer")).arg(path).stderr(Stdio::null()).spawn().unwrap());
        eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

        let url = &format!("postgres://postgres@127.0.0.1:{port}/round{round}");
        let [writer, reader] =
            &thread::scope(|scope| [(); 2].map(|()| scope.spawn(|| serve(url, ""))).map(|it| it.join().unwrap()));
        let client = |number| {
            let name = format!("r{number}");
            let world = writer.world("prelude", &[&format!("f(%x) = (%x, {number})")]);
            writer.call::<v1::UpdateRefResponse>("/v1/refs/update", &update(&name, "", &world.id));
            let text = reader.compile(&v1::World { id: name, ..world }, "f(Int8)").text;
            assert!(text.contains(&format!("(%arg1, {number})")));
        };
        thread::scope(|scope| (0..16).for_each(|number| _ = scope.spawn(move || client(number))));
        assert_eq!(reader.statistics().instances, 16);
        let named = v1::World { id: "r0".to_owned(), ..Default::default() };
        assert_eq!(serve(url, "").compile(&named, "f(Int8)").cache(), CacheOutcome::Database);
        assert_eq!(writer.call::<v1::PurgeResponse>("/v1/purge", &json!({ "world": "r0" })).instances, 1);
        assert_eq!([writer, reader].map(|it| it.metric("inferry_cache_errors_total")), [0, 0]);
        // Nothing is left in a session for the pooler's other clients to meet.
        let mut psql = Command::new(programs().join("psql"));
        assert_eq!(stdout_of(psql.args(["-XAt", "-c", "SHOW statement_timeout", url])), "0\n");
        assert!(query(&cluster.url, "SELECT mode FROM pg_locks WHERE locktype = 'advisory'").is_empty());
    }
}
