//! Worlds, the code cache and the thread pool around the compiler.
//!
//! A [`Worker`] takes and gives the messages of `inferry.v1`. It keeps no state that matters: modules and worlds are
//! in the store before a reply names them, and everything else can be worked out again.
//!
//! A compile is answered by the first of these that can: the reply to an equal request, an equal request in flight,
//! an instance in memory, an instance in the store, the compiler. All but the first two run on the pool.

mod answers;
mod audit;
mod code;
mod diagnosis;
mod engine;
mod error;
mod explain;
mod flights;
mod history;
mod instances;
mod ledger;
mod listing;
mod misses;
mod modules;
mod pool;
mod refs;
mod session;
mod statistics;
mod stored;
mod telemetry;
mod upkeep;
mod worlds;

use std::{
    mem,
    num::NonZero,
    sync::{Arc, atomic::AtomicBool},
    thread,
};

use futures_util::{Stream, StreamExt, stream};
use inferry_ir::{Digest, Digester};
use inferry_proto::v1::{self, CacheOutcome, compile_batch_response::Outcome};
use inferry_store::SharedStore;
use moka::sync::Cache;
use opentelemetry::Context;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use prost::Message;

use audit::Audit;
use engine::Engine;
use error::Result;
pub use error::{Error, Reason};
use flights::Flights;
use ledger::Ledger;
use pool::Pool;
pub use telemetry::{seconds_histogram, tracer};

/// The stack that the runtime's threads should have. With less, deep compiles spend time growing theirs.
pub const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many requests are worked on at once.
    pub threads: NonZero<usize>,
    /// An eighth is for replies, an eighth for instances, and the rest for the compiler.
    pub memory_mib: NonZero<u32>,
    /// The cap on what the store holds.
    pub cache_mib: NonZero<u32>,
    /// The share of hits, from 0 to 1, that are compiled again from nothing and compared.
    pub audit: f64,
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
        }
    }
}

impl Settings {
    fn eighth_of_memory(self) -> u64 {
        u64::from(self.memory_mib.get()) << 17
    }
}

/// A handle that is cheap to clone. It must be used inside a tokio runtime.
#[derive(Clone)]
pub struct Worker(Arc<State>);

struct State {
    settings: Settings,
    ledger: Arc<Ledger>,
    audit: Arc<Audit>,
    engine: Mutex<Arc<Engine>>,
    pool: Pool,
    flights: Flights<Result<Arc<v1::CompileResponse>>>,
    /// Worlds never change, so a reply without needs stays right for ever.
    replies: Cache<Digest, Arc<v1::CompileResponse>>,
}

/// Roughly how much larger a message is in memory than encoded.
const DECODED_SIZE_FACTOR: usize = 8;

impl Worker {
    pub async fn start(store: SharedStore, settings: Settings) -> Result<Self> {
        let ledger = Ledger::open(store, u64::from(settings.cache_mib.get()) << 20).await?;
        let audit = Arc::new(Audit::new(settings.audit));
        let reply_size = |reply: &v1::CompileResponse| reply.encoded_len() * DECODED_SIZE_FACTOR;
        Ok(Self(Arc::new(State {
            engine: Mutex::new(Arc::new(Engine::new(ledger.clone(), audit.clone(), settings.eighth_of_memory()))),
            pool: Pool::new(settings.threads),
            flights: Flights::new(),
            replies: engine::weighed_cache(settings.eighth_of_memory(), reply_size),
            settings,
            audit,
            ledger,
        })))
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.ledger.metrics.register(registry);
    }

    pub async fn check_database(&self) -> Result<()> {
        Ok(self.0.ledger.store.ping().await?)
    }

    /// Saves what is not yet saved, and closes the store.
    pub async fn close(self) -> Result<()> {
        self.0.ledger.flush().await?;
        self.0.ledger.save_uses().await?;
        self.0.ledger.store.close().await;
        Ok(())
    }

    pub async fn find_modules(&self, request: v1::FindModulesRequest) -> Result<v1::FindModulesResponse> {
        Ok(v1::FindModulesResponse { digests: modules::find(&*self.0.ledger.store, &request.keys).await? })
    }

    pub async fn create_world(&self, request: v1::CreateWorldRequest) -> Result<v1::CreateWorldResponse> {
        self.on_pool(|engine, _| engine.create_world(request)).await
    }

    /// The spans of the work become children of the one in `trace`.
    pub async fn compile(&self, mut request: v1::CompileRequest, trace: Context) -> Result<v1::CompileResponse> {
        session::require_targets(&request)?;
        // A reply is remembered for the world that a ref names now, not for the ref.
        if refs::is_name(&request.world) {
            request.world = refs::resolve(&self.0.ledger, &request.world).await?.to_string();
        }
        let answers = mem::take(&mut request.answers);
        let key = Digester::new("request").bytes(&request.encode_to_vec()).finish();
        let answered = answers::digest(&answers);
        request.answers = answers;
        self.reply(key, answered, move |engine, audited, cancelled| {
            let (session, targets) = engine.open_request(request, trace)?;
            session.compile(&targets, audited, cancelled)
        })
        .await
    }

