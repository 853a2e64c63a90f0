//! A generated method's body comes from the client, once.

use inferry_proto::v1;
use serde_json::{Value, json};

use crate::{
    database::{Database, on_both_databases},
    server::{Server, refusal},
};

on_both_databases!(an_answer_is_checked_and_kept_for_other_clients);

pub const PROGRAM: &str = "
    @generated @bodiless function same(%x) end
    once(%x) = same(%x)
    twice(%x) = same(same(%x))";

/// A body that returns one of its two arguments.
pub fn answer(need: &v1::Need, argument: u32) -> Value {
    let body = json!({ "ops": ["OP_RETURN"], "operandCounts": [1], "operands": [argument * 8 + 1] });
    json!({ "id": need.id, "generated": { "body": body, "argumentCount": 2 } })
}

pub fn request(world: &v1::World, signature: &str, answers: &[Value]) -> Value {
    json!({ "world": world.id, "signature": { "text": signature }, "answers": answers })
}

fn only_need(server: &Server, world: &v1::World) -> v1::Need {
    let response: v1::CompileResponse = server.call("/v1/compile", &request(world, "once(Int8)", &[]));
    assert_eq!(response.instances, []);
    let [need] = response.needs.try_into().unwrap();
    need
}

fn an_answer_is_checked_and_kept_for_other_clients(database: &Database) {
    let server = Server::start(database);
    let world = server.world("prelude", &[PROGRAM]);
    let need = only_need(&server, &world);
    assert_eq!(need.terms[need.question as usize].kind(), v1::TermKind::Instance);
    assert_eq!(server.post("/v1/compile?signature=once(Int8)", "text/plain", PROGRAM).send().unwrap().status(), 422);
    let value = json!({ "id": need.id, "terms": [{ "kind": "TERM_KIND_BOTTOM" }], "value": 0 });
    for wrong in [answer(&need, 2), value] {
        refusal(server.post_json("/v1/compile", &request(&world, "once(Int8)", &[wrong])), 400, "INVALID_ANSWER");
    }
    let response: v1::CompileResponse = server.call("/v1/compile", &request(&world, "once(Int8)", &[answer(&need, 1)]));
    assert!(response.instances[0].text.contains(")::Int8"), "{response:?}");
    server.stop();

    let server = Server::start(database);
    let other_world = server.world(&world.id, &["unrelated() = 1"]);
    assert_eq!(server.compile(&other_world, "once(Int8)").id, response.instances[0].id);
    assert_eq!(server.inferred(), 0);
    assert!(server.compile(&world, "twice(Int8)").text.contains(")::Int8"));
}

/// Each request gets code for its own answer, from memory and from the store, and leaves the shared one as it is.
#[test]
fn a_request_s_own_answer_wins() {
    let database = Database::sqlite();
    let mut server = Server::start(&database);
    let world = server.world("prelude", &[PROGRAM]);
    let need = only_need(&server, &world);
    let compile = |server: &Server, argument: Option<u32>| {
        let mut request = request(&world, "once(Int8)", argument.map(|it| answer(&need, it)).as_slice());
        request["output"] = "OUTPUT_CODE".into();
        server.call::<v1::CompileResponse>("/v1/compile", &request).instances.remove(0).code.unwrap()
    };
    let (first, second) = (compile(&server, Some(1)), compile(&server, Some(0)));
    assert_ne!(first.body, second.body);
    assert_ne!(first.assumptions[0].answer, second.assumptions[0].answer);
    assert_eq!(first.assumptions[0].need, need.id);
    for _ in 0..2 {
        for (argument, expected) in [(Some(0), &second), (None, &first), (Some(1), &first), (Some(0), &second)] {
            assert_eq!(&compile(&server, argument), expected);
        }
        server.stop();
        server = Server::start(&database);
    }
    let mut request = request(&world, "once(Int8)", &[]);
    request["ownBodiesOnly"] = true.into();
    assert_eq!(server.call::<v1::CompileResponse>("/v1/compile", &request).needs, [need]);
}

/// A generator may give another body when it is defined in another world, so the client is asked before any inference.
#[test]
fn another_load_order_costs_a_question_and_no_inference() {
    let database = Database::sqlite();
    let mut server = Server::start(&database);
    for (round, modules) in
        [&[PROGRAM][..], &["early() = 1", PROGRAM], &["other() = 1", PROGRAM]].into_iter().enumerate()
    {
        if round == 2 {
            server.stop();
            server = Server::start(&database);
        }
        let (world, before) = (server.world("prelude", modules), server.inferred());
        let answers = [answer(&only_need(&server, &world), 1)];
        let response: v1::CompileResponse = server.call("/v1/compile", &request(&world, "once(Int8)", &answers));
        assert!(response.instances[0].text.contains(")::Int8"), "{response:?}");
        assert_eq!(server.inferred() == before, round > 0);
    }
}

#[test]
fn a_damaged_answer_is_asked_for_again() {
    let database = Database::sqlite();
    for round in 0..2 {
        let server = Server::start(&database);
        let world = server.world("prelude", &[PROGRAM]);
        let answers = [answer(&only_need(&server, &world), 1)];
        server.call::<v1::CompileResponse>("/v1/compile", &request(&world, "once(Int8)", &answers));
        assert_eq!(server.statistics().damaged, round);
        server.stop();
        database.rows("UPDATE memos SET content = (SELECT code FROM code_instances); DELETE FROM code_instances");
    }
}

#[test]
fn an_answer_may_go_to_a_server_that_did_not_ask() {
    let database = Database::sqlite();
    let (first, second) = (Server::start(&database), Server::start(&database));
    let world = first.world("prelude", &[PROGRAM]);
    let answers = [answer(&only_need(&first, &world), 1)];
    let response: v1::CompileResponse = second.call("/v1/compile", &request(&world, "once(Int8)", &answers));
    assert!(response.instances[0].text.contains(")::Int8"), "{response:?}");
}
