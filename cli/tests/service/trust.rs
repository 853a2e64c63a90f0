//! What one token supplies and others are served: hints, answers, guests and purges.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    thread,
};

use inferry_proto::v1;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::{
    access::token,
    database::{Database, on_both_databases},
    fleet::{front_of, worker},
    needs::{PROGRAM, answer, request},
    refs::update,
    server::{Server, eventually, file, inferry, refusal, reply, stdout_of},
};

on_both_databases!(
    a_hint_keeps_its_meaning_until_it_is_purged,
    nothing_that_a_guest_supplies_is_served_to_another_token,
    a_question_that_a_guest_s_answer_raised_is_put_to_no_other_token,
    what_a_token_supplied_is_listed_and_purged,
    a_world_that_another_server_purged_is_stored_again,
);

/// A server, as one token sees it.
#[derive(Clone, Copy)]
struct User<'a>(&'a Server, &'a str);

impl User<'_> {
    fn post(self, path: &str, request: Value) -> RequestBuilder {
        self.0.post_json(path, &request).bearer_auth(self.1)
    }

    fn upload(self, text: &str, hint: &str) -> RequestBuilder {
        self.post("/v1/worlds", json!({ "parent": "prelude", "modules": [{ "file": file(text), "hint": hint }] }))
    }

    fn world(self, text: &str, hint: &str) -> v1::World {
        reply::<v1::CreateWorldResponse>(self.upload(text, hint)).worlds.remove(0)
    }

    fn find(self, hint: &str) -> String {
        reply::<v1::FindModulesResponse>(self.post("/v1/modules/find", json!({ "keys": [hint] }))).digests.remove(0)
    }

    fn compile(self, world: &v1::World, signature: &str, answers: &[Value]) -> v1::CompileResponse {
        reply(self.post("/v1/compile", request(world, signature, answers)))
    }

    /// Whether the server has no answer for `same(ty)` that it gives this token.
    fn is_asked(self, world: &v1::World, ty: &str) -> bool {
        !self.compile(world, &format!("once({ty})"), &[]).needs.is_empty()
    }

    /// Answers that `same(ty)` returns one of its arguments. Gives the need's id and the code.
    fn supply(self, world: &v1::World, ty: &str, argument: u32) -> (String, String) {
        let mut asking = request(world, &format!("once({ty})"), &[]);
        asking["ownBodiesOnly"] = true.into();
        let need = reply::<v1::CompileResponse>(self.post("/v1/compile", asking)).needs.remove(0);
        let code = self.compile(world, &format!("once({ty})"), &[answer(&need, argument)]).instances.remove(0).text;
        (need.id, code)
    }

    fn cache(self, arguments: &[&str]) -> String {
        stdout_of(self.0.command(&["cache"]).args(arguments).env("INFERRY_TOKEN", self.1))
    }
}

