//! Eviction, collection, damage, audits and purges.

use std::{thread, time::SystemTime};

use inferry_ir::Digest;
use inferry_proto::v1::{self, CacheOutcome, Verdict};
use inferry_store::{Eviction, Findings, Removal, Validity};
use serde_json::json;

use crate::{
    access::token,
    database::{Database, RUNTIME, on_both_databases},
    refs::update,
    server::{Server, eventually, file, refusal, reply, stdout_of},
};

on_both_databases!(
    what_was_least_recently_used_is_evicted,
    only_unnamed_worlds_are_collected,
    collection_beside_uploads_breaks_no_named_world,
    damage_is_counted_and_mended,
    a_purge_takes_only_what_it_names,
    uploads_stop_at_their_quota_and_leave_room_for_code,
);

const PROGRAM: &str = "leaf(%x) = %x * 1234\ntop(%x) = leaf(%x)";
const EDIT: &str = "leaf(%x) = %x * 5678";
const TOP: &str = "top(Int64)";

fn purge_unused(server: &Server) -> reqwest::blocking::RequestBuilder {
    server.post_json("/v1/purge", &json!({ "idleSeconds": 0 }))
}

fn what_was_least_recently_used_is_evicted(database: &Database) {
    let start = || Server::start_with(|command| command.args(["--cache-size", "1", "--database", &database.url]));
    let server = start();
    let world = server.world("prelude", &["f(::Val{N}) where N = N"]);
    let [stale, idle] = ["stale", "idle"].map(|name| server.world("prelude", &[&format!("{name}() = 1")]));
    server.call::<v1::UpdateRefResponse>("/v1/refs/update", &update("kept", "", &idle.id));
    let signature = |index: usize| format!("f(Val{{{index}}})");
    for index in 0..900 {
        server.compile(&world, &signature(index));
        if index % 100 == 0 {
            server.compile(&world, &signature(0));
            server.statistics();
        }
        if index == 200 {
            database.rows(&format!("UPDATE worlds SET used_at = 0 WHERE id IN ('{}', '{}')", stale.id, idle.id));
        }
    }
    server.stop();

    let server = start();
    let outcomes = [0, 1, 899].map(|index| server.compile(&world, &signature(index)).cache());
    assert_eq!(outcomes, [CacheOutcome::Database, CacheOutcome::Compiled, CacheOutcome::Database]);
    assert_eq!(server.miss(&world, &signature(350)).findings[0].verdict(), Verdict::Evicted);
    server.compile(&idle, "idle()");
    refusal(server.get(&format!("/v1/worlds/{}/history", stale.id)), 404, "UNKNOWN_WORLD");
}

fn only_unnamed_worlds_are_collected(database: &Database) {
    let (server, other) = (Server::start(database), Server::start(database));
    let named = server.world("prelude", &[PROGRAM, EDIT]);
    let unnamed = other.world(&named.id, &["extra() = 1"]);
    server.call::<v1::UpdateRefResponse>("/v1/refs/update", &update("main", "", &named.id));
    assert_eq!(reply::<v1::PurgeResponse>(purge_unused(&server)).worlds, 1);
    assert_eq!([database.count("worlds"), database.count("modules")], [3, 3]);
    assert!(Server::start(database).compile(&named, TOP).text.contains("5678"));

    // The other server still has the world in memory, and must not build on it or name it.
    let child = json!({ "parent": unnamed.id, "modules": [{ "file": { "text": "more() = 1" } }] });
    refusal(other.post_json("/v1/worlds", &child), 404, "UNKNOWN_WORLD");
    refusal(other.post_json("/v1/refs/update", &update("late", "", &unnamed.id)), 404, "UNKNOWN_WORLD");
    assert_eq!(other.world(&named.id, &["extra() = 1"]), unnamed);
    assert!(server.compile(&unnamed, "extra()").text.contains("return 1"));
}

