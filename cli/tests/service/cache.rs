//! Compiled code is kept, is reused wherever it holds, and is never stale.

use std::{fmt::Write, thread, time::Duration};

use inferry_proto::v1::{self, CacheOutcome, compile_batch_response::Outcome};
use serde_json::json;

use crate::{
    database::{Database, on_both_databases},
    server::{Server, refusal, reply},
};

on_both_databases!(
    a_redefinition_adds_rows_and_leaves_the_old_world_its_code,
    a_restarted_server_infers_nothing,
    a_restarted_server_fetches_a_long_batch,
    a_restarted_server_never_serves_stale_code,
    a_second_server_finds_what_the_first_compiled,
    a_damaged_instance_is_a_miss,
    an_instance_is_fetched_by_its_id,
);

const PROGRAM: &str = "scale(%x::Int64) = %x * 1234\nouter(%x) = scale(%x) + 1\n";
const REDEFINITION: &str = "scale(%x::Int64) = %x * 5678\n";
const UNRELATED: &str = "struct Other; x::Int64 end\nscale(%x::Other) = 0\n";
const OUTER: &str = "outer(Int64)";

/// Instance, method instance, context, world and age.
fn validity_rows(database: &Database) -> Vec<Vec<String>> {
    database.rows("SELECT instance, method_instance, context, world, CAST(age AS TEXT) FROM instance_worlds ORDER BY 5")
}

fn a_redefinition_adds_rows_and_leaves_the_old_world_its_code(database: &Database) {
    let server = Server::start(database);
    let old_world = server.world("prelude", &[PROGRAM]);
    let old = server.compile(&old_world, OUTER);
    assert!(old.text.contains("1234"), "{}", old.text);
    server.stop();
    let before = validity_rows(database);
    let context = &before[0][2];
    let row = |instance: &v1::Instance, world: &v1::World, age: &str| {
        [&instance.id, &old.method_instance, context, &world.id, age].map(str::to_owned)
    };
    assert_eq!(before, [row(&old, &old_world, "2")]);

    let server = Server::start(database);
    let new_world = server.world(&old_world.id, &[REDEFINITION]);
    let new = server.compile(&new_world, OUTER);
    assert!(new.text.contains("5678") && !new.text.contains("1234"), "{}", new.text);
    assert_ne!(new.id, old.id);
    assert_eq!(server.compile(&old_world, OUTER).text, old.text);
    server.stop();
    assert_eq!(validity_rows(database), [row(&old, &old_world, "2"), row(&new, &new_world, "3")]);
}

fn a_restarted_server_infers_nothing(database: &Database) {
    let server = Server::start(database);
    let world = server.world("prelude", &[PROGRAM]);
    let first = server.compile(&world, OUTER);
    assert_eq!(first.cache(), CacheOutcome::Compiled);
    assert!(server.inferred() > 0);
    assert_eq!(server.compile(&world, OUTER), v1::Instance { cache: CacheOutcome::Memory.into(), ..first.clone() });
    server.stop();

    let server = Server::start(database);
    let stored = v1::Instance { cache: CacheOutcome::Database.into(), ..first };
    assert_eq!(server.compile(&world, OUTER), stored);
    assert_eq!(
        server.compile(&server.world(&world.id, &[UNRELATED]), OUTER),
        v1::Instance { last_age: 3, ..stored.clone() }
    );
    // A sibling, in which the code has moved down by ten lines.
    let moved = server.compile(&server.world("prelude", &[UNRELATED, &("\n".repeat(10) + PROGRAM)]), OUTER);
    assert_eq!(moved.id, stored.id);
    assert!(stored.text.contains("test.ir:2") && moved.text.contains("test.ir:12"), "{}", moved.text);
    assert_eq!(server.inferred(), 0);
    server.stop();
    assert_eq!((database.count("code_instances"), database.count("instance_worlds")), (1, 3));
}