    /// Work goes on only while the stream is polled, so a slow reader holds it back.
    pub async fn compile_batch(
        &self,
        request: v1::CompileBatchRequest,
        trace: Context,
    ) -> Result<impl Stream<Item = v1::CompileBatchResponse> + use<>> {
        let answered = answers::digest(&request.answers);
        let (session, items) = self.on_pool(|engine, _| engine.open_batch(request, trace)).await?;
        let (worker, session) = (self.clone(), Arc::new(session));
        let results = stream::iter((0..).zip(items)).map(move |(index, item)| {
            let (worker, session) = (worker.clone(), session.clone());
            async move {
                let result = async {
                    let (key, target) = item?;
                    worker
                        .reply(key, answered, move |_, audited, cancelled| {
                            session.compile(&[target], audited, cancelled)
                        })
                        .await
                };
                let outcome = result.await.map_or_else(|error| Outcome::Error(error.into()), Outcome::Response);
                v1::CompileBatchResponse { index, outcome: Some(outcome) }
            }
        });
        // Half of the threads, which is one for each core, so that other requests get their turn.
        Ok(results.buffer_unordered(self.0.settings.threads.get().div_ceil(2)))
    }

    pub async fn get_instance(&self, request: v1::GetInstanceRequest) -> Result<v1::GetInstanceResponse> {
        self.0.ledger.flush().await?;
        self.on_pool(move |engine, _| engine.get_instance(&request)).await
    }

    pub async fn diff_worlds(&self, request: v1::DiffWorldsRequest) -> Result<v1::DiffWorldsResponse> {
        self.on_pool(move |engine, _| engine.diff_worlds(&request)).await
    }

    pub async fn get_history(&self, request: v1::GetHistoryRequest) -> Result<v1::GetHistoryResponse> {
        self.on_pool(move |engine, _| engine.history(&request)).await
    }

    pub async fn update_ref(&self, request: v1::UpdateRefRequest) -> Result<v1::UpdateRefResponse> {
        self.on_pool(move |engine, _| engine.update_ref(request)).await
    }

    pub async fn list_refs(&self, request: v1::ListRefsRequest) -> Result<v1::ListRefsResponse> {
        let rows = self.0.ledger.store.refs(None).await?.into_iter();
        Ok(v1::ListRefsResponse {
            refs: rows.filter(|row| row.name.starts_with(&request.prefix)).map(refs::describe).collect(),
        })
    }

    pub async fn explain(&self, request: v1::ExplainRequest) -> Result<v1::ExplainResponse> {
        self.0.ledger.flush().await?;
        self.on_pool(move |engine, cancelled| engine.explain(request, cancelled)).await
    }

    /// `key` covers all that a reply without needs depends on. `answered` tells apart the rounds of one request.
    async fn reply(
        &self,
        key: Digest,
        answered: Digest,
        work: impl FnOnce(&Arc<Engine>, bool, &AtomicBool) -> Result<v1::CompileResponse> + Send + 'static,
    ) -> Result<v1::CompileResponse> {
        let audited = self.0.audit.draw();
        let remembered = self.0.replies.get(&key).filter(|_| !audited);
        let mut response = match &remembered {
            Some(response) => v1::CompileResponse::clone(response),
            None => {
                let worker = self.clone();
                let flight =
                    self.0.flights.join(Digester::new("round").digest(key).digest(answered).finish(), async move {
                        let response =
                            Arc::new(worker.on_pool(move |engine, cancelled| work(engine, audited, cancelled)).await?);
                        if response.needs.is_empty() {
                            worker.0.replies.insert(key, response.clone());
                        }
                        Ok(response)
                    });
                Arc::unwrap_or_clone(flight.await?)
            }
        };
        for instance in &mut response.instances {
            if remembered.is_some() {
                instance.set_cache(CacheOutcome::Memory);
            }
            self.0.ledger.metrics.served(instance.cache()).inc();
        }
        self.0.ledger.upkeep.note(|uses| {
            uses.worlds.extend(response.world.iter().filter_map(|world| world.id.parse::<Digest>().ok()));
            uses.instances.extend(response.instances.iter().filter_map(|instance| instance.id.parse::<Digest>().ok()));
        });
        Ok(response)
    }

    async fn on_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Engine>, &AtomicBool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let state = self.0.clone();
        self.0.pool.run(move |cancelled| work(&state.engine(), cancelled)).await
    }
}

impl State {
    /// The current engine, which is a new one if the last has outgrown its share of the memory.
    fn engine(&self) -> Arc<Engine> {
        let (eighth, metrics) = (self.settings.eighth_of_memory(), &self.ledger.metrics);
        let mut engine = self.engine.lock();
        let footprint = engine.footprint();
        metrics.compiler_bytes.set(footprint as i64);
        if footprint > 6 * eighth {
            metrics.counts.compilers_replaced.inc();
            self.replace(&mut engine);
        }
        engine.clone()
    }

    fn replace(&self, engine: &mut Arc<Engine>) {
        let new = Engine::new(self.ledger.clone(), self.audit.clone(), self.settings.eighth_of_memory());
        let old = mem::replace(engine, Arc::new(new));
        // Freeing gigabytes takes a while.
        tokio::task::spawn_blocking(|| drop(old));
    }
}
