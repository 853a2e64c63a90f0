//! Connections that say nothing, or read nothing, take no other client's place.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::{
    database::Database,
    server::{Server, eventually, file},
};

fn closed(server: &Server, cause: &str) -> u64 {
    server.metric(&format!(r#"inferry_connections_closed_total{{cause="{cause}"}}"#))
}

#[test]
fn silent_connections_block_nobody() {
    let own = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own.maximum, ..own }).unwrap();
    // The server can raise a soft limit, and has to live with a hard one.
    for (option, must_displace) in [("-Sn", false), ("-n", true)] {
        let (database, log) = (Database::sqlite(), tempfile::NamedTempFile::new().unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-c", r#"ulimit "$0" 1024 && exec "$@""#, option, env!("CARGO_BIN_EXE_inferry"), "serve"]);
        shell.args(["--listen", "127.0.0.1:0", "--database", &database.url]).env_remove("INFERRY_LOG");
        let server = Server::run(shell.stderr(log.reopen().unwrap()));
        let _silent: Vec<_> = (0..1050).map(|_| TcpStream::connect(server.address()).unwrap()).collect();
        assert_eq!(server.get("/healthz").send().unwrap().status(), 200);
        server.world("prelude", &["f() = 1"]);
        assert_eq!(closed(&server, "displaced") > 0, must_displace);
        assert_eq!(fs::read_to_string(log).unwrap().contains("all 896 connections are taken"), must_displace);
    }
}

#[test]
fn a_connection_that_asks_nothing_or_reads_nothing_is_closed() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let program =
        format!("const S = \"{}\"\nfunction f(%h)\n{}return 0\nend", "a".repeat(1 << 20), "%h(S)\n".repeat(40));
    let body = json!({ "files": [file(&program)] }).to_string();
    // It is remembered from now on, so the deadline below is ample.
    assert!(server.post("/v1/compile", "application/json", &*body).send().unwrap().bytes().unwrap().len() > 40 << 20);
    let [mut silent, mut deaf] = [(); 2].map(|()| TcpStream::connect(server.address()).unwrap());
    let head = format!("Host: localhost\r\nRequest-Timeout: 8\r\nContent-Length: {}", body.len());
    write!(deaf, "POST /v1/compile HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    silent.write_all(b"PRI").unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap_or(0), 0);
    eventually(|| closed(&server, "unread") == 1 && server.metric("inferry_requests_in_flight") == 0);
    assert_eq!(closed(&server, "silent"), 1);
}
