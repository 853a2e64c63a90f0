//! Keeps the database off the path of a compile.
//!
//! Findings are queued, then encoded and saved in batches. The keys of all that any worker has saved are mirrored in
//! memory, so a miss needs no round trip. The mirror lags by a few seconds at most, which at worst costs a second compile.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock, atomic::Ordering},
    time::{Duration, SystemTime},
};

use inferry_ir::Digest;
use inferry_store::{Findings, Packed, SharedStore};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashSet;
use tokio::task::AbortHandle;

use crate::{
    Pages, Reason,
    engine::Engine,
    error::Result,
    metrics::{Metrics, Source},
    pool::wait,
    quota::Quota,
    upkeep::Upkeep,
};

const PERIOD: Duration = Duration::from_secs(1);

/// How far each reading of keys reaches back before the last, to allow for slow commits and for writers' clocks.
const OVERLAP: Duration = Duration::from_secs(10);

/// With more keys than this the mirror is given up, and every miss asks the database.
const MAX_KEYS: u32 = 1_000_000;

/// While the database is slow or down, findings past this many are dropped.
const MAX_QUEUED: usize = 100_000;

/// Saving waits this many periods at most, while requests have every core.
const MOST_WAITS: u32 = 4;

/// The most findings that are saved together, and roughly their size.
const BATCH: usize = 1000;
const BATCH_BYTES: u64 = 1 << 20;

/// A batch that the database refuses this often is dropped, so that it cannot block the rest for ever.
const MAX_ATTEMPTS: u32 = 30;

/// Encodes a finding. It runs on a blocking thread, after the reply.
type Deferred = Box<dyn FnOnce(&mut Findings) + Send>;

pub(crate) struct Ledger {
    pub(crate) store: SharedStore,
    pub(crate) metrics: Metrics,
    pub(crate) pages: Pages,
    pub(crate) upkeep: Upkeep,
    pub(crate) quota: Quota,
    /// Each with the engine that found it.
    queue: Mutex<VecDeque<(Arc<Engine>, Deferred)>>,
    /// The batch that is being saved, and how often that has failed.
    saving: tokio::sync::Mutex<Option<(Findings, u32)>>,
    keys: RwLock<Option<FxHashSet<u64>>>,
    /// The task that saves and reads.
    task: OnceLock<AbortHandle>,
}

pub(crate) fn abridged(key: Digest) -> u64 {
    u64::from_le_bytes(*key.0.first_chunk().expect("a digest has 32 bytes"))
}

impl Ledger {
    /// Reads the keys, and starts the task that saves and reads again until the ledger is closed or dropped.
    pub(crate) async fn open(store: SharedStore, cap: u64, metrics: Metrics, pages: Pages) -> Result<Arc<Self>> {
        let ledger = Arc::new(Self {
            store,
            metrics,
            pages,
            upkeep: Upkeep::new(cap),
            quota: Quota::default(),
            queue: Mutex::default(),
            saving: tokio::sync::Mutex::default(),
            keys: RwLock::new(Some(FxHashSet::default())),
            task: OnceLock::new(),
        });
        let mut since = ledger.read_keys(SystemTime::UNIX_EPOCH).await?;
        let weak = Arc::downgrade(&ledger);
        let task = tokio::spawn(async move {
            let mut waits = 0;
            loop {
                tokio::time::sleep(PERIOD).await;
                let Some(ledger) = weak.upgrade() else { return };
                waits = if waits < MOST_WAITS && ledger.metrics.load.is_crowded() { waits + 1 } else { 0 };
                let saved = if waits > 0 { Ok(()) } else { ledger.flush().await.and(ledger.tend().await) };
                match saved.and(ledger.read_keys(since).await) {
                    Ok(next) => since = next,
                    Err(error) => ledger.report(&error),
                }
            }
        });
        ledger.task.get_or_init(|| task.abort_handle());
        Ok(ledger)
    }

    /// Saves for the last time.
    pub(crate) async fn close(self: &Arc<Self>) -> Result<()> {
        self.task.get().into_iter().for_each(AbortHandle::abort);
        self.flush().await.and(self.save_uses().await)
    }

    pub(crate) fn count_served(&self, source: Source, count: u32) {
        self.metrics.served(source).inc_by(count.into());
        self.pages.update(|period| match source {
            Source::Memory => period.from_memory += count,
            Source::Database => period.from_database += count,
            _ => period.compiled += count,
        });
    }

