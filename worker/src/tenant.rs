//! One tenant's side of a worker, with a method for each RPC.
//!
//! A compile is answered by the first of these that can: the reply to an equal request, an equal request in flight,
//! an instance in memory, an instance in the store, the compiler. All but the first two run on the pool.

use std::{
    mem,
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use inferry_ir::{Digest, Digester, OutputBudget, supervise};
use inferry_proto::v1::{self, CacheOutcome};
use inferry_store::SharedStore;
use parking_lot::Mutex;
use prost::Message;

use crate::{
    Call, Shared,
    audit::Audit,
    engine::Engine,
    error::{Result, catch},
    flights::Flights,
    ledger::Ledger,
    metrics::Source,
    modules,
    pool::Pool,
    purge::Lease,
    refs, session, sil, worlds,
};

const LISTED_WORLDS: u32 = 100;

/// A handle for one request. It is cheap to clone.
#[derive(Clone)]
pub struct Tenant {
    pub(crate) shared: Arc<Shared>,
    pub(crate) state: Arc<State>,
    /// Part of each reply's key, so that a purge forgets this tenant's replies and no other's. Without the lease it is
    /// not known, and no reply is remembered.
    pub(crate) purges: Option<u64>,
    pub(crate) is_guest: bool,
}

pub(crate) struct State {
    name: Arc<str>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) audit: Arc<Audit>,
    engine: Mutex<Arc<Engine>>,
    flights: Flights<Result<v1::CompileResponse>>,
    pub(crate) lease: Lease,
    /// The tenant's share of the threads, and its guests' share of that.
    pool: Pool,
    guests_pool: Pool,
}

impl State {
    pub(crate) async fn open(shared: &Shared, name: &str, store: SharedStore) -> Result<Self> {
        let (cap, metrics) = (u64::from(shared.settings.cache_mib.get()) << 20, shared.metrics.for_tenant());
        let (lease, generation) = (Lease::new(Instant::now()), store.generation().await?);
        let ledger = Ledger::open(store, cap, metrics, shared.journal.pages(name)).await?;
        let audit = Arc::new(Audit::new(shared.settings.audit));
        let engine = Mutex::new(Arc::new(Engine::new(ledger.clone(), audit.clone(), shared.settings, generation)));
        let pool = shared.pool.share();
        Ok(Self {
            name: name.into(),
            ledger,
            audit,
            engine,
            flights: Flights::new(),
            lease,
            guests_pool: pool.share(),
            pool,
        })
    }

    pub(crate) fn engine(&self) -> Arc<Engine> {
        self.engine.lock().clone()
    }

    pub(crate) fn set_lease_lost(&self, is_lost: bool) {
        self.engine.lock().has_lost_lease.store(is_lost, Ordering::Relaxed);
    }

    /// The new engine is of the same generation, unless another is given.
    pub(crate) fn replace_engine(&self, generation: Option<u64>) {
        let mut current = self.engine.lock();
        let (settings, generation) = (current.settings, generation.unwrap_or(current.generation));
        let new = Engine::new(self.ledger.clone(), self.audit.clone(), settings, generation);
        new.has_lost_lease.store(current.has_lost_lease.load(Ordering::Relaxed), Ordering::Relaxed);
        let old = mem::replace(&mut *current, Arc::new(new));
        old.is_retired.store(true, Ordering::Relaxed);
        // Freeing gigabytes takes a while.
        tokio::task::spawn_blocking(move || {
            drop(old);
            (settings.release_memory)();
        });
    }
}

impl Tenant {
    pub async fn find_modules(&self, request: v1::FindModulesRequest, call: Call) -> Result<v1::FindModulesResponse> {
        session::check_length(request.keys.len(), self.shared.settings)?;
        Ok(v1::FindModulesResponse {
            digests: modules::find(&*self.state.ledger.store, &request.keys, &call.supplier).await?,
        })
    }

    pub async fn create_world(&self, request: v1::CreateWorldRequest, call: Call) -> Result<v1::CreateWorldResponse> {
        self.on_pool(move |engine, _| {
            crate::spans::in_store("store.upload", &call.trace, || engine.create_world(request, &call.supplier))
        })
        .await
    }

    pub async fn compile(&self, mut request: v1::CompileRequest, call: Call) -> Result<v1::CompileResponse> {
        if sil::is_sil(&request) {
            return self.on_pool(move |engine, budget| engine.compile_sil(request, call, budget)).await;
        }
        session::require_targets(&request)?;
        // A reply is remembered for the world that a ref names now, not for the ref.
        if refs::is_name(&request.world) {
            request.world = refs::resolve(&self.state.ledger, &request.world).await?.to_string();
        }
        // Timings are about one request, so no other may share them.
        let nonce = if request.timings { fastrand::u64(1..) } else { 0 };
        // A reply to files vouches for their world being stored, which is certain only for a while.
        let period = if request.files.is_empty() {
            0
        } else {
            inferry_store::now() as u64 / worlds::FRESH_FOR.as_millis() as u64
        };
        let key = self.keyed("request").number(nonce).number(period).bytes(&request.encode_to_vec()).finish();
        if let Some(response) = self.remembered(key) {
            return Ok(response);
        }
        self.work_out(key, move |engine, budget| {
            let (changes, timings) = (request.changes, request.timings);
            let (session, targets) = engine.open_request(request, call)?;
            let mut response = session.compile(&targets, budget)?;
            if changes && response.needs.is_empty() {
                response.changes =
                    session.for_instances(&targets, budget, |it| session.changes(it, budget))?.0.concat();
            }
            response.passes.extend(timings.then(|| session.account.passes()).into_iter().flatten());
            Ok(response)
        })
        .await
    }

