//! Keeps the store under its cap. Room is made before findings are saved, by evicting what was least recently used.
//!
//! Nothing here needs to stop a compile. A request keeps what it has loaded, a missing instance is a miss, and the
//! schema's foreign keys fail either an upload or the collection of what it builds on.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant, SystemTime},
};

use inferry_ir::Digest;
use inferry_store::{Eviction, Findings, ROW_BYTES, Removal, Removed, Usage, Uses};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::{error::Result, ledger::Ledger, worlds};

/// How often uses are saved and the store is measured, which takes in what other servers have added.
pub(crate) const PERIOD: Duration = Duration::from_secs(15);

/// A world that was used this recently is not collected, so a client has time to name it or to compile in it.
pub(crate) const GRACE: Duration = Duration::from_secs(60);

const MOST_REMOVALS_ON_RECORD: u64 = 100_000;

#[derive(Default)]
pub(crate) struct Used {
    pub(crate) worlds: FxHashSet<Digest>,
    pub(crate) instances: FxHashSet<Digest>,
    pub(crate) memos: FxHashSet<Digest>,
}

pub(crate) struct Upkeep {
    pub(crate) cap: u64,
    /// The last measurement, plus what this server has written since.
    estimate: AtomicU64,
    /// Moves on whenever worlds are known to have left the store.
    epoch: AtomicU64,
    used: Mutex<Used>,
    /// Held by whoever measures or evicts.
    schedule: tokio::sync::Mutex<Schedule>,
}

struct Schedule {
    due: Instant,
    /// Whether the last eviction could not get under the cap. The next then waits until it is due.
    is_stuck: bool,
}

impl Upkeep {
    pub(crate) fn new(cap: u64) -> Self {
        let schedule = Schedule { due: Instant::now(), is_stuck: false }.into();
        Self { cap, estimate: AtomicU64::new(0), epoch: AtomicU64::new(1), used: Mutex::default(), schedule }
    }

    pub(crate) fn note(&self, add: impl FnOnce(&mut Used)) {
        add(&mut self.used.lock());
    }

    pub(crate) fn add(&self, bytes: u64) {
        self.estimate.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub(crate) fn next_epoch(&self) {
        self.epoch.fetch_add(1, Ordering::AcqRel);
    }

    fn has_room(&self, bytes: u64) -> bool {
        self.estimate.load(Ordering::Relaxed) + bytes <= self.cap
    }
}

impl Ledger {
    /// Findings that there is no room for are dropped.
    pub(crate) async fn save_within_cap(&self, findings: &Findings) -> Result<()> {
        let size = findings.size();
        if self.make_room(size).await? {
            self.store.save(findings).await?;
            self.upkeep.add(size);
        } else {
            self.metrics.counts.cache_errors.inc();
        }
        Ok(())
    }

    /// Does what is due, and makes up for uploads, which have only their own quota.
    pub(crate) async fn tend(&self) -> Result<()> {
        self.make_room(0).await.map(drop)
    }

    async fn make_room(&self, bytes: u64) -> Result<bool> {
        let (upkeep, counts) = (&self.upkeep, &self.metrics.counts);
        let mut schedule = upkeep.schedule.lock().await;
        if Instant::now() < schedule.due && (upkeep.has_room(bytes) || schedule.is_stuck) {
            return Ok(upkeep.has_room(bytes));
        }
        self.save_uses().await?;
        let mut stored = self.measure().await?.bytes;
        while !upkeep.has_room(bytes) {
            // An eighth more than is needed, so that this is seldom done.
            let removed = self.evict(self.eviction((stored + bytes).saturating_sub(upkeep.cap / 8 * 7))).await?;
            counts.instances_evicted.inc_by(removed.instances);
            counts.worlds_collected.inc_by(removed.worlds);
            stored = self.measure().await?.bytes;
            if removed == Removed::default() {
                break;
            }
        }
        *schedule = Schedule { due: Instant::now() + PERIOD, is_stuck: !upkeep.has_room(bytes) };
        if schedule.is_stuck {
            tracing::warn!(stored, upkeep.cap, "worlds that are named or in use leave no room for code; raise the cap");
        }
        Ok(upkeep.has_room(bytes))
    }

    /// The usual way to free this much.
    pub(crate) fn eviction(&self, bytes: u64) -> Eviction {
        let (keep, records) = (worlds::prelude_id(), MOST_REMOVALS_ON_RECORD.min(self.upkeep.cap / 8 / ROW_BYTES));
        let (used_by, cause) = (SystemTime::now(), Removal::Evicted);
        Eviction { bytes, used_by, worlds_used_by: used_by - GRACE, only_worlds: false, keep, records, cause }
    }

    pub(crate) async fn evict(&self, eviction: Eviction) -> Result<Removed> {
        let removed = self.store.evict(eviction).await?;
        if removed.worlds > 0 {
            self.upkeep.next_epoch();
        }
        Ok(removed)
    }

    pub(crate) async fn measure(&self) -> Result<Usage> {
        // What is written meanwhile may be counted twice, but is not missed.
        let before = self.upkeep.estimate.load(Ordering::Relaxed);
        let usage = self.store.usage().await?;
        let correct = |estimate: u64| Some(estimate.saturating_sub(before) + usage.bytes);
        _ = self.upkeep.estimate.try_update(Ordering::Relaxed, Ordering::Relaxed, correct);
        self.metrics.set_stored_bytes(usage.bytes);
        Ok(usage)
    }

    /// If this fails the uses are lost, which only makes the order of eviction less exact.
    pub(crate) async fn save_uses(&self) -> Result<()> {
        let Used { worlds, instances, memos } = std::mem::take(&mut *self.upkeep.used.lock());
        let [worlds, instances, memos] = [worlds, instances, memos].map(Vec::from_iter);
        if worlds.len() + instances.len() + memos.len() > 0 {
            self.store.touch(&Uses { worlds, instances, memos }).await?;
        }
        Ok(())
    }
}
