//! A compiler, with all that refers to its terms. Its memory is reclaimed by replacing the whole with a new one;
//! requests that have begun keep the old one until they end.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use inferry_compiler::{Compiler, Handle};
use inferry_ir::{Digest, Universe};
use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::{
    Settings, answers::SharedAnswers, audit::Audit, code::CodeInstance, error::Result, flights::Flights,
    instances::Placed, ledger::Ledger, sil, stored::Prefetched, worlds::Linked,
};

/// A world shares most of its memory with its parent, so worlds are counted rather than weighed.
const MAX_WORLDS: u64 = 4096;

pub(crate) struct Engine {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) settings: Settings,
    /// The tenant's generation in the store. All that the engine holds is from this one.
    pub(crate) generation: u64,
    /// Whether the process cannot tell if that is still the latest.
    pub(crate) has_lost_lease: AtomicBool,
    /// Whether another has taken its place.
    pub(crate) is_retired: AtomicBool,
    pub(crate) compiler: Compiler,
    pub(crate) worlds: Cache<Digest, Arc<Linked>>,
    /// By world and instance key.
    pub(crate) instances: Cache<(Digest, Digest), Arc<Placed>>,
    /// By instance key and the compiler's name for it, which finds it in any world where it holds.
    pub(crate) compiled: Cache<(Digest, Handle), Arc<CodeInstance>>,
    /// By world.
    pub(crate) prefetched: Cache<Digest, Arc<Prefetched>>,
    pub(crate) prefetching: Flights<Result<Arc<Prefetched>>>,
    /// Functions of SIL, by their keys.
    pub(crate) functions: Cache<Digest, Arc<inferry_sil::Entry>>,
    pub(crate) answers: SharedAnswers,
    /// Those that have been reported and queued for removal.
    pub(crate) damaged_memos: Mutex<FxHashSet<Digest>>,
    /// Roughly what the modules and answers that were taken in hold, which the compiler does not count.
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
    pub(crate) fn new(ledger: Arc<Ledger>, audit: Arc<Audit>, settings: Settings, generation: u64) -> Self {
        let share = settings.eighth_of_memory() / 4;
        Self {
            ledger,
            audit,
            settings,
            generation,
            has_lost_lease: false.into(),
            is_retired: false.into(),
            prefetching: Flights::new(),
            compiler: Compiler::new(settings.limits),
            worlds: Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(MAX_WORLDS).build(),
            instances: weighed_cache(share, |placed: &Placed| placed.instance.size()),
            compiled: weighed_cache(share, CodeInstance::size),
            prefetched: weighed_cache(share, Prefetched::size),
            functions: weighed_cache(share, sil::size_of_entry),
            answers: SharedAnswers::default(),
            damaged_memos: Mutex::default(),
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
        let caches = [self.instances.weighted_size(), self.compiled.weighted_size(), self.prefetched.weighted_size()];
        let caches = caches.iter().sum::<u64>() + self.functions.weighted_size();
        (self.compiler.footprint() + self.absorbed.load(Ordering::Relaxed)) as u64 + caches
    }
}