fn a_hint_keeps_its_meaning_until_it_is_purged(database: &Database) {
    let servers = [(); 2].map(|()| Server::start(database));
    let [first, second] = servers.each_ref().map(|server| User(server, ""));
    // Of those who race with two contents, all who sent the same one win.
    let statuses: Vec<_> = thread::scope(|scope| {
        let send =
            move |at: usize| [first, second][at / 4].upload(&format!("f() = {}", at % 2), "image").send().unwrap();
        let clients: Vec<_> = (0..8).map(|at| scope.spawn(move || send(at).status().as_u16())).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    assert!(statuses == [200, 409].repeat(4) || statuses == [409, 200].repeat(4), "{statuses:?}");
    let (meaning, modules) = (first.find("image"), database.count("modules"));
    assert!(refusal(second.upload("f() = 2", "image"), 409, "HINT_TAKEN").contains("the hint `image` already names"));
    let twice = ["g() = 1", "g() = 2"].map(|text| json!({ "file": file(text), "hint": "twice\0'" }));
    refusal(first.post("/v1/worlds", json!({ "modules": twice })), 409, "HINT_TAKEN");
    assert_eq!(
        (second.find("image"), first.find("twice\0'"), database.count("modules")),
        (meaning, String::new(), modules)
    );

    assert!(first.cache(&["purge", "--hint", "image"]).ends_with(", hints 1\n"));
    assert_eq!(second.world("f() = 2", "image").module, first.find("image"));
}

fn nothing_that_a_guest_supplies_is_served_to_another_token(database: &Database) {
    let tokens = ["guest", "guest", "write"].map(|scope| token(&database.url, "default", scope));
    let mut server = Server::start(database);
    let [guest, other, writer] = tokens.each_ref().map(|token| User(&server, token));
    let world = guest.world(PROGRAM, "mine");
    let shared = writer.world("f() = 1", "shared");
    refusal(guest.upload("f() = 2", "shared"), 409, "HINT_TAKEN");
    assert_eq!([guest, other, writer].map(|it| it.find("mine")), [&*world.module, "", ""]);
    assert_eq!(writer.world("f() = 1", "mine"), shared);
    assert_eq!([guest, other].map(|it| it.find("mine")), [&*world.module, &shared.module]);
    assert_eq!(guest.find("shared"), shared.module);
    refusal(guest.post("/v1/refs/update", update("main", "", &world.id)), 403, "FORBIDDEN");

    let (_, poisoned) = guest.supply(&world, "Int8", 0);
    // The same request from a token that writes must not be taken for the guest's.
    let [(_, honest), _] = [guest, writer].map(|it| it.supply(&world, "Int16", 1));
    assert!(poisoned.contains("::typeof(same)") && honest.contains(")::Int16"), "{poisoned}{honest}");
    for _ in 0..2 {
        let [guest, other, writer] = tokens.each_ref().map(|token| User(&server, token));
        assert_eq!(guest.supply(&world, "Int8", 0).1, poisoned);
        assert!(other.is_asked(&world, "Int8") && writer.is_asked(&world, "Int8"));
        assert_ne!(guest.supply(&world, "Int16", 0).1, honest);
        assert_eq!(other.compile(&world, "once(Int16)", &[]).instances[0].text, honest);
        server.stop();
        server = Server::start(database);
    }
    assert_eq!(database.count("memos"), 1);
}

fn a_question_that_a_guest_s_answer_raised_is_put_to_no_other_token(database: &Database) {
    let [guest, writer] = ["guest", "write"].map(|scope| token(&database.url, "default", scope));
    let mut server = Server::start(database);
    let world = User(&server, &guest).world(PROGRAM, "");
    let (mut asked, mut answers) = (Vec::new(), Vec::new());
    while let Some(need) = User(&server, &guest).compile(&world, "twice(Int8)", &answers).needs.pop() {
        answers.push(answer(&need, 0));
        asked.push(need);
    }
    assert_eq!(asked.len(), 2);
    for _ in 0..2 {
        assert_eq!(User(&server, &writer).compile(&world, "twice(Int8)", &[]).needs, asked[..1]);
        server.stop();
        server = Server::start(database);
    }
}

fn what_a_token_supplied_is_listed_and_purged(database: &Database) {
    let tokens = ["write", "admin"].map(|scope| token(&database.url, "default", scope));
    let listed = stdout_of(inferry().args(["token", "list", "--database", &database.url]));
    let id = &listed.lines().find(|line| line.contains(" write ")).unwrap()[..12];
    let server = Server::start(database);
    let [suspect, admin] = tokens.each_ref().map(|token| User(&server, token));
    let (world, _) = (admin.world(PROGRAM, "good"), suspect.world("f() = 1", "bad"));
    let [(bad, _), (single, _), _] =
        [(suspect, "Int8"), (admin, "Int16"), (admin, "Int32")].map(|(it, ty)| it.supply(&world, ty, 1));
    assert_eq!(admin.cache(&["list"]).lines().count(), 5);
    let own = admin.cache(&["list", "--token", id]);
    let has =
        |start: &str, end: &str| own.lines().any(|it| it.starts_with(start) && it.contains(id) && it.ends_with(end));
    assert!(
        own.lines().count() == 2 && has("hint ", "Z bad") && has(&format!("answer {bad}"), "of same(Any)"),
        "{own}"
    );

    assert!(
        !refusal(admin.post("/v1/purge", json!({ "token": tokens[0] })), 400, "MALFORMED_REQUEST").contains(&tokens[0])
    );
    assert_eq!(admin.cache(&["purge", "--token", id]), "purged: instances 0, memos 1, worlds 0, hints 1\n");
    assert!(admin.cache(&["purge", "--answer", &single]).contains("memos 1"));
    // Nor is the code that was made from them served, from memory or from the store.
    for user in [admin, User(&Server::start(database), admin.1)] {
        assert_eq!(["Int8", "Int16", "Int32"].map(|ty| user.is_asked(&world, ty)), [true, true, false]);
        assert_eq!(["good", "bad"].map(|hint| user.find(hint)), [&*world.module, ""]);
    }
}

#[test]
fn a_purge_holds_on_a_worker_that_was_frozen_or_has_lost_the_database() {
    let database = Database::postgres();
    let workers = [(); 3].map(|()| worker(&database.url));
    let front = front_of(&database.url, "127.0.0.1:0", &[&workers[0].url]);
    let [admin, frozen, cut_off] = [&front, &workers[1], &workers[2]].map(|server| User(server, ""));
    let world = admin.world(PROGRAM, "");
    for user in [frozen, cut_off] {
        user.supply(&world, "Int8", 0);
        assert!(!user.is_asked(&world, "Int8"));
        user.0.statistics();
    }
    // This answer is most likely still queued for saving.
    frozen.supply(&world, "Int16", 0);
    frozen.0.signal("STOP");
    assert_ne!(reply::<v1::PurgeResponse>(admin.post("/v1/purge", json!({ "token": "anonymous" }))).memos, 0);
    frozen.0.signal("CONT");
    assert!(frozen.is_asked(&world, "Int8") && frozen.is_asked(&world, "Int16"));
    assert_eq!(frozen.0.statistics().memos, 0);

    database.allow_connections(false);
    assert!(cut_off.is_asked(&world, "Int8"));
    assert!(cut_off.supply(&world, "Int8", 1).1.contains(")::Int8"));
    database.allow_connections(true);
}

fn a_world_that_another_server_purged_is_stored_again(database: &Database) {
    let (purger, server) = (Server::start(database), Server::start(database));
    let compile =
        || server.call::<v1::CompileResponse>("/v1/compile", &json!({ "files": [file("f() = 1")] })).world.unwrap();
    compile();
    assert_eq!(purger.call::<v1::PurgeResponse>("/v1/purge", &json!({ "idleSeconds": 0 })).worlds, 1);
    server.call::<v1::UpdateRefResponse>("/v1/refs/update", &update("main", "", &compile().id));
}

#[test]
fn a_token_expires() {
    let database = Database::sqlite();
    let command = |arguments: &[&str]| stdout_of(inferry().args(arguments).env("INFERRY_DATABASE", &database.url));
    let [brief, lasting] =
        ["2s", "30d"].map(|time| command(&["token", "create", "--scope", "read", "--expires-in", time]));
    let server = Server::start(&database);
    let refs = |token: &str| server.get("/v1/refs").bearer_auth(token.trim());
    eventually(|| refs(&brief).send().unwrap().status() != 200);
    assert_eq!(refusal(refs(&brief), 401, "UNAUTHENTICATED"), "the token has expired");
    assert_eq!(refs(&lasting).send().unwrap().status(), 200);
    let listed = command(&["token", "list"]);
    assert!(listed.contains(" read expired\n") && listed.contains(" read until:20"), "{listed}");
}

#[test]
fn the_default_database_is_private_even_if_it_was_not() {
    let home = tempfile::TempDir::new().unwrap();
    let folder = home.path().join("inferry");
    let paths = || fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).chain([folder.clone()]);
    for _ in 0..2 {
        // It is killed, and so leaves its log behind.
        let server = Server::start_with(|command| command.env("XDG_DATA_HOME", home.path()));
        server.world("prelude", &["secret() = 1"]);
        assert_eq!(paths().count(), 5);
        paths().for_each(|path| assert_eq!(path.metadata().unwrap().permissions().mode() & 0o77, 0, "{path:?}"));
        paths().for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap());
    }
}