fn collection_beside_uploads_breaks_no_named_world(database: &Database) {
    let server = Server::start(database);
    server.world("prelude", &[PROGRAM]);
    let keep = database.rows("SELECT id FROM worlds WHERE age = 1")[0][0].parse().unwrap();
    let post = |path: &str, request| server.post_json(path, &request).send().unwrap();
    thread::scope(|scope| {
        let client = scope.spawn(|| {
            for index in 0..30 {
                let modules =
                    [format!("f() = {index}"), PROGRAM.to_owned()].map(|text| json!({ "file": { "text": text } }));
                let name =
                    |world: &str| post("/v1/refs/update", update(&format!("r{index}"), "", world)).status() == 200;
                let attempt = || {
                    let created =
                        post("/v1/worlds", json!({ "parent": "prelude", "modules": modules })).text().unwrap();
                    serde_json::from_str::<v1::CreateWorldResponse>(&created).is_ok_and(|it| name(&it.worlds[1].id))
                };
                assert!((0..100).any(|_| attempt()));
            }
        });
        // A purge's reply waits for the leases, so it would seldom meet an upload.
        let store = RUNTIME.block_on(database.open());
        while !client.is_finished() {
            let (now, cause) = (SystemTime::now(), Removal::Purged);
            let eviction = Eviction {
                bytes: u64::MAX,
                used_by: now,
                worlds_used_by: now,
                only_worlds: false,
                keep,
                records: 0,
                cause,
            };
            _ = RUNTIME.block_on(store.evict(eviction));
        }
    });
    let server = Server::start(database);
    for index in 0..30 {
        let world = v1::World { id: format!("r{index}"), ..Default::default() };
        assert!(server.compile(&world, "f()").text.contains(&format!("return {index}")));
    }
}

fn damage_is_counted_and_mended(database: &Database) {
    let server = Server::start(database);
    let (old, new) = (server.world("prelude", &[PROGRAM]), server.world("prelude", &[PROGRAM, EDIT]));
    let [stale, right] = [&old, &new].map(|world| server.compile(world, TOP));
    server.stop();
    // Each would make the old code pass for the new world's.
    let reads = format!("SELECT reads FROM instance_reads WHERE instance = '{}'", right.id);
    let damages = [
        format!("UPDATE instance_worlds SET instance = '{}'", stale.id),
        format!(
            "UPDATE instance_reads SET reads = ({reads}), saved_at = saved_at + 100000 WHERE instance = '{}'; DELETE FROM instance_worlds",
            stale.id
        ),
    ];
    for damage in damages {
        database.rows(&damage);
        let server = Server::start(database);
        assert_eq!(server.compile(&new, TOP).text, right.text);
        assert_eq!(server.statistics().damaged, 1, "{damage}");
        server.stop();
        let server = Server::start(database);
        assert_eq!(server.compile(&old, TOP).text, stale.text);
        assert_eq!(server.miss(&old, TOP).findings[0].verdict(), Verdict::Damaged);
        server.stop();
    }

    let other_content = format!("SELECT content FROM modules WHERE digest = '{}'", old.module);
    let damages = [
        (format!("UPDATE modules SET content = ({other_content}) WHERE digest = '{}'", new.module), "UNKNOWN_MODULE"),
        (format!("UPDATE worlds SET module = '{}' WHERE id = '{}'", old.module, new.id), "UNKNOWN_WORLD"),
    ];
    for (damage, reason) in damages {
        database.rows(&damage);
        let server = Server::start(database);
        refusal(
            server.post_json("/v1/compile", &json!({ "world": new.id, "signature": { "text": TOP } })),
            404,
            reason,
        );
        assert_eq!(server.statistics().damaged, 1);
        server.world(&old.id, &[EDIT]);
        assert_eq!(Server::start(database).compile(&new, TOP).text, right.text);
    }
}

#[test]
fn an_audit_finds_a_wrong_hit_and_no_right_one() {
    let database = Database::sqlite();
    let start = |share| Server::start_with(|command| command.args(["--audit", share, "--database", &database.url]));
    let server = start("0.25");
    let (old, new) = (server.world("prelude", &[PROGRAM]), server.world("prelude", &[PROGRAM, EDIT]));
    let stale: Digest = [(); 100].map(|()| server.compile(&old, TOP))[0].id.parse().unwrap();
    let statistics = server.statistics();
    assert!((23..=27).contains(&statistics.audited) && statistics.audit_differences == 0, "{statistics:?}");
    server.stop();

    // What a fault in the compiler might write: a well-formed claim that the old code holds in the new world.
    RUNTIME.block_on(async {
        let store = database.open().await;
        let key = store.instance(stale).await.unwrap().unwrap().key;
        let claim = Validity { instance: stale, key, world: new.id.parse().unwrap(), first_age: 2, age: 3 };
        store.save(&Findings { validities: vec![claim], ..Findings::default() }).await.unwrap();
    });
    let server = start("1");
    server.compile(&new, TOP);
    let report = stdout_of(&mut server.command(&["cache", "stats"]));
    assert!(report.contains(&format!("`{TOP}` in world {}: the cache gave instance {stale}", new.id)), "{report}");
    assert_eq!(server.metric("inferry_audit_differences_total"), 1);
}

