//! Worlds, the code cache and the thread pool around the compiler.
//!
//! A [`Worker`] has a [`Tenant`] for each customer, which takes and gives the messages of `inferry.v1`. Tenants share
//! threads and a budget of memory, and nothing that a client supplied. A worker keeps no state that matters: modules
//! and worlds are in the store before a reply names them, and everything else can be worked out again.

mod account;
mod answers;
mod audit;
mod batch;
mod code;
mod diagnosis;
mod engine;
mod error;
mod explain;
mod flights;
mod history;
mod inspect;
mod instances;
mod journal;
mod ledger;
mod listing;
mod load;
mod memory;
mod metrics;
mod misses;
mod modules;
mod pool;
mod purge;
mod quota;
mod refs;
mod sarif;
mod scouting;
mod search;
mod session;
mod sil;
mod spans;
mod statistics;
mod stored;
mod supplier;
mod tenant;
mod upkeep;
mod worlds;

use std::{num::NonZero, sync::Arc, thread};

pub use inferry_compiler::Limits;
use inferry_ir::Digest;
use inferry_proto::v1;
use inferry_store::{Database, Discard};
use moka::sync::Cache;
use parking_lot::{Mutex, RwLock};
use prometheus_client::registry::Registry;
use rustc_hash::FxHashMap;

pub use account::{Call, Progress};
use error::Result;
pub use error::{Error, Reason};
pub use journal::{Journal, Pages};
use metrics::Metrics;
pub use metrics::seconds_histogram;
use pool::Pool;
pub use spans::tracer;
pub use supplier::Supplier;
pub use tenant::Tenant;

/// The stack that the runtime's threads should have. With less, deep compiles spend time growing theirs.
pub const STACK_BYTES: usize = 16 << 20;

/// The tenant of a server that has no tokens.
pub const DEFAULT_TENANT: &str = "default";

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many requests are worked on at once. One tenant gets at most three quarters.
    pub threads: NonZero<usize>,
    /// An eighth is for replies, and the rest for all tenants' compilers and instances.
    pub memory_mib: NonZero<u32>,
    /// The cap on what the store holds for each tenant.
    pub cache_mib: NonZero<u32>,
    /// The share of hits, from 0 to 1, that are compiled again from nothing and compared.
    pub audit: f64,
    pub limits: Limits,
    /// The most signatures or entries in one request.
    pub longest_batch: u32,
    /// The size of one reply, or of one result of a batch.
    pub reply_bytes: usize,
    /// Has the allocator return what is free to the system.
    pub release_memory: fn(),
}

impl Default for Settings {
    fn default() -> Self {
        // Threads also wait for the database, and a few long compiles should not hold up the short ones.
        let cores = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
        Self {
            threads: cores.saturating_add(cores.get()),
            memory_mib: const { NonZero::new(4096).unwrap() },
            cache_mib: const { NonZero::new(10_240).unwrap() },
            audit: 0.0,
            limits: Limits::default(),
            longest_batch: 200_000,
            reply_bytes: 256 << 20,
            release_memory: || (),
        }
    }
}

impl Settings {
    /// How many cores the threads are meant for.
    pub(crate) fn cores(self) -> usize {
        self.threads.get().div_ceil(2)
    }

    pub fn eighth_of_memory(self) -> u64 {
        u64::from(self.memory_mib.get()) << 17
    }
}

/// A handle that is cheap to clone. It must be used inside a tokio runtime.
#[derive(Clone)]
pub struct Worker(Arc<Shared>);

struct Shared {
    settings: Settings,
    database: Option<Database>,
    metrics: Metrics,
    pool: Pool,
    journal: Journal,
    /// Worlds never change, so a reply without needs stays right for ever. A key covers the tenant.
    /// They are kept encoded, which takes far less room.
    replies: Cache<Digest, Arc<Vec<u8>>>,
    tenants: RwLock<FxHashMap<Arc<str>, Arc<tenant::State>>>,
    memory: Mutex<memory::Watch>,
    /// Held while a tenant is opened.
    opening: tokio::sync::Mutex<()>,
}

/// Roughly what a cache takes for an entry, beside its value.
const ENTRY_BYTES: usize = 256;

impl Worker {
    /// Without a database it keeps nothing, as suits a process that compiles once. `process` has its name and role.
    pub fn new(database: Option<Database>, settings: Settings, process: v1::Process) -> Self {
        let reply_size = |reply: &Vec<u8>| reply.len() + ENTRY_BYTES;
        let metrics = Metrics::new(load::Load::new(settings.cores()));
        let process = v1::Process { threads: settings.threads.get() as u32, ..process };
        Self(Arc::new(Shared {
            pool: Pool::new(settings.threads, metrics.load.clone()),
            journal: Journal::start(database.clone(), process, metrics.load.clone()),
            replies: engine::weighed_cache(settings.eighth_of_memory(), reply_size),
            tenants: RwLock::default(),
            memory: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            settings,
            database,
            metrics,
        }))
    }

    pub fn settings(&self) -> Settings {
        self.0.settings
    }

    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.metrics.register(registry);
    }

    /// Brings the gauges up to date that no work changes.
    pub fn refresh_metrics(&self) {
        self.0.metrics.load.resident_bytes.set(memory::resident_bytes() as i64);
    }

    /// For one request. It is served nothing that was purged before this call.
    pub async fn tenant(&self, name: &str, is_guest: bool) -> Result<Tenant> {
        let state = self.open_tenant(name).await?;
        Ok(Tenant { shared: self.0.clone(), purges: state.hold_lease().await, state, is_guest })
    }

    async fn open_tenant(&self, name: &str) -> Result<Arc<tenant::State>> {
        let known = || self.0.tenants.read().get(name).cloned();
        if let Some(state) = known() {
            return Ok(state);
        }
        let _opening = self.0.opening.lock().await;
        if let Some(state) = known() {
            return Ok(state);
        }
        let store = self.0.database.as_ref().map_or_else(|| Arc::new(Discard) as _, |database| database.store(name));
        let state = Arc::new(tenant::State::open(&self.0, name, store).await?);
        self.0.tenants.write().insert(name.into(), state.clone());
        Ok(state)
    }

    /// Saves what is not yet saved, and closes the database.
    pub async fn close(self) -> Result<()> {
        let (tenants, mut saved) = (self.0.tenants.read().values().cloned().collect::<Vec<_>>(), Ok(()));
        for tenant in tenants {
            saved = saved.and(tenant.ledger.close().await);
        }
        self.0.journal.close().await;
        if let Some(database) = &self.0.database {
            database.close().await;
        }
        saved
    }
}