fn a_restarted_server_fetches_a_long_batch(database: &Database) {
    let results = |server: &Server, count: usize| {
        let world = server.world("prelude", &["shift(::Val{N}, %x) where N = %x + N"]);
        let signatures: Vec<_> = (0..count).map(|at| json!({ "text": format!("shift(Val{{{at}}}, Int64)") })).collect();
        let request = server.post_json("/v1/compile/batch", &json!({ "world": world.id, "signatures": signatures }));
        let text = request.send().unwrap().error_for_status().unwrap().text().unwrap();
        let mut results: Vec<v1::CompileBatchResponse> =
            text.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        results.sort_by_key(|result| result.index);
        let instance = |result: v1::CompileBatchResponse| match result.outcome.unwrap() {
            Outcome::Response(mut response) => response.instances.remove(0),
            Outcome::Error(error) => panic!("{error:?}"),
        };
        results.into_iter().map(instance).collect::<Vec<_>>()
    };
    let server = Server::start(database);
    assert_eq!(results(&server, 0), []);
    let mut compiled = results(&server, 600);
    assert!(compiled.len() == 600 && compiled[599].text.contains("599"));
    server.stop();

    let longer = results(&Server::start(database), 601);
    compiled.iter_mut().for_each(|instance| instance.set_cache(CacheOutcome::Database));
    assert_eq!((&longer[..600], longer[600].cache()), (&compiled[..], CacheOutcome::Compiled));
}

fn a_restarted_server_never_serves_stale_code(database: &Database) {
    let program = "
        const LIMIT = 1234
        struct Cell; x::Int64 end
        make() = new Cell(LIMIT)
        pick(%x) = make()
        outer(%x) = pick(%x)";
    let edits = ["const LIMIT = 5678", "pick(%x::Int64) = 0", "struct Cell; y::Int64 end"];
    let server = Server::start(database);
    let world = server.world("prelude", &[program]);
    let original = server.compile(&world, OUTER);
    server.stop();

    let server = Server::start(database);
    for edit in edits {
        let edited = server.compile(&server.world(&world.id, &[edit]), OUTER);
        let empty = Database::sqlite();
        let fresh = Server::start(&empty);
        assert_ne!(edited.id, original.id, "{edit}");
        assert_eq!(edited, fresh.compile(&fresh.world("prelude", &[program, edit]), OUTER), "{edit}");
    }
}

fn a_second_server_finds_what_the_first_compiled(database: &Database) {
    let (first, second) = (Server::start(database), Server::start(database));
    // A server hears of new keys a moment after they are saved, so each try needs an instance that it has not compiled.
    let tries = 100;
    let program: String = (0..tries).map(|index| format!("f{index}(%x) = %x + {index}\n")).collect();
    let world = first.world("prelude", &[&program]);
    let signatures: Vec<_> = (0..tries).map(|index| format!("f{index}(Int64)")).collect();
    let compiled: Vec<_> = signatures.iter().map(|signature| first.compile(&world, signature)).collect();
    let shared = signatures.iter().zip(compiled).any(|(signature, compiled)| {
        thread::sleep(Duration::from_millis(300));
        let found = second.compile(&world, signature);
        assert_eq!(found.text, compiled.text);
        found.cache() == CacheOutcome::Database
    });
    assert!(shared);
}

fn a_damaged_instance_is_a_miss(database: &Database) {
    let server = Server::start(database);
    let world = server.world("prelude", &[PROGRAM]);
    let (outer, scale) = (server.compile(&world, OUTER), server.compile(&world, "scale(Int64)"));
    server.stop();
    let other_code = format!("SELECT code FROM code_instances WHERE id = '{}'", scale.id);
    database.rows(&format!("UPDATE code_instances SET code = ({other_code})"));

    let server = Server::start(database);
    assert_eq!(server.compile(&world, OUTER), outer);
    assert_eq!(server.metric("inferry_damaged_rows_total"), 1);
    server.stop();
    assert_eq!(Server::start(database).compile(&world, OUTER).cache(), CacheOutcome::Database);
}

