//! Keeps the database off the path of a compile.
//!
//! Findings are queued, then encoded and saved in batches. The keys of all that any worker has saved are mirrored in
//! memory, so a miss needs no round trip. The mirror lags by about a second, which at worst costs a second compile.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use inferry_ir::Digest;
use inferry_store::{Findings, SharedStore};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashSet;

use crate::{error::Result, telemetry::Metrics};

const PERIOD: Duration = Duration::from_secs(1);

/// How far each reading of keys reaches back before the last, to allow for slow commits and for writers' clocks.
const OVERLAP: Duration = Duration::from_secs(10);

/// With more keys than this the mirror is given up, and every miss asks the database.
const MAX_KEYS: u32 = 1_000_000;

/// While the database is slow or down, findings past this many are dropped.
const MAX_QUEUED: usize = 100_000;

const BATCH: usize = 1000;

/// A batch that the database refuses this often is dropped, so that it cannot block the rest for ever.
const MAX_ATTEMPTS: u32 = 30;

/// Encodes a finding. It runs on a blocking thread, after the reply.
type Deferred = Box<dyn FnOnce(&mut Findings) + Send>;

pub(crate) struct Ledger {
    pub(crate) store: SharedStore,
    pub(crate) metrics: Metrics,
    queue: Mutex<VecDeque<Deferred>>,
    /// The batch that is being saved, and how often that has failed.
    saving: tokio::sync::Mutex<Option<(Findings, u32)>>,
    keys: RwLock<Option<FxHashSet<u64>>>,
}

fn abridged(key: Digest) -> u64 {
    u64::from_le_bytes(*key.0.first_chunk().expect("a digest has 32 bytes"))
}

impl Ledger {
    /// Reads the keys, and starts the task that saves and reads again until the ledger is dropped.
    pub(crate) async fn open(store: SharedStore) -> Result<Arc<Self>> {
        let ledger = Arc::new(Self {
            store,
            metrics: Metrics::default(),
            queue: Mutex::default(),
            saving: tokio::sync::Mutex::default(),
            keys: RwLock::new(Some(FxHashSet::default())),
        });
        let mut since = ledger.read_keys(SystemTime::UNIX_EPOCH).await?;
        let weak = Arc::downgrade(&ledger);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(PERIOD).await;
                let Some(ledger) = weak.upgrade() else { return };
                match async { ledger.flush().await.and(ledger.read_keys(since).await) }.await {
                    Ok(next) => since = next,
                    Err(error) => ledger.report(&error),
                }
            }
        });
        Ok(ledger)
    }

    /// Notes a failure that no request will report, because the work can be done without the database.
    pub(crate) fn report(&self, error: &crate::Error) {
        self.metrics.cache_errors.inc();
        tracing::warn!(%error, "the code cache is not working");
    }

    /// Whether the database may have something under an instance's key or a need's id.
    pub(crate) fn may_have(&self, key: Digest) -> bool {
        self.keys.read().as_ref().is_none_or(|keys| keys.contains(&abridged(key)))
    }

    pub(crate) fn defer(&self, encode: impl FnOnce(&mut Findings) + Send + 'static) {
        let mut queue = self.queue.lock();
        if queue.len() < MAX_QUEUED {
            queue.push_back(Box::new(encode));
        } else {
            self.metrics.cache_errors.inc();
        }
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
                && let Err(error) = self.store.save(&findings).await
            {
                *saving = (failures + 1 < MAX_ATTEMPTS).then_some((findings, failures + 1));
                return Err(error.into());
            }
            if left == 0 {
                return Ok(());
            }
            let batch: Vec<Deferred> = self.queue.lock().drain(..left.min(BATCH)).collect();
            left -= batch.len();
            let findings = tokio::task::spawn_blocking(|| {
                let mut findings = Findings::default();
                batch.into_iter().for_each(|encode| encode(&mut findings));
                findings
            });
            *saving = Some((findings.await?, 0));
        }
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
