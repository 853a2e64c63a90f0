//! A front end with workers: where work goes, how it is stopped, and what one request can do to them.

use std::{thread, time::Duration};

use inferry_proto::v1::{self, CacheOutcome};
use serde_json::json;

use crate::{
    database::Database,
    server::{Server, endless_program, eventually, file, free_port, refusal, reply},
};

pub fn worker(database: &str) -> Server {
    Server::process("worker", "127.0.0.1:0", database, "")
}

pub fn front_of(database: &str, address: &str, workers: &[&str]) -> Server {
    Server::process(
        "serve",
        address,
        database,
        &workers.iter().map(|url| format!(" --worker {url}")).collect::<String>(),
    )
}

fn fleet<const WORKERS: usize>(database: &Database) -> (Server, [Server; WORKERS]) {
    let workers = [(); WORKERS].map(|()| worker(&database.url));
    let front = front_of(&database.url, "127.0.0.1:0", &workers.each_ref().map(|it| &*it.url));
    eventually(|| front.metric(r#"inferry_workers{state="up"}"#) == WORKERS as u64);
    (front, workers)
}

fn busy(server: &Server) -> u64 {
    server.metric("inferry_threads_busy")
}

#[test]
fn related_work_meets_in_one_worker_and_spills_over() {
    let database = Database::postgres();
    let (front, workers) = fleet::<3>(&database);
    let other = front_of(&database.url, "127.0.0.1:0", &[2, 0, 1].map(|at| &*workers[at].url));
    eventually(|| other.metric(r#"inferry_workers{state="up"}"#) == 3);
    for number in 0..30 {
        let world = front.world("prelude", &[&format!("f(%x) = %x + {number}")]);
        let first = front.compile(&world, "f(Int64)");
        assert_eq!(other.compile(&world, "f(Int64)").cache(), CacheOutcome::Memory);
        let fetched: v1::GetInstanceResponse = reply(other.get(&format!("/v1/instances/{}", first.id)));
        assert_eq!(fetched.instance.unwrap().text, first.text);
    }
    assert!(workers.iter().all(|worker| worker.inferred() > 0) && front.inferred() == 0);
    assert_eq!(front.statistics().inferred, workers.iter().map(Server::inferred).sum::<u64>());
    let world = front.world("prelude", &["f(%x) = %x + 0"]);
    front.call::<v1::PurgeResponse>("/v1/purge", &json!({ "world": world.id }));
    assert_eq!(other.compile(&world, "f(Int64)").cache(), CacheOutcome::Compiled);

    // Requests for a frozen worker pile up only so far.
    let home =
        workers.iter().max_by_key(|it| it.metric(r#"inferry_requests_total{rpc="Compile",outcome="OK"}"#)).unwrap();
    home.signal("STOP");
    thread::scope(|scope| {
        for number in (0..30).flat_map(|number| [number; 2]) {
            let front = &front;
            scope
                .spawn(move || front.compile(&front.world("prelude", &[&format!("f(%x) = %x + {number}")]), "f(Int8)"));
        }
    });
    assert!(front.metric("inferry_worker_spills_total") > 0 && front.metric("inferry_worker_retries_total") > 0);
}

#[test]
fn workers_join_by_name_and_readiness_follows() {
    let (database, port) = (Database::sqlite(), free_port());
    let front = front_of(&database.url, "127.0.0.1:0", &[&format!("http://localhost:{port}")]);
    let ready = || front.get("/readyz").send().unwrap().status() == 200;
    assert!(!ready());
    refusal(front.post("/v1/compile", "text/plain", "f() = 1"), 503, "NO_WORKER");
    let worker = Server::process("worker", &format!("127.0.0.1:{port}"), &database.url, "");
    eventually(ready);
    front.world("prelude", &["f() = 1"]);
    let processes = || reply::<v1::GetOverviewResponse>(front.get("/v1/overview")).processes;
    let states = || processes().into_iter().map(|it| format!("{} {}", it.role, it.up)).collect::<Vec<_>>();
    eventually(|| states() == ["front end true", "worker true"]);
    worker.stop();
    eventually(|| !ready() && states() == ["front end true", "worker false"]);
}

#[test]
fn work_stops_when_its_last_caller_has_gone() {
    let database = Database::sqlite();
    let (front, [worker]) = fleet(&database);
    let request = json!({ "files": [file(&endless_program())] });
    let ask = |seconds: &str| front.post_json("/v1/compile", &request).header("request-timeout", seconds);
    thread::scope(|scope| {
        let patient = scope.spawn(|| refusal(ask("2"), 504, "DEADLINE_EXCEEDED"));
        eventually(|| busy(&worker) == 1);
        assert!(ask("600").timeout(Duration::from_millis(300)).send().unwrap_err().is_timeout());
        let is_busy = busy(&worker) == 1;
        assert!(is_busy || patient.is_finished());
    });
    eventually(|| busy(&worker) == 0);
    let compiles = reply::<v1::ListCompilesResponse>(worker.get("/v1/compiles")).compiles;
    assert_eq!(compiles.iter().map(|it| &it.error).collect::<Vec<_>>(), ["the compile was cancelled"]);

    let mut grpcurl = std::process::Command::new("grpcurl");
    grpcurl.args(["-plaintext", "-max-time", "1", "-d", &request.to_string(), &front.address()]);
    let error = String::from_utf8(grpcurl.arg("inferry.v1.CompileService/Compile").output().unwrap().stderr).unwrap();
    assert!(error.contains("DeadlineExceeded"), "{error}");
    eventually(|| busy(&worker) == 0);
}

#[test]
fn a_request_takes_down_two_workers_at_most() {
    let database = Database::sqlite();
    let (front, workers) = fleet::<3>(&database);
    let (mut workers, ask) = (Vec::from(workers), || front.post("/v1/compile", "text/plain", endless_program()));
    thread::scope(|scope| {
        let callers = [(); 2].map(|()| scope.spawn(|| refusal(ask(), 422, "QUARANTINED")));
        eventually(|| front.metric("inferry_requests_in_flight") == 2);
        for _ in 0..2 {
            let mut victim = None;
            eventually(|| (victim = workers.iter().position(|it| busy(it) > 0), victim.is_some()).1);
            workers.remove(victim.unwrap());
        }
        assert!(callers.into_iter().all(|caller| caller.join().unwrap().contains("2 workers died")));
    });
    refusal(ask(), 422, "QUARANTINED");
    assert_eq!(busy(&workers[0]), 0);
    front.world("prelude", &["f() = 1"]);
}

#[test]
fn a_batch_outlives_its_worker() {
    let database = Database::postgres();
    let (front, workers) = fleet::<2>(&database);
    let world = front.world("prelude", &["f(::Val{N}, %x) where N = (%x ^ 3) / N"]);
    let signatures: Vec<_> = (1..=3000).map(|it| json!({ "text": format!("f(Val{{{it}}}, Int64)") })).collect();
    let batch = front.post_json("/v1/compile/batch", &json!({ "world": world.id, "signatures": signatures }));
    let mut results = serde_json::Deserializer::from_reader(std::io::BufReader::new(batch.send().unwrap())).into_iter();
    let mut results: Vec<v1::CompileBatchResponse> = {
        let first = results.next();
        workers.iter().find(|worker| worker.inferred() > 0).unwrap().signal("KILL");
        first.into_iter().chain(results).map(Result::unwrap).collect()
    };
    results.sort_by_key(|result| result.index);
    assert_eq!(results.len(), 3000);
    for (number, result) in (1..).zip(results) {
        let Some(v1::compile_batch_response::Outcome::Response(response)) = result.outcome else {
            panic!("{result:?}")
        };
        assert!(response.instances[0].text.contains(&format!("Val{{{number}}}")));
    }
}