fn an_instance_is_fetched_by_its_id(database: &Database) {
    let server = Server::start(database);
    let world = server.world("prelude", &[PROGRAM]);
    let compiled = server.compile(&world, OUTER);
    let fetch = |query: &str| server.get(&format!("/v1/instances/{}?{query}", compiled.id));
    let fetched: v1::GetInstanceResponse = reply(fetch(""));
    assert_eq!((fetched.world.unwrap(), fetched.instance.unwrap().text), (world.clone(), compiled.text.clone()));

    let request = json!({ "world": world.id, "signature": { "text": OUTER }, "output": "OUTPUT_CODE" });
    let code = server.call::<v1::CompileResponse>("/v1/compile", &request).instances.remove(0).code;
    assert!(code.as_ref().unwrap().body.is_some());
    assert_eq!(reply::<v1::GetInstanceResponse>(fetch("output=OUTPUT_CODE")).instance.unwrap().code, code);

    let redefined = server.world(&world.id, &[REDEFINITION]);
    refusal(fetch(&format!("world={}", redefined.id)), 404, "UNKNOWN_INSTANCE");
}

#[test]
fn contexts_and_outputs_have_their_own_instances() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let world = server.world("prelude", &[PROGRAM]);
    let compile = |context, output| {
        let request =
            json!({ "world": world.id, "signature": { "text": OUTER }, "context": context, "output": output });
        server.call::<v1::CompileResponse>("/v1/compile", &request).instances.remove(0)
    };
    assert_eq!(compile(json!({}), "OUTPUT_TYPES").code.unwrap().body, None);
    assert!(compile(json!({}), "OUTPUT_TEXT").text.contains("1234"));
    for context in [json!({ "primitives": [{ "text": "scale(Int64)" }] }), json!({ "noInlining": true })] {
        let text = compile(context, "OUTPUT_TEXT").text;
        assert!(text.contains("scale(") && !text.contains("1234"), "{text}");
    }
}

/// `step0` calls `step1`, and so on.
fn call_chain(length: u32) -> String {
    let mut program = format!("step{length}(%x) = %x\n");
    (0..length).for_each(|index| _ = writeln!(program, "@noinline step{index}(%x) = step{}(%x) + 1", index + 1));
    program
}

#[test]
fn equal_requests_in_flight_share_one_computation() {
    let inferred_for = |clients: usize| {
        let database = Database::sqlite();
        let server = Server::start(&database);
        let world = server.world("prelude", &[&call_chain(2000)]);
        thread::scope(|scope| (0..clients).for_each(|_| _ = scope.spawn(|| server.compile(&world, "step0(Int64)"))));
        server.inferred()
    };
    assert_eq!(inferred_for(16), inferred_for(1));
}

#[test]
fn a_compiler_that_outgrows_its_memory_is_replaced_unnoticed() {
    let (database, other_database) = (Database::sqlite(), Database::sqlite());
    let small = Server::start_with(|command| command.args(["--memory", "1", "--database", &database.url]));
    let large = Server::start(&other_database);
    let [world, _] = [&small, &large].map(|server| server.world("prelude", &[&call_chain(2000)]));
    for signature in ["step1990(Int64)", "step1980(Float64)", "step1990(Int64)"] {
        assert_eq!(small.compile(&world, signature).text, large.compile(&world, signature).text);
    }
    assert!(small.metric("inferry_compilers_replaced_total") > 0);
    assert_eq!(large.metric("inferry_compilers_replaced_total"), 0);
}

#[test]
fn worlds_in_memory_compile_while_postgres_is_down() {
    let database = Database::postgres();
    let server = Server::start(&database);
    let world = server.world("prelude", &[PROGRAM]);
    database.allow_connections(false);
    assert!(server.compile(&world, OUTER).text.contains("1234"));
    crate::server::eventually(|| !server.is_ready());
    refusal(server.post("/v1/compile", "text/plain", UNRELATED), 503, "DATABASE");

    database.allow_connections(true);
    crate::server::eventually(|| server.is_ready());
    server.stop();
    assert_eq!(database.count("code_instances"), 1);
}
