//! Refs, history, differences and ages.

use std::{fs, thread};

use inferry_proto::v1;
use serde_json::{Value, json};

use crate::{
    database::{Database, on_both_databases},
    server::{Server, refusal, reply, stdout_of},
};

on_both_databases!(a_ref_moves_only_from_where_it_is_expected, ages_are_the_same_from_every_cache);

pub fn update(name: &str, expected: &str, world: &str) -> Value {
    json!({ "name": name, "expected": expected, "world": world })
}

fn a_ref_moves_only_from_where_it_is_expected(database: &Database) {
    const NAME: &str = "ветка/a'b%";
    let servers = [Server::start(database), Server::start(database)];
    let (server, send) =
        (&servers[0], |at: usize, request: Value| servers[at % 2].post_json("/v1/refs/update", &request));
    let worlds: Vec<_> = (0..9).map(|index| server.world("prelude", &[&format!("f() = {index}")])).collect();
    let named = v1::World { id: NAME.to_owned(), ..Default::default() };
    reply::<v1::UpdateRefResponse>(send(0, update(NAME, "", &worlds[0].id)));
    assert!(server.compile(&named, "f()").text.contains("return 0"));
    assert!(refusal(send(1, update(NAME, "", &worlds[1].id)), 409, "REF_MOVED").contains(&worlds[0].id));

    let race = |at: usize| send(at, update(NAME, &worlds[0].id, &worlds[at].id)).send().unwrap().status() == 200;
    let winners: Vec<usize> = thread::scope(|scope| {
        let racers: Vec<_> = (1..9).map(|at| scope.spawn(move || race(at).then_some(at))).collect();
        racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
    });
    let [winner] = winners[..] else { panic!("{winners:?}") };
    assert!(race(winner), "a request can be sent twice");
    assert!(server.compile(&named, "f()").text.contains(&format!("return {winner}")));
    let listed = |prefix: &str| reply::<v1::ListRefsResponse>(server.get(&format!("/v1/refs?prefix={prefix}"))).refs;
    assert_eq!(listed("ветка/"), [v1::Ref { name: NAME.to_owned(), world: Some(worlds[winner].clone()) }]);
    assert_eq!(listed("other"), []);
    let history: v1::GetHistoryResponse = reply(server.get("/v1/worlds/ветка%2Fa'b%25/history?limit=1"));
    assert_eq!((history.worlds, history.refs), (vec![worlds[winner].clone()], listed("")));

    for name in ["", "prelude", "a b", "a\0", &worlds[0].id, &"x".repeat(201)] {
        refusal(send(0, update(name, "", &worlds[0].id)), 400, "MALFORMED_REQUEST");
    }
    refusal(send(0, update("new", "", &"1".repeat(64))), 404, "UNKNOWN_WORLD");
    refusal(send(0, update(NAME, &worlds[0].id, "")), 409, "REF_MOVED");
    reply::<v1::UpdateRefResponse>(send(1, update(NAME, &worlds[winner].id, "")));
    assert_eq!(listed(""), []);
}

fn ages_are_the_same_from_every_cache(database: &Database) {
    let program = "const K = 1\nleaf(%x::Real) = %x + K\ntop(%x) = leaf(%x)";
    let moved = format!("\n\n{program}");
    // Each module, from age 2, with the first age of `top` in its world.
    let steps = [
        (program, 2),
        ("leaf(::Any) = 0\nleaf(::Symbol) = 0", 2),
        (&moved, 2),
        ("leaf(::Int64) = 0", 5),
        ("const K = 2", 5),
        ("delete leaf(Int64)", 7),
        ("delete leaf(Symbol)", 7),
        ("const K = 1", 9),
    ];
    for forgets in [None, Some("hints"), Some("instance_worlds")] {
        forgets.into_iter().for_each(|table| _ = database.rows(&format!("DELETE FROM {table}")));
        let (server, mut parent) = (Server::start(database), "prelude".to_owned());
        for (module, first_age) in steps {
            let world = server.world(&parent, &[module]);
            let instance = server.compile(&world, "top(Int64)");
            assert_eq!((instance.first_age, instance.last_age), (first_age, world.age), "{module}");
            parent = world.id;
        }
        assert_eq!(server.inferred() == 0, forgets.is_some());
        server.stop();
    }
}

#[test]
fn the_command_line_creates_names_lists_and_compares_worlds() {
    let (database, folder) = (Database::sqlite(), tempfile::tempdir().unwrap());
    let server = Server::start(&database);
    let run = |arguments: &[&str]| stdout_of(server.command(arguments).current_dir(&folder));
    let base = "struct Cell; x end\nconst K = 1\nf(%x) = 1\nf(::Int64) = 2\nmoved() = 1";
    let edit = "struct Cell; y end\nconst K = 2\nf(%x) = 3\ndelete f(Int64)\nf(::Symbol) = 4\n\nmoved() = 1";
    [("base.ir", base), ("edit.ir", edit)]
        .iter()
        .for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let first = run(&["world", "create", "base.ir"]).trim().to_owned();
    run(&["ref", "set", "main", &first]);
    let second = run(&["world", "create", "--parent", "main", "edit.ir"]).trim().to_owned();
    assert_eq!(server.command(&["ref", "set", "main", &second]).output().unwrap().status.code(), Some(1));
    run(&["ref", "set", "main", &second, "--expect", &first]);
    assert_eq!(run(&["ref", "list"]), format!("main {second} 3\n"));
    assert_eq!(run(&["world", "history", "main", "--limit", "2"]), format!("3 {second} main\n2 {first}\n"));
    let expected = "\
        replaced type Main.Cell\n\
        replaced binding Main.Cell\n\
        replaced binding Main.K\n\
        replaced method f(Any)  # edit.ir:3\n\
        deleted method f(Int64)  # base.ir:4\n\
        added method f(Symbol)  # edit.ir:5\n";
    assert_eq!(run(&["world", "diff", "main"]), expected);
    assert!(run(&["world", "diff", &first, "--base", "main"]).contains("added method f(Int64)"));
    assert!(run(&["compile", "--world", "main", "--signature", "f(Int64)"]).contains("return 3"));
    run(&["ref", "delete", "main"]);
    assert_eq!(run(&["ref", "list"]), "");
}
