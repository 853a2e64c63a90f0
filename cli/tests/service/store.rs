//! The store's own promises, on each database.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use inferry_ir::Digest;
use inferry_store::{
    Findings, Grounds, HintRow, InstanceKey, InstanceRow, Packed, ReadsRow, Upload, Validity, WorldRow,
};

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

fn hint(key: u32, module: u32) -> HintRow {
    HintRow { key: digest(key), shared_key: digest(key), module: digest(module), provenance: Default::default() }
}

fn replicas_migrate_at_once(database: &Database) {
    for store in RUNTIME.block_on(join_all((0..8).map(|_| database.open()))) {
        assert_eq!(RUNTIME.block_on(store.refs(None)).unwrap(), []);
    }
}

fn a_failed_upload_stores_nothing(database: &Database) {
    let upload = Upload {
        modules: vec![(digest(1), Packed::new(b"module"))],
        hints: vec![hint(2, 1)],
        worlds: vec![WorldRow { id: digest(3), parent: Digest::default(), module: digest(4), age: 1 }],
    };
    RUNTIME.block_on(async { database.open().await.upload(&upload).await }).unwrap_err();
    assert_eq!(["modules", "hints", "worlds"].map(|table| database.count(table)), [0; 3]);
}

fn a_long_chain_is_stored_whole(database: &Database) {
    // More values than one statement may bind.
    let world = |age| WorldRow {
        id: digest(age),
        parent: if age > 1 { digest(age - 1) } else { Digest::default() },
        module: digest(0),
        age,
    };
    let upload = Upload {
        modules: vec![(digest(0), Packed::new(b"module")); 2],
        hints: vec![hint(1, 0); 2],
        worlds: (1..=14_000).rev().map(world).collect(),
    };
    RUNTIME.block_on(async {
        let store = database.open().await;
        store.upload(&upload).await.unwrap();
        store.upload(&upload).await.unwrap();
        assert_eq!(store.lineage(digest(14_000), u32::MAX).await.unwrap(), upload.worlds);
        let mut found = store.find_modules(&(0..3000).map(digest).collect::<Vec<_>>()).await.unwrap();
        found.sort_by_key(|&(key, _)| key != digest(0));
        assert_eq!(found, [(digest(0), digest(0)), (digest(1), digest(0))]);
    });
}

fn an_instance_that_is_known_to_hold_hides_the_others(database: &Database) {
    let key = InstanceKey { digest: digest(10), method_instance: digest(11), context: digest(12) };
    let (known_world, other_world) = (digest(20), digest(21));
    let (code, compiler) = (Packed::new(b"code"), "0".to_owned());
    let first =
        InstanceRow { id: digest(1), key, specialization: digest(13), first_world: known_world, compiler, code };
    let reads = |id| ReadsRow { instance: digest(id), world: known_world, reads: Packed::new(&[id as u8]) };
    let findings = Findings {
        instances: vec![first.clone(), InstanceRow { id: digest(2), ..first }],
        reads: vec![reads(1), reads(2)],
        validities: vec![Validity { instance: digest(2), key, world: known_world, first_age: 1, age: 2 }],
        ..Findings::default()
    };
    RUNTIME.block_on(async {
        let store = database.open().await;
        store.save(&findings).await.unwrap();
        let candidates = async |world| {
            let found = store.candidates(key.digest, world, 10).await.unwrap().into_iter();
            found.map(|it| (it.id, it.grounds)).collect::<Vec<_>>()
        };
        assert_eq!(candidates(known_world).await, [(digest(2), Grounds::Known { first_age: 1 })]);
        let known = store.known_instances(known_world, 10).await.unwrap();
        assert_eq!(known.iter().map(|it| (it.key, it.id)).collect::<Vec<_>>(), [(key.digest, digest(2))]);
        let among = async |world, key| store.known_among(world, &[digest(99), key]).await.unwrap().len();
        assert_eq!((among(known_world, key.digest).await, among(other_world, key.digest).await), (1, 0));
        assert_eq!(among(known_world, digest(98)).await, 0);
        let unchecked = [2, 1].map(|id| (digest(id), Grounds::Reads { reads: reads(id).reads, world: known_world }));
        assert_eq!(candidates(other_world).await, unchecked);
        assert_eq!(store.keys_since(SystemTime::UNIX_EPOCH, 1).await.unwrap(), [key.digest]);
        assert_eq!(store.keys_since(SystemTime::now() + Duration::from_secs(3600), 10).await.unwrap(), []);
    });
}