    /// Notes a failure that no request will report, because the work can be done without the database.
    pub(crate) fn report(&self, error: &crate::Error) {
        if error.reason != Reason::Cancelled {
            self.metrics.counts.cache_errors.inc();
            tracing::warn!(%error, "the code cache is not working");
        }
    }

    /// Notes stored data that does not match its digest.
    pub(crate) fn report_damage(&self, what: &str, id: Digest) {
        self.metrics.counts.damaged_rows.inc();
        tracing::warn!(%id, "a stored {what} is damaged");
    }

    /// Whether the database may have something under an instance's key or a memo's.
    pub(crate) fn may_have(&self, key: Digest) -> bool {
        self.keys.read().as_ref().is_none_or(|keys| keys.contains(&abridged(key)))
    }

    /// Gives up the findings of engines that have been replaced, which keep those whole engines in memory.
    pub(crate) fn drop_retired(&self) {
        let mut queue = self.queue.lock();
        let (retired, current) =
            queue.drain(..).partition::<VecDeque<_>, _>(|it| it.0.is_retired.load(Ordering::Relaxed));
        *queue = current;
        tokio::task::spawn_blocking(|| drop(retired));
    }

    /// Saves all that was queued before the call. Dropping the future does not interrupt that.
    pub(crate) async fn flush(self: &Arc<Self>) -> Result<()> {
        tokio::spawn(self.clone().save_queued()).await?
    }

    async fn save_queued(self: Arc<Self>) -> Result<()> {
        let mut saving = self.saving.lock().await;
        let mut left = self.queue.lock().len();
        loop {
            if let Some((findings, failures)) = saving.take()
                && let Err(error) = self.save_within_cap(&findings).await
            {
                *saving = (failures + 1 < MAX_ATTEMPTS).then_some((findings, failures + 1));
                self.drop_retired();
                return Err(error);
            }
            if left == 0 {
                return Ok(());
            }
            let ledger = self.clone();
            let (findings, count) = tokio::task::spawn_blocking(move || ledger.encode(left.min(BATCH))).await?;
            left -= count.max(1);
            *saving = Some((findings, 0));
        }
    }

    /// Takes up to `most` findings off the queue, and says how many. They are of one generation, and fill
    /// only a small part of the cap.
    fn encode(&self, most: usize) -> (Findings, usize) {
        let (mut findings, mut count) = (Findings::default(), 0);
        while count < most && findings.size() < BATCH_BYTES.min(self.upkeep.cap / 16) {
            let next = self.queue.lock().pop_front_if(|it| count == 0 || it.0.generation == findings.generation);
            let Some((engine, encode)) = next else { break };
            findings.generation = engine.generation;
            encode(&mut findings);
            count += 1;
        }
        (findings, count)
    }

    /// Returns the time from which the next reading must start.
    async fn read_keys(&self, since: SystemTime) -> Result<SystemTime> {
        let next = SystemTime::now() - OVERLAP;
        if self.keys.read().is_some() {
            let saved = self.store.keys_since(since, MAX_KEYS).await?;
            let mut mirror = self.keys.write();
            let keys = mirror.get_or_insert_default();
            keys.extend(saved.iter().copied().map(abridged));
            if keys.len().max(saved.len()) >= MAX_KEYS as usize {
                *mirror = None;
            }
        }
        Ok(next)
    }
}

impl Engine {
    pub(crate) fn defer(self: &Arc<Self>, encode: impl FnOnce(&mut Findings) + Send + 'static) {
        let mut queue = self.ledger.queue.lock();
        if queue.len() < MAX_QUEUED {
            queue.push_back((self.clone(), Box::new(encode)));
        } else {
            self.ledger.metrics.counts.cache_errors.inc();
        }
    }

    /// The memos that are stored and undamaged, in any order. For work that the pool runs.
    pub(crate) fn memos(self: &Arc<Self>, keys: &[Digest]) -> Result<Vec<(Digest, Packed)>> {
        let (ledger, mut intact) = (&self.ledger, Vec::new());
        let keys: Vec<_> = keys.iter().copied().filter(|&key| ledger.may_have(key)).collect();
        for (key, content) in wait(ledger.store.memos(&keys))? {
            if let Some(content) = content {
                ledger.upkeep.note(|uses| _ = uses.memos.insert(key));
                self.damaged_memos.lock().remove(&key);
                intact.push((key, content));
            } else if self.damaged_memos.lock().insert(key) {
                ledger.report_damage("memo", key);
                self.defer(move |findings| findings.damaged_memos.push(key));
            }
        }
        Ok(intact)
    }
}