fn a_purge_takes_only_what_it_names(database: &Database) {
    let server = Server::start(database);
    let (old, new) = (server.world("prelude", &[PROGRAM]), server.world("prelude", &[PROGRAM, EDIT]));
    [&old, &new].iter().for_each(|world| _ = server.compile(world, TOP));
    let request = json!({ "world": old.id, "signature": { "text": TOP }, "context": { "noInlining": true } });
    let in_other_context = || server.call::<v1::CompileResponse>("/v1/compile", &request).instances[0].cache();
    in_other_context();
    let contexts = server.statistics().contexts;
    assert_eq!(contexts.iter().map(|it| it.instances).collect::<Vec<_>>(), [2, 1]);
    for selection in [["--context", &contexts[1].context], ["--world", &old.id]] {
        let printed = stdout_of(server.command(&["cache", "purge"]).args(selection));
        assert_eq!(printed, "purged: instances 1, memos 0, worlds 0\n");
    }
    assert_eq!([server.compile(&old, TOP).cache(), in_other_context()], [CacheOutcome::Compiled; 2]);
    server.stop();
    assert_eq!(Server::start(database).compile(&new, TOP).cache(), CacheOutcome::Database);
}

fn uploads_stop_at_their_quota_and_leave_room_for_code(database: &Database) {
    const CAP: u64 = 1 << 20;
    let [guest, writer] = ["guest", "write"].map(|scope| token(&database.url, "default", scope));
    let server = Server::process("serve", "127.0.0.1:0", &database.url, "--cache-size 1");
    let post = |token: &str, path, request| server.post_json(path, &request).bearer_auth(token);
    let upload = |token: &str, seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let noise: String = (0..40_000).map(|_| random.alphanumeric()).collect();
        let modules = [json!({ "file": file(&format!("# {noise}\nf(%x) = %x + {seed}")) })];
        post(token, "/v1/worlds", json!({ "parent": "prelude", "modules": modules }))
    };
    let stored = || reply::<v1::GetStatisticsResponse>(server.get("/v1/statistics").bearer_auth(&writer));
    let first = reply::<v1::CreateWorldResponse>(upload(&writer, 0)).worlds.remove(0);
    reply::<v1::UpdateRefResponse>(post(&writer, "/v1/refs/update", update("main", "", &first.id)));
    for (token, mut seeds, quota) in [(&guest, 1..100, CAP / 2), (&writer, 100..200, CAP / 4 * 3)] {
        let refused = seeds.find(|&seed| upload(token, seed).send().unwrap().status() != 200).unwrap();
        assert!(refusal(upload(token, refused), 422, "QUOTA_EXCEEDED").contains(&format!("quota of {quota}")));
        assert!((quota - 40_000..=quota).contains(&stored().stored_bytes), "{:?}", stored());
    }
    let name = |at| post(&writer, "/v1/refs/update", update(&format!("r{at}"), "", &first.id));
    let refused = (0..100).find(|&at| name(at).send().unwrap().status() != 200).unwrap();
    refusal(name(refused), 422, "QUOTA_EXCEEDED");

    // What is stored can be sent again, and code is still saved.
    reply::<v1::CreateWorldResponse>(upload(&guest, 0));
    reply::<v1::CompileResponse>(post(
        &guest,
        "/v1/compile",
        json!({ "world": "main", "signature": { "text": "f(Int64)" } }),
    ));
    assert_eq!(stored().instances, 1);

    database.rows("UPDATE worlds SET used_at = 0");
    eventually(|| upload(&writer, 300).send().unwrap().status() == 200);
    assert!(stored().worlds_collected > 0 && stored().instances == 1);
    assert_eq!(database.rows(&format!("SELECT id FROM worlds WHERE id = '{}'", first.id)).len(), 1);
}
