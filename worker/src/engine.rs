//! A compiler, with all that refers to its terms. Its memory is reclaimed by replacing the whole with a new one;
//! requests that have begun keep the old one until they end.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use inferry_compiler::{Compiler, Handle};
use inferry_ir::{Digest, Universe};
use moka::{policy::EvictionPolicy, sync::Cache};

use crate::{
    answers::KnownAnswers, audit::Audit, code::CodeInstance, instances::Placed, ledger::Ledger, stored::Prefetched,
    worlds::Linked,
};

/// A world shares most of its memory with its parent, so worlds are counted rather than weighed.
const MAX_WORLDS: u64 = 4096;

pub(crate) struct Engine {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) compiler: Compiler,
    pub(crate) worlds: Cache<Digest, Arc<Linked>>,
    /// By world and instance key.
    pub(crate) instances: Cache<(Digest, Digest), Arc<Placed>>,
    /// By instance key and the compiler's name for it, which finds it in any world where it holds.
    pub(crate) compiled: Cache<(Digest, Handle), Arc<CodeInstance>>,
    /// By world.
    pub(crate) prefetched: Cache<Digest, Arc<Prefetched>>,
    pub(crate) answers: KnownAnswers,
    /// The encoded size of the modules and answers that were taken in, which the compiler does not count.
    absorbed: AtomicUsize,
}

/// A cache of at most `bytes` that drops what was least recently used.
pub(crate) fn weighed_cache<K, V>(bytes: u64, size: fn(&V) -> usize) -> Cache<K, Arc<V>>
where
    K: Eq + std::hash::Hash + Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    let weigher = move |_: &K, value: &Arc<V>| size(value).try_into().unwrap_or(u32::MAX);
    Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(bytes).weigher(weigher).build()
}

impl Engine {
    pub(crate) fn new(ledger: Arc<Ledger>, audit: Arc<Audit>, instance_bytes: u64) -> Self {
        Self {
            ledger,
            audit,
            compiler: Compiler::default(),
            worlds: Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(MAX_WORLDS).build(),
            instances: weighed_cache(instance_bytes / 3, |placed: &Placed| placed.instance.size()),
            compiled: weighed_cache(instance_bytes / 3, CodeInstance::size),
            prefetched: weighed_cache(instance_bytes / 3, Prefetched::size),
            answers: KnownAnswers::default(),
            absorbed: AtomicUsize::new(0),
        }
    }

    pub(crate) fn universe(&self) -> &Universe {
        self.compiler.universe()
    }

    pub(crate) fn absorb(&self, bytes: usize) {
        self.absorbed.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn footprint(&self) -> u64 {
        (self.compiler.footprint() + self.absorbed.load(Ordering::Relaxed)) as u64
    }
}
