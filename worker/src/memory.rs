//! Keeps the process within its memory, by giving up the largest tenant's engine when there is no other way.
//!
//! An engine's size is only estimated, and some input will always beat an estimate. So the resident memory is watched too.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use crate::{Shared, engine::Engine};

/// Measuring takes some microseconds, and asking the allocator for memory back some milliseconds.
const MEASURE_EVERY: Duration = Duration::from_millis(50);

/// How long the memory of a replaced engine is given to return to the system.
const FREEING_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Watch {
    measured_at: Option<Instant>,
    replaced_at: Option<Instant>,
    /// Engines that were replaced. Requests in flight may still have them.
    retired: Vec<Weak<Engine>>,
}

/// 0 where the system does not say.
pub(crate) fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

impl Shared {
    /// It runs after each piece of work.
    pub(crate) fn keep_within_memory(&self) {
        let Some(mut watch) = self.memory.try_lock() else { return };
        let sizes: Vec<_> = self.tenants.read().values().map(|it| (it.engine().footprint(), it.clone())).collect();
        let (total, eighth) = (sizes.iter().map(|it| it.0).sum::<u64>(), self.settings.eighth_of_memory());
        self.metrics.load.compiler_bytes.set(total as i64);
        // While the engines are small, what fills the memory is the requests in flight.
        let is_over = self.is_resident_memory_over(&mut watch) && total > eighth / 2 || total > 7 * eighth;
        if let Some((_, largest)) = sizes.iter().max_by_key(|it| it.0).filter(|_| is_over) {
            largest.ledger.metrics.counts.compilers_replaced.inc();
            watch.retired.retain(|engine| engine.strong_count() > 0);
            watch.retired.push(Arc::downgrade(&largest.engine()));
            watch.replaced_at = Some(Instant::now());
            largest.replace_engine(None);
            // What waits to be saved would keep the old engine alive.
            let (ledger, journal) = (largest.ledger.clone(), self.journal.clone());
            tokio::spawn(async move { tokio::join!(ledger.flush(), journal.save(true)) });
        }
    }

    fn is_resident_memory_over(&self, watch: &mut Watch) -> bool {
        if watch.measured_at.is_some_and(|time| time.elapsed() < MEASURE_EVERY) {
            return false;
        }
        let limit = 8 * self.settings.eighth_of_memory();
        if resident_bytes() > limit {
            (self.settings.release_memory)();
        }
        let (resident, retired) = (resident_bytes(), watch.retired.iter().filter_map(Weak::upgrade));
        let retired: u64 = retired.map(|engine| engine.footprint()).sum();
        watch.measured_at = Some(Instant::now());
        // Saving has not kept up. Whatever still has a retired engine after this is a request in flight.
        if resident > limit && retired > 0 {
            self.tenants.read().values().for_each(|tenant| tenant.ledger.drop_retired());
        }
        resident > limit + retired && watch.replaced_at.is_none_or(|time| time.elapsed() > FREEING_TIME)
    }
}