    pub async fn query(&self, request: v1::QueryRequest, call: Call) -> Result<v1::SearchResponse> {
        self.on_pool(move |engine, budget| engine.query(request, call, budget)).await
    }

    pub async fn check(&self, request: v1::CheckRequest, call: Call) -> Result<v1::SearchResponse> {
        self.on_pool(move |engine, budget| engine.check(request, call, budget)).await
    }

    pub async fn get_instance(&self, request: v1::GetInstanceRequest, _: Call) -> Result<v1::GetInstanceResponse> {
        self.state.ledger.flush().await?;
        self.on_pool(move |engine, budget| engine.get_instance(&request, budget)).await
    }

    pub async fn list_worlds(&self, _: v1::ListWorldsRequest, _: Call) -> Result<v1::ListWorldsResponse> {
        let rows = self.state.ledger.store.last_used_worlds(LISTED_WORLDS).await?;
        Ok(v1::ListWorldsResponse { worlds: rows.iter().map(worlds::describe_row).collect() })
    }

    pub async fn diff_worlds(&self, request: v1::DiffWorldsRequest, _: Call) -> Result<v1::DiffWorldsResponse> {
        self.on_pool(move |engine, budget| engine.diff_worlds(&request, budget)).await
    }

    pub async fn get_history(&self, request: v1::GetHistoryRequest, _: Call) -> Result<v1::GetHistoryResponse> {
        self.on_pool(move |engine, budget| session::counted(budget, engine.history(&request)?)).await
    }

    pub async fn update_ref(&self, request: v1::UpdateRefRequest, call: Call) -> Result<v1::UpdateRefResponse> {
        self.on_pool(move |engine, _| engine.update_ref(request, &call.supplier)).await
    }

    pub async fn list_refs(&self, request: v1::ListRefsRequest, _: Call) -> Result<v1::ListRefsResponse> {
        let rows = self.state.ledger.store.refs(None).await?.into_iter();
        Ok(v1::ListRefsResponse {
            refs: rows.filter(|row| row.name.starts_with(&request.prefix)).map(refs::describe).collect(),
        })
    }

    pub async fn explain(&self, request: v1::ExplainRequest, call: Call) -> Result<v1::ExplainResponse> {
        self.state.ledger.flush().await?;
        self.on_pool(move |engine, budget| engine.explain(request, call, budget)).await
    }

    pub(crate) fn keyed(&self, domain: &'static str) -> Digester {
        let mut digester = Digester::new(domain);
        // A guest's request shares no answers, so it must not stand in for an equal one that would.
        digester.bytes(self.state.name.as_bytes()).number(self.purges.unwrap_or(u64::MAX)).number(self.is_guest.into());
        digester
    }

    /// `key` covers all that a reply without needs depends on. An audit looks at instances, so it passes replies by.
    pub(crate) fn remembered(&self, key: Digest) -> Option<v1::CompileResponse> {
        let remembered = self.shared.replies.get(&key).filter(|_| !self.state.audit.is_on())?;
        let mut response = v1::CompileResponse::decode(&remembered[..]).ok()?;
        response.instances.iter_mut().for_each(|instance| instance.set_cache(CacheOutcome::Memory));
        self.state.ledger.count_served(Source::Memory, response.instances.len() as u32);
        self.note_uses(&response);
        Some(response)
    }

    pub(crate) fn remember(&self, key: Digest, response: &v1::CompileResponse) {
        if self.purges.is_some() && response.needs.is_empty() && response.passes.is_empty() {
            self.shared.replies.insert(key, Arc::new(response.encode_to_vec()));
        }
    }

    async fn work_out(
        &self,
        key: Digest,
        work: impl FnOnce(&Arc<Engine>, &OutputBudget) -> Result<v1::CompileResponse> + Send + 'static,
    ) -> Result<v1::CompileResponse> {
        let tenant = self.clone();
        let flight = self.state.flights.join(key, async move {
            let response = tenant.on_pool(work).await?;
            tenant.remember(key, &response);
            Ok(response)
        });
        let response = flight.await?;
        self.note_uses(&response);
        Ok(response)
    }

    pub(crate) fn note_uses(&self, response: &v1::CompileResponse) {
        self.state.ledger.upkeep.note(|uses| {
            uses.worlds.extend(response.world.iter().filter_map(|world| world.id.parse::<Digest>().ok()));
            // Uses are saved together, with one time. A new instance has its own, which tells it from those before it.
            let hits = response.instances.iter().filter(|instance| instance.cache() != CacheOutcome::Compiled);
            uses.instances.extend(hits.filter_map(|instance| instance.id.parse::<Digest>().ok()));
        });
    }

    pub(crate) async fn on_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Engine>, &OutputBudget) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { shared, state, .. } = self.clone();
        let pool = if self.is_guest { &self.state.guests_pool } else { &self.state.pool };
        pool.run(move |cancelled| {
            let (settings, flag) = (&shared.settings, cancelled.clone());
            let work = || work(&state.engine(), &OutputBudget::new(settings.reply_bytes, cancelled));
            let result = catch(|| supervise(move || flag.load(Ordering::Relaxed), settings.limits.bytes, work));
            shared.keep_within_memory();
            result
        })
        .await
    }
}
