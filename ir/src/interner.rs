//! A concurrent, append-only table that gives equal keys the same index.

use std::{
    hash::{BuildHasher, Hash},
    sync::atomic::{AtomicU64, Ordering},
};

use hashbrown::HashTable;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

/// Roughly what an entry takes, with its share of the tables and what is remembered about it.
pub const INTERNED_BYTES: usize = 256;

const SHARDS: usize = 32;
const RECENT: usize = 4096;

/// Indices depend on arrival order, so they must never reach output, an ordering or a stored key.
pub struct Interner<K, V = ()> {
    entries: boxcar::Vec<(K, V)>,
    shards: [Mutex<HashTable<(u32, u32)>>; SHARDS],
    /// Keys that were asked for lately, which are found without a lock: each a part of its hash, and 1 + its index.
    recent: Box<[AtomicU64]>,
}

impl<K, V> Default for Interner<K, V> {
    fn default() -> Self {
        let recent = std::iter::repeat_with(AtomicU64::default).take(RECENT).collect();
        Self { entries: boxcar::Vec::new(), shards: Default::default(), recent }
    }
}

impl<K: Hash + Eq, V> Interner<K, V> {
    /// The index of `key`. `describe` runs under a lock when the key is new, so it may read but not intern.
    pub fn intern(&self, key: K, describe: impl FnOnce(&K) -> V) -> u32 {
        let full = FxBuildHasher.hash_one(&key);
        let (short, recent) = (full as u32, &self.recent[(full >> 48) as usize % RECENT]);
        let known = recent.load(Ordering::Acquire);
        if (known >> 32) as u32 == short
            && let Some(index) = (known as u32).checked_sub(1)
            && self.get(index).0 == key
        {
            return index;
        }
        let index = self.find_or_add(full, key, describe);
        recent.store(u64::from(short) << 32 | u64::from(index + 1), Ordering::Release);
        index
    }

    fn find_or_add(&self, full: u64, key: K, describe: impl FnOnce(&K) -> V) -> u32 {
        let short = full as u32;
        let spread = |short: u32| u64::from(short).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut shard = self.shards[(full >> 40) as usize % SHARDS].lock();
        if let Some(&(_, index)) = shard.find(spread(short), |&(hash, index)| hash == short && self.get(index).0 == key)
        {
            return index;
        }
        let value = describe(&key);
        crate::supervision::charge(INTERNED_BYTES);
        let index = u32::try_from(self.entries.push((key, value))).expect("an interner is replaced before it is full");
        shard.insert_unique(spread(short), (short, index), |&(hash, _)| spread(hash));
        index
    }

    #[inline]
    pub fn get(&self, index: u32) -> &(K, V) {
        &self.entries[index as usize]
    }

    pub fn count(&self) -> usize {
        self.entries.count()
    }
}
