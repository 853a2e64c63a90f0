//! The store's own promises, on each database.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use inferry_ir::Digest;
use inferry_store::{Findings, InstanceKey, InstanceRow, Packed, Upload, Validity, WorldRow, open};

use crate::database::{Database, RUNTIME, on_both_databases};

on_both_databases!(
    replicas_migrate_at_once,
    a_failed_upload_stores_nothing,
    a_long_chain_is_stored_whole,
    an_instance_that_is_known_to_hold_hides_the_others,
);

fn digest(number: u32) -> Digest {
    Digest::of(&number.to_le_bytes())
}

fn replicas_migrate_at_once(database: &Database) {
    for store in RUNTIME.block_on(join_all((0..8).map(|_| open(&database.url)))) {
        RUNTIME.block_on(store.unwrap().ping()).unwrap();
    }
}

fn a_failed_upload_stores_nothing(database: &Database) {
    let upload = Upload {
        modules: vec![(digest(1), Packed::new(b"module"))],
        hints: vec![(digest(2), digest(1))],
        worlds: vec![WorldRow { id: digest(3), parent: Digest::default(), module: digest(4), age: 1 }],
    };
    RUNTIME.block_on(async { open(&database.url).await.unwrap().upload(&upload).await }).unwrap_err();
    assert_eq!(["modules", "hints", "worlds"].map(|table| database.count(table)), [0; 3]);
}

fn a_long_chain_is_stored_whole(database: &Database) {
    // More values than one statement may bind.
    let world = |age| WorldRow { id: digest(age), parent: digest(age - 1), module: digest(0), age };
    let upload = Upload {
        modules: vec![(digest(0), Packed::new(b"module")); 2],
        hints: vec![(digest(1), digest(0)); 2],
        worlds: (1..=14_000).rev().map(world).collect(),
    };
    RUNTIME.block_on(async {
        let store = open(&database.url).await.unwrap();
        store.upload(&upload).await.unwrap();
        store.upload(&upload).await.unwrap();
        assert_eq!(store.lineage(digest(14_000)).await.unwrap(), upload.worlds);
        let mut found = store.find_modules(&(0..3000).map(digest).collect::<Vec<_>>()).await.unwrap();
        found.sort_by_key(|&(key, _)| key != digest(0));
        assert_eq!(found, [(digest(0), digest(0)), (digest(1), digest(0))]);
    });
}

fn an_instance_that_is_known_to_hold_hides_the_others(database: &Database) {
    let key = InstanceKey { digest: digest(10), method_instance: digest(11), context: digest(12) };
    let (known_world, other_world) = (digest(20), digest(21));
    let instance = |id| InstanceRow { id: digest(id), key, first_world: known_world, code: Packed::new(b"code") };
    let findings = Findings {
        answers: Vec::new(),
        instances: vec![instance(1), instance(2)],
        reads: vec![(digest(1), Packed::new(b"first")), (digest(2), Packed::new(b"second"))],
        validities: vec![Validity { instance: digest(2), key, world: known_world, age: 1 }],
    };
    RUNTIME.block_on(async {
        let store = open(&database.url).await.unwrap();
        store.save(&findings).await.unwrap();
        let candidates = async |world| {
            let found = store.candidates(key.digest, world).await.unwrap().into_iter();
            let mut found: Vec<_> = found.map(|it| (it.reads.map(|reads| reads.unpack().unwrap()), it.id)).collect();
            found.sort();
            found
        };
        assert_eq!(candidates(known_world).await, [(None, digest(2))]);
        let known = store.known_instances(known_world, 10).await.unwrap();
        assert_eq!(known.iter().map(|(key, it)| (*key, it.id)).collect::<Vec<_>>(), [(key.digest, digest(2))]);
        let unchecked = [(Some(b"first".to_vec()), digest(1)), (Some(b"second".to_vec()), digest(2))];
        assert_eq!(candidates(other_world).await, unchecked);
        assert_eq!(store.keys_since(SystemTime::UNIX_EPOCH, 1).await.unwrap(), [key.digest]);
        assert_eq!(store.keys_since(SystemTime::now() + Duration::from_secs(3600), 10).await.unwrap(), []);
    });
}
