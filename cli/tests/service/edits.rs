//! Whatever was edited, compiled, evicted or restarted before, each answer is that of a compile from nothing.

#[path = "../../../compiler/tests/compiler/edits.rs"]
mod generated;
#[path = "../../../compiler/tests/compiler/programs.rs"]
mod programs;

use std::{sync::Mutex, thread};

use fastrand::Rng;
use inferry_proto::v1::{self, CacheOutcome};
use inferry_worker::{Settings, Worker};
use prost::Message;
use serde_json::{Value, json};

use crate::{
    database::{Database, RUNTIME, on_both_databases},
    server::{Server, file},
};

on_both_databases!(random_edits_on_random_branches, a_quarter_of_the_working_set_is_enough);

/// A world, and the modules that make it from the prelude.
type Branch = (v1::World, Vec<String>);

fn without_outcomes(mut response: v1::CompileResponse) -> v1::CompileResponse {
    response.instances.iter_mut().for_each(|instance| instance.set_cache(CacheOutcome::Unspecified));
    response
}

/// What a new worker with no store says, as bytes or as an error's reason.
fn from_nothing(modules: &[String], request: &Value) -> Result<Vec<u8>, String> {
    let mut request = request.clone();
    (request["world"], request["files"]) = (json!(""), modules.iter().map(|text| file(text)).collect());
    let response = RUNTIME.block_on(async {
        let worker = Worker::new(None, Settings::default(), Default::default());
        worker.tenant("any", false).await?.compile(serde_json::from_value(request).unwrap(), Default::default()).await
    });
    response.map(|it| without_outcomes(it).encode_to_vec()).map_err(|error| error.reason.name().to_owned())
}

fn check(server: &Server, (world, modules): &Branch, random: &mut Rng) {
    let output = ["OUTPUT_TEXT", "OUTPUT_CODE", "OUTPUT_CODE", "OUTPUT_TYPES"][random.usize(..4)];
    let (signature, context) = (generated::signature(random), json!({ "noInlining": random.u8(..8) == 0 }));
    let request =
        json!({ "world": world.id, "signature": { "text": signature }, "output": output, "context": context });
    let response = server.post_json("/v1/compile", &request).header("accept", "application/x-protobuf").send().unwrap();
    let answer = match (response.status().is_success(), response.bytes().unwrap()) {
        (true, bytes) => Ok(without_outcomes(Message::decode(bytes).unwrap()).encode_to_vec()),
        (false, bytes) => Err(v1::Error::decode(bytes).unwrap().reason),
    };
    assert!(answer == from_nothing(modules, &request), "{request} after {modules:#?}");
}

fn random_edits_on_random_branches(database: &Database) {
    let mut totals = [0; 3];
    for seed in 0..3 {
        let program = generated::program(&mut Rng::with_seed(seed));
        let branches = Mutex::new(vec![(Server::start(database).world("prelude", &[&program]), vec![program])]);
        let client = |server: &Server, random: &mut Rng| {
            let choose = |random: &mut Rng| random.choice(branches.lock().unwrap().iter()).unwrap().clone();
            for _ in 0..8 {
                let ((parent, mut modules), edit) = (choose(random), generated::edit(random));
                let world = server.world(&parent.id, &[&edit]);
                modules.push(edit);
                let branch = (world, modules);
                branches.lock().unwrap().push(branch.clone());
                for branch in [&branch, &branch, &branch, &choose(random)] {
                    check(server, branch, random);
                }
            }
        };
        // Two servers with two clients each, and then two new ones, which have only the database.
        for round in 0..2 {
            let servers = [Server::start(database), Server::start(database)];
            thread::scope(|scope| {
                for (index, server) in (0..4).zip(servers.iter().cycle()) {
                    scope.spawn(move || client(server, &mut Rng::with_seed(100 * seed + 10 * round + index)));
                }
            });
            for it in servers.map(|server| server.statistics()) {
                let counts = [it.served_from_memory, it.served_from_database, it.carried_over];
                totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
                assert_eq!(it.damaged, 0);
            }
        }
    }
    assert!(totals.iter().all(|&total| total > 10), "each kind of reuse is exercised: {totals:?}");
}

fn a_quarter_of_the_working_set_is_enough(database: &Database) {
    const FUNCTIONS: usize = 1200;
    const CAP: u64 = 1 << 20;
    let program: String = (0..FUNCTIONS).map(|index| format!("f{index}(%x) = leaf(%x) * {index}\n")).collect();
    let batch = |server: &Server, world: &v1::World, first: usize| {
        let signatures: Vec<_> =
            (first..first + 50).map(|index| json!({ "text": format!("f{index}(Int64)") })).collect();
        let request = json!({ "world": world.id, "signatures": signatures });
        let lines = server.post_json("/v1/compile/batch", &request).send().unwrap().text().unwrap();
        let mut results: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        results.sort_by_key(|result| result["index"].as_u64());
        results.iter().map(|it| it["response"]["instances"][0]["text"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let worlds = |server: &Server| {
        let base = server.world("prelude", &[&(program.clone() + "leaf(%x) = %x + 1")]);
        [server.world(&base.id, &["leaf(%x) = %x + 2"]), base]
    };
    let other_database = Database::sqlite();
    let uncapped = Server::start(&other_database);
    let jobs =
        worlds(&uncapped).into_iter().flat_map(|world| (0..FUNCTIONS).step_by(50).map(move |at| (world.clone(), at)));
    let jobs: Vec<_> = jobs.map(|(world, first)| (batch(&uncapped, &world, first), world, first)).collect();
    assert!(uncapped.statistics().stored_bytes >= 4 * CAP);

    // A server's memory would hide what the database lacks, so each round has a new one.
    let (mut evicted, (relayed, jobs)) = (0, jobs.split_at(4));
    let run = |server: &Server, (expected, world, first): &(Vec<String>, v1::World, usize)| {
        assert_eq!(batch(server, world, *first), *expected);
        assert!(server.statistics().stored_bytes <= CAP);
    };
    for round in 0..4 {
        let server = Server::start_with(|command| command.args(["--cache-size", "1", "--database", &database.url]));
        worlds(&server);
        // What was last used is what the cap has left.
        if round > 0 {
            run(&server, &relayed[round as usize - 1]);
            assert_eq!(server.statistics().served_from_database, 50);
        }
        thread::scope(|scope| {
            for mut random in [0, 1].map(|client| Rng::with_seed(2 * round + client)) {
                let server = &server;
                scope.spawn(move || (0..20).for_each(|_| run(server, &jobs[random.usize(..jobs.len())])));
            }
        });
        run(&server, &relayed[round as usize]);
        evicted += server.statistics().evicted;
        assert_eq!(server.metric("inferry_cache_errors_total"), 0);
    }
    assert!(evicted > 1000, "{evicted} evicted");
}
